"""Atomic writes, directory removal and file locks."""

import errno
import math
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from keeploop.errors import LockTimeoutError
from keeploop.system.platform import CAN_FORK

WAIT_FOREVER = -1
PID_FILE_INFIX = ".pid-"  # follows the name of a lock file in the names of its PID files, where `flock` is unsupported
_LOCK_POLL_SECONDS = 0.01
_UNSUPPORTED_LOCK_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


def write_text_atomically(path: Path, content: str) -> None:
    """Replace `path` with `content` in UTF-8, so that no reader sees a partial file. Creates parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        temporary_path.write_text(content, encoding="utf-8", errors="replace", newline="")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def create_ignored_directory(directory: Path) -> None:
    """Create `directory` with a `.gitignore` that ignores all of it, so that the user's ignore files need no change."""
    directory.mkdir(parents=True, exist_ok=True)
    ignore_path = directory / ".gitignore"
    if not ignore_path.exists() or not ignore_path.stat().st_size:
        ignore_path.write_text("*\n")


def remove_tree(directory: Path) -> None:
    """Remove `directory` if it exists, including read-only content such as Go's module cache. Follows no symlink.

    Raises:
        OSError: Something could not be removed, such as another user's file. Everything else was removed.
    """
    import shutil

    shutil.rmtree(directory, ignore_errors=True)
    if not os.path.lexists(directory):
        return
    _grant_removal_permissions(directory)
    for parent, subdirectory_names, file_names in os.walk(directory):
        for name in (*subdirectory_names, *file_names):
            _grant_removal_permissions(Path(parent, name))
    shutil.rmtree(directory, ignore_errors=True)
    if os.path.lexists(directory):
        shutil.rmtree(directory)  # raises the cause


@contextmanager
def acquire_lock(path: Path, timeout_seconds: float = 0) -> Iterator[None]:
    """Hold an exclusive lock on the lock file `path` for the duration of the block. Creates its directory.

    The holder may unlink `path` as its last action, and anyone may remove the directory once it is empty.

    Raises:
        LockTimeoutError: The lock is still held after `timeout_seconds`, which may be `WAIT_FOREVER`.
    """
    while True:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                file = stack.enter_context(open_locked_for_append(path, timeout_seconds))
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # or the previous holder unlinked it
                    held_lock = stack.pop_all()
                    break
        except FileNotFoundError:  # the previous holder removed the file or its directory
            if path.parent.is_symlink():
                raise
    with held_lock:
        yield


@contextmanager
def open_locked_for_append(path: Path, timeout_seconds: float) -> Iterator[BinaryIO]:
    """Open `path` for reading from the start and for appending, under an exclusive lock.

    The lock is on the file itself, so it applies under any of the file's names and leaves no lock file.

    Raises:
        LockTimeoutError: The lock is still held after `timeout_seconds`.
    """
    with ExitStack() as stack, path.open("a+b") as file:  # closing the file flushes it before the lock is released
        if CAN_FORK:  # a child would otherwise hold the lock after this process has released it
            os.register_at_fork(after_in_child=file.close)
        if not _acquire_flock(file, path, timeout_seconds):
            stack.enter_context(_acquire_pid_file(path.resolve(), timeout_seconds))
        file.seek(0)
        yield file


def _acquire_flock(file: BinaryIO, path: Path, timeout_seconds: float) -> bool:
    """Lock `file`, which is open at `path`, until it is closed. Return False where `flock` is unsupported."""
    if sys.platform == "win32":
        return False
    import fcntl  # not filelock, whose import takes a sixth of a trial's time

    deadline = math.inf if timeout_seconds < 0 else time.monotonic() + timeout_seconds
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise _build_timeout_error(path, timeout_seconds) from None
            time.sleep(_LOCK_POLL_SECONDS)
        except OSError as error:
            if error.errno not in _UNSUPPORTED_LOCK_ERRNOS:
                raise
            return False


@contextmanager
def _acquire_pid_file(path: Path, timeout_seconds: float) -> Iterator[None]:
    """Lock `path` without `flock`, with a PID file next to it."""
    from keeploop.system.pid_lock import acquire_pid_lock

    with ExitStack() as stack:
        try:
            path_prefix = path.with_name(path.name + PID_FILE_INFIX)
            stack.enter_context(acquire_pid_lock(path_prefix, math.inf if timeout_seconds < 0 else timeout_seconds))
        except TimeoutError:
            raise _build_timeout_error(path, timeout_seconds) from None
        yield


def _grant_removal_permissions(path: Path) -> None:
    """Give the owner full access to a directory or, on Windows, a file. Elsewhere a file's mode does not matter."""
    with suppress(OSError):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode) or (os.name == "nt" and stat.S_ISREG(mode)):
            path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)


def _build_timeout_error(path: Path, timeout_seconds: float) -> LockTimeoutError:
    return LockTimeoutError(
        f"Another process still holds the lock on {path} after {timeout_seconds:g} seconds. Try again when it exits."
    )
