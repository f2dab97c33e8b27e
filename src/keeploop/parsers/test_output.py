"""Parses the console output of test runners.

A test's name must be the same on every run and in every worktree, so it contains no duration, line number or absolute
path. A skipped test has not passed. Where a runner's summary counts more tests than its output names, as in a quiet
mode or after `tail`, the remaining tests are reported without names.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from keeploop.model.baseline import UNNAMED_TEST_PREFIX

_MAX_UNNAMED_TESTS = 1_000_000


class TestResult(NamedTuple):
    """The outcome of one test."""

    name: str
    has_passed: bool


class Interruption(NamedTuple):
    """Evidence that a runner stopped before its last test."""

    reason: str


type Finding = TestResult | Interruption


def _add_unnamed_results(results: Sequence[TestResult], pass_count: int, other_count: int = 0) -> list[TestResult]:
    """Return `results`, padded to `pass_count` passed tests and `other_count` failed or skipped tests."""
    named_pass_count = sum(result.has_passed for result in results)
    named_other_count = len(results) - named_pass_count
    # A test's own output can imitate a summary, with any number.
    unnamed_pass_count = min(pass_count - named_pass_count, _MAX_UNNAMED_TESTS)
    unnamed_other_count = min(other_count - named_other_count, _MAX_UNNAMED_TESTS)
    return [
        *results,
        *[TestResult(f"{UNNAMED_TEST_PREFIX}, passed)", True)] * unnamed_pass_count,
        *[TestResult(f"{UNNAMED_TEST_PREFIX}, not passed)", False)] * unnamed_other_count,
    ]


def _parse_cargo(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `cargo test`. With `-q` it names only the tests that fail."""
    result_pattern = re.compile(r"test (.+?) \.\.\. (ok|FAILED|ignored)\b|(.+) --- FAILED$")
    start_pattern = re.compile(r"running \d+ tests?$")
    summary_pattern = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")
    pending_results: list[TestResult] = []
    unfinished_binary_count, has_stopped_at_failure = 0, False
    for line in lines:
        if match := result_pattern.match(line):
            pending_results.append(TestResult(re.sub(r" \(line \d+\)", "", match[1] or match[3]), match[2] == "ok"))
        elif start_pattern.match(line):
            unfinished_binary_count += 1
        elif match := summary_pattern.match(line):
            yield from _add_unnamed_results(pending_results, int(match[1]), int(match[2]) + int(match[3]))
            pending_results = []
            unfinished_binary_count -= 1
        elif line.startswith("error: test failed, to rerun"):
            has_stopped_at_failure = True
        elif line.startswith("error: ") and line.endswith((" target failed:", " targets failed:")):
            has_stopped_at_failure = False
    yield from pending_results
    if unfinished_binary_count > 0:
        yield Interruption("a test binary exited before its summary")
    elif has_stopped_at_failure:
        yield Interruption("cargo stops at the first test binary that fails, unless it has --no-fail-fast")


