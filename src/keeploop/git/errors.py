"""Errors that only the `git` package raises."""

from keeploop.errors import KeeploopError


class InsufficientDiskSpaceError(KeeploopError, error_code="insufficient_disk_space"):
    """The checkout's unversioned files do not fit on a worktree's file system."""


class SharedSymlinkError(KeeploopError, error_code="shared_symlink"):
    """A symlink in the source resolves to writable storage outside the worktree."""
