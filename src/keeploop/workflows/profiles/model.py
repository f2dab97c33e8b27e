"""The workflow's settings and measurements. Enum values are journal format 1."""

from enum import StrEnum
from typing import NamedTuple

from keeploop.model.samples import Samples
from keeploop.workflows.profiles.axes import Axis, MeanType, Readings


class EditMode(StrEnum):
    """What the agent edits: `edits` in a profile."""

    SOURCE = "source"
    TESTS = "tests"  # it only adds tests


class JudgeDepth(StrEnum):
    """How many dimensions of each judged axis a judge scores."""

    FULL = "full"
    LITE = "lite"  # one
    SKIP = "skip"  # no judge was asked


class ScoringConfig(NamedTuple):
    """Which mean decides a trial."""

    initial_mean: MeanType
    late_mean: MeanType
    transition_fraction: float  # of `max_iterations`, after which `late_mean` applies
    transition_score: float  # `late_mean` also applies once every axis is above this


class ProfileOptions(NamedTuple):
    """The profile, after the flags and tool discovery."""

    profile_name: str
    edit_mode: EditMode
    scope: list[str]
    file_counts_by_language: dict[str, int]
    axes: list[Axis]  # not yet calibrated
    axis_adjustments: list[str]  # how the axes differ from the profile's, and why
    scoring: ScoringConfig
    time_box_seconds: float
    allows_judge: bool
    token_budget: int | None


class ReadingPair(NamedTuple):
    """The readings of both sides."""

    incumbent: Readings
    candidate: Readings


class TrialMeasurement(NamedTuple):
    """What the commands measured in a trial."""

    readings: ReadingPair
    flags: list[str]
    samples_by_axis: dict[str, Samples]  # of the axes that were compared in pairs
    unproven_axes: dict[str, bool]  # shown neither better nor no worse; the value is whether it appeared better
    run_count: int


class ItemScores(NamedTuple):
    """A judge's answer for one side."""

    scores: dict[str, float]  # by dimension
    reason: str | None


class Judgment(NamedTuple):
    """A judge's answer for both sides."""

    incumbent: ItemScores
    candidate: ItemScores
