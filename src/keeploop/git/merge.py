"""Three-way merges of entries and edits.

Git treats changes to adjacent lines as a conflict. They merge here by default, which suits callers that test and
measure the result. A caller that stores the result unmeasured, such as a commit or the user's index, passes
`allow_adjacent=False`: adjacent lines often depend on each other.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from keeploop.errors import MergeConflictError
from keeploop.git.encoding import get_mode, is_symlink_entry
from keeploop.git.object_store import ObjectStore
from keeploop.model.edit import Edit, FileChange, FileEntries, GitEntry

MAX_ADJACENT_MERGE_LINES = 20_000  # difflib is quadratic in the worst case


class _Hunk(NamedTuple):
    """Replaces the base's `lines[start:end]`."""

    start: int
    end: int
    replacement: list[bytes]


def merge_entries(
    store: ObjectStore,
    onto: GitEntry | None,
    old: GitEntry | None,
    new: GitEntry | None,
    *,
    allow_adjacent: bool = True,
    path: str = "",
) -> GitEntry | None:
    """Apply the change from `old` to `new` to `onto`, and return the resulting entry.

    Raises:
        MergeConflictError: With `path`, if the changes overlap, or are adjacent and `allow_adjacent` is false.
    """
    if old == new:
        return onto
    if onto in (old, new):
        return new
    if onto and old and new and not any(map(is_symlink_entry, (onto, old, new))):
        cache_key = (onto, old, new, allow_adjacent)
        if cache_key not in store.merge_cache:  # HEAD and the index usually need the same merge
            store.merge_cache[cache_key] = _merge_blobs(store, onto, old, new, allow_adjacent)
        if object_id := store.merge_cache[cache_key]:
            mode = get_mode(onto) if get_mode(old) == get_mode(new) else get_mode(new)
            return f"{mode} {object_id}"
    raise MergeConflictError(f"Two changes to {path or 'the same file'} conflict.", path)


def merge_edits(store: ObjectStore, entries: Mapping[str, GitEntry | None], edits: Iterable[Edit]) -> FileEntries:
    """Return a copy of `entries` with `edits` merged in order. `entries` must have every edited path.

    Raises:
        MergeConflictError: With the first path at which an edit does not apply.
    """
    merged_entries = dict(entries)
    for edit in edits:
        for path, (old, new) in edit.items():
            merged_entries[path] = merge_entries(store, merged_entries[path], old, new, path=path)
    return merged_entries


def is_change_reverted(store: ObjectStore, entry: GitEntry | None, change: FileChange) -> bool:
    """Return whether `entry` already has `change` reverted. False if `change` is empty or reverting it conflicts."""
    before, after = change
    if before == after:
        return False
    try:
        return merge_entries(store, entry, after, before, allow_adjacent=False) == entry
    except MergeConflictError:
        return False


def _merge_blobs(store: ObjectStore, onto: GitEntry, old: GitEntry, new: GitEntry, allow_adjacent: bool) -> str | None:
    """Store the merged content and return its object ID, or None on a conflict."""
    contents = (store.read_blob(onto), store.read_blob(old), store.read_blob(new))
    merged_content = _run_merge_file(store, *contents)
    if merged_content is None and allow_adjacent:
        merged_content = _merge_adjacent_hunks(*contents)
    return None if merged_content is None else store.write_blob(merged_content)


def _run_merge_file(store: ObjectStore, onto: bytes, old: bytes, new: bytes) -> bytes | None:
    """Return the result of `git merge-file`, or None on a conflict."""
    import tempfile

    with tempfile.TemporaryDirectory() as directory:
        input_paths = [Path(directory, name) for name in ("onto", "old", "new")]
        for input_path, content in zip(input_paths, (onto, old, new), strict=True):
            input_path.write_bytes(content)
        has_conflict = store.git.try_command("merge-file", *map(str, input_paths)) is None
        return None if has_conflict else input_paths[0].read_bytes()


def _merge_adjacent_hunks(onto: bytes, old: bytes, new: bytes) -> bytes | None:
    """Return `old` with the hunks of both `onto` and `new`, or None if they overlap or the file is binary or long."""
    lines = old.splitlines(keepends=True)
    is_binary = any(b"\0" in content for content in (onto, old, new))
    if is_binary or len(lines) > MAX_ADJACENT_MERGE_LINES:
        return None
    hunks = sorted(_compute_hunks(lines, onto) + _compute_hunks(lines, new))
    for hunk, next_hunk in pairwise(hunks):
        has_same_range = (hunk.start, hunk.end) == (next_hunk.start, next_hunk.end)  # includes two insertions
        if has_same_range or next_hunk.start < hunk.end:
            return None
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.end] = hunk.replacement
    if not all(line.endswith((b"\n", b"\r")) for line in lines[:-1]):  # a line follows an unterminated line
        return None
    return b"".join(lines)


def _compute_hunks(base_lines: list[bytes], content: bytes) -> list[_Hunk]:
    from difflib import SequenceMatcher

    new_lines = content.splitlines(keepends=True)
    # difflib matches the longest block first, which among repeated lines can move an unchanged end into a hunk.
    prefix_length = _count_common_lines(base_lines, new_lines)
    suffix_length = _count_common_lines(base_lines[prefix_length:][::-1], new_lines[prefix_length:][::-1])
    base_middle = base_lines[prefix_length : len(base_lines) - suffix_length]
    new_middle = new_lines[prefix_length : len(new_lines) - suffix_length]
    opcodes = SequenceMatcher(None, base_middle, new_middle).get_opcodes()
    return [
        _Hunk(prefix_length + base_start, prefix_length + base_end, new_middle[new_start:new_end])
        for tag, base_start, base_end, new_start, new_end in opcodes
        if tag != "equal"
    ]


def _count_common_lines(first: list[bytes], second: list[bytes]) -> int:
    """Return how many leading lines `first` and `second` share."""
    differing_indexes = (index for index, lines in enumerate(zip(first, second, strict=False)) if lines[0] != lines[1])
    return next(differing_indexes, min(len(first), len(second)))
