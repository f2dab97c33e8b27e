"""The result of a detector, and the helpers that detectors share."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from keeploop.system import processes

MAX_SEARCHED_FILES = 50_000
PROBE_TIMEOUT_SECONDS = 120

_MAX_PROBE_OUTPUT_BYTES = 64 << 20
_PROBE_ENVIRONMENT = {"PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
_EXCLUDED_DIRECTORIES = {"node_modules", "site-packages", "__pycache__", "target", "vendor", "build", "dist"}


class Suite(NamedTuple):
    """A test suite. `command` runs it from its directory, unless `problem` says why it cannot run."""

    command: str = ""
    problem: str = ""


class ProbeResult(NamedTuple):
    """A test runner's answer to a query. `exit_code` is None after a timeout."""

    exit_code: int | None
    stdout: str
    output_tail: str


def require_program(program: str, command: str) -> Suite:
    """Return the suite that `command` runs, with a problem if `program` is not on PATH."""
    return Suite(command) if shutil.which(program) else Suite(problem=f"`{program}` is not on PATH")


def run_probe(command: str, directory: Path, repository_root: Path) -> ProbeResult:
    """Run the shell `command` in `directory`, and kill any process that it leaves running."""
    with tempfile.TemporaryDirectory(prefix="keeploop-probe-") as log_directory:
        result = processes.run_shell_command(
            command,
            directory,
            Path(log_directory, "probe"),
            processes.build_owner_tag(repository_root),
            timeout_seconds=PROBE_TIMEOUT_SECONDS,
            env=_PROBE_ENVIRONMENT,
        )
        stdout = processes.read_file_tail(result.stdout_path, _MAX_PROBE_OUTPUT_BYTES)
        return ProbeResult(None if result.kill_reason else result.exit_code, stdout, result.read_output_tail(300))


def list_ancestors(directory: Path, repository_root: Path) -> list[Path]:
    """Return `directory` and its parents up to `repository_root`, the nearest first."""
    return [path for path in (directory, *directory.parents) if path.is_relative_to(repository_root)]


def has_any_file(directory: Path, *names: str) -> bool:
    """Return whether `directory` contains a file with one of `names`."""
    return any((directory / name).is_file() for name in names)


def read_optional_text(path: Path) -> str:
    """Return the text of `path`, or an empty string if it cannot be read."""
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def iter_project_files(project_directory: Path) -> Iterator[Path]:
    """Yield up to MAX_SEARCHED_FILES files, excluding hidden directories, dependencies and build output."""
    return islice(_walk_source_files(project_directory), MAX_SEARCHED_FILES)


def _walk_source_files(project_directory: Path) -> Iterator[Path]:
    for directory, subdirectory_names, file_names in os.walk(project_directory):
        if "pyvenv.cfg" in file_names:
            subdirectory_names.clear()
        included_names = (name for name in subdirectory_names if name[0] != "." and name not in _EXCLUDED_DIRECTORIES)
        # Test directories come first, so that a data directory does not exhaust MAX_SEARCHED_FILES.
        subdirectory_names[:] = sorted(included_names, key=lambda name: "test" not in name)
        yield from (Path(directory, name) for name in file_names)
