"""Runs each axis's command on the unedited code, calibrates the axis, and fits the axes in the time box."""

import math
from dataclasses import replace

from keeploop.errors import BaselineFailedError
from keeploop.evaluation.context import EvaluationContext
from keeploop.evaluation.metric_evaluator import OPTIONAL_SAMPLING_SECONDS
from keeploop.formatting import format_duration, truncate_text
from keeploop.model.baseline import Baseline
from keeploop.model.samples import Side
from keeploop.stats.planning import choose_sampling_mode, sample_baseline
from keeploop.stats.sampling import compute_median
from keeploop.workflows.profiles.axes import (
    INITIAL_JUDGED_SCORE,
    Axis,
    AxisKind,
    Reading,
    Readings,
    build_judged_fallback,
    compute_composite,
    normalize_weights,
)
from keeploop.workflows.profiles.axis_runner import AxisRunner
from keeploop.workflows.profiles.codec import decode_options, encode_baseline_data
from keeploop.workflows.profiles.errors import NothingToImproveError, TimeBoxExceededError

MAX_TIME_BOX_FRACTION = 0.4  # for one run of every axis
_SUGGESTED_TIME_BOX_MARGIN = 1.2


def measure_profile_baseline(context: EvaluationContext) -> Baseline:
    """Return the composite score of the unedited code, with the axes that can be scored and their readings."""
    spec, options, runner = context.spec, decode_options(context.spec), AxisRunner(context)
    adjustments = list(options.axis_adjustments)
    axes: list[Axis] = []
    first_readings: Readings = {}
    for axis in options.axes:
        if axis.is_judged:
            axes.append(axis)
            continue
        reading = first_readings[axis.name] = runner.read_axis(axis, Side.INCUMBENT)
        if reading.value is not None:
            axes.append(_calibrate_axis(runner, axis, reading.value))
        elif axis.name in runner.denied_axis_names and options.allows_judge and axis.kind is not AxisKind.TESTS:
            axes.append(build_judged_fallback(axis))
            adjustments.append(f"{axis.name}: its command is not permitted to run, so a judge scores it.")
        elif axis.is_essential:
            raise BaselineFailedError(
                f"Before any edit, {reading.problem}\nNothing was started. Fix `{axis.command}`, give another with "
                f'--command {axis.name}="CMD", or go without it with --drop {axis.name}.'
            )
        else:
            adjustments.append(f"{axis.name}: dropped, because {truncate_text(reading.problem, 300)}")

    axes, time_box_adjustments = fit_axes_to_time_box(axes, options.time_box_seconds)
    adjustments += time_box_adjustments
    if all(axis.kind is AxisKind.TESTS and not (axis.failing_tests and axis.weight) for axis in axes):
        message = (
            "No remaining axis can be improved, so nothing was started. "
            'Install a linter or a type checker, or add --command NAME="CMD".'
        )
        raise NothingToImproveError("\n".join([*adjustments, message]))

    axes = normalize_weights(axes)
    readings = {axis.name: _build_baseline_reading(axis, first_readings) for axis in axes}
    value = compute_composite(axes, readings, options.scoring.initial_mean)
    timed_seconds = sum(axis.run_seconds for axis in axes if axis.kind is AxisKind.TIME)
    return Baseline(
        value=value,
        samples=[value],
        is_exact=True,  # of the composite: a noisy axis is sampled in pairs by itself
        sampling=choose_sampling_mode(timed_seconds, 60 * spec.max_minutes, spec.max_iterations),
        run_seconds=_sum_run_seconds(axes),
        workflow_data=encode_baseline_data(axes, readings, adjustments),
    )


def fit_axes_to_time_box(axes: list[Axis], time_box_seconds: float) -> tuple[list[Axis], list[str]]:
    """Drop the slowest optional `axes` until one run of each fits in MAX_TIME_BOX_FRACTION of `time_box_seconds`.

    Returns:
        The remaining axes, and a sentence for each dropped one.

    Raises:
        TimeBoxExceededError: The essential axes alone do not fit.
    """
    max_seconds = MAX_TIME_BOX_FRACTION * time_box_seconds
    sufficient_seconds = math.ceil(_SUGGESTED_TIME_BOX_MARGIN * _sum_run_seconds(axes) / MAX_TIME_BOX_FRACTION)
    sufficient_option = f"--time-box {sufficient_seconds}"
    if _sum_run_seconds([axis for axis in axes if axis.is_essential]) > max_seconds:
        durations = ", ".join(f"{axis.name} {format_duration(axis.run_seconds)}" for axis in axes if not axis.is_judged)
        raise TimeBoxExceededError(
            f"The commands take over {MAX_TIME_BOX_FRACTION:.0%} of the time box of "
            f"{format_duration(time_box_seconds)}: {durations}. "
            f"Nothing was started. Give {sufficient_option}, a faster --command, or --drop NAME."
        )
    remaining_axes, adjustments = list(axes), []
    while _sum_run_seconds(remaining_axes) > max_seconds:
        slowest_axis = max(
            (axis for axis in remaining_axes if not axis.is_essential), key=lambda axis: axis.run_seconds
        )
        remaining_axes.remove(slowest_axis)
        duration = format_duration(slowest_axis.run_seconds)
        adjustments.append(f"{slowest_axis.name}: dropped, because it takes {duration}. {sufficient_option} keeps it.")
    return remaining_axes, adjustments


def _calibrate_axis(runner: AxisRunner, axis: Axis, first_value: float) -> Axis:
    """Return `axis` with its scale, samples and run time. Its first run filled the tool's caches, so it runs again."""
    if axis.kind is AxisKind.TESTS:  # the engine runs these once more, as the guard
        test_results = runner.test_runs[Side.INCUMBENT].test_results or {}
        return replace(
            axis,
            scale=len(test_results),
            failing_tests=[name for name, has_passed in test_results.items() if not has_passed],
            samples=[first_value],
            run_seconds=runner.get_latest_seconds(axis),
        )
    if axis.reads_report:
        samples = [first_value, runner.sample_axis(axis, Side.INCUMBENT, seed=1)]
    else:
        samples = sample_baseline(
            lambda seed: runner.sample_axis(axis, Side.INCUMBENT, seed),
            lambda: int(OPTIONAL_SAMPLING_SECONDS / runner.get_latest_seconds(axis)),
            runner.context.rng,
        )
    scaled_axis = axis.calibrate_scale(compute_median(samples))
    return replace(scaled_axis, samples=samples, run_seconds=runner.get_latest_seconds(axis))


def _build_baseline_reading(axis: Axis, first_readings: Readings) -> Reading:
    if axis.is_judged:
        return Reading(INITIAL_JUDGED_SCORE, dimension_scores=dict.fromkeys(axis.dimensions, INITIAL_JUDGED_SCORE))
    return replace(first_readings[axis.name], value=compute_median(axis.samples))


def _sum_run_seconds(axes: list[Axis]) -> float:
    return sum(axis.run_seconds for axis in axes)
