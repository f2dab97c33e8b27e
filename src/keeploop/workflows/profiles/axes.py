"""An axis, its score from 0 to 100, and the composite score of several. Enum values are journal format 1."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from keeploop.formatting import format_number

INITIAL_JUDGED_SCORE = 50.0
MIN_FINDINGS_SCALE = 25  # so that one new finding in clean code does not collapse the score


class AxisKind(StrEnum):
    """How an axis's output becomes a score: `reads` in a profile."""

    FINDINGS = "findings"
    TESTS = "tests"
    COVERAGE = "coverage"
    SCORE = "score"
    JUDGE = "judge"
    TIME = "time"
    LOWER = "lower"
    HIGHER = "higher"


class MeanType(StrEnum):
    """How the axes' scores are combined."""

    ARITHMETIC = "arithmetic"
    HARMONIC = "harmonic"


@dataclass(frozen=True)
class Reading:
    """What an axis measured on one side."""

    value: float | None  # None: its command failed
    problem: str = ""  # why there is no value
    summary: str = ""  # what could be improved
    listing_path: str = ""  # the file with every finding or uncovered line, relative to the campaign's directory
    parse_error_count: int = 0  # findings that hide others, such as syntax errors
    dimension_scores: dict[str, float] = field(default_factory=dict)  # of a judged axis


type Readings = dict[str, Reading]  # by axis name


@dataclass(frozen=True)
class Axis:
    """One weighted component of the composite score."""

    name: str
    kind: AxisKind
    weight: float
    command: str = ""
    is_essential: bool = False  # only `--drop` removes it
    dimensions: dict[str, str] = field(default_factory=dict)  # a judge's questions, by name

    # From the baseline
    scale: float = 0.0  # the value that scores 50, or the number of tests
    failing_tests: list[str] = field(default_factory=list)  # failed or skipped
    samples: list[float] = field(default_factory=list)
    run_seconds: float = 0.0

    @property
    def is_judged(self) -> bool:
        """Whether a judge scores the axis, instead of a command."""
        return self.kind is AxisKind.JUDGE

    @property
    def is_relative(self) -> bool:
        """Whether the axis is scored against its own baseline."""
        return self.kind in (AxisKind.TIME, AxisKind.LOWER, AxisKind.HIGHER)

    @property
    def reads_report(self) -> bool:
        """Whether the value is computed from a report of findings or coverage."""
        return self.kind in (AxisKind.FINDINGS, AxisKind.COVERAGE)

    @property
    def sign(self) -> int:
        """1 if a higher value is better, -1 if a lower value is."""
        return -1 if self.kind in (AxisKind.FINDINGS, AxisKind.TIME, AxisKind.LOWER) else 1

    def calibrate_scale(self, baseline_value: float) -> Axis:
        """Return the axis with the scale that `baseline_value` determines."""
        if self.kind is AxisKind.FINDINGS:
            return replace(self, scale=max(baseline_value, MIN_FINDINGS_SCALE))
        return replace(self, scale=baseline_value or 1) if self.is_relative else self

    def compute_score(self, value: float | None) -> float:
        """Return the score of `value`, from 0 to 100. None scores 0."""
        if value is None:
            return 0.0
        if self.sign < 0:
            return 100 * self.scale / (self.scale + value)
        return 100 * value / (self.scale + value) if self.kind is AxisKind.HIGHER else value

    def score_readings(self, readings: Readings) -> float:
        """Return the score of this axis's entry in `readings`."""
        return self.compute_score(readings[self.name].value)

    def apply_paired_change(self, recorded_value: float, before: float, after: float) -> float:
        """Return `recorded_value`, changed as a paired comparison changed from `before` to `after`.

        This excludes the machine's drift since `recorded_value` was measured.
        """
        if self.is_relative:
            return recorded_value * after / before if before else after
        value = max(0.0, recorded_value + after - before)
        return value if self.kind is AxisKind.FINDINGS else min(100.0, value)

    def format_value(self, value: float | None) -> str:
        """Format `value` with the axis's unit."""
        if value is None:
            return "failed"
        if self.is_judged:
            return "model-judged"
        units = {
            AxisKind.FINDINGS: " finding" if value == 1 else " findings",
            AxisKind.TESTS: "% pass",
            AxisKind.COVERAGE: "% covered",
            AxisKind.TIME: " s",
        }
        return format_number(value, digits=4) + units.get(self.kind, "")


def normalize_weights(axes: Sequence[Axis]) -> list[Axis]:
    """Return `axes` with weights that sum to 1."""
    total_weight = sum(axis.weight for axis in axes)
    return [replace(axis, weight=axis.weight / total_weight) for axis in axes]


def build_judged_fallback(axis: Axis) -> Axis:
    """Return the replacement for an `axis` whose command may not run. A judgment gets half a measurement's weight."""
    question = f"How well would this code do on the project's {axis.name} check?"
    return Axis(axis.name, AxisKind.JUDGE, axis.weight / 2, dimensions={axis.name: question})


def compute_scores(axes: Sequence[Axis], readings: Readings) -> dict[str, float]:
    """Return the score of each of `axes` in `readings`, by name."""
    return {axis.name: axis.score_readings(readings) for axis in axes}


def compute_composite(axes: Sequence[Axis], readings: Readings, mean_type: MeanType) -> float:
    """Return the weighted mean of the scores of `axes` in `readings`."""
    weighted_scores = [(axis.weight, axis.score_readings(readings)) for axis in axes]
    if mean_type is MeanType.ARITHMETIC:
        return sum(weight * score for weight, score in weighted_scores)
    if any(score == 0 for _, score in weighted_scores):
        return 0.0
    return 1 / sum(weight / score for weight, score in weighted_scores)
