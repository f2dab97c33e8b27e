"""Compares the baseline with the best code on fresh runs of every measured axis."""

from dataclasses import replace
from functools import partial

from keeploop.evaluation.context import EvaluationContext
from keeploop.evaluation.evaluator import FinalMeasurement
from keeploop.evaluation.metric_evaluator import OPTIONAL_SAMPLING_SECONDS
from keeploop.model.gain import GainEstimate
from keeploop.model.samples import Side
from keeploop.stats.intervals import measure_gain
from keeploop.stats.sampling import compute_median
from keeploop.workflows.profiles.axes import Axis, Reading, Readings
from keeploop.workflows.profiles.axis_runner import AxisRunner
from keeploop.workflows.profiles.codec import BaselineData, encode_final_data
from keeploop.workflows.profiles.judge import compute_judged_readings, list_final_answers
from keeploop.workflows.profiles.model import ReadingPair
from keeploop.workflows.profiles.state import (
    build_axis_comparison_config,
    compute_total_score,
    get_measured_axes,
    has_judged_axis,
    is_axis_noisy,
)


def measure_profile_gain(context: EvaluationContext) -> FinalMeasurement:
    """Return the gain of the composite. It has no interval if a judge's scores are part of it."""
    state, runner = context.state, AxisRunner(context)
    measured_axes = get_measured_axes(state)
    noisy_axes = [axis for axis in measured_axes if is_axis_noisy(state, axis)]
    exact_axes = [axis for axis in measured_axes if axis not in noisy_axes]
    initial_readings = BaselineData(state.baseline).readings
    baseline_readings = initial_readings | _read_exact_axes(runner, exact_axes, Side.INCUMBENT)
    best_readings = initial_readings | _read_exact_axes(runner, exact_axes, Side.CANDIDATE)

    gains = {axis.name: _measure_axis_gain(runner, axis) for axis in noisy_axes}
    bound_readings: list[Readings] = [{}, {}]  # the noisy axes at the lower and the upper bound of their intervals
    for axis in noisy_axes:
        gain, initial_value = gains[axis.name], initial_readings[axis.name].value or 0.0
        best_value = axis.apply_paired_change(initial_value, gain.before, gain.after)
        best_readings[axis.name] = replace(best_readings[axis.name], value=best_value)
        for readings, bound_pct in zip(bound_readings, gain.interval_pct or [], strict=False):
            bound_value = max(0.0, gain.before * (1 + axis.sign * bound_pct / 100))
            readings[axis.name] = Reading(axis.apply_paired_change(initial_value, gain.before, bound_value))

    answers, flags = list_final_answers(state), []
    if answers:
        best_readings |= compute_judged_readings(state, initial_readings, answers)
    elif has_judged_axis(state):
        flags.append("No judge compared the best with the baseline, so the judged axes add nothing to this gain.")

    before, after = compute_total_score(state, baseline_readings), compute_total_score(state, best_readings)
    gain_pct = 100 * (after - before) / before if before else None
    interval_pct = None
    if before and not answers and all(gain.interval_pct for gain in gains.values()):
        bounds = [compute_total_score(state, best_readings | readings) for readings in bound_readings]
        interval_pct = [100 * (bound - before) / before for bound in bounds]
    samples_by_axis = {name: gain.samples for name, gain in gains.items()}
    return FinalMeasurement(
        GainEstimate(before, after, gain_pct, interval_pct, samples={}),
        flags,
        encode_final_data(ReadingPair(baseline_readings, best_readings), samples_by_axis),
    )


def _read_exact_axes(runner: AxisRunner, axes: list[Axis], side: Side) -> Readings:
    readings = runner.read_axes(axes, side)
    for reading in readings.values():
        runner.require_value(reading, side)
    return readings


def _measure_axis_gain(runner: AxisRunner, axis: Axis) -> GainEstimate:
    config = build_axis_comparison_config(runner.context.state, axis, compute_median(axis.samples))
    affordable_runs = int(2 * OPTIONAL_SAMPLING_SECONDS / axis.run_seconds)
    return measure_gain(partial(runner.sample_axis, axis), config, affordable_runs, runner.context.rng)
