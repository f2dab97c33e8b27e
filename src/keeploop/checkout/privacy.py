"""Decides which content may leave the private store."""

from collections.abc import Callable

from keeploop.git.object_store import ObjectStore
from keeploop.git.paths import is_credential_file, is_large_file
from keeploop.model.edit import Edit
from keeploop.model.scope import is_in_submodule
from keeploop.model.state import CampaignState


def find_unshareable_paths(store: ObjectStore, state: CampaignState, edit: Edit) -> set[str]:
    """Return the paths of `edit` that no source tree may hold: credentials, large, ignored and submodule files."""
    base, root = state.base, store.root

    def is_unshareable(path: str) -> bool:
        if path in base.unstored_entries or path in base.ignored_paths or is_in_submodule(state, path):
            return True
        return edit[path].before is None and (is_credential_file(root, path) or is_large_file(root, path))

    return {path for path in edit if path not in state.spec.targets and is_unshareable(path)}


def find_private_paths(
    store: ObjectStore, state: CampaignState, edit: Edit, is_target: Callable[[str], bool]
) -> set[str]:
    """Return the paths of `edit` that stay out of the user's refs and out of every patch.

    Those are the unshareable paths, files with a clean filter, and untracked files that the agent may not edit.
    """
    new_paths = [path for path, change in edit.items() if change.before is None]
    non_target_paths = [path for path in edit if not is_target(path)]
    committed_entries = store.git.read_tree_entries(state.incumbent.commit, non_target_paths)
    return {
        *find_unshareable_paths(store, state, edit),
        *state.base.filtered_paths.intersection(edit),
        *store.git.find_paths_with_attributes(new_paths, "filter"),
        *(path for path, entry in committed_entries.items() if not entry),
    }
