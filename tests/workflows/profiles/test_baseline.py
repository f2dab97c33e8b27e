"""Tests of fitting the axes in the time box."""

import pytest

from keeploop.workflows.profiles.axes import Axis, AxisKind
from keeploop.workflows.profiles.baseline import fit_axes_to_time_box
from keeploop.workflows.profiles.errors import TimeBoxExceededError

AXES = [
    Axis("lint", AxisKind.FINDINGS, 1, run_seconds=2),
    Axis("types", AxisKind.FINDINGS, 1, run_seconds=20),
    Axis("tests", AxisKind.TESTS, 1, is_essential=True, run_seconds=30),
]


def test_time_box_drops_the_slowest_optional_axis():
    axes, adjustments = fit_axes_to_time_box(AXES, 120)

    assert [axis.name for axis in axes] == ["lint", "tests"]
    assert "--time-box 156" in adjustments[0]


def test_time_box_never_drops_an_essential_axis():
    with pytest.raises(TimeBoxExceededError, match="tests 30s"):
        fit_axes_to_time_box(AXES, 60)
