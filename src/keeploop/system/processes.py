"""Run subprocesses, and kill every process that they leave running.

Each subprocess has an owner tag in its environment, which its descendants inherit. Tags are hierarchical, as in
`ROOT|PID.SERIAL|`, so a prefix selects the processes of one checkout, one keeploop process or one shell command. That
is how a later keeploop process finds the orphans of one that was killed.
"""

import contextlib
import itertools
import os
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple
from weakref import WeakSet

from keeploop.system import platform
from keeploop.system.escape_sequences import strip_escape_sequences
from keeploop.system.redaction import Redactor, create_redactor

if TYPE_CHECKING:
    import psutil

OWNER_VARIABLE = "KEEPLOOP_OWNER"
MAX_OUTPUT_BYTES = 256 << 20
SIGPIPE_EXIT_CODE = 141

# macOS hides the environment of the system bash, so the tag is also passed in an option that only an interactive
# shell reads.
_OWNER_TAG_OPTION = "--rcfile"
_REDACTION_CONTEXT_BYTES = 4096  # before an excerpt, where the name of a secret in it may be
_LIMIT_POLL_SECONDS = 0.05
_MAX_KILL_ATTEMPTS = 100
_MAX_GIT_SIGTERM_ATTEMPTS = 50
_KILL_RETRY_SECONDS = 0.01

_command_serials = itertools.count()
# Prevents a scan for orphans while another thread's new child is not yet in `_started_processes`.
_registry_lock = threading.RLock()
_started_processes: WeakSet[subprocess.Popen[bytes]] = WeakSet()
_running_tags: set[str] = set()
_tags_pending_cleanup: list[str] = []
_server_pids: set[int] = set()  # servers that a build left running

type Stream = int | IO[bytes] | None


class KillReason(StrEnum):
    """The limit that a shell command was killed for exceeding."""

    TIMEOUT = "timeout"
    OUTPUT_LIMIT = "output"


class ProcessResult(NamedTuple):
    """The exit status of a shell command, and the files that hold its output."""

    exit_code: int
    duration_seconds: float
    stdout_path: Path
    stderr_path: Path
    kill_reason: KillReason | None = None
    redactor: Redactor | None = None  # for excerpts of the output. None: the secrets in this process's environment

    def read_output_tail(self, max_length: int = 600) -> str:
        """Return the last `max_length` characters of stdout followed by stderr, redacted, for an error message."""
        redactor = self.redactor or create_redactor()
        max_bytes = max_length + max(redactor.max_secret_bytes, _REDACTION_CONTEXT_BYTES)
        paths = (self.stdout_path, self.stderr_path)
        tails = (strip_escape_sequences(read_file_tail(path, max_bytes)).strip() for path in paths)
        output = "\n".join(tail for tail in tails if tail)
        return redactor.redact_output(output, start=max(0, len(output) - max_length))

    def read_stdout_head(self, max_length: int) -> str:
        """Return the first `max_length` characters of stdout, redacted."""
        redactor = self.redactor or create_redactor()
        with self.stdout_path.open(encoding="utf-8-sig", errors="replace") as file:
            return redactor.redact_output(file.read(max_length + redactor.max_secret_bytes), end=max_length)

    def truncate_output(self, max_bytes: int) -> None:
        """Reduce each output file to its last `max_bytes` bytes."""
        for path in (self.stdout_path, self.stderr_path):
            if path.stat().st_size > max_bytes:
                path.write_text(read_file_tail(path, max_bytes), encoding="utf-8")


