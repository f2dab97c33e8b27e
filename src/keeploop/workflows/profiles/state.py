"""What the journal says about the axes: their readings so far, and how the next trial is scored and judged."""

import math

from keeploop.model.samples import Side
from keeploop.model.state import CampaignState
from keeploop.stats.config import ComparisonConfig
from keeploop.workflows.profiles.axes import Axis, AxisKind, MeanType, Readings, compute_composite, compute_scores
from keeploop.workflows.profiles.codec import BaselineData, TrialData, decode_options
from keeploop.workflows.profiles.model import JudgeDepth

LOW_VOLATILITY = 0.5  # in points
HIGH_VOLATILITY = 2.0
VOLATILITY_WINDOW = 5  # in trials
MAX_FULL_JUDGMENT_INTERVAL = 5  # in trials
ROUNDING_TOLERANCE = 1e-9


def get_axes(state: CampaignState) -> list[Axis]:
    """Return the campaign's axes, as calibrated at the baseline."""
    return BaselineData(state.baseline).axes


def get_measured_axes(state: CampaignState) -> list[Axis]:
    """Return the axes that a command scores."""
    return [axis for axis in get_axes(state) if not axis.is_judged]


def has_judged_axis(state: CampaignState) -> bool:
    """Return whether a judge scores any axis."""
    return any(axis.is_judged for axis in get_axes(state))


def list_incumbent_readings(state: CampaignState) -> list[Readings]:
    """Return the incumbent's readings at the baseline and after each trial."""
    history = [BaselineData(state.baseline).readings]
    for trial in state.trials:
        side = Side.CANDIDATE if trial.is_kept else Side.INCUMBENT
        history.append(TrialData(trial).get_readings(side) or history[-1])
    return history


def get_incumbent_readings(state: CampaignState) -> Readings:
    """Return the incumbent's latest readings."""
    return list_incumbent_readings(state)[-1]


def get_initial_mean_type(state: CampaignState) -> MeanType:
    """Return the mean that the campaign began with."""
    return decode_options(state.spec).scoring.initial_mean


def compute_total_score(state: CampaignState, readings: Readings) -> float:
    """Return the composite of `readings` by the initial mean, so that any two totals are comparable."""
    return compute_composite(get_axes(state), readings, get_initial_mean_type(state))


def compute_best_scores(state: CampaignState) -> dict[str, float]:
    """Return the highest score that any incumbent has had on each axis, by name."""
    axes = get_axes(state)
    score_history = [compute_scores(axes, readings) for readings in list_incumbent_readings(state)]
    return {axis.name: max(scores[axis.name] for scores in score_history) for axis in axes}


def is_axis_noisy(state: CampaignState, axis: Axis) -> bool:
    """Return whether repeated runs of `axis` can differ, so that it must be sampled in pairs."""
    if axis.kind is AxisKind.TIME or len(set(axis.samples)) > 1:
        return True
    return any(event["event"] == "noisy_axis" and event["axis"] == axis.name for event in state.events)


def build_axis_comparison_config(state: CampaignState, axis: Axis, best_value: float) -> ComparisonConfig:
    """Return the settings for comparing `axis` in pairs, with its earlier samples as the noise history."""
    trial_samples = (TrialData(trial).samples_by_axis for trial in state.trials)
    config = ComparisonConfig(axis.sign, best_value, is_exact=False, sampling=state.baseline.sampling)
    config.history = [
        {Side.INCUMBENT: axis.samples},
        *(samples_by_axis[axis.name] for samples_by_axis in trial_samples if axis.name in samples_by_axis),
    ]
    return config


def select_mean_type(state: CampaignState) -> MeanType:
    """Return the mean that decides the next trial. The transition to the late mean is permanent."""
    scoring = decode_options(state.spec).scoring
    lowest_score = min(compute_scores(get_axes(state), get_incumbent_readings(state)).values())
    # A harmonic mean is zero while any axis is, and would hide every other gain.
    if scoring.late_mean is MeanType.HARMONIC and lowest_score == 0:
        return MeanType.ARITHMETIC
    is_due = len(state.trials) >= scoring.transition_fraction * state.spec.max_iterations - ROUNDING_TOLERANCE
    has_switched = any(TrialData(trial).mean_type is scoring.late_mean for trial in state.trials)
    if is_due or has_switched or lowest_score > scoring.transition_score:
        return scoring.late_mean
    return scoring.initial_mean


def compute_volatility(state: CampaignState) -> float | None:
    """Return the standard deviation of the latest deltas, or None if there are fewer than two."""
    deltas = [trial.delta for trial in state.trials if trial.delta is not None][-VOLATILITY_WINDOW:]
    if len(deltas) < 2:
        return None
    mean = sum(deltas) / len(deltas)
    return math.sqrt(sum((delta - mean) ** 2 for delta in deltas) / len(deltas))


def select_judge_depth(state: CampaignState) -> JudgeDepth:
    """Return whether the next trial's judge scores every dimension, or one of each axis."""
    previous_depths = [TrialData(trial).judge_depth or JudgeDepth.SKIP for trial in state.trials]
    volatility = compute_volatility(state)
    is_last_trial = len(state.trials) + 1 >= state.budget.iteration_limit
    is_full_judgment_due = JudgeDepth.FULL not in previous_depths[1 - MAX_FULL_JUDGMENT_INTERVAL :]
    if volatility is None or volatility > HIGH_VOLATILITY or is_last_trial or is_full_judgment_due:
        return JudgeDepth.FULL
    if volatility < LOW_VOLATILITY:
        return JudgeDepth.LITE
    return next(depth for depth in reversed(previous_depths) if depth is not JudgeDepth.SKIP)
