"""Finds the command that runs a project's Python interpreter."""

import os
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

MODULE_CHECK_TIMEOUT_SECONDS = 30

_VIRTUALENV_INTERPRETERS = (
    ".venv/bin/python",
    ".venv/Scripts/python.exe",
    "venv/bin/python",
    "venv/Scripts/python.exe",
)
_PYTHON_COMMAND_BY_PACKAGE_MANAGER = {"uv": "uv run --frozen python", "poetry": "poetry run python"}


def select_python_command(project_directory: Path, repository_root: Path, module_name: str = "pytest") -> str:
    """Return the first of `list_python_commands` that has `module_name`, or the first of all if none has."""
    commands = list_python_commands(project_directory, repository_root)
    return next((command for command in commands if has_module(command, module_name, project_directory)), commands[0])


def list_python_commands(project_directory: Path, repository_root: Path) -> list[str]:
    """Return at least one command that runs Python from `project_directory`, in order of preference.

    Virtual environments up to `repository_root` come first, then package managers with a lock file, then PATH.
    """
    ancestors = (project_directory, *project_directory.parents)
    directories = [directory for directory in ancestors if directory.is_relative_to(repository_root)]
    interpreters = (directory / path for directory in directories for path in _VIRTUALENV_INTERPRETERS)
    commands = [quote_relative_path(path, project_directory) for path in interpreters if path.exists()]
    for manager, command in _PYTHON_COMMAND_BY_PACKAGE_MANAGER.items():
        if shutil.which(manager) and any((directory / f"{manager}.lock").exists() for directory in directories):
            commands.append(command)
    commands += [name for name in ("python", "python3") if shutil.which(name)]
    return commands or ["python3"]


@cache
def has_module(python_command: str, module_name: str, project_directory: Path) -> bool:
    """Return whether `python_command`, run from `project_directory`, can import `module_name`."""
    if " run " in python_command:  # running a package manager would install the project, so read its lock file
        manager = python_command.split()[0]
        lock_paths = (directory / f"{manager}.lock" for directory in (project_directory, *project_directory.parents))
        return f'name = "{module_name}"'.encode() in next(filter(Path.exists, lock_paths)).read_bytes()
    program = shlex.split(python_command)[0]
    executable = str(project_directory / program) if "/" in program else program
    source_code = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module_name!r}))"
    try:
        process = subprocess.run(
            [executable, "-c", source_code],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MODULE_CHECK_TIMEOUT_SECONDS,
        )
    except OSError, subprocess.TimeoutExpired:
        return False
    return process.returncode == 0


def quote_relative_path(path: Path, base_directory: Path) -> str:
    """Return `path` relative to `base_directory`, with forward slashes and quoted for the shell."""
    return shlex.quote(Path(os.path.relpath(path, base_directory)).as_posix())
