"""Detects a suite that pytest, tox or unittest runs."""

import os
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from keeploop.parsers.python_environment import has_module, list_python_commands, quote_relative_path
from keeploop.parsers.test_suites.suite import Suite, has_any_file, iter_project_files, read_optional_text, run_probe

MAX_PYTHON_TEST_FILES = 200
PYTEST_ARGUMENTS = "-m pytest -q -p no:cacheprovider --continue-on-collection-errors"

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini", "tox.toml")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_PYTEST_SECTIONS = {"pyproject.toml": "[tool.pytest", "setup.cfg": "[tool:pytest]", "tox.ini": "[pytest]"}
_PYTEST_DEFAULT_FILE_NAME = r"test_.*\.py|.*_test\.py"
_TEST_FILE_NAME = rf"{_PYTEST_DEFAULT_FILE_NAME}|tests?\.py"
_PYTEST_NO_TESTS_EXIT_CODE = 5
# A file that configures tox, the text that shows it, and the table of the default environment in that file.
_TOX_CONFIGURATIONS = (
    ("tox.ini", "[testenv", "testenv"),
    ("setup.cfg", "[tox:tox]", "testenv"),
    ("pyproject.toml", "legacy_tox_ini", "testenv"),
    ("pyproject.toml", "[tool.tox", "tool.tox.env_run_base"),
    ("tox.toml", "env_run_base", "env_run_base"),
)


def is_python_project(directory: Path, working_directory: Path, repository_root: Path) -> bool:
    """Return whether Python tests under `directory` are run from there."""
    if directory == repository_root or has_any_file(directory, *_PROJECT_FILES, *_PYTEST_FILES):
        return True
    return directory == working_directory and (any(directory.glob("tests")) or any(directory.glob("test_*.py")))


def defines_python_tests(source: str) -> bool:
    """Return whether `source` defines a test. A `test.py` that scores a model does not."""
    return "def test" in source or "TestCase" in source


def detect_python_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite in `directory`. Where configuration decides which files are tests, pytest is asked."""
    test_sources = dict(islice(_read_tests(directory), MAX_PYTHON_TEST_FILES))
    is_configured = has_any_file(directory, *_PYTEST_FILES) or any(
        section in read_optional_text(directory / name) for name, section in _PYTEST_SECTIONS.items()
    )
    tox_command = _build_tox_command(directory)
    if not (test_sources or is_configured):
        return Suite(tox_command) if tox_command else None

    python_commands = list_python_commands(directory, repository_root)
    unittest_command = _build_unittest_command(python_commands[0], test_sources, directory)
    if unittest_command and not has_module(python_commands[0], "pytest", directory):
        return Suite(tox_command or unittest_command)
    pytest_command = _build_pytest_command(python_commands, directory)
    if not pytest_command:
        if tox_command:
            return Suite(tox_command)
        return Suite(problem=f"pytest is not installed for `{python_commands[0]}`") if test_sources else None

    has_default_name = any(re.fullmatch(_PYTEST_DEFAULT_FILE_NAME, path.name) for path in test_sources)
    if has_default_name and not (is_configured or tox_command):
        return Suite(pytest_command)
    exit_code = run_probe(f"{pytest_command} --collect-only", directory, repository_root).exit_code
    if exit_code and tox_command:  # as when only tox's environment has the dependencies
        return Suite(tox_command)
    if exit_code != _PYTEST_NO_TESTS_EXIT_CODE:  # the baseline reports any other failure, with pytest's output
        return Suite(pytest_command)
    if unittest_command:
        return Suite(unittest_command)
    return Suite(problem="pytest collects none of them") if test_sources else None


def _build_pytest_command(python_commands: list[str], directory: Path) -> str | None:
    for python in python_commands:
        if has_module(python, "pytest", directory):
            return f"{python} {PYTEST_ARGUMENTS}"
    return PYTEST_ARGUMENTS.removeprefix("-m ") if shutil.which("pytest") else None


def _build_unittest_command(python: str, test_sources: dict[Path, str], directory: Path) -> str | None:
    """Return None unless all of `test_sources` need only unittest."""
    if not test_sources or not all("unittest" in text and "pytest" not in text for text in test_sources.values()):
        return None
    start_directory = Path(os.path.commonpath([path.parent for path in test_sources]))
    # unittest descends into packages, but not into plain directories.
    while start_directory != directory and (start_directory / "__init__.py").exists():
        start_directory = start_directory.parent
    start_option = f" -s {quote_relative_path(start_directory, directory)}" if start_directory != directory else ""
    return f"{python} -m unittest discover -v{start_option}"


def _build_tox_command(directory: Path) -> str | None:
    """Return the command for tox's default environment, which passes on the variable that requests pytest's report."""
    for name, marker, table in _TOX_CONFIGURATIONS:
        if marker in read_optional_text(directory / name) and shutil.which("tox"):
            return f"tox run -e py -x {table}.pass_env+=PYTEST_ADDOPTS"
    return None


def _read_tests(directory: Path) -> Iterator[tuple[Path, str]]:
    """Yield the path and source of each file that has a conventional name and defines tests."""
    for path in iter_project_files(directory):
        if re.fullmatch(_TEST_FILE_NAME, path.name) and defines_python_tests(source := read_optional_text(path)):
            yield path, source
