"""Parses code coverage from Cobertura XML, LCOV or a Go cover profile."""

import os
import re
from typing import NamedTuple
from xml.etree import ElementTree

from keeploop.errors import OutputParseError

# Whether code was executed, by path and then by line number and segment.
type Coverage = dict[str, dict[tuple[int, str], bool]]


class _CoverageEntry(NamedTuple):
    path: str
    line_number: int
    segment: str  # a branch or statement of the line; empty for the whole line
    is_executed: bool


def parse_coverage(text: str) -> Coverage:
    """Return the coverage in the report `text`.

    Raises:
        OutputParseError: `text` is malformed XML, or contains no coverage in a supported format.
    """
    entries = _parse_cobertura(text) if "<coverage" in text else _parse_lcov(text) or _parse_go_profile(text)
    if not entries:
        raise OutputParseError('it gave no Cobertura, LCOV or Go coverage. Have it write one to "$KEEPLOOP_REPORT".')
    coverage: Coverage = {}
    for entry in entries:  # a file may be listed once for each test binary
        file_coverage = coverage.setdefault(entry.path, {})
        location = (entry.line_number, entry.segment)
        file_coverage[location] = entry.is_executed or file_coverage.get(location, False)
    return coverage


def _parse_cobertura(text: str) -> list[_CoverageEntry]:
    start_index, end_index = text.index("<coverage"), text.rfind("</coverage>") + len("</coverage>")
    try:
        report = ElementTree.fromstring(text[start_index:end_index])
    except ElementTree.ParseError as error:
        raise OutputParseError(f"its XML is malformed: {error}") from None
    source_directories = [source.text or "" for source in report.iter("source")]
    entries = []
    for class_element in report.iter("class"):
        filename = class_element.get("filename", "")
        candidate_paths = (os.path.join(directory, filename) for directory in source_directories)
        path = next(filter(os.path.exists, candidate_paths), filename)
        for line in class_element.findall("lines/line"):
            line_number = int(line.get("number", 0))
            entries.append(_CoverageEntry(path, line_number, "", line.get("hits") != "0"))
            if branch_counts := re.search(r"\((\d+)/(\d+)\)", line.get("condition-coverage", "")):
                executed_count, total_count = map(int, branch_counts.groups())
                for index in range(total_count):
                    entries.append(_CoverageEntry(path, line_number, f"branch {index}", index < executed_count))
    return entries


def _parse_lcov(text: str) -> list[_CoverageEntry]:
    """Parse lines only: V8 lists a function's branches once it has run, so a new test can lower branch coverage."""
    entries, current_path = [], ""
    for path, line_number, hit_count in re.findall(r"(?m)^(?:SF:(.*?)\r?$|DA:(\d+),(\d+))", text):
        current_path = path or current_path
        if line_number:
            entries.append(_CoverageEntry(current_path, int(line_number), "", int(hit_count) > 0))
    return entries


def _parse_go_profile(text: str) -> list[_CoverageEntry]:
    blocks = re.findall(r"(?m)^(.+\.go):(\d+)(\.\d+,\d+\.\d+) (\d+) (\d+)\r?$", text)
    return [
        _CoverageEntry(path, int(line_number), f"{span} {statement_index}", int(hit_count) > 0)
        for path, line_number, span, statement_count, hit_count in blocks
        for statement_index in range(int(statement_count))
    ]
