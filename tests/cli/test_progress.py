"""The description of a running measurement."""

import time

import pytest

from keeploop.cli.progress import format_progress


@pytest.mark.parametrize(
    ("overrides", "expected_suffix"),
    [
        ({"planned": 10}, "run 4 of about 10: about 1m 8s left."),
        ({"planned": 3}, "run 4: about 8s left in this run."),
        ({"usual_seconds": None}, "2s so far."),
        ({"usual_seconds": 0.5}, "2s so far, usually 0.5s."),
    ],
)
def test_format_progress_estimates_remaining_time(overrides, expected_suffix):
    record = {"probe": "metric", "side": "candidate", "runs": 4, "usual_seconds": 10, "time": time.time() - 2}

    assert format_progress(record | overrides).endswith(expected_suffix)
