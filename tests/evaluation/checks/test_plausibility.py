"""Gains that are kept, but flagged for the reviewer."""

import re
from types import SimpleNamespace

import pytest

from keeploop.evaluation.checks.plausibility import check_untimed_work


def build_measurements(runs):
    """Return a stub measurement for each pair of reported milliseconds and wall seconds in `runs`."""
    return [SimpleNamespace(value=value, process=SimpleNamespace(duration_seconds=seconds)) for value, seconds in runs]


@pytest.mark.parametrize(
    ("candidate_runs", "expected_flag_count"),
    [
        pytest.param([(400, 1.0), (450, 1.1)], 1, id="wall-time-unchanged"),
        pytest.param([(400, 0.6), (450, 1.1)], 0, id="wall-time-reduced"),
        pytest.param([(750, 1.0)], 0, id="small-saving"),
    ],
)
def test_check_untimed_work_flags_large_saving_that_wall_time_lacks(candidate_runs, expected_flag_count):
    metric_history = {
        "incumbent": build_measurements([(800, 1.0), (900, 1.2)]),
        "candidate": build_measurements(candidate_runs),
    }
    context = SimpleNamespace(
        state=SimpleNamespace(unit="ms"),
        workspace=SimpleNamespace(metric_history=metric_history),
        incumbent=SimpleNamespace(name="incumbent"),
        candidate=SimpleNamespace(name="candidate"),
    )

    assert len(check_untimed_work(context).flags) == expected_flag_count


def test_added_cache_is_kept_and_flagged(python_campaign):
    result = python_campaign.run_trial({"lib.py": "from functools import lru_cache\nCOST = 40\n"})

    assert result["status"] == "keep"
    assert "lru_cache" in result["flags"][0]


def test_implausible_gain_is_flagged_in_verdict_finish_and_report(started_campaign):
    [flag] = started_campaign.run_trial({"src/value.txt": "1\n"})["flags"]

    assert re.findall(r"\d+", flag)[:2] == ["100", "1"]
    assert flag in started_campaign.run_command("finish")
    assert flag in started_campaign.read_file(".experiment/results/t-report.md")