def read_file_tail(path: Path, max_bytes: int) -> str:
    """Return the last `max_bytes` bytes of `path`, decoded as UTF-8 with invalid bytes replaced."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - max_bytes))
        return file.read(max_bytes).decode("utf-8-sig", errors="replace")


def build_owner_tag(root: Path) -> str:
    """Return the owner tag of the processes that are started for the working tree at `root`."""
    return f"{root}|"


def build_command_tag_prefix(owner_tag: str) -> str:
    """Return the tag prefix that selects only the shell commands that this process runs under `owner_tag`."""
    return f"{owner_tag}{os.getpid()}."


def start_process(
    command: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> subprocess.Popen[bytes]:
    """Start `command` in its own process group. The keyword arguments are those of `subprocess.Popen`.

    Neither the terminal's Ctrl-C nor a signal to this process's group reaches the child. The child is registered,
    because its owner tag is not visible until its program has loaded, and `kill_owned_processes` must not treat it as
    an untagged orphan before that.
    """
    with _registry_lock:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,  # ignored on Windows
            creationflags=platform.NEW_PROCESS_GROUP_FLAGS,
        )
        _started_processes.add(process)
    return process


def run_shell_command(
    command: str,
    working_directory: Path,
    log_prefix: Path,
    owner_tag: str,
    *,
    timeout_seconds: float | None = None,
    env: Mapping[str, str] | None = None,
    stdin_path: Path | None = None,
    may_leave_server: bool = False,
) -> ProcessResult:
    """Run `command` in bash with `pipefail`, wait for it, and kill the processes that it leaves running.

    Args:
        command: The shell script.
        working_directory: The directory that it starts in.
        log_prefix: Its output is written to `<log_prefix>.out` and `<log_prefix>.err`.
        owner_tag: The prefix of its tag, for `kill_owned_processes`.
        timeout_seconds: The duration after which it is killed. It is also killed above `MAX_OUTPUT_BYTES` of output.
        env: Variables to add to this process's environment.
        stdin_path: The file that it reads as standard input. The default is empty input.
        may_leave_server: Whether its background processes keep running if it exits with 0.
    """
    platform.enable_child_subreaper()
    command_tag = f"{build_command_tag_prefix(owner_tag)}{next(_command_serials)}|"
    # The final `exit` stops bash from exec'ing the last command, so `env -i COMMAND` keeps a tagged parent.
    script = f"{command}\n\nexit $?"
    arguments = [platform.get_bash_path(), _OWNER_TAG_OPTION, command_tag, "-o", "pipefail", "-c", script]
    stdout_path, stderr_path = Path(f"{log_prefix}.out"), Path(f"{log_prefix}.err")

    with (
        open(stdin_path or os.devnull, "rb") as stdin,
        stdout_path.open("wb") as stdout,
        stderr_path.open("wb") as stderr,
    ):
        with _registry_lock:  # acquired first, so that waiting for it is not part of the duration
            start_time = time.perf_counter()
            process = start_process(
                arguments,
                cwd=working_directory,
                env={**os.environ, **(env or {}), OWNER_VARIABLE: command_tag},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
            )
        _running_tags.add(command_tag)
        deadline = None if timeout_seconds is None else start_time + timeout_seconds
        monitor = _LimitMonitor(process.pid, deadline, (stdout, stderr))
        try:
            monitor.start()
            process.wait()
            duration_seconds = time.perf_counter() - start_time
        finally:
            monitor.stop_requested.set()
            if may_leave_server and process.returncode == 0:
                _running_tags.discard(command_tag)
                _register_children_as_servers()
            else:
                platform.kill_process_group(process.pid)
                was_killed = process.wait() < 0
                _clean_up_command(command_tag, immediately=was_killed)
        monitor.join()
    return ProcessResult(process.returncode, duration_seconds, stdout_path, stderr_path, monitor.kill_reason)


def kill_owned_processes(tag_prefix: str | tuple[str, ...]) -> None:
    """Kill every process whose owner tag starts with `tag_prefix`, with its descendants.

    Also kills the children of this process that have no tag, unless they were started by `start_process` or left
    running under `may_leave_server`. Those are orphans that cleared their environment.
    """
    import psutil

    for attempt in range(_MAX_KILL_ATTEMPTS):  # a process can fork between the scan and the signal
        with _registry_lock:
            owned_processes = _find_owned_processes(tag_prefix)
        if not owned_processes:
            return
        for process in owned_processes:
            with contextlib.suppress(psutil.Error):
                if attempt < _MAX_GIT_SIGTERM_ATTEMPTS and process.name() == "git":
                    process.terminate()  # git removes its lock files on SIGTERM
                else:
                    process.kill()
        time.sleep(_KILL_RETRY_SECONDS)


class _LimitMonitor(threading.Thread):
    """Kills a process group that runs past its deadline or writes more than `MAX_OUTPUT_BYTES`."""

    def __init__(self, leader_pid: int, deadline: float | None, output_files: Iterable[IO[bytes]]) -> None:
        super().__init__(daemon=True)
        self.stop_requested = threading.Event()
        self.kill_reason: KillReason | None = None
        self._leader_pid = leader_pid
        self._deadline = deadline
        self._output_files = tuple(output_files)

    def run(self) -> None:
        """Poll the limits until one is exceeded or `stop_requested` is set."""
        while not self.stop_requested.wait(_LIMIT_POLL_SECONDS):
            self.kill_reason = self._get_exceeded_limit()
            if self.kill_reason:
                platform.kill_process_group(self._leader_pid)
                return

    def _get_exceeded_limit(self) -> KillReason | None:
        if self._deadline is not None and time.perf_counter() > self._deadline:
            return KillReason.TIMEOUT
        output_bytes = sum(os.fstat(file.fileno()).st_size for file in self._output_files)
        return KillReason.OUTPUT_LIMIT if output_bytes > MAX_OUTPUT_BYTES else None


def _clean_up_command(command_tag: str, immediately: bool) -> None:
    """Kill the orphans of the finished command `command_tag`.

    The scan is slow, and `may_have_orphans` can rule it out only when no other command is running. Unless
    `immediately` is set, it is therefore deferred until the last concurrent command finishes.
    """
    with _registry_lock:
        _running_tags.discard(command_tag)
        _tags_pending_cleanup.append(command_tag)
        if _running_tags and not immediately:
            return
        finished_tags = tuple(_tags_pending_cleanup)
        _tags_pending_cleanup.clear()
    if platform.may_have_orphans():
        kill_owned_processes(finished_tags)


def _register_children_as_servers() -> None:
    if platform.may_have_orphans():
        import psutil

        _server_pids.update(child.pid for child in psutil.Process().children())


def _find_owned_processes(tag_prefix: str | tuple[str, ...]) -> set[psutil.Process]:
    import psutil

    own_pid = os.getpid()
    registered_pids = _server_pids | {child.pid for child in _started_processes if child.returncode is None}
    owned_processes: set[psutil.Process] = set()
    for pid in set(psutil.pids()) - {own_pid}:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            owner_tag = _read_owner_tag(process)
            if owner_tag is None:
                is_owned = process.ppid() == own_pid and pid not in registered_pids
            else:
                is_owned = owner_tag.startswith(tag_prefix)
            if is_owned and process.status() != psutil.STATUS_ZOMBIE:
                owned_processes |= {process, *process.children(recursive=True)}
    return owned_processes


def _read_owner_tag(process: psutil.Process) -> str | None:
    if environment := process.environ():
        return environment.get(OWNER_VARIABLE)
    option_values = dict(itertools.pairwise(process.cmdline()))
    return option_values.get(_OWNER_TAG_OPTION)
