"""Measures the command-scored axes on both sides of a trial, in as few runs as the verdict needs."""

from dataclasses import replace
from functools import partial

from keeploop.errors import CommandFailedError
from keeploop.evaluation.checks.guard import check_guard
from keeploop.evaluation.checks.pipeline import GUARD_CHECK
from keeploop.evaluation.checks.plausibility import flag_implausible_gain
from keeploop.evaluation.context import EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.model.events.profiles import AxisNoiseDetectedEvent
from keeploop.model.samples import Samples, SamplingMode, Side
from keeploop.model.state import StopReason
from keeploop.model.trial import DiscardReason, TrialStatus, Verdict
from keeploop.stats.comparison import Comparison, ComparisonOutcome, compare_sides
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.sampling import generate_seed
from keeploop.workflows.profiles.axes import Axis, AxisKind, Reading
from keeploop.workflows.profiles.axis_runner import AxisRunner
from keeploop.workflows.profiles.codec import attach_stop_reason
from keeploop.workflows.profiles.model import ReadingPair, TrialMeasurement
from keeploop.workflows.profiles.state import (
    build_axis_comparison_config,
    compute_best_scores,
    get_incumbent_readings,
    get_measured_axes,
    has_judged_axis,
    is_axis_noisy,
)
from keeploop.workflows.profiles.verdict import build_scored_discard

CIRCUIT_BREAKER_FRACTION = 0.9  # of an axis's best score


