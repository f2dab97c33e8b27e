"""Edits as git entries of raw bytes. Paths are relative to the repository root and use forward slashes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

type GitEntry = str  # "<mode> <object id>"
type FileEntries = dict[str, GitEntry | None]  # by path; None for a file that does not exist


class FileChange(NamedTuple):
    """One path's entry before and after an edit."""

    before: GitEntry | None
    after: GitEntry | None


type Edit = dict[str, FileChange]  # by path


def get_entries_before(edit: Edit) -> FileEntries:
    """Return each path's entry without `edit`."""
    return {path: change.before for path, change in edit.items()}


def get_entries_after(edit: Edit) -> FileEntries:
    """Return each path's entry with `edit`."""
    return {path: change.after for path, change in edit.items()}


def list_added_paths(edit: Edit) -> list[str]:
    """Return the sorted paths of the files that `edit` creates."""
    return sorted(path for path, change in edit.items() if change.before is None)


def list_deleted_paths(edit: Edit) -> list[str]:
    """Return the sorted paths of the files that `edit` deletes."""
    return sorted(path for path, change in edit.items() if change.after is None)


def diff_entries(old: Mapping[str, GitEntry | None], new: Mapping[str, GitEntry | None]) -> Edit:
    """Return the edit from `old` to `new`. `old` must have every path of `new`."""
    return {path: FileChange(old[path], entry) for path, entry in new.items() if entry != old[path]}


def build_additions(entries: Mapping[str, GitEntry | None]) -> Edit:
    """Return the edit that creates `entries` from nothing."""
    return {path: FileChange(None, entry) for path, entry in entries.items()}


def select_paths(edit: Edit, paths: Iterable[str]) -> Edit:
    """Return the part of `edit` that changes `paths`."""
    return {path: edit[path] for path in paths if path in edit}


def combine_edits(first: Edit, second: Edit) -> Edit:
    """Return the net effect of applying `first` and then `second`."""
    entries_before = get_entries_before(second) | get_entries_before(first)
    entries_after = get_entries_after(first) | get_entries_after(second)
    return diff_entries(entries_before, entries_after)


def is_within_directory(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or is below it."""
    return directory == "." or path == directory or path.startswith(directory + "/")
