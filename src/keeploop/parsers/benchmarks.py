"""Parses the text reports of benchmark tools, whose last line is not their result."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from keeploop.errors import OutputParseError
from keeploop.formatting import format_truncated_list
from keeploop.parsers.errors import build_ambiguous_key_error
from keeploop.parsers.quantities import match_quantity, parse_quantity
from keeploop.parsers.terminal import quote_output
from keeploop.parsers.units import ParsedMetric, convert_unit
from keeploop.stats.sampling import compute_median

# The printed values, by benchmark name and then by statistic. A benchmark's first statistic is its default.
type BenchmarkReport = dict[str, dict[str, list[str]]]

MAX_REPORT_LINES = 5000
MAX_REPORT_LINE_LENGTH = 600
MAX_TIME_REPORT_LINES = 25
MAX_TIME_REPORT_LINE_LENGTH = 200

_VALUE_WITH_UNIT = r"[\d.,]+ +\S+"  # criterion pads its shortest units
_HYPERFINE_RANGE_LINE = rf"  Range \(min . max\): +({_VALUE_WITH_UNIT}) . +({_VALUE_WITH_UNIT})"
_GNU_TIME_LINE = r"([\d.]+)user ([\d.]+)system ([\d:.]+)elapsed .* (\d+)maxresident\)k"
_BSD_TIME_LINE = r" *([\d.]+) real +([\d.]+) user +([\d.]+) sys"
_TIME_LINE_BY_STATISTIC = {
    "elapsed": r"(?:real\s+|\tElapsed \(wall clock\) .*: )(\d[\d:.,ms]*)",
    "user": r"(?:user\s+|\tUser time \(seconds\): )(\d[\d.,ms]*)",
    "system": r"(?:sys\s+|\tSystem time \(seconds\): )(\d[\d.,ms]*)",
    "maxrss": r"\tMaximum resident set size \(kbytes\): (\d+)",
}
_TIME_LAST_LINE = r"^sys\s|Exit status: |swaps$| sys$|peak memory footprint$"
_STATISTIC_ALIASES = {"real": "elapsed", "sys": "system", "maxresident": "maxrss"}


class _ReportEntry(NamedTuple):
    benchmark_name: str
    statistic: str
    printed_value: str


def parse_benchmark_report(lines: list[str]) -> BenchmarkReport:
    """Return the results in `lines` of hyperfine, pytest-benchmark, Go, criterion, `cargo bench` and timeit."""
    short_lines = [line for line in lines[-MAX_REPORT_LINES:] if len(line) < MAX_REPORT_LINE_LENGTH]
    report: BenchmarkReport = {}
    for parser in (
        _parse_hyperfine,
        _parse_pytest_benchmark,
        _parse_go_benchmarks,
        _parse_criterion,
        _parse_single_line_results,
    ):
        for entry in parser(short_lines):
            report.setdefault(entry.benchmark_name, {}).setdefault(entry.statistic, []).append(entry.printed_value)
    return report


def parse_time_report(lines: list[str]) -> BenchmarkReport:
    """Return the report of `time` or `/usr/bin/time`, in any of their formats. Empty unless `lines` end with one."""
    values = _parse_time_statistics(lines)
    if not (values.keys() >= {"elapsed", "user"} and re.search(_TIME_LAST_LINE, lines[-1])):
        return {}
    if re.fullmatch(r"\d+:\d\d", values["elapsed"]):
        values["elapsed"] += ".0"  # otherwise it is rejected as ambiguous with hours and minutes
    statistics = {}
    for statistic in _TIME_LINE_BY_STATISTIC:
        if value := values.get(statistic):
            is_duration = ":" in value or "m" in value
            unit = "KiB" if statistic == "maxrss" else "s"
            statistics[statistic] = [value if is_duration else f"{value} {unit}"]
    return {"time": statistics}


def select_default_benchmark_metric(report: BenchmarkReport) -> ParsedMetric:
    """Return the default statistic of the only benchmark in `report`, which must not be empty.

    Raises:
        OutputParseError: `report` has several benchmarks, or the value is not a number.
    """
    if len(report) > 1:
        names = format_truncated_list(report, 12)
        raise OutputParseError(f"it ran several benchmarks. Select one with --key: {names}.")
    (statistics,) = report.values()
    return _parse_median(next(iter(statistics.values())))


def select_benchmark_metric(report: BenchmarkReport, key: str) -> ParsedMetric | None:
    """Return the value in `report` for `key`: a benchmark name, a statistic, or `benchmark.statistic`.

    Returns:
        The value, or None if nothing matches.

    Raises:
        OutputParseError: `key` matches several values, or the value is not a number.
    """
    normalized_key = _STATISTIC_ALIASES.get(key.lower(), key.lower())
    for should_strip_cpu_count in (False, True):  # Go appends the number of CPUs to a name
        matches = {}
        for name, statistics in report.items():
            normalized_name = re.sub(r"-\d+$", "", name.lower()) if should_strip_cpu_count else name.lower()
            for index, (statistic, values) in enumerate(statistics.items()):
                is_default_match = index == 0 and normalized_key == normalized_name
                if is_default_match or normalized_key in (statistic.lower(), f"{normalized_name}.{statistic.lower()}"):
                    matches[f"{name}.{statistic}"] = values
        if len(matches) > 1:
            raise build_ambiguous_key_error(key, matches)
        if matches:
            return _parse_median(matches.popitem()[1])
    return None


def list_benchmark_keys(report: BenchmarkReport) -> list[str]:
    """Return the benchmark names in `report`, or the statistics if it has only one benchmark."""
    if len(report) > 1:
        return list(report)
    return [statistic for statistics in report.values() for statistic in statistics]


def _parse_median(printed_values: list[str]) -> ParsedMetric:
    """Return the median of a benchmark's repetitions, as from `go test -count 5`, in the unit of the first."""
    metrics = []
    for printed_value in printed_values:
        quantity = match_quantity(printed_value)
        if not quantity:
            raise OutputParseError(f"its result is not a number: {quote_output(printed_value)}.")
        metrics.append(parse_quantity(quantity))
    unit = metrics[0].unit
    return ParsedMetric(compute_median([convert_unit(metric, unit).value for metric in metrics]), unit)


