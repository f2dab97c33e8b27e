"""The first lines of a report: the campaign's phase, its result, and the uncertainty of that result."""

from collections.abc import Sequence
from typing import NamedTuple

from keeploop.formatting import format_number, format_percent
from keeploop.model.gain import GainEstimate
from keeploop.model.state import CampaignState, StopReason
from keeploop.reporting.blocks import ScoreDescription

STOP_DESCRIPTIONS = {
    StopReason.GOAL_REACHED: "the goal was reached",
    StopReason.BUDGET_EXHAUSTED: "the trials ran out",
    StopReason.TIME_EXHAUSTED: "the time ran out",
    StopReason.STUCK: "too many misses in a row",
    StopReason.PLATEAU: "the score levelled off",
    StopReason.CIRCUIT_BREAKER: "a regression tripped the circuit breaker",
    StopReason.TOKEN_BUDGET: "the tokens ran out",
    StopReason.EVALUATION_FAILED: "the evaluation failed",
    StopReason.CONVERGED: "the last cycle ended",
    StopReason.PIVOTED: "the question needs rewording or the set-up fixing",
}


class Headline(NamedTuple):
    """The result in a few words, the values behind it, and a sentence on its uncertainty."""

    title: str
    detail: str
    certainty: str = ""


def format_phase(state: CampaignState) -> str:
    """Return whether the campaign is in progress, stopped, finished or aborted, and why it stopped."""
    if state.is_aborted:
        return "Aborted"
    if not state.stop:
        return "In progress"
    phase = "Finished" if state.final_result else "Stopped"
    description = STOP_DESCRIPTIONS.get(state.stop.reason)
    return f"{phase}: {description}" if description else phase


def format_digits(state: CampaignState, value: float) -> str:
    """Format `value` with 10 significant digits for an exact metric, or else 4, since the rest is noise."""
    text = format_number(value, digits=10 if state.is_exact and state.spec.metric else 4)
    return f"{int(text):,}" if text.isdigit() else text


def format_value(state: CampaignState, value: float) -> str:
    """Format `value` with the campaign's precision and unit."""
    return f"{format_digits(state, value)} {state.unit}".rstrip()


def format_points(change: float) -> str:
    """Format a signed change of a score. A magnitude under 0.1 keeps two significant digits."""
    return f"{change:+.2f}" if abs(change) >= 0.1 else format_number(change, signed=True, digits=2)


def format_relative_change(change_pct: float) -> str:
    """Format `change_pct` as "higher" or "lower". A sign is ambiguous: a gain is positive even if the value falls."""
    if not change_pct:
        return "0%"
    return f"{_format_magnitude(change_pct)} {'higher' if change_pct > 0 else 'lower'}"


def format_uncertainty(state: CampaignState, gain_interval_pct: Sequence[float] | None, before: float) -> str:
    """Return a sentence on `gain_interval_pct`, which is in percent of `before`. Empty if its width is zero."""
    if not gain_interval_pct or gain_interval_pct[0] == gain_interval_pct[1]:
        return ""
    sign = state.spec.sign
    if not state.spec.metric:
        lower, upper = sorted(sign * bound * abs(before) / 100 for bound in gain_interval_pct)
        return f"95% interval: {format_points(lower)} to {format_points(upper)} points."
    if gain_interval_pct[0] * gain_interval_pct[1] > 0:  # one direction, which is named once
        smaller, larger = sorted(gain_interval_pct, key=abs)
        return f"95% interval: {_format_magnitude(smaller)} to {format_relative_change(sign * larger)}."
    worst, best = (format_relative_change(sign * bound) for bound in sorted(gain_interval_pct))
    return f"95% interval: {worst} to {best}."


def build_headline(state: CampaignState, score: ScoreDescription) -> Headline:
    """Return the headline of the campaign, which claims no more than was measured."""
    result, baseline_value = state.final_result, state.baseline.value
    if not state.incumbent.gains:
        detail = "The code is unchanged."
        if state.spec.metric or state.trials:  # a judged baseline arrives after `start`
            detail += f" {score.name} at the baseline: {format_value(state, baseline_value)}."
        return Headline("No gain" if state.has_ended else "No gain yet", detail)
    if result and result.gain:
        return _build_measured_headline(state, score, result.gain)

    best_value = state.incumbent.value
    detail = f"{_format_value_range(state, score, baseline_value, best_value)} in the trials"
    if result:
        return Headline("Not confirmed", f"{detail}, but the final measurement failed.")
    change_pct = 100 * (best_value - baseline_value) / abs(baseline_value) if baseline_value else None
    change = _format_change(state, baseline_value, best_value, change_pct)
    title = f"{change}, unconfirmed" if state.is_aborted else f"{change} so far"
    return Headline(title, f"{detail}, not measured afresh.")


def _build_measured_headline(state: CampaignState, score: ScoreDescription, gain: GainEstimate) -> Headline:
    sign, bounds = state.spec.sign, gain.interval_pct
    change_pct = None if gain.gain_pct is None else sign * gain.gain_pct
    title = _format_change(state, gain.before, gain.after, change_pct)
    improvement = sign * (gain.after - gain.before) if gain.gain_pct is None else gain.gain_pct
    certainty = format_uncertainty(state, bounds, gain.before)
    if certainty and bounds and bounds[0] <= 0 <= bounds[1]:
        improvement, title = 0, "No clear gain"
    if improvement == 0 and all(trial.is_simplification for trial in state.kept_trials):
        title = "Simpler, with no clear change"
    elif improvement < 0:
        title = f"Worse: {title}"
    detail = _format_value_range(state, score, gain.before, gain.after)
    if not state.spec.metric:  # only the workflow knows how much of its score was measured again
        return Headline(title, f"{detail}.", certainty)
    if bounds and not certainty:
        certainty = "Exact: repeated runs agree."
    return Headline(title, f"{detail}, measured afresh.", certainty)


def _format_value_range(state: CampaignState, score: ScoreDescription, before: float, after: float) -> str:
    prefix = "From" if state.spec.metric else f"{score.name} from"
    return f"{prefix} {format_value(state, before)} to {format_value(state, after)}"


def _format_change(state: CampaignState, before: float, after: float, change_pct: float | None) -> str:
    if before == after:
        return "No change"
    if not state.spec.metric:
        return f"{format_points(after - before)} points"
    if change_pct is None:
        return f"{format_value(state, abs(after - before))} {'higher' if after > before else 'lower'}"
    return format_relative_change(change_pct)


def _format_magnitude(change_pct: float) -> str:
    return format_percent(abs(change_pct)).lstrip("+")
