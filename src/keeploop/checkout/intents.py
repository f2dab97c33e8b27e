"""Applies an intent to the working tree, the branch, the index and HEAD. Every step is idempotent."""

from keeploop.checkout.checkout import Checkout
from keeploop.git.index import stage_entries
from keeploop.model.intent import BranchUpdate, HeadPosition, IndexUpdate, Intent


def apply_intent(checkout: Checkout, intent: Intent) -> None:
    """Make every change that `intent` describes and that has not been made yet."""
    if intent.files:
        checkout.write_files(intent.files.entries, intent.files.known_versions)
    if intent.branch:
        _update_branch(checkout, intent.branch)
    if intent.staging:
        _update_index(checkout, intent.staging)
    if intent.head:
        _move_head(checkout, intent.head.destination)
    if intent.branch or intent.head:
        checkout.head = checkout.git.read_head()


def _update_branch(checkout: Checkout, update: BranchUpdate) -> None:
    if checkout.git.resolve_branch(update.branch) != update.new_commit:
        ref = f"refs/heads/{update.branch}"
        checkout.git.run_command("update-ref", "-m", "keeploop", ref, update.new_commit, update.old_commit)


def _update_index(checkout: Checkout, update: IndexUpdate) -> None:
    git = checkout.git
    if update.edit:
        staged_entries = git.read_index_entries(update.edit)
        # An entry that the user has staged since the intent was recorded is left as it is.
        new_entries = {
            path: change.after for path, change in update.edit.items() if staged_entries[path] == change.before
        }
        stage_entries(checkout.store, new_entries)
        git.try_command("update-index", "-q", "--refresh")
    if paths := update.intent_to_add_paths:  # `update-index` cannot set that flag
        stage_entries(checkout.store, dict.fromkeys(paths))
        git.try_command("add", "--intent-to-add", "--force", "--", *paths)


def _move_head(checkout: Checkout, destination: HeadPosition) -> None:
    if destination.branch:
        checkout.git.run_command("symbolic-ref", "-m", "keeploop", "HEAD", f"refs/heads/{destination.branch}")
    else:
        checkout.git.run_command("update-ref", "-m", "keeploop", "--no-deref", "HEAD", destination.commit)
