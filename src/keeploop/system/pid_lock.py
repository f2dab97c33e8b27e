"""An exclusive lock for file systems without `flock`.

Each contender creates a PID file of its own, and holds the lock if no other live one exists. The owner's identity is
in the file's name, so a kill at any point leaves a file that can be recognized as stale. filelock's `SoftFileLock`
blocks for ever after a kill before it writes its PID, while the owner is a zombie, or if the host name has changed.
"""

import os
import random
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

EXPIRY_SECONDS = 60  # without a heartbeat, for an owner on another host or in another PID namespace
_HEARTBEAT_SECONDS = 5
_MIN_TIMEOUT_SECONDS = 0.5  # simultaneous contenders all withdraw, and need time to retry
_MAX_BACKOFF_SECONDS = 0.05
_CREATE_TIME_TOLERANCE_SECONDS = 2


@contextmanager
def acquire_pid_lock(path_prefix: Path, timeout_seconds: float) -> Iterator[None]:
    """Hold the lock whose PID files begin with `path_prefix`. Raises TimeoutError after `timeout_seconds`."""
    pid_path = Path(f"{path_prefix}{_get_host_id()}-{os.getpid()}-{os.urandom(4).hex()}")
    deadline = time.monotonic() + max(timeout_seconds, _MIN_TIMEOUT_SECONDS)
    released = threading.Event()
    try:
        while not _try_acquire(path_prefix, pid_path):
            pid_path.unlink(missing_ok=True)
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(random.uniform(0, _MAX_BACKOFF_SECONDS))
        threading.Thread(target=_send_heartbeats, args=(pid_path, released), daemon=True).start()
        yield
    finally:
        released.set()
        pid_path.unlink(missing_ok=True)


def _try_acquire(path_prefix: Path, pid_path: Path) -> bool:
    """Create `pid_path`, remove the stale PID files, and return whether no other remains."""
    pid_path.parent.mkdir(parents=True, exist_ok=True)
    pid_path.touch()
    _update_mtime(pid_path)
    for other_path in pid_path.parent.iterdir():
        if other_path.name.startswith(path_prefix.name) and other_path != pid_path:
            with suppress(FileNotFoundError):
                if _is_owner_alive(other_path.name.removeprefix(path_prefix.name), other_path.stat().st_mtime):
                    return False
                other_path.unlink()
    return True


def _is_owner_alive(owner_id: str, heartbeat_time: float) -> bool:
    if not owner_id.startswith(f"{_get_host_id()}-"):
        return time.time() - heartbeat_time < EXPIRY_SECONDS
    try:
        process = psutil.Process(int(owner_id.split("-")[1]))
        is_reused_pid = process.create_time() > heartbeat_time + _CREATE_TIME_TOLERANCE_SECONDS
        return process.status() != psutil.STATUS_ZOMBIE and not is_reused_pid
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def _send_heartbeats(pid_path: Path, released: threading.Event) -> None:
    while not released.wait(_HEARTBEAT_SECONDS):
        _update_mtime(pid_path)


def _update_mtime(pid_path: Path) -> None:
    """Set the modification time from this host's clock, which may differ from the file server's."""
    with suppress(OSError):
        os.utime(pid_path, (time.time(), time.time()))


def _get_host_id() -> str:
    """Return an ID that is the same for processes that can see each other's PIDs."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"
