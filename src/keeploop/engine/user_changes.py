"""Resolves changes that are not a trial: restores them, or adopts them as part of both sides."""

from keeploop.checkout.moved_files import detect_agent_changes
from keeploop.checkout.privacy import find_unshareable_paths
from keeploop.engine.campaign import Campaign
from keeploop.engine.preconditions import require_campaign_branch
from keeploop.engine.stopping import get_changes_after_stop
from keeploop.engine.transaction import commit_transaction
from keeploop.errors import (
    ContentUnavailableError,
    HeadMovedError,
    MergeConflictError,
    NoEditError,
    ProtectedPathError,
)
from keeploop.formatting import format_truncated_list
from keeploop.git.merge import merge_entries
from keeploop.journal.codec import encode_edit
from keeploop.model.edit import Edit, FileChange, build_additions, is_within_directory, select_paths
from keeploop.model.events.checkout import AdoptedEvent, RestoredEvent
from keeploop.model.intent import build_rollback_intent


def restore_paths(campaign: Campaign, paths: list[str]) -> list[str]:
    """Back up the changed files under `paths`, and return them to the incumbent's content. Return their paths."""
    require_campaign_branch(campaign)
    changes = detect_agent_changes(campaign.checkout)
    return restore_changes(campaign, _select_changes(changes.all | changes.ignored, paths))


def restore_changes(campaign: Campaign, changes: Edit) -> list[str]:
    """Back up and roll back `changes`. Return their paths."""
    edit = campaign.checkout.store_changes(changes)
    if unstored_paths := changes.keys() - edit.keys():
        raise ContentUnavailableError(
            f"{format_truncated_list(unstored_paths)} was too large or too sensitive to store, so it cannot be "
            "restored. Undo the change yourself, or `campaign adopt` it."
        )
    back_up_untried_edit(campaign, edit)
    commit_transaction(campaign, RestoredEvent(event="restored", paths=list(edit)), build_rollback_intent(edit))
    return list(edit)


def adopt_paths(campaign: Campaign, paths: list[str]) -> list[str]:
    """Make the changes under `paths`, outside the target, part of both sides. They are never committed."""
    require_campaign_branch(campaign)
    changes = campaign.checkout.detect_changes()
    selected_changes = _select_changes(changes.all | changes.ignored, paths)
    adoptable_changes = changes.outside | _filter_adoptable_ignored_changes(campaign, changes.ignored)
    if rejected_paths := selected_changes.keys() - adoptable_changes.keys():
        raise ProtectedPathError(
            f"Only changes outside the target can be adopted, and {format_truncated_list(rejected_paths)} is "
            "protected or a target. Nothing was changed. `campaign restore PATH` undoes it."
        )
    _adopt_changes(campaign, selected_changes, campaign.state.incumbent.commit)
    return list(selected_changes)


def adopt_work_since_stop(campaign: Campaign) -> None:
    """Adopt the user's commits, and their edits since the stop, which the next discard would otherwise roll back."""
    state, git, head_commit = campaign.state, campaign.git, campaign.checkout.head.commit
    incumbent_commit = state.incumbent.commit
    if git.try_command("merge-base", "--is-ancestor", incumbent_commit, head_commit) is None:
        raise HeadMovedError(
            f"{state.branch} no longer holds the campaign's last commit {incumbent_commit[:10]}. "
            "Nothing was changed. Run `campaign finish`, then start a new campaign."
        )
    changes = campaign.checkout.detect_changes()
    committed_changes = select_paths(changes.all, git.list_changed_paths(incumbent_commit, head_commit))
    user_changes = committed_changes | get_changes_after_stop(campaign, changes)
    if state.stop:
        user_changes |= _filter_adoptable_ignored_changes(campaign, changes.ignored)
    if protected_changes := select_paths(changes.protected, user_changes):
        raise ProtectedPathError(
            f"Later results would not compare with earlier ones, because protected files have changed "
            f"({format_truncated_list(protected_changes)}). Restore them, or run `campaign finish` and start a new "
            "campaign."
        )
    if user_changes or head_commit != incumbent_commit:
        _adopt_changes(campaign, user_changes, head_commit)
    if user_changes:
        listing = format_truncated_list(user_changes)
        campaign.notices.append(f"Taken as the user's work, and part of both sides: {listing}.")


def back_up_untried_edit(campaign: Campaign, edit: Edit) -> None:
    """Snapshot `edit`, which is about to be rolled back without a trial, and say how to get it back."""
    if edit:
        snapshot = campaign.checkout.create_snapshot("put-back", edit, "Rolled back without a trial")
        hint = campaign.checkout.format_restore_hint(snapshot)
        campaign.notices.append(f"Rolled back {format_truncated_list(edit)}. {hint}")


def _filter_adoptable_ignored_changes(campaign: Campaign, ignored_changes: Edit) -> Edit:
    """Return `ignored_changes` without the files that a command names, which define the measurement."""
    return {path: change for path, change in ignored_changes.items() if path not in campaign.state.base.command_paths}


def _adopt_changes(campaign: Campaign, changes: Edit, head_commit: str) -> None:
    store = campaign.checkout.store
    entries = store.store_files(changes)
    edit = {path: FileChange(change.before, entries[path]) for path, change in changes.items()}
    gains = dict(campaign.state.incumbent.gains)
    for path in edit.keys() & gains.keys():
        try:  # the baseline gets the change too, so that it does not count as a gain
            baseline_entry = merge_entries(store, gains[path].before, *edit[path], allow_adjacent=False)
        except MergeConflictError:
            raise MergeConflictError(
                f"The change to {path} overlaps a kept edit, so it cannot be part of both sides. "
                "Restore it, or run `campaign finish` and start a new campaign.",
                path,
            ) from None
        gains[path] = FileChange(baseline_entry, entries[path])
    campaign.checkout.create_snapshot("adopted", build_additions(entries) | gains, "Part of both sides")
    event = AdoptedEvent(event="adopted", edit=encode_edit(edit), gains=encode_edit(gains), head=head_commit)
    event["unstored"] = sorted(find_unshareable_paths(store, campaign.state, edit))
    commit_transaction(campaign, event)


def _select_changes(changes: Edit, paths: list[str]) -> Edit:
    """Return the changes under `paths`. Raise NoEditError if one of `paths` has none."""
    for requested_path in paths:
        if not any(is_within_directory(path, requested_path) for path in changes):
            changed_now = format_truncated_list(changes, 10) or "nothing"
            raise NoEditError(f"{requested_path} has not changed. Changed now: {changed_now}.")
    return {
        path: change
        for path, change in changes.items()
        if any(is_within_directory(path, requested_path) for requested_path in paths)
    }
