"""Parses a metric's value from a command's output. Ambiguous output is an error."""

import json
import re

from keeploop.errors import OutputParseError
from keeploop.formatting import format_truncated_list
from keeploop.parsers.benchmarks import (
    list_benchmark_keys,
    parse_benchmark_report,
    parse_time_report,
    select_benchmark_metric,
    select_default_benchmark_metric,
)
from keeploop.parsers.json_path import (
    find_json_documents,
    select_default_json_metric,
    select_json_metric,
    suggest_json_paths,
)
from keeploop.parsers.labels import list_labels, select_labelled_metric
from keeploop.parsers.quantities import QuantityMatch, find_quantities, get_quantity_end, match_quantity, parse_quantity
from keeploop.parsers.terminal import quote_output, render_terminal_line
from keeploop.parsers.units import ParsedMetric, convert_unit

__all__ = ["MAX_OUTPUT_BYTES", "ParsedMetric", "parse_metric"]

MAX_OUTPUT_BYTES = 8 << 20  # callers read this much from the end of the output
MAX_PLAIN_TEXT_LENGTH = 1 << 20  # of which this much is parsed, unless it is JSON
MAX_LINE_COUNT = 50_000
MAX_LINE_LENGTH = 10_000
SUMMARY_LINE_COUNT = 20  # labels in this many last lines belong to one summary
MAX_SUGGESTED_KEYS = 20

_LOG_TIMESTAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?|^\[\d\d:\d\d:\d\d\]"
_PROGRESS_BAR = r"\d%\||━━━|\[[=#]{3}"
_GO_TEST_SUMMARY_PREFIX = "ok  \t"


def parse_metric(stdout: str, stderr: str = "", key: str | None = None, unit: str = "") -> ParsedMetric:
    """Return the value that `key` names in `stdout` or `stderr`, or without `key` the value that ends the output.

    The value is converted to `unit` if both units are known.

    Raises:
        OutputParseError: There is no finite value, there are several, or it cannot be converted to `unit`.
    """
    if stdout.startswith("yarn run v"):  # yarn appends its own duration to the script's output
        stdout = re.sub(r"Done in [\d.]+s\.\s*\Z", "", stdout)
    if stdout.startswith('{"Time":') and '"Output":"Benchmark' in stdout:  # `go test -json` ends with its own duration
        stdout = "".join(map(json.loads, re.findall(r'"Output":("(?:[^"\\]|\\.)*")', stdout)))
    metric = _parse_keyed_metric(stdout, stderr, key) if key else _parse_final_metric(stdout, stderr)
    return convert_unit(metric, unit)


def _parse_final_metric(stdout: str, stderr: str) -> ParsedMetric:
    stdout_lines, stderr_lines = _split_lines(stdout), _split_lines(stderr)
    if time_report := parse_time_report(stderr_lines):
        if stdout_lines and any(find_quantities(stdout_lines[-1])):
            raise OutputParseError(
                f"it printed both a report of `time` and {quote_output(stdout_lines[-1])}. "
                "Select the first with --key elapsed, or remove `time` from the command."
            )
        return select_default_benchmark_metric(time_report)
    if not stdout_lines:
        return _parse_stderr_metric(stderr_lines)
    if bare_number := _match_bare_number(stdout_lines):
        return parse_quantity(bare_number)
    last_document = next(find_json_documents(stdout), None)
    if last_document and not _split_lines(stdout[last_document.end_index :]):
        return select_default_json_metric(last_document.content)
    return _parse_text_metric(stdout_lines)


def _parse_stderr_metric(stderr_lines: list[str]) -> ParsedMetric:
    """Return the bare number that ends stderr. Other text is rejected: a warning's line number is not a result."""
    if stderr_lines and (bare_number := match_quantity(stderr_lines[-1])):
        return parse_quantity(bare_number)
    stderr_clause = f" but {quote_output(stderr_lines[-1])} on stderr" if stderr_lines else ""
    raise OutputParseError(
        f"it printed nothing{stderr_clause}. Make it print one number last, or put `time` before it."
    )


