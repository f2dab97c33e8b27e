"""Tests of what is derived from the trials so far."""

from types import SimpleNamespace

import pytest

from keeploop.model.state import Budget
from keeploop.model.trial import TrialStatus, Verdict
from keeploop.workflows.profiles.state import select_judge_depth


@pytest.mark.parametrize(
    ("deltas", "previous_depths", "iteration_limit", "expected"),
    [
        pytest.param([], [], 20, "full", id="first trial"),
        pytest.param([0.2, 0.3], ["full", "full"], 20, "lite", id="low volatility"),
        pytest.param([0.2, 0.3], ["full", "full"], 3, "full", id="last trial"),
        pytest.param([0.2] * 5, ["full", *["lite"] * 4], 20, "full", id="fifth since a full judgment"),
        pytest.param([0.2, 0.2, 9], ["full", "full", "lite"], 20, "full", id="high volatility"),
        pytest.param([0.2, 0.2, 2], ["full", "full", "lite"], 20, "lite", id="medium volatility"),
    ],
)
def test_judge_depth_follows_volatility_and_schedule(deltas, previous_depths, iteration_limit, expected):
    trials = [
        Verdict(TrialStatus.KEEP, value=delta, incumbent_value=0, workflow_data={"eval": depth})
        for delta, depth in zip(deltas, previous_depths, strict=True)
    ]
    state = SimpleNamespace(trials=trials, budget=Budget(iteration_limit, deadline=0))

    assert select_judge_depth(state) == expected
