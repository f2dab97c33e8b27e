"""Encodes and parses git's path lists, entries and raw diffs."""

import os
from collections.abc import Iterable

from keeploop.model.edit import Edit, FileChange, GitEntry

REGULAR_MODE = "100644"
EXECUTABLE_MODE = "100755"
SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"


def encode_paths(paths: Iterable[str]) -> bytes:
    """Return `paths` as the NUL-terminated input of a `-z --stdin` command."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def decode_fields(output: bytes) -> list[str]:
    """Return the NUL-terminated fields in the `output` of a `-z` command."""
    return os.fsdecode(output).split("\0")[:-1]


def quote_path(path: str) -> bytes:
    """Return `path` C-quoted, for commands that have no NUL-separated input."""
    return b'"%s"' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")


def build_entry(mode: str, object_id: str) -> GitEntry | None:
    """Return the entry for `mode` and `object_id`, or None for mode zero, which denotes a missing file."""
    return f"{mode} {object_id}" if int(mode) else None


def get_mode(entry: GitEntry) -> str:
    """Return the octal file mode of `entry`."""
    return entry.partition(" ")[0]


def get_object_id(entry: GitEntry) -> str:
    """Return the object ID of `entry`."""
    return entry.partition(" ")[2]


def is_symlink_entry(entry: GitEntry) -> bool:
    """Return whether `entry` is a symlink."""
    return entry.startswith(SYMLINK_MODE)


def parse_raw_diff(output: bytes) -> Edit:
    """Return the edit in the `output` of a diff plumbing command that ran with `-z --raw --no-abbrev`."""
    fields = decode_fields(output)
    edit: Edit = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = header.removeprefix(":").split()
        edit[path] = FileChange(build_entry(old_mode, old_id), build_entry(new_mode, new_id))
    return edit
