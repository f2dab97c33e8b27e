"""Finds the command that runs a project's test suite."""

import re
from collections.abc import Callable, Collection, Sequence, Set
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from keeploop.errors import TestSuiteUnavailableError
from keeploop.git.client import GitClient
from keeploop.parsers.python_environment import quote_relative_path
from keeploop.parsers.test_suites import manifests
from keeploop.parsers.test_suites.cmake import detect_cmake_suite
from keeploop.parsers.test_suites.javascript import detect_javascript_suite
from keeploop.parsers.test_suites.make import detect_make_suite
from keeploop.parsers.test_suites.python import defines_python_tests, detect_python_suite, is_python_project
from keeploop.parsers.test_suites.suite import Suite, iter_project_files, list_ancestors, read_optional_text

type _Detector = Callable[[Path, Path], Suite | None]

_NATIVE_SUFFIXES = {".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".cu", ".m", ".mm", ".f", ".f90", ".s"}
_SOURCE_SUFFIXES: dict[_Detector, Set[str]] = {
    detect_python_suite: {".py", ".pyx"},
    detect_javascript_suite: {".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte"},
    manifests.detect_cargo_suite: {".rs"},
    manifests.detect_go_suite: {".go"},
    manifests.detect_maven_suite: manifests.JVM_SUFFIXES,
    manifests.detect_gradle_suite: manifests.JVM_SUFFIXES,
    manifests.detect_rspec_suite: {".rb"},
}
_CODE_SUFFIXES = _NATIVE_SUFFIXES.union(
    *_SOURCE_SUFFIXES.values(),
    (".sh", ".bats", ".t", ".php", ".cs", ".fs", ".swift", ".exs", ".erl", ".hs", ".ml", ".jl", ".r", ".lua"),
    (".dart", ".zig", ".nim", ".clj"),
)
_TEST_DIRECTORY_NAMES = {"test", "tests", "__tests__"}
_TEST_FILE_STEM = r"test[_-].+|.+[._-](tests?|spec)|.*[a-z0-9]Tests?"
_FOREIGN_DIRECTORY_NAMES = {"node_modules", "site-packages", "vendor", "third_party", "third-party", "external", "deps"}


class _Project(NamedTuple):
    directory: Path
    suites: list[Suite]


def discover_test_command(
    working_directory: Path,
    repository_root: Path,
    targets: Sequence[str] = (),
    advice: str = "",
    metric_paths: Collection[str] = (),
) -> str | None:
    """Return the command, to be run in `working_directory`, that tests the project containing each of `targets`.

    `targets` are relative to `repository_root`. Without targets, or for a target in no project that has tests, the
    project containing `working_directory` is used. Returns None if the repository has no tests. The scripts in
    `metric_paths` are not tests, even in a test directory.

    Raises:
        TestSuiteUnavailableError: There are tests that cannot be run. Its message ends with `advice`.
    """

    @cache
    def detect_suite(detector: _Detector, directory: Path) -> Suite | None:
        if detector is detect_python_suite and not is_python_project(directory, working_directory, repository_root):
            return None
        return detector(directory, repository_root)

    commands = []
    for target_path in [repository_root / target for target in targets] or [working_directory]:
        directories = list_ancestors(target_path, repository_root) + list_ancestors(working_directory, repository_root)
        project = _find_nearest_project(directories, target_path, detect_suite)
        if project is None:
            continue
        location = quote_relative_path(project.directory, working_directory)
        if problem := next((suite.problem for suite in project.suites if suite.problem), None):
            subject = "The project" if location == "." else f"The project in {location}"
            raise TestSuiteUnavailableError(f"{subject} has tests, but {problem}.\n{advice}".rstrip())
        commands += [
            suite.command if location == "." else f"cd {location} && {suite.command}" for suite in project.suites
        ]
    commands = list(dict.fromkeys(commands))
    if not commands and (test_path := _find_test_file(repository_root, metric_paths)):
        message = f"The repository has tests, such as {test_path}, but no known runner runs them for the target."
        raise TestSuiteUnavailableError(f"{message}\n{advice}".rstrip())
    if len(commands) > 1:
        return "; ".join(["failed=0", *(f"({command}) || failed=1" for command in commands), "exit $failed"])
    return commands[0] if commands else None


def _find_nearest_project(
    directories: list[Path], target_path: Path, detect_suite: Callable[[_Detector, Path], Suite | None]
) -> _Project | None:
    """Return the first of `directories` that has a suite, with those of its suites that apply to `target_path`."""
    target_files = iter_project_files(target_path) if target_path.is_dir() else [target_path]
    suffixes = {path.suffix.lower() for path in target_files}
    matching_detectors = [detector for detector, known in _SOURCE_SUFFIXES.items() if not suffixes.isdisjoint(known)]
    for directory in filter(Path.is_dir, directories):
        suites = [suite for detector in matching_detectors if (suite := detect_suite(detector, directory))]
        if not suites:  # another language's tests may call the target, as they do an extension module
            suites = [suite for detector in _SOURCE_SUFFIXES if (suite := detect_suite(detector, directory))]
            suites = _prefer_runnable(suites)
        has_problem = any(suite.problem for suite in suites)
        if not suites or has_problem or not suffixes.isdisjoint(_NATIVE_SUFFIXES):
            # A build system's suite can cover any language, so it replaces a suite that cannot run.
            build_suite = detect_suite(detect_cmake_suite, directory)
            if not build_suite or build_suite.problem:
                build_suite = detect_suite(detect_make_suite, directory) or build_suite
            if build_suite:
                suites = [*(suite for suite in suites if suite.command or build_suite.problem), build_suite]
        if suites:
            return _Project(directory, suites)
    return None


def _prefer_runnable(suites: list[Suite]) -> list[Suite]:
    """Return the `suites` that can run, or all of them if none can."""
    return [suite for suite in suites if suite.command] or suites


def _find_test_file(repository_root: Path, metric_paths: Collection[str]) -> str | None:
    """Return a source file of the repository that is named like a test, or is in a test directory."""
    for path in map(PurePosixPath, GitClient(repository_root).list_unignored_files()):
        directories = path.parts[:-1]
        if path.suffix.lower() not in _CODE_SUFFIXES or not _FOREIGN_DIRECTORY_NAMES.isdisjoint(directories):
            continue
        if any(name.startswith(".") for name in directories) or not (repository_root / path).is_file():
            continue
        if _TEST_DIRECTORY_NAMES.isdisjoint(map(str.lower, directories)) and not re.fullmatch(
            _TEST_FILE_STEM, path.stem
        ):
            continue
        if str(path) in metric_paths or any(
            (repository_root / parent / "pyvenv.cfg").exists() for parent in path.parents
        ):
            continue
        if path.suffix != ".py" or defines_python_tests(read_optional_text(repository_root / path)):
            return str(path)
    return None