def _parse_nextest(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `cargo nextest run`, which lists a test again for each retry and after its summary."""
    result_pattern = re.compile(r" *(?:TRY \d+ )?([A-Z][A-Z+-]+) \[ *[\d.]+s\] (?:\([^)]*\) )?(\S+ .+)")
    summary_pattern = re.compile(r" *Summary \[ *[\d.]+s\] (\d+)(/\d+)? tests? run: (\d+) passed.*?(\d+) skipped")
    pending_results: dict[str, TestResult] = {}
    for line in lines:
        if match := result_pattern.match(line):
            pending_results[match[2]] = TestResult(match[2], match[1] in ("PASS", "LEAK"))
        elif line.lstrip().startswith("Nextest run ID"):
            pending_results.clear()
        elif match := summary_pattern.match(line):
            run_count, pass_count, skip_count = int(match[1]), int(match[3]), int(match[4])
            other_count = run_count - pass_count + skip_count
            yield from _add_unnamed_results(list(pending_results.values()), pass_count, other_count)
            pending_results.clear()
            if match[2]:
                yield Interruption("nextest stops at the first failure, unless it has --no-fail-fast")


def _parse_go_test(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `go test -v`, which prints a package's name after its tests."""
    result_pattern = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(")
    package_pattern = re.compile(r"(ok|FAIL) *\t(\S+)")
    pending_results = []
    has_panicked, running_count = False, 0
    for line in lines:
        if line.startswith('{"'):  # `go test -json` quotes the same lines
            continue
        if match := result_pattern.search(line):
            pending_results.append(TestResult(match[2], match[1] == "PASS"))
            running_count -= 1
        elif match := package_pattern.match(line):
            yield from (TestResult(f"{match[2]}::{name}", has_passed) for name, has_passed in pending_results)
            if match[1] == "FAIL" and (has_panicked or running_count > 0):
                yield Interruption(f"a test of {match[2]} panicked or exited")
            pending_results.clear()
            has_panicked, running_count = False, 0
        else:
            has_panicked |= line.startswith("panic: ")
            running_count += line.startswith("=== RUN ")


def _parse_go_test_json(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `go test -json`."""
    running_tests, panicked_packages = set(), set()
    for line in lines:
        if not line.startswith(('{"Time":', '{"Action":')):
            continue
        try:
            event = json.loads(line)
            action, package = event["Action"], event["Package"]
        except ValueError, LookupError:
            continue
        name = f"{package}::{event['Test']}" if "Test" in event else None
        if str(event.get("Output")).startswith("panic: "):
            panicked_packages.add(package)
        elif name and action == "run":
            running_tests.add(name)
        elif name and action in ("pass", "fail", "skip"):
            running_tests.discard(name)
            yield TestResult(name, action == "pass")
        elif action == "fail" and package in panicked_packages:
            yield Interruption(f"a test of {package} panicked")
    if running_tests:
        yield Interruption(f"{min(running_tests)} did not finish")


def _parse_ctest(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `ctest`. Its summary counts a skipped test as passed, and then lists it."""
    result_pattern = re.compile(r" *(\d+)/(\d+) Test +#\d+: (.+?) \.*(   Passed|\*\*\*)")
    summary_pattern = re.compile(r"\d+% tests passed(?:, (\d+) tests? failed)? out of (\d+)")
    results: list[TestResult] = []
    pass_count = remaining_count = 0
    for line in lines:
        if match := result_pattern.match(line):
            results.append(TestResult(match[3], match[4] != "***"))
            remaining_count = int(match[2]) - int(match[1])
        elif match := summary_pattern.match(line):
            pass_count += int(match[2]) - int(match[1] or 0)
        elif line.startswith("\t") and line.endswith(" (Skipped)"):
            pass_count -= 1
    yield from _add_unnamed_results(results, pass_count)
    if remaining_count > 0:
        yield Interruption(f"ctest did not run {remaining_count} of its tests")


def _apply_node_summary(results: Sequence[TestResult], counts: dict[str, int]) -> Sequence[TestResult]:
    """Return `results`, padded to the `counts` of Node's summary. Its reporters print a result for each suite too."""
    pass_count, suite_count = counts["pass"], counts.get("suites", 0)
    test_count = counts.get("tests", pass_count)
    if len(results) >= test_count + suite_count:
        return results
    return _add_unnamed_results(results, pass_count + suite_count, test_count - pass_count)


def _parse_tap(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse TAP, as printed by Node's runner up to version 22, Vitest, and many others."""
    result_pattern = re.compile(r"(?P<indent>\s*)(?P<failure>not )?ok (?P<number>\d+) (?:- )?(?P<description>.*)")
    plan_pattern = re.compile(r"1\.\.(\d+)")
    summary_pattern = re.compile(r"# (tests|suites|pass) +(\d+)$")
    pending_results = []
    counts: dict[str, int] = {}
    planned_count, last_number = None, 0
    has_header = has_failure = False
    for line in lines:
        if match := result_pattern.match(line):
            name = _strip_absolute_directory(match["description"].partition(" # ")[0])
            is_skipped = re.search(r"(?i) # (skip|todo)", line)
            pending_results.append(TestResult(name, not match["failure"] and not is_skipped))
            has_failure |= bool(match["failure"])
        if match := re.match(r"(?:not )?ok (\d+)", line):  # not a subtest; its description is optional
            last_number = int(match[1])
        elif match := plan_pattern.match(line):
            planned_count = int(match[1])
        elif match := summary_pattern.match(line):
            counts[match[1]] = int(match[2])
            if match[1] == "pass":
                yield from _apply_node_summary(pending_results, counts)
                pending_results, counts = [], {}
        elif line.startswith("Bail out!"):
            yield Interruption("its TAP output says `Bail out!`")
        has_header |= line.startswith("TAP version ")
    yield from pending_results
    if planned_count is None and pending_results and (has_header or not has_failure):
        yield Interruption("its TAP output has no plan line (`1..N`)")
    elif planned_count and 0 < last_number < planned_count:
        yield Interruption(f"its TAP output has {last_number} of {planned_count} tests")


def _parse_spec_reporter(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse Mocha, and Node's runner from version 23. Build tools also print check marks, so a summary must follow."""
    result_pattern = re.compile(r"\s*(?P<marker>[✔✓√✖﹣⚠]|(?<= )-|(?<= )\d+\)) (?P<description>.+)")
    mocha_summary_pattern = re.compile(r"\s*(\d+) passing \(")
    node_summary_pattern = re.compile(r"\u2139 (tests|suites|pass) (\d+)$")
    pending_results = []
    counts: dict[str, int] = {}
    for line in lines:
        if match := result_pattern.match(line):
            name = re.sub(r" \([\d.]+m?s\)( # .*)?$", "", match["description"])
            is_skipped = "ms) # " in line
            has_passed = match["marker"] in "✔✓√" and not is_skipped
            pending_results.append(TestResult(_strip_absolute_directory(name), has_passed))
        elif match := mocha_summary_pattern.match(line):
            yield from _add_unnamed_results(pending_results, int(match[1]))
            pending_results = []
        elif match := node_summary_pattern.match(line):
            counts[match[1]] = int(match[2])
            if match[1] == "pass":
                yield from _apply_node_summary(pending_results, counts)
                pending_results, counts = [], {}


def _parse_jest(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `jest --json`, and `vitest --reporter=json` up to version 4."""
    report_start_pattern = re.compile(r'\{"num(Failed|Total)TestSuites"')
    for line in lines:
        if match := report_start_pattern.search(line):
            results = []
            try:
                for test_file in json.loads(line[match.start() :])["testResults"]:
                    for test in test_file["assertionResults"]:
                        name = f"{_strip_absolute_directory(test_file['name'])}::{test['fullName'].strip()}"
                        results.append(TestResult(name, test["status"] == "passed"))
            except ValueError, LookupError:
                continue
            yield from results


def _parse_bun_test(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `bun test`, which repeats the failed and skipped tests before its summary."""
    result_pattern = re.compile(r"\((pass|fail|skip|todo)\) (.+?)(?: \[[\d.]+m?s\])?$")
    repetition_pattern = re.compile(r"\d+ tests? (failed|skipped|todo):$")
    count_pattern = re.compile(r" *(\d+) pass$")
    summary_pattern = re.compile(r"Ran (\d+) tests? across ")
    pending_results = []
    pass_count, is_repetition = 0, False
    for line in lines:
        if (match := result_pattern.match(line)) and not is_repetition:
            pending_results.append(TestResult(match[2], match[1] == "pass"))
        elif repetition_pattern.match(line):
            is_repetition = True
        elif match := count_pattern.match(line):
            pass_count = int(match[1])
        elif match := summary_pattern.match(line):
            yield from _add_unnamed_results(pending_results, pass_count, int(match[1]) - pass_count)
            pending_results, pass_count, is_repetition = [], 0, False


def _parse_rspec(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `rspec --format json`, or else the summary and the failures that the other formats print."""
    summary_pattern = re.compile(r"(\d+) examples?, (\d+) failures?(?:, (\d+) pending)?")
    failure_pattern = re.compile(r"rspec \S+ # (.+)")
    json_results, failures = [], []
    pass_count = other_count = 0
    for line in lines:
        if (start_index := line.find('{"version":"')) >= 0:
            try:
                report, _ = json.JSONDecoder().raw_decode(line, start_index)
                json_results += [
                    TestResult(f"{example['file_path']}::{example['full_description']}", example["status"] == "passed")
                    for example in report["examples"]
                ]
            except ValueError, LookupError, TypeError:
                continue
        elif match := summary_pattern.match(line):
            not_passed_count = int(match[2]) + int(match[3] or 0)
            pass_count += int(match[1]) - not_passed_count
            other_count += not_passed_count
        elif match := failure_pattern.match(line):
            failures.append(TestResult(match[1], False))
    yield from json_results or _add_unnamed_results(failures, pass_count, other_count)


def _parse_unittest(lines: Iterable[str]) -> Iterator[Finding]:
    """Parse `python -m unittest`. With `-v`, a test's own output comes between its name and its `ok`."""
    name_pattern = re.compile(r"(?P<failure>FAIL: |ERROR: )?(?P<method>\w+) \((?P<qualified_name>[\w.]+)\)")
    summary_pattern = re.compile(r"Ran (\d+) tests? in ")
    pending_results: dict[str, bool] = {}
    running_test = test_count = None
    for line in lines:
        if test_count is not None and line:  # the outcome, as in `FAILED (failures=1, skipped=2)`
            results = [TestResult(name, has_passed) for name, has_passed in pending_results.items()]
            if len(results) < test_count and line.startswith(("OK", "FAILED")):
                other_count = sum(map(int, re.findall(r"=(\d+)", line)))
                results = _add_unnamed_results(results, test_count - other_count, other_count)
            yield from results
            pending_results.clear()
            running_test = test_count = None
        if match := name_pattern.match(line):
            class_name = match["qualified_name"].removesuffix(f".{match['method']}")
            name = f"{class_name}::{match['method']}"
            pending_results[name] = False
            running_test = None if match["failure"] else name
        if running_test and line.endswith("ok"):
            pending_results[running_test] = True
        elif running_test and re.search(r"\.\.\. (skipped|expected failure)", line):
            pending_results[running_test] = False
            running_test = None
        elif match := summary_pattern.match(line):
            test_count = int(match[1])


def _parse_interruption_notices(lines: Iterable[str]) -> Iterator[Finding]:
    """Find the notices of runners whose results are in a report file, and of `bun test --bail`."""
    pytest_pattern = re.compile(r"!+ (stopping after|Interrupted|KeyboardInterrupt|_pytest\.outcomes\.Exit|xdist\.)")
    for line in lines:
        if pytest_pattern.match(line) or line.startswith(("INTERNALERROR>", "Bailed out after ")):
            yield Interruption(f"it printed `{line.strip('! ')[:100]}`")
        elif line.startswith("[INFO] ") and line.endswith(". SKIPPED"):
            yield Interruption("Maven skips the modules after a failure, unless it has -Dmaven.test.failure.ignore")


def _strip_absolute_directory(name: str) -> str:
    """Return the base name if `name` is the absolute path of a JavaScript or TypeScript file, else `name`."""
    return PureWindowsPath(name).name if re.fullmatch(r"(/|\w:[\\/]).*\.[cm]?[jt]sx?", name) else name


OUTPUT_PARSERS: Sequence[Callable[[Iterable[str]], Iterator[Finding]]] = (
    *(_parse_cargo, _parse_nextest, _parse_go_test, _parse_go_test_json, _parse_ctest, _parse_tap),
    *(_parse_spec_reporter, _parse_jest, _parse_bun_test, _parse_rspec, _parse_unittest, _parse_interruption_notices),
)
