"""Collects the per-test results of one run from the runner's report files and its output."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from keeploop.parsers.terminal import render_terminal_line
from keeploop.parsers.test_output import OUTPUT_PARSERS, Interruption, TestResult

MAX_LINE_LENGTH = 16 << 20

_JVM_BUILD_TOOLS = {"mvn", "mvnw", "mvnd", "gradle", "gradlew"}
_JVM_REPORT_PATTERNS = (
    "target/surefire-reports/TEST-*.xml",
    "target/failsafe-reports/TEST-*.xml",
    "build/test-results/*/TEST-*.xml",
)
_NON_MODULE_DIRECTORIES = {"src", "target", "build", "node_modules"}


class RunResults(NamedTuple):
    """What one run of a test command reported."""

    test_results: dict[str, bool] | None  # whether each test passed, by name; None without per-test results
    interruption: str | None  # the evidence that the runner stopped before its last test


class JvmReports:
    """The JUnit XML files that Maven and Gradle write under `root`. Create this before the run.

    It finds none unless `command_words` name one of those tools.
    """

    def __init__(self, root: Path, command_words: Iterable[str]) -> None:
        programs = _JVM_BUILD_TOOLS.intersection(Path(word).stem for word in command_words)
        self._root = root if programs else None
        if not programs.isdisjoint({"gradle", "gradlew"}):
            self._invalidate_gradle_outputs()
        self._times_before = {path: path.stat().st_ctime_ns for path in self._iter_paths()}

    def list_written_paths(self) -> list[Path]:
        """Return the reports that were written since this object was created."""
        return [path for path in self._iter_paths() if path.stat().st_ctime_ns != self._times_before.get(path)]

    def _invalidate_gradle_outputs(self) -> None:
        """Append a newline to each Gradle report. Otherwise Gradle skips an up-to-date task, and writes no report."""
        for path in self._iter_paths():
            if (path.parent / "binary").is_dir() and os.access(path, os.W_OK):
                with path.open("ab") as file:
                    file.write(b"\n")

    def _iter_paths(self) -> Iterator[Path]:
        for directory, subdirectory_names, _ in self._root.walk() if self._root else ():
            for pattern in _JVM_REPORT_PATTERNS:
                if pattern.partition("/")[0] in subdirectory_names:
                    yield from filter(Path.is_file, directory.glob(pattern))
            subdirectory_names[:] = [
                name for name in subdirectory_names if name[0] != "." and name not in _NON_MODULE_DIRECTORIES
            ]


def build_reporting_environment(report_path: Path) -> dict[str, str]:
    """Return the environment variables that make pytest write its results to `report_path`.

    They also override an `-x` in pytest's configuration file, so that it runs every test.
    """
    user_options = os.environ.get("PYTEST_ADDOPTS", "")
    # If a command runs pytest several times, only the last report remains. The exit code covers the other runs.
    return {"PYTEST_ADDOPTS": f"{user_options} --maxfail=0 --junitxml={shlex.quote(str(report_path))}".strip()}


def parse_test_results(
    report_path: Path, stdout_path: Path, stderr_path: Path, jvm_report_paths: Iterable[Path] = ()
) -> RunResults:
    """Combine the results in the report files with those in the output at `stdout_path` and `stderr_path`.

    `report_path` is pytest's JUnit XML, and need not exist. `jvm_report_paths` is `JvmReports.list_written_paths()`.
    """
    # pytest-rerunfailures lists each attempt that it will repeat as a pass, so only a test's last entry counts.
    results = list({result.name: result for result in _parse_junit_report(report_path)}.values())
    for path in jvm_report_paths:
        results += _parse_junit_report(path)
    interruption = None
    for parser in OUTPUT_PARSERS:
        for finding in parser(chain(_read_lines(stdout_path), _read_lines(stderr_path))):
            if isinstance(finding, Interruption):
                interruption = interruption or finding.reason
            else:
                results.append(finding)
    return RunResults(_index_by_unique_name(results) or None, interruption)


def _read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace") as file:
        while line := file.readline(MAX_LINE_LENGTH):
            yield render_terminal_line(line)


def _index_by_unique_name(results: Iterable[TestResult]) -> dict[str, bool]:
    """Number the tests that share a name, passes first, so that a lost pass is detected in any order."""
    name_counts: Counter[str] = Counter()
    results_by_name = {}
    for name, has_passed in sorted(results, key=lambda result: not result.has_passed):
        name_counts[name] += 1
        unique_name = name if name_counts[name] == 1 else f"{name} #{name_counts[name]}"
        results_by_name[unique_name] = has_passed
    return results_by_name


def _parse_junit_report(report_path: Path) -> list[TestResult]:
    """Return no results if `report_path` is missing, or was truncated by a runner that crashed."""
    if not report_path.is_file():
        return []
    from junitparser import JUnitXml, JUnitXmlError

    try:
        suites = JUnitXml.fromfile(str(report_path))
    except SyntaxError, JUnitXmlError:
        return []
    return [
        TestResult("::".join(filter(None, (case.classname, case.name))), not case.result)
        for suite in suites
        for case in suite
    ]
