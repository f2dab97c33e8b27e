"""Creates a commit that contains one edit and none of the user's uncommitted changes."""

from pathlib import Path
from typing import NamedTuple

from keeploop.errors import MergeConflictError
from keeploop.git.client import GitClient
from keeploop.git.encoding import REGULAR_MODE, get_mode, get_object_id, is_symlink_entry
from keeploop.git.index import open_temporary_index, replace_index_entries
from keeploop.git.merge import is_change_reverted, merge_entries
from keeploop.git.object_store import ObjectStore
from keeploop.model.edit import Edit, FileChange, FileEntries, GitEntry
from keeploop.system.platform import HAS_EXECUTABLE_BIT


class EditCommit(NamedTuple):
    """A commit of one edit, and its consequences for the user's uncommitted work."""

    commit_id: str
    index_edit: Edit  # what the user's index needs so that the commit does not appear as a staged change
    overlapped_paths: list[str]  # committed whole, because the edit could not be separated from uncommitted lines
    newly_tracked_paths: list[str]  # the user's untracked files that the commit contains


def create_edit_commit(
    store: ObjectStore, parent: str, edit: Edit, message: str, scratch_directory: Path
) -> EditCommit:
    """Create a commit object that applies `edit` to `parent`. No ref, index or working-tree file changes.

    An edit that is adjacent to uncommitted lines is committed with them, and reported in `overlapped_paths`: it was
    measured with those lines and may depend on them.
    """
    git = store.git
    parent_entries = git.read_tree_entries(parent, edit)
    staged_entries = git.read_index_entries(edit)
    trust_modes = HAS_EXECUTABLE_BIT and git.try_command("config", "--bool", "core.fileMode") != "false"
    commit_entries: FileEntries = {}
    index_edit: Edit = {}
    overlapped_paths = []
    for path, (old, new) in _normalize_edit(store, edit, parent_entries, trust_modes).items():
        try:
            commit_entries[path] = merge_entries(store, parent_entries[path], old, new, allow_adjacent=False)
        except MergeConflictError:
            commit_entries[path] = index_entry = new
            overlapped_paths.append(path)
        else:
            try:
                index_entry = merge_entries(store, staged_entries[path], old, new, allow_adjacent=False)
            except MergeConflictError:
                index_entry = commit_entries[path]
        index_edit[path] = FileChange(staged_entries[path], index_entry)
    newly_tracked_paths = [path for path in overlapped_paths if parent_entries[path] is None and commit_entries[path]]
    store.publish_blobs(commit_entries.values())
    tree = _write_tree(store, git, parent, commit_entries, scratch_directory)
    return EditCommit(commit_tree(git, tree, parent, message), index_edit, overlapped_paths, newly_tracked_paths)


def find_reverted_paths(store: ObjectStore, parent: str, edit: Edit) -> list[str]:
    """Return the paths in which `edit` reverts every change since `parent`, as `git checkout` or `git stash` would."""
    parent_entries = store.git.read_tree_entries(parent, edit)
    edit_of_dirty_files = {path: change for path, change in edit.items() if change.before != parent_entries[path]}
    normalized_edit = _normalize_edit(store, edit_of_dirty_files, parent_entries, trust_modes=False)
    return [
        path
        for path, (old, new) in normalized_edit.items()
        if is_change_reverted(store, new, FileChange(parent_entries[path], old))
    ]


def write_tree(store: ObjectStore, base_tree: str, entries: FileEntries, scratch_directory: Path) -> str:
    """Store `base_tree` with `entries` replaced as a private tree, and return its ID."""
    return _write_tree(store, store.writer, base_tree, entries, scratch_directory)


def commit_tree(git: GitClient, tree: str, parent: str, message: str) -> str:
    """Create a commit of `tree` on `parent` and return its ID. Uses the user's identity if one is configured."""
    fallback_identity: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        if git.try_command("var", f"GIT_{role}_IDENT") is None:
            fallback_identity |= {f"GIT_{role}_NAME": "keeploop", f"GIT_{role}_EMAIL": "keeploop@localhost"}
    return GitClient(git.root, fallback_identity).run_command(
        "commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=message.encode(errors="replace")
    )


def _write_tree(
    store: ObjectStore, destination: GitClient, base_tree: str, entries: FileEntries, scratch_directory: Path
) -> str:
    with open_temporary_index(store, destination, scratch_directory, base_tree) as git:
        replace_index_entries(git, entries, store.object_id_length)
        return git.run_command("write-tree", "--missing-ok")  # otherwise a partial clone fetches every missing blob


def _normalize_edit(store: ObjectStore, edit: Edit, parent_entries: FileEntries, trust_modes: bool) -> Edit:
    """Return `edit` with its raw entries converted as by `git add`. Unless `trust_modes`, keep the parent's modes."""
    if not edit:
        return {}
    store.prefetch_blobs(entry for change in edit.values() for entry in change)
    filtered_paths = store.git.find_paths_with_attributes(edit, "filter", "ident", "working-tree-encoding")

    def normalize_entry(path: str, raw_entry: GitEntry | None) -> GitEntry | None:
        if raw_entry is None or is_symlink_entry(raw_entry):
            return raw_entry
        mode = get_mode(raw_entry if trust_modes else parent_entries[path] or REGULAR_MODE)
        content = store.read_blob(raw_entry)
        needs_conversion = path in filtered_paths or b"\r" in content  # EOL conversion only removes CR characters
        object_id = store.write_blob(content, as_path=path) if needs_conversion else get_object_id(raw_entry)
        return f"{mode} {object_id}"

    normalized_edit: Edit = {}
    for path, change in edit.items():
        before, after = normalize_entry(path, change.before), normalize_entry(path, change.after)
        # Git does not convert a file that was committed with CRLF, even with `text=auto`.
        is_committed_raw = _has_same_blob(change.before, parent_entries[path])
        if is_committed_raw and not _has_same_blob(before, parent_entries[path]):
            normalized_edit[path] = change
        else:
            normalized_edit[path] = FileChange(before, after)
    return normalized_edit


def _has_same_blob(first: GitEntry | None, second: GitEntry | None) -> bool:
    return first is not None and second is not None and get_object_id(first) == get_object_id(second)