def _match_bare_number(lines: list[str]) -> QuantityMatch | None:
    """Return the quantity that is the whole last line, ignoring a progress bar that was closed after it."""
    ends_with_progress_bar = len(lines) > 1 and re.search(_PROGRESS_BAR, lines[-1]) and not list_labels(lines[-1:])
    quantity = match_quantity(lines[-2] if ends_with_progress_bar else lines[-1])
    return quantity if quantity and get_quantity_end(quantity) == quantity.end() else None


def _parse_text_metric(lines: list[str]) -> ParsedMetric:
    """Return the result of a benchmark tool's report in `lines`, or else the only number in the last line."""
    last_line = lines[-1]
    quantities = list(find_quantities(last_line))
    is_labelled = bool(list_labels([last_line]))
    is_script_summary = len(quantities) == 1 and is_labelled  # it overrides a tool's report above it
    report = parse_time_report(lines)
    if not report and not is_script_summary:
        report = parse_benchmark_report(lines)
    if report:
        return select_default_benchmark_metric(report)
    if last_line.startswith(_GO_TEST_SUMMARY_PREFIX):
        raise OutputParseError(f"it ran no benchmark: {quote_output(last_line)}. Check the pattern after -bench.")

    summary_labels = list_labels(lines[-SUMMARY_LINE_COUNT:])
    key_advice = f"Select one with --key: {format_truncated_list(summary_labels, MAX_SUGGESTED_KEYS)}"
    if len(quantities) != 1:
        problem = "several numbers" if quantities else "no number"
        advice = key_advice if summary_labels else "Print one number last, or pipe it to a filter"
        raise OutputParseError(f"its last line has {problem}: {quote_output(last_line)}. {advice}.")
    metric = parse_quantity(quantities[0])
    has_other_labels = len(summary_labels) > (1 if is_labelled else 0)
    if has_other_labels and (is_labelled or metric.unit):  # a unit acts as a label, as in `134 s elapsed`
        raise OutputParseError(f"it ends with several labelled numbers. {key_advice}.")
    return metric


def _parse_keyed_metric(stdout: str, stderr: str, key: str) -> ParsedMetric:
    stdout_lines, stderr_lines = _split_lines(stdout), _split_lines(stderr)
    time_report = parse_time_report(stderr_lines) or parse_time_report(stdout_lines)
    if metric := select_benchmark_metric(time_report, key):
        return metric
    for document in find_json_documents(stdout):
        if metric := select_json_metric(document.content, key):
            lines_after_document = _split_lines(stdout[document.end_index :])
            return select_labelled_metric(lines_after_document, key) or metric
    benchmark_report = parse_benchmark_report(stdout_lines)
    if metric := select_benchmark_metric(benchmark_report, key):
        return metric
    if metric := select_labelled_metric(stdout_lines, key) or select_labelled_metric(stderr_lines, key):
        return metric

    output_lines = stdout_lines or stderr_lines
    available_keys = list_benchmark_keys(time_report)
    if last_document := next(find_json_documents(stdout), None):
        available_keys += suggest_json_paths(last_document.content, key)
    available_keys += list_benchmark_keys(benchmark_report) or list_labels(output_lines[-SUMMARY_LINE_COUNT:])
    if available_keys:
        hint = f"Its keys are: {format_truncated_list(dict.fromkeys(available_keys), MAX_SUGGESTED_KEYS)}"
    else:
        hint = f"It ends with {quote_output(output_lines[-1] if output_lines else '')}"
    raise OutputParseError(f"it printed no {key}. {hint}.")


def _split_lines(text: str) -> list[str]:
    """Return the last non-empty lines of `text` as a terminal displays them, without log timestamps."""
    raw_lines = _truncate_start(text, MAX_PLAIN_TEXT_LENGTH).rsplit("\n", MAX_LINE_COUNT)[-MAX_LINE_COUNT:]
    rendered_lines = map(render_terminal_line, raw_lines)
    return [re.sub(_LOG_TIMESTAMP, "", _truncate_start(line, MAX_LINE_LENGTH)) for line in rendered_lines if line]


def _truncate_start(text: str, max_length: int) -> str:
    """Keep the last `max_length` characters of a longer `text`, without a leading partial word or number."""
    if len(text) <= max_length:
        return text
    return "... " + re.sub(r"^\S*", "", text[-max_length:])