class TrialMeasurer:
    """Measures one trial in `context`. With `simplify`, noisy axes are sampled until they are shown to be no worse."""

    def __init__(self, context: EvaluationContext, simplify: bool) -> None:
        self._context = context
        self._state = context.state
        self._simplify = simplify
        self._runner = AxisRunner(context)
        self._axes = get_measured_axes(context.state)
        self._best_scores = compute_best_scores(context.state)
        self._incumbent = get_incumbent_readings(context.state)
        self._candidate = dict(self._incumbent)
        self._flags: list[str] = []
        self._samples_by_axis: dict[str, Samples] = {}
        self._unproven_axes: dict[str, bool] = {}

    def measure_sides(self) -> TrialMeasurement | Verdict:
        """Return the readings of both sides, or a rejection that no judge could change."""
        untimed_axes = [axis for axis in self._axes if axis.kind is not AxisKind.TIME]
        self._candidate |= self._runner.read_axes(untimed_axes, Side.CANDIDATE)
        if rejection := self._check_any_command_succeeded(untimed_axes) or self._check_tests():
            return rejection
        if self._needs_incumbent_run():
            self._remeasure_incumbent([axis for axis in untimed_axes if not is_axis_noisy(self._state, axis)])
        for axis in self._axes:
            if self._candidate[axis.name].parse_error_count > self._incumbent[axis.name].parse_error_count:
                problem = f"the {axis.name} command could not parse or compile the edit"
                self._candidate[axis.name] = Reading(None, problem)
            if self._candidate[axis.name].value is not None:
                self._confirm_change(axis)
        readings = (self._candidate[axis.name] for axis in self._axes)
        if problems := [reading.problem for reading in readings if reading.value is None]:
            return self._discard_as_worse("Scored 0: " + "; ".join(problems))
        return self._check_circuit_breaker() or self._build_measurement()

    def _check_any_command_succeeded(self, untimed_axes: list[Axis]) -> Verdict | None:
        if not untimed_axes or any(self._candidate[axis.name].value is not None for axis in untimed_axes):
            return None
        problem = self._candidate[untimed_axes[0].name].problem
        incumbent_readings = self._runner.read_axes(untimed_axes, Side.INCUMBENT)
        if any(reading.value is not None for reading in incumbent_readings.values()):
            return Verdict(TrialStatus.CRASH, detail=f"Every command failed. First, {problem}")
        crash = Verdict(TrialStatus.CRASH, detail=f"Every command fails, without the edit too. First, {problem}")
        return attach_stop_reason(crash, StopReason.EVALUATION_FAILED)

    def _check_tests(self) -> Verdict | None:
        """Reject the candidate unless every test that passed still passes, and every new test passes."""
        axis = next((axis for axis in self._axes if axis.kind is AxisKind.TESTS), None)
        guard_baseline, test_runs = self._state.baseline.guard, self._runner.test_runs
        if not axis or not guard_baseline:
            return None
        if test_runs[Side.CANDIDATE].list_failures(guard_baseline):
            result = check_guard(self._context, test_runs[Side.CANDIDATE])
            if result.problem:
                return _build_guard_rejection(result.problem)
            self._flags += result.flags
            self._candidate[axis.name] = self._runner.read_axis(axis, Side.CANDIDATE)
        from keeploop.parsers.test_comparison import list_new_failures

        # A campaign from journal format 1 has the failed tests only in its axis.
        guard_baseline = guard_baseline._replace(failed_tests=[*guard_baseline.failed_tests, *axis.failing_tests])
        test_results = test_runs[Side.CANDIDATE].test_results or {}
        new_failures = list_new_failures(guard_baseline, test_results) if guard_baseline.test_count else []
        if new_failures:
            return _build_guard_rejection(f"new, and failing or skipped: {format_truncated_list(new_failures)}")
        return None

    def _needs_incumbent_run(self) -> bool:
        """Return whether the trial could end in more than a plain discard, for which one run is enough."""
        state = self._state
        has_adopted_changes = state.incumbent.generation > len(state.kept_trials)
        if self._simplify or has_judged_axis(state) or has_adopted_changes:
            return True
        for axis in self._axes:
            score = axis.score_readings(self._candidate)
            is_gain = score > axis.score_readings(self._incumbent)
            if is_gain or score < CIRCUIT_BREAKER_FRACTION * self._best_scores[axis.name] or is_axis_noisy(state, axis):
                return True
        return False

    def _remeasure_incumbent(self, exact_axes: list[Axis]) -> None:
        fresh_readings = self._runner.read_axes(exact_axes, Side.INCUMBENT)
        for axis in exact_axes:
            reading = fresh_readings[axis.name]
            value = self._runner.require_value(reading, Side.INCUMBENT)
            if value != self._incumbent[axis.name].value:
                if not self._verify_repeatability(axis, Side.INCUMBENT, reading):
                    continue
                self._flags.append(f"The unchanged code now has {axis.name} at {axis.format_value(value)}.")
            self._incumbent[axis.name] = reading

    def _verify_repeatability(self, axis: Axis, side: Side, reading: Reading) -> bool:
        """Return whether another run gives the value of `reading`. If not, record that `axis` is noisy."""
        if self._runner.read_axis(axis, side, generate_seed(self._context.rng)).value == reading.value:
            return True
        self._context.journal.append_event(AxisNoiseDetectedEvent(event="noisy_axis", axis=axis.name))
        self._flags.append(f"Repeats of {axis.name} differ, so it is sampled in pairs from here on.")
        return False

    def _confirm_change(self, axis: Axis) -> None:
        """Require a gain or a steep fall to repeat when run alone. A noisy `axis` is compared in pairs instead."""
        if not is_axis_noisy(self._state, axis):
            reading = self._candidate[axis.name]
            is_gain = axis.score_readings(self._candidate) > axis.score_readings(self._incumbent)
            needs_repeat = is_gain or self._is_below_breaker_threshold(axis, reading.value)
            if not needs_repeat or self._verify_repeatability(axis, Side.CANDIDATE, reading):
                return
        self._measure_noisy_axis(axis)

    def _measure_noisy_axis(self, axis: Axis) -> None:
        recorded_value = self._incumbent[axis.name].value
        assert recorded_value is not None
        try:
            comparison = self._compare_in_pairs(axis, build_axis_comparison_config(self._state, axis, recorded_value))
        except CommandFailedError as error:
            if error.variant_name != self._context.candidate.name:
                raise
            self._candidate[axis.name] = Reading(None, str(error))
            return
        self._samples_by_axis[axis.name] = comparison.samples
        before, after = comparison.incumbent_value, comparison.candidate_value
        appears_better = axis.sign * (after - before) > 0
        is_proven_gain = comparison.outcome is ComparisonOutcome.BETTER
        if is_proven_gain and axis.is_relative:
            self._flags += flag_implausible_gain(before, after)
        if not (is_proven_gain or comparison.is_no_worse):
            self._unproven_axes[axis.name] = appears_better
        # An unproven gain counts for nothing, and an apparent loss counts in full.
        is_apparent_loss = not (appears_better or comparison.is_no_worse)
        value = recorded_value
        if is_proven_gain or is_apparent_loss:
            value = axis.apply_paired_change(recorded_value, before, after)
        self._candidate[axis.name] = replace(self._candidate[axis.name], value=value)

    def _compare_in_pairs(self, axis: Axis, config: ComparisonConfig) -> Comparison:
        return compare_sides(partial(self._runner.sample_axis, axis), config, self._context.rng, self._simplify)

    def _is_below_breaker_threshold(self, axis: Axis, value: float | None) -> bool:
        threshold = min(CIRCUIT_BREAKER_FRACTION * self._best_scores[axis.name], axis.score_readings(self._incumbent))
        return axis.compute_score(value) < threshold

    def _check_circuit_breaker(self) -> Verdict | None:
        for axis in self._axes:
            if not self._is_below_breaker_threshold(axis, self._candidate[axis.name].value):
                continue
            if is_axis_noisy(self._state, axis) and not self._confirm_noisy_regression(axis):
                continue
            score, best_score = axis.score_readings(self._candidate), self._best_scores[axis.name]
            detail = f"Circuit breaker: {axis.name} fell to {score:.1f} from a best of {best_score:.1f}, twice."
            return attach_stop_reason(self._discard_as_worse(detail), StopReason.CIRCUIT_BREAKER)
        return None

    def _confirm_noisy_regression(self, axis: Axis) -> bool:
        """Return whether the fall of `axis` passes, on fresh runs, the test that a gain would have to pass."""
        recorded_value = self._incumbent[axis.name].value
        assert recorded_value is not None
        config = build_axis_comparison_config(self._state, axis, recorded_value)
        config.sign, config.sampling = -axis.sign, SamplingMode.THOROUGH
        comparison = self._compare_in_pairs(axis, config)
        if comparison.outcome is not ComparisonOutcome.BETTER:
            return False
        value = axis.apply_paired_change(recorded_value, comparison.incumbent_value, comparison.candidate_value)
        return self._is_below_breaker_threshold(axis, value)

    def _discard_as_worse(self, detail: str) -> Verdict:
        verdict = build_scored_discard(self._state, self._build_measurement())
        return replace(verdict, reason=DiscardReason.WORSE, detail=detail)

    def _build_measurement(self) -> TrialMeasurement:
        return TrialMeasurement(
            readings=ReadingPair(self._incumbent, self._candidate),
            flags=self._flags,
            samples_by_axis=self._samples_by_axis,
            unproven_axes=self._unproven_axes,
            run_count=self._context.workspace.run_count,
        )


def _build_guard_rejection(detail: str) -> Verdict:
    return Verdict(TrialStatus.DISCARD, DiscardReason.GUARD_FAILED, detail, failed_check=GUARD_CHECK.name)
