"""Run a cleanup function in a second process when this one exits, even if it is killed.

The supervisor (`supervisor_main.py`) reads a pipe whose write end only this process holds, so it reads end-of-file
when this process exits for any reason.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keeploop.system import processes, supervisor_main
from keeploop.system.files import remove_tree

# Without a tag, the supervisor would be killed as an orphan of one of the user's commands.
_OWNER_TAG = "supervisor"


@contextmanager
def run_if_killed(cleanup: Callable[[], None]) -> Iterator[None]:
    """Call the module-level function `cleanup` in another process if this one dies inside the block."""
    with _start_supervisor(_get_qualified_name(cleanup), [], subprocess.PIPE, detach=False) as supervisor:
        try:
            yield
        finally:
            supervisor.kill()


def create_supervised_directory() -> Path:
    """Create and return a temporary directory that `remove_directory` removes when this process exits.

    On a cluster node, no later keeploop command runs that could remove it.
    """
    directory = Path(tempfile.gettempdir()).resolve() / f"keeploop-{os.urandom(5).hex()}"
    read_descriptor, _write_descriptor = os.pipe()  # the write end stays open until this process exits
    supervisor = _start_supervisor(
        _get_qualified_name(remove_directory), [str(directory)], read_descriptor, detach=True
    )
    os.close(read_descriptor)
    if exit_code := supervisor.wait():
        raise subprocess.CalledProcessError(exit_code, supervisor.args)
    directory.mkdir(mode=0o700)
    return directory


def remove_directory(directory: str) -> None:
    """Kill the processes that are owned by a working tree under `directory`, then remove it."""
    processes.kill_owned_processes(directory + os.sep)
    with suppress(OSError):
        remove_tree(Path(directory))


def _get_qualified_name[**Parameters](function: Callable[Parameters, None]) -> str:
    return f"{function.__module__}:{function.__name__}"


def _start_supervisor(function_name: str, arguments: list[str], stdin: int, detach: bool) -> subprocess.Popen[bytes]:
    request = supervisor_main.CleanupRequest(
        import_path=[str(entry) for entry in sys.path], function=function_name, arguments=arguments, detach=detach
    )
    return processes.start_process(
        # -P keeps the script's directory off `sys.path`, where `platform.py` would shadow the standard library.
        [sys.executable, "-P", supervisor_main.__file__, json.dumps(request)],
        env=os.environ | {processes.OWNER_VARIABLE: _OWNER_TAG},
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
