"""Tests of axis scores and their means."""

import pytest

from keeploop.workflows.profiles.axes import Axis, AxisKind, MeanType, Reading, compute_composite, normalize_weights


@pytest.mark.parametrize("baseline_count", [0, 2, 2000])
def test_findings_score_decreases_with_every_finding(baseline_count):
    axis = Axis("lint", AxisKind.FINDINGS, 1).calibrate_scale(baseline_count)

    scores = [axis.compute_score(count) for count in range(5000)]

    assert scores[0] == 100
    assert scores == sorted(set(scores), reverse=True)


@pytest.mark.parametrize(
    ("mean_type", "second_value", "expected"),
    [(MeanType.ARITHMETIC, 30, 75), (MeanType.HARMONIC, 30, 60), (MeanType.HARMONIC, None, 0)],
)
def test_composite_is_the_weighted_mean(mean_type, second_value, expected):
    axes = normalize_weights([Axis("a", AxisKind.SCORE, 3), Axis("b", AxisKind.SCORE, 1)])
    readings = {"a": Reading(90), "b": Reading(second_value)}

    assert compute_composite(axes, readings, mean_type) == pytest.approx(expected)
