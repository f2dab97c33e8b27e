"""Recognizes the files in which build systems record absolute paths, and regenerates a copied build directory."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path

from keeploop.system.processes import build_owner_tag, run_shell_command

CONFIGURE_TIMEOUT_SECONDS = 1800
# Build rules and dependency lists, which are rewritten wherever they are and whatever their size.
BUILD_FILE_PATTERN = (
    r"/(GNUm|M|m)akefile(\d|\.\w+)?$|/(CMakeCache\.txt|config\.status|libtool|\.depend|compile_commands\.json)$"
    r"|\.(d|dep|Po|Plo|mk|make|cmake|ninja|rsp|internal|la|lai|pc)$"
)
# Incremental state that is binary or keyed by a hash of paths. Without it, a build repeats the work.
BUILD_STATE_PATTERN = r"/(\.ninja_deps|\.ninja_log|CMakeRuleHashes\.txt)$|\.tsbuildinfo$"
# What CMake's FetchContent downloaded, and the stamps that prevent a second download.
FETCHED_DIRECTORY_PATTERN = r"(^|/)(_deps/[^/]+-(src|subbuild|tmp)|CMakeFiles/fc-(stamp|tmp))$"
# The options that the user configured a directory with. They are input to a build, and never its output.
CONFIGURATION_FILE_PATTERN = r"/(CMakeCache\.txt|config\.status|meson-private/(cmd_line\.txt|[^/]+\.ini))$"
MESON_STATE_PATTERN = r"/(meson-private|meson-info|meson-logs)/|/build\.ninja$"  # includes pickles
_MESON_COMPILER_PATTERN = r"\nrule (\w+)_COMPILER\n command = (.+?) \$ARGS"
_COMPILER_VARIABLES = {"c": "CC", "cpp": "CXX", "fortran": "FC", "objc": "OBJC"}


class BuildSystem(Enum):
    """A build system, by the file that marks its build directory."""

    CMAKE = "CMakeCache.txt"
    MESON = "meson-private/coredata.dat"
    AUTOTOOLS = "config.status"
    CARGO = ".rustc_info.json"


def detect_build_system(directory: str) -> BuildSystem | None:
    """Return the build system whose build directory is `directory`, or None."""
    return next((system for system in BuildSystem if os.path.isfile(f"{directory}/{system.value}")), None)


def read_cmake_variable(build_directory: Path, name: str) -> str:
    """Return the value of `name` in the CMake cache of `build_directory`, or an empty string."""
    with suppress(OSError):
        cache = os.fsdecode((build_directory / BuildSystem.CMAKE.value).read_bytes())
        if match := re.search(rf"^{name}:\w+=([^\r\n]*)", cache, re.MULTILINE):
            return match[1]
    return ""


def list_configure_commands(
    system: BuildSystem, source: Path, destination: Path, rewrite_paths: Callable[[str], str]
) -> list[str]:
    """Return the shell commands to try in turn in `destination`, the copy of the build directory `source`."""
    match system:
        case BuildSystem.CMAKE:
            program = read_cmake_variable(destination, "CMAKE_COMMAND")
            command = shlex.join([program if os.path.isfile(program) else "cmake", "."])
            has_fetched_content = (destination / "_deps").is_dir()
            return [command, f"{command} -DFETCHCONTENT_FULLY_DISCONNECTED=ON"] if has_fetched_content else [command]
        case BuildSystem.MESON:
            with suppress(OSError, ValueError, KeyError):  # an interrupted `meson setup`
                return [_build_meson_command(source, rewrite_paths)]
            return ["meson setup . .."]
        case BuildSystem.AUTOTOOLS if (source / "Makefile").exists() and not (destination / "Makefile").exists():
            return ["./config.status"]
    return []


def run_configure_commands(
    commands: list[str], directory: Path, worktree_root: Path, log_prefix: Path, environment: Mapping[str, str]
) -> str | None:
    """Run `commands` in `directory` until one succeeds. If all fail, return the end of the last one's output."""
    failure = None
    for command in commands:
        owner_tag = build_owner_tag(worktree_root)
        result = run_shell_command(
            command, directory, log_prefix, owner_tag, timeout_seconds=CONFIGURE_TIMEOUT_SECONDS, env=dict(environment)
        )
        if result.exit_code == 0:
            return None
        failure = f"`{command}` exited with {result.exit_code}: {result.read_output_tail(300)}"
    return failure


def _build_meson_command(source: Path, rewrite_paths: Callable[[str], str]) -> str:
    """Return the `meson setup` for a copy of `source`. Meson reads the user's options from `cmd_line.txt`.

    That file omits the compilers and flags that came from environment variables, so they are passed again.
    """

    def read_file(path: str) -> str:
        return rewrite_paths(os.fsdecode((source / path).read_bytes()))

    info, options = (json.loads(read_file(f"meson-info/{name}.json")) for name in ("meson-info", "intro-buildoptions"))
    is_cross_build = "cross_file" in read_file("meson-private/cmd_line.txt")  # that file names the compilers
    assignments = [
        f"{_COMPILER_VARIABLES[language]}={compiler}"
        for language, compiler in re.findall(_MESON_COMPILER_PATTERN, read_file("build.ninja"))
        if language in _COMPILER_VARIABLES and not is_cross_build
    ]
    flags = [
        f"-D{option['name']}={option['value']!r}"
        for option in options
        if option["section"] == "compiler" and option["name"].endswith("_args") and option["value"]
    ]
    return shlex.join(["env", *assignments, "meson", "setup", *flags, ".", info["directories"]["source"]])
