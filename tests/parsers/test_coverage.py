"""Parsing coverage reports. The fixtures are output of the real tools."""

from pathlib import Path

import pytest

from keeploop.errors import OutputParseError
from keeploop.parsers.coverage import parse_coverage

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


def count_segments(text):
    """Return the executed and total segment counts of each file in the report `text`."""
    return [(sum(segments.values()), len(segments)) for segments in parse_coverage(text).values()]


@pytest.mark.parametrize(("name", "expected_counts"), [("cobertura.xml", [(6, 8)]), ("go-cover.txt", [(4, 5)])])
def test_parse_coverage_reads_recorded_report(name, expected_counts):
    assert count_segments((FIXTURE_DIRECTORY / name).read_text()) == expected_counts


def test_parse_coverage_merges_lcov_records_of_one_file():
    text = "SF:a.js\nDA:1,3\nDA:2,0\nDA:3,0\nend_of_record\nSF:a.js\nDA:2,1\nend_of_record\n"
    assert count_segments(text) == [(2, 3)]


def test_parse_coverage_rejects_text_without_report():
    with pytest.raises(OutputParseError):
        parse_coverage("3 passed")
