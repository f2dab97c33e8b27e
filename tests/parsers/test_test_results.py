"""Parsing recorded test reports. test_test_discovery.py covers the output of the real runners."""

import os
from pathlib import Path

from keeploop.parsers.test_results import parse_test_results

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
NULL_DEVICE = Path(os.devnull)


def test_parse_test_results_ignores_truncated_junit_report(tmp_path):
    report_path = tmp_path / "report.xml"
    report_path.write_text("<testsuites><testsuite><testcase name=")
    assert parse_test_results(report_path, NULL_DEVICE, NULL_DEVICE).test_results is None


def test_parse_test_results_ignores_check_marks_without_summary(tmp_path):
    output_path = tmp_path / "output"
    output_path.write_text("✓ 34 modules transformed.\n✓ built in 312ms\n", encoding="utf-8")
    assert parse_test_results(NULL_DEVICE, output_path, output_path).test_results is None


def test_parse_test_results_uses_last_rerun_of_each_test():
    results = parse_test_results(FIXTURE_DIRECTORY / "pytest-reruns.xml", NULL_DEVICE, NULL_DEVICE).test_results
    assert results == {"test_a::test_flaky": True, "test_a::test_broken": False}


def test_parse_test_results_reads_vitest_tap_output():
    results = parse_test_results(NULL_DEVICE, FIXTURE_DIRECTORY / "vitest.out", NULL_DEVICE).test_results
    assert list(results.values()) == [True, True, False]
