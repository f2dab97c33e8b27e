"""Keeps the user's index as they staged it, even if the agent runs `git add` or `git stash`."""

from contextlib import suppress

from keeploop.checkout.checkout import Checkout
from keeploop.errors import MergeConflictError
from keeploop.git.merge import merge_entries
from keeploop.model.edit import Edit, FileEntries, diff_entries, get_entries_after, select_paths
from keeploop.model.intent import IndexUpdate
from keeploop.model.state import CampaignState


def list_attempted_paths(state: CampaignState) -> set[str]:
    """Return the paths that the agent has edited, and so may have staged."""
    attempted_paths = {path for event in state.events if event["event"] == "attempt" for path in event["edit"]}
    return attempted_paths | {path for candidate in state.queue for path in candidate.edit}


def plan_index_restore(checkout: Checkout, paths: set[str]) -> IndexUpdate:
    """Return the update that stages `paths` as `start` found them."""
    state = checkout.state
    committed_entries = checkout.git.read_tree_entries(state.origin.commit, paths)
    staged_entries = get_entries_after(select_paths(state.baseline.staged_edit, paths))
    return _plan_index_update(checkout, committed_entries | staged_entries)


def plan_rejected_edit_unstaging(checkout: Checkout, untried_edit: Edit) -> IndexUpdate:
    """Return the update that unstages rolled-back edits, which the user's next commit would otherwise include."""
    state = checkout.state
    index_entries = checkout.git.read_index_entries(list_attempted_paths(state) - untried_edit.keys())
    rejected_paths = {path for path, entry in index_entries.items() if checkout.store.hash_file(path) != entry}
    entries = checkout.git.read_tree_entries(checkout.head.commit, rejected_paths)
    for path, staged_change in select_paths(state.baseline.staged_edit, rejected_paths).items():
        with suppress(MergeConflictError):  # a keep has committed those lines
            entries[path] = merge_entries(checkout.store, entries[path], *staged_change, allow_adjacent=False)
    return _plan_index_update(checkout, entries)


def _plan_index_update(checkout: Checkout, entries: FileEntries) -> IndexUpdate:
    """Snapshot the index entries that `entries` replace, and return the update that stages them."""
    edit = diff_entries(checkout.git.read_index_entries(entries), entries)
    if edit:
        checkout.create_index_snapshot(edit, "The index, before and after it was restored")
    baseline = checkout.state.baseline
    intent_to_add_paths = [
        path
        for path in baseline.intent_to_add_paths
        if path in edit and edit[path].after == baseline.staged_edit[path].after
    ]
    return IndexUpdate(edit, intent_to_add_paths)
