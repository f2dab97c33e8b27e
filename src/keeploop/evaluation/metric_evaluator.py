"""The evaluator of a campaign with one metric."""

import time
from dataclasses import replace

from keeploop.evaluation.checks.pipeline import GUARD_CHECK, run_checks
from keeploop.evaluation.checks.plausibility import flag_implausible_gain
from keeploop.evaluation.context import EvaluationContext
from keeploop.evaluation.evaluator import FinalMeasurement, PendingJudgment
from keeploop.formatting import format_number, format_percent
from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.model.baseline import Baseline
from keeploop.model.events.trials import BestValueUpdatedEvent, NoiseDetectedEvent
from keeploop.model.samples import SamplingMode, Side
from keeploop.model.trial import Attempt, DiscardReason, TrialStatus, Verdict
from keeploop.stats.comparison import Comparison, ComparisonOutcome, compare_sides
from keeploop.stats.planning import choose_sampling_mode, compute_forecast, sample_baseline
from keeploop.stats.sampling import compute_median, extract_pairs

OPTIONAL_SAMPLING_SECONDS = 10  # how long `start` may spend on runs beyond the minimum
TRIVIAL_GAIN_PCT = 0.1
MAX_LINES_FOR_TRIVIAL_GAIN = 20
_CHEAP_GUARD_RUNS = 3  # a guard that is faster than this many runs of the metric is run before them
_FINAL_SHARE_OF_ELAPSED_TIME = 0.1


class _EarlyRejectionError(Exception):
    """Ends the sampling of a candidate that a check has rejected."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class MetricEvaluator:
    """Compares the two sides of `spec.metric` with the sequential test of `stats/comparison.py`."""

    def measure_baseline(self, context: EvaluationContext) -> Baseline:
        """Sample the metric often enough to tell an exact one from a noisy one."""
        spec, latest_seconds = context.spec, context.workspace.runner.latest_seconds
        assert spec.metric
        metric_name = spec.metric.name
        values = sample_baseline(
            lambda seed: context.sample_metric(Side.INCUMBENT, seed),
            lambda: int(OPTIONAL_SAMPLING_SECONDS / latest_seconds[metric_name]),
            context.rng,
        )
        run_seconds, build_seconds = latest_seconds[metric_name], latest_seconds.get("build", 0.0)
        affordable_mode = choose_sampling_mode(run_seconds + build_seconds, 60 * spec.max_minutes, spec.max_iterations)
        return Baseline(
            value=compute_median(values),
            samples=values,
            is_exact=len(set(values)) == 1 and not spec.metric.is_timed,
            sampling=spec.sampling or affordable_mode,
            run_seconds=run_seconds,
            build_seconds=build_seconds,
        )

    def evaluate_candidate(self, context: EvaluationContext, attempt: Attempt) -> Verdict | PendingJudgment:
        """Sample both sides until the test decides. A guard that costs less than the sampling is run early.

        The guard must follow a run of the metric. That is an additional run, unless runs are too long to waste: then
        it is the candidate's first sample.
        """
        state, baseline = context.state, context.state.baseline
        is_guard_cheap = baseline.command_seconds.get("guard", 0) < _CHEAP_GUARD_RUNS * baseline.run_seconds
        is_guard_early = is_guard_cheap and not state.is_exact

        def run_early_guard() -> None:
            if is_guard_early and (rejection := run_checks([GUARD_CHECK], context)):
                raise _EarlyRejectionError(rejection)

        def sample_metric(side: Side, seed: int) -> float:
            value = context.sample_metric(side, seed)
            if side is Side.CANDIDATE:
                run_early_guard()  # runs once; later calls reuse its result
            return value

        config = build_comparison_config(state)
        context.workspace.planned_run_count = round(compute_forecast(config).run_count)
        try:
            if baseline.sampling is SamplingMode.THOROUGH:  # between the runs of a pair, the guard would bias it
                run_early_guard()
            comparison = compare_sides(sample_metric, config, context.rng, attempt.simplify)
        except _EarlyRejectionError as error:
            return error.verdict
        flags = _record_metric_changes(context, comparison)
        return _decide_verdict(comparison, attempt, flags)

    def measure_final_gain(self, context: EvaluationContext) -> FinalMeasurement:
        """Estimate the total gain from a fixed number of fresh pairs."""
        from keeploop.stats.intervals import measure_gain

        state = context.state
        elapsed_seconds = time.time() - state.started_at
        budget_seconds = max(2 * OPTIONAL_SAMPLING_SECONDS, _FINAL_SHARE_OF_ELAPSED_TIME * elapsed_seconds)
        affordable_runs = int(budget_seconds / state.baseline.seconds_per_run)
        # With fewer pairs than one keep needed, noise could hide every keep.
        min_pairs = max((len(extract_pairs(trial.samples)) for trial in state.kept_trials), default=0)
        config = build_comparison_config(state)
        gain = measure_gain(context.sample_metric, config, affordable_runs, context.rng, min_pairs)
        return FinalMeasurement(gain, flag_implausible_gain(gain.before, gain.after))


def _record_metric_changes(context: EvaluationContext, comparison: Comparison) -> list[str]:
    """Record that an exact metric has become noisy or has moved on the unchanged code, and return the flags."""
    recorded_value = context.state.incumbent.value
    if context.state.is_exact and not comparison.is_exact:
        context.journal.append_event(NoiseDetectedEvent(event="noisy"))
        return ["Repeats of the metric differ, so it is sampled in pairs from here on."]
    if comparison.is_exact and comparison.incumbent_value != recorded_value:
        context.journal.append_event(BestValueUpdatedEvent(event="rebased", value=comparison.incumbent_value))
        new_value, old_value = format_number(comparison.incumbent_value), format_number(recorded_value)
        return [f"The unchanged code now measures {new_value}, not {old_value}."]
    return []


def _decide_verdict(comparison: Comparison, attempt: Attempt, flags: list[str]) -> Verdict:
    keep = Verdict(
        TrialStatus.KEEP,
        value=comparison.candidate_value,
        incumbent_value=comparison.incumbent_value,
        interval_pct=comparison.interval_pct,
        samples=comparison.samples,
        flags=flags,
    )
    if comparison.outcome is not ComparisonOutcome.BETTER:
        if attempt.simplify and comparison.is_no_worse:
            detail = f"Any loss is under {format_number(comparison.margin, digits=2)}." if comparison.margin else ""
            return replace(keep, detail=detail, is_simplification=True)
        return replace(keep, status=TrialStatus.DISCARD, reason=DiscardReason(comparison.outcome))

    changed_line_count = attempt.line_counts.added + attempt.line_counts.removed
    is_trivial_gain = keep.delta_pct is not None and abs(keep.delta_pct) < TRIVIAL_GAIN_PCT
    if is_trivial_gain and changed_line_count > MAX_LINES_FOR_TRIVIAL_GAIN and not attempt.simplify:
        detail = f"{changed_line_count} lines for {format_percent(keep.delta_pct)}"
        return replace(keep, status=TrialStatus.DISCARD, reason=DiscardReason.TOO_COMPLEX, detail=detail)
    return replace(keep, flags=flags + flag_implausible_gain(comparison.incumbent_value, comparison.candidate_value))