def _parse_time_statistics(lines: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in lines[-MAX_TIME_REPORT_LINES:]:
        if len(line) >= MAX_TIME_REPORT_LINE_LENGTH:
            continue
        if match := re.search(_GNU_TIME_LINE, line):
            values = dict(zip(("user", "system", "elapsed", "maxrss"), match.groups(), strict=True))
        elif match := re.match(_BSD_TIME_LINE, line):
            values = dict(zip(("elapsed", "user", "system"), match.groups(), strict=True))
        elif match := re.fullmatch(r" *(\d+) +maximum resident set size", line):  # macOS reports bytes
            values["maxrss"] = str(int(match[1]) // 1024)
        for statistic, pattern in _TIME_LINE_BY_STATISTIC.items():
            if match := re.fullmatch(pattern, line):
                values[statistic] = match[1]
    return values


def _parse_hyperfine(lines: list[str]) -> Iterator[_ReportEntry]:
    name = None
    for line in lines:
        if match := re.match(r"Benchmark #?\d+: (.+)", line):
            name = match[1]
        elif name and (match := re.match(rf"  Time \((?:mean|abs) .*?\): +({_VALUE_WITH_UNIT})", line)):
            yield _ReportEntry(name, "mean", match[1])
            for statistic, printed_value in re.findall(r"(User|System): ([\d.]+ \w+)", line):
                yield _ReportEntry(name, statistic.lower(), printed_value)
        elif name and (match := re.match(_HYPERFINE_RANGE_LINE, line)):
            yield _ReportEntry(name, "min", match[1])
            yield _ReportEntry(name, "max", match[2])


def _parse_pytest_benchmark(lines: list[str]) -> Iterator[_ReportEntry]:
    unit, column_names = "", []
    for line in lines:
        if header := re.match(r"Name \(time in (\w+)\)", line):
            unit, column_names = header[1], re.split(r"  +", line.lower())
        elif column_names and not line.startswith("-"):
            line_without_ratios = re.sub(r" \((?:[>\d.]+|inf)\)", " ", line)
            cells = re.split(r"  +", line_without_ratios.strip())
            if len(cells) != len(column_names):  # the end of the table
                column_names = []
                continue
            row = dict(zip(column_names, cells, strict=True))
            for statistic in ("median", "mean", "min", "max", "stddev", "iqr"):
                if statistic in row:
                    yield _ReportEntry(cells[0], statistic, f"{row[statistic]} {unit}")


def _parse_go_benchmarks(lines: list[str]) -> Iterator[_ReportEntry]:
    has_several_packages = len({line for line in lines if line.startswith("pkg: ")}) > 1
    package_prefix = name = ""
    for line in lines:
        if line.startswith("pkg: ") and has_several_packages:
            package_prefix = line.removeprefix("pkg: ") + "."
        elif match := re.match(r"Benchmark\S+", line):
            name = package_prefix + match[0]  # a benchmark's own output comes between its name and its results
        if name and (match := re.match(r"(?:Benchmark\S+\s*\t|(?=.* ns/op)) *\d+\t(.+)", line)):
            for field in match[1].split("\t"):
                number, _, unit = field.strip().partition(" ")
                yield _ReportEntry(name, unit, f"{number} {unit if '/' in unit else ''}")


def _parse_criterion(lines: list[str]) -> Iterator[_ReportEntry]:
    # The middle value is the estimate. A change is in percent, so it does not match.
    interval_pattern = rf"(time|thrpt): +\[{_VALUE_WITH_UNIT} ({_VALUE_WITH_UNIT}) {_VALUE_WITH_UNIT}\]"
    name = previous_line = ""
    for line in lines:
        if match := re.search(interval_pattern, line):
            if match[1] == "time":
                name = line[: match.start()].strip() or previous_line  # a long name has a line of its own
            yield _ReportEntry(name, match[1], match[2])
        previous_line = line.strip()


def _parse_single_line_results(lines: list[str]) -> Iterator[_ReportEntry]:
    """Yield the results of `cargo bench` and `python -m timeit`."""
    for line in lines:
        if match := re.match(r"test (\S+) +\.\.\. bench: +([\d,.]+ ns/iter)", line):
            yield _ReportEntry(match[1], "time", match[2])
        elif match := re.match(r"\d+ loops?, best of \d+: (\S+ \w+) per loop", line):
            yield _ReportEntry("timeit", "best", match[1])
