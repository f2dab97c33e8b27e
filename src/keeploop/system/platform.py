"""System calls that differ between Linux, macOS and Windows."""

import contextlib
import os
import signal
import sys
from collections.abc import Collection

HAS_EXECUTABLE_BIT = sys.platform != "win32"
CAN_FORK = hasattr(os, "fork")
# The `creationflags` of `Popen` that replace `start_new_session` on Windows: CREATE_NEW_PROCESS_GROUP.
NEW_PROCESS_GROUP_FLAGS = 0x200 if sys.platform == "win32" else 0

_PR_SET_CHILD_SUBREAPER = 36


def get_bash_path() -> str:
    """Return the bash executable that runs the user's commands."""
    if sys.platform == "win32":
        import shutil

        # The `bash` on PATH is usually WSL's launcher, which has a different file system and different programs.
        return os.path.join(os.path.dirname(shutil.which("git") or ""), "..", "bin", "bash.exe")
    return "bash"


def try_reflink(source: str, destination: str) -> bool:
    """Create `destination` as a copy-on-write clone of `source`, and return whether that succeeded.

    A failure may leave `destination` as an empty file.
    """
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError), open(source, "rb") as reader, open(destination, "wb") as writer:
            fcntl.ioctl(writer, fcntl.FICLONE, reader.fileno())
            return True
    elif sys.platform == "darwin":
        import ctypes

        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(destination), 0) == 0)
    return False


def is_read_only_mount(path: str) -> bool:
    """Return whether the file system that contains `path` is mounted read-only. Always False on Windows."""
    return sys.platform != "win32" and bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def kill_process_group(leader_pid: int) -> None:
    """Kill the process group of `leader_pid`, if it still exists. On Windows, kill only the leader."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader_pid, signal.SIGTERM)
        else:
            os.killpg(leader_pid, signal.SIGKILL)


def enable_child_subreaper() -> None:
    """On Linux, reparent orphaned descendants to this process, so that one that double-forks can still be found."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def may_have_orphans() -> bool:
    """Return whether a finished command may have left processes. Only Linux can rule that out without a scan."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def get_assignable_cpus() -> set[int]:
    """Return the CPU affinity of the calling thread. Empty except on Linux."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else set()


def set_thread_affinity(cpus: Collection[int]) -> None:
    """On Linux, restrict the calling thread, and the processes that it starts, to `cpus`."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)
