"""Run a function in a forked process that can outlive its parent.

Forking avoids starting a second interpreter for every trial.
"""

import os
import select
import signal
import sys
from collections.abc import Callable
from pathlib import Path

_MAX_SELECT_TIMEOUT_SECONDS = 365 * 86400  # `select` rejects an infinite timeout
_DESCRIPTOR_LIMIT = 1024


class BackgroundProcess:
    """A forked child that calls `function` in a new session, with its stdout and stderr in `log_path`."""

    def __init__(self, function: Callable[[], None], log_path: Path) -> None:
        # The write end closes when the child exits for any reason, which makes the read end readable.
        self._exit_descriptor, write_descriptor = os.pipe()
        self.pid = os.fork()
        if self.pid:
            os.close(write_descriptor)
            return
        try:
            _detach_from_parent(log_path, write_descriptor)
            function()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)  # the child must not return into the parent's call stack

    def wait_for_exit(self, timeout_seconds: float) -> bool:
        """Wait up to `timeout_seconds` for the child, and return whether it exited.

        On KeyboardInterrupt, send it SIGTERM and wait without a timeout, so that it can clean up.
        """
        select_timeout = min(timeout_seconds, _MAX_SELECT_TIMEOUT_SECONDS)
        try:
            readable_descriptors, _, _ = select.select([self._exit_descriptor], [], [], select_timeout)
            if not readable_descriptors:
                return False
        except KeyboardInterrupt:
            os.kill(self.pid, signal.SIGTERM)
        os.waitpid(self.pid, 0)
        return True


def _detach_from_parent(log_path: Path, retained_descriptor: int) -> None:
    """Start a new session, redirect the standard streams and close all other descriptors but `retained_descriptor`.

    The child then shares no terminal, process group, pipe or lock with the parent, so the parent's caller neither
    waits for it nor kills it.
    """
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), 1)
    os.dup2(1, 2)
    os.closerange(3, retained_descriptor)
    os.closerange(retained_descriptor + 1, _DESCRIPTOR_LIMIT)
