"""Run a command from a checkout or a plugin, where the dependencies may not be installed.

Missing dependencies are installed into a cache directory that is added only to this process's `sys.path`, so the
user's commands cannot import them. This module must run on Python 3.8 until `require_python` returns.
"""

from __future__ import annotations

import os
import sys
import zlib

MIN_PYTHON_VERSION = (3, 14)

_NEWER_MINOR_VERSION_COUNT = 6  # how many later Python releases to search for by name
_MAX_INSTALLER_OUTPUT_LENGTH = 800


def launch_command(entry_point_name: str) -> None:
    """Make the dependencies importable, then call the function `entry_point_name` of `keeploop.cli`."""
    require_python()
    requirements = _read_requirements()
    package_directory = _get_cached_package_directory(requirements)
    if not os.path.isdir(package_directory):
        installed_directory = _find_installed_packages(requirements)
        if installed_directory:
            package_directory = installed_directory
        else:
            _install_packages(requirements, package_directory)
    sys.path.insert(1, os.path.abspath(package_directory))

    from keeploop import cli

    getattr(cli, entry_point_name)()


def require_python(stdin: bytes | None = None) -> None:
    """Run this script again in a newer Python, and exit, if this one is older than `MIN_PYTHON_VERSION`.

    `python3` is often older on macOS or in a project's environment. `stdin` is the standard input that the caller has
    already consumed, which is passed to the new process.
    """
    if sys.version_info >= MIN_PYTHON_VERSION:
        return
    import subprocess

    command = [_find_supported_python(), *sys.argv]
    if stdin is None:
        os.execv(command[0], command)
    sys.exit(subprocess.run(command, input=stdin).returncode)


def _find_supported_python() -> str:
    """Return the path of the newest supported Python on PATH, or exit with an error."""
    import shutil
    import subprocess

    # Query the real executable: a pyenv shim may have no target, or would put its Python before the project's on PATH.
    query = f"import sys; sys.version_info >= {MIN_PYTHON_VERSION} and sys.stdout.write(sys.executable)"
    min_minor = MIN_PYTHON_VERSION[1]
    minor_versions = reversed(range(min_minor, min_minor + _NEWER_MINOR_VERSION_COUNT + 1))
    for name in [*(f"python3.{minor}" for minor in minor_versions), "python3"]:
        for directory in os.get_exec_path():
            program = shutil.which(name, path=directory)
            if not program:
                continue
            result = subprocess.run([program, "-c", query], stdin=subprocess.DEVNULL, capture_output=True)
            if result.stdout:
                return os.fsdecode(result.stdout)
    sys.exit(
        f"keeploop needs Python 3.{min_minor} or later, and {sys.executable} is older. Put a newer one anywhere on "
        "PATH, as `uv python install` does. Your project's commands keep their own."
    )


def _read_requirements() -> list[str]:
    """Return the `dependencies` of pyproject.toml. Importing a TOML parser would slow every call."""
    with open(os.path.join(os.path.dirname(__file__), "..", "..", "pyproject.toml"), encoding="utf-8") as file:
        array_text = file.read().split("\ndependencies = [")[1].split("\n]")[0]
    return array_text.split('"')[1::2]


def _get_cached_package_directory(requirements: list[str]) -> str:
    """Return the absolute path of the cache directory for `requirements` on this platform and interpreter."""
    user_cache_directory = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache_directory = os.environ.get("KEEPLOOP_CACHE") or os.path.join(user_cache_directory, "keeploop")
    # Machines of different architectures can share a home directory, and some of the packages are compiled.
    architecture = os.uname().machine + sys.abiflags if hasattr(os, "uname") else ""
    checksum = zlib.crc32(str((requirements, sys.platform, architecture)).encode())
    return os.path.abspath(os.path.join(cache_directory, f"{sys.implementation.cache_tag}-{checksum:08x}"))


def _find_installed_packages(requirements: list[str]) -> str | None:
    """Return the first directory on `sys.path` that satisfies all `requirements`, or None."""
    min_versions = {}
    for requirement in requirements:
        name, _, min_version = requirement.partition(">=")
        min_versions[_normalize_package_name(name)] = _parse_version(min_version) or [0]
    for directory in filter(os.path.isdir, sys.path):
        versions = _read_installed_versions(directory)
        if all(versions.get(name, []) >= min_version for name, min_version in min_versions.items()):
            return directory
    return None


def _read_installed_versions(directory: str) -> dict[str, list[int]]:
    """Return the version of each package in `directory` that was installed from an index.

    A package that was installed from a path could be the code under test.
    """
    versions = {}
    for entry in os.listdir(directory):
        if entry.endswith(".dist-info") and not os.path.exists(os.path.join(directory, entry, "direct_url.json")):
            name, _, version = entry.partition("-")
            versions[_normalize_package_name(name)] = _parse_version(version)
    return versions


def _normalize_package_name(name: str) -> str:
    return name.lower().replace(".", "_").replace("-", "_")


def _parse_version(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def _install_packages(requirements: list[str], package_directory: str) -> None:
    """Install `requirements` into `package_directory`, or exit with an error.

    They are installed into a temporary directory that is then renamed, so neither a concurrent launcher nor a kill
    leaves a partial installation.
    """
    import subprocess
    import tempfile

    print(f"keeploop: installing its dependencies into {package_directory} (first use only)", file=sys.stderr)
    cache_directory = os.path.dirname(package_directory)
    try:
        os.makedirs(cache_directory, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
            staging_directory = os.path.join(temporary_directory, "packages")
            subprocess.run(
                [*_prepare_install_command(temporary_directory), "--target", staging_directory, *requirements],
                cwd=temporary_directory,
                env=os.environ | {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"},  # either setting rejects --target
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
            os.rename(staging_directory, package_directory)
    except (OSError, subprocess.CalledProcessError) as error:
        if os.path.isdir(package_directory):  # a concurrent launcher finished first
            return
        stderr = error.stderr if isinstance(error, subprocess.CalledProcessError) else None
        cause = stderr.decode(errors="replace")[-_MAX_INSTALLER_OUTPUT_LENGTH:] if stderr else error
        sys.exit(
            f"keeploop could not install its dependencies: {cause}\nNothing was changed. Check that pip works "
            "and that the directory is writable (KEEPLOOP_CACHE names another), then run the command again."
        )


def _prepare_install_command(temporary_directory: str) -> list[str]:
    """Return the command of pip or uv. If neither exists, install pip in a venv in `temporary_directory`."""
    import importlib.util
    import shutil
    import venv

    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    if shutil.which("uv"):
        return ["uv", "pip", "install", "--compile-bytecode", "--python", sys.executable]
    venv.create(temporary_directory, with_pip=True)
    return [os.path.join(temporary_directory, "Scripts" if os.name == "nt" else "bin", "pip"), "install"]
