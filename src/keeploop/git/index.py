"""Reads staged changes, and writes entries to the user's index or to a temporary one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from keeploop.git.client import GitClient, build_pathspec_args
from keeploop.git.encoding import encode_paths, parse_raw_diff
from keeploop.git.object_store import ObjectStore
from keeploop.model.edit import Edit, FileEntries

# Each `git update-index` flag, and the `git ls-files -v` tags of the entries that have it.
_TAGS_BY_FLAG = {"--skip-worktree": ("S", "s"), "--assume-unchanged": ("h", "s")}


class StagedChanges(NamedTuple):
    """How the index differs from a commit."""

    edit: Edit
    intent_to_add_paths: list[str]  # the paths in `edit` that were added with `git add -N`


def read_staged_changes(git: GitClient, commit: str) -> StagedChanges:
    """Return how the index differs from `commit`."""

    def diff_index(intent_to_add_option: str) -> Edit:
        output = git.read_output("diff-index", "--cached", "-z", "--no-abbrev", intent_to_add_option, commit)
        return parse_raw_diff(output)

    edit = diff_index("--ita-visible-in-index")
    if not edit:
        return StagedChanges({}, [])
    return StagedChanges(edit, sorted(edit.keys() - diff_index("--ita-invisible-in-index").keys()))


def stage_entries(store: ObjectStore, entries: FileEntries) -> None:
    """Write `entries`, whose blobs must be published, to the user's index.

    Preserves the skip-worktree and assume-unchanged flags, with which users exclude private lines from `git commit -a`.
    """
    git = store.git
    retained_paths = {path for path, entry in entries.items() if entry}
    rows = git.read_fields("ls-files", "-vz", *build_pathspec_args(retained_paths)) if retained_paths else []
    tagged_paths = [row.split(" ", 1) for row in rows]
    replace_index_entries(git, entries, store.object_id_length)
    for flag, tags in _TAGS_BY_FLAG.items():
        if flagged_paths := [path for tag, path in tagged_paths if tag in tags and path in retained_paths]:
            git.run_command("update-index", flag, "-z", "--stdin", stdin=encode_paths(flagged_paths))


def replace_index_entries(git: GitClient, entries: FileEntries, object_id_length: int) -> None:
    """Write `entries` to the index of `git`, clearing their flags. None removes a path."""
    null_entry = "0 " + "0" * object_id_length
    removals = [f"{null_entry}\t{path}" for path, entry in entries.items() if entry is None]
    updates = [f"{entry}\t{path}" for path, entry in entries.items() if entry is not None]
    # Removals come first, so that a file can replace a directory.
    git.run_command("update-index", "-z", "--index-info", stdin=encode_paths(removals + updates))


def load_tree_into_index(git: GitClient, tree: str) -> None:
    """Replace the index of `git` with all of `tree`, even in a sparse checkout."""
    git.run_command("-c", "core.sparseCheckout=false", "read-tree", tree)


@contextmanager
def open_temporary_index(store: ObjectStore, git: GitClient, scratch_directory: Path, tree: str) -> Iterator[GitClient]:
    """Yield a client like `git` whose index holds `tree`. The index is in `scratch_directory`, and deleted on exit."""
    index_path = scratch_directory / "scratch-index"
    index_path.with_suffix(".lock").unlink(missing_ok=True)  # left by a killed command
    index_variable = {"GIT_INDEX_FILE": str(index_path)}
    try:
        load_tree_into_index(GitClient(store.root, store.reader.environment | index_variable), tree)
        yield GitClient(store.root, git.environment | index_variable)
    finally:
        index_path.unlink(missing_ok=True)
