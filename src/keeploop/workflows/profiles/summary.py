"""The summary of a campaign, which `finish` prints and the report begins with."""

from typing import NamedTuple

from keeploop.model.state import CampaignState, StopReason
from keeploop.reporting.console import format_branch_switch_warnings
from keeploop.workflows.profiles.analytics import find_optimal_stop, fit_saturation_curve
from keeploop.workflows.profiles.axes import Readings
from keeploop.workflows.profiles.codec import FinalData
from keeploop.workflows.profiles.console import NOT_AVAILABLE, format_points, format_token_count
from keeploop.workflows.profiles.judge import list_final_answers
from keeploop.workflows.profiles.state import compute_total_score, list_incumbent_readings
from keeploop.workflows.profiles.token_accounting import compute_cost_usd, count_tokens_by_phase, count_total_tokens

_STOP_DESCRIPTIONS = {
    StopReason.PLATEAU: "diminishing returns (plateau)",
    StopReason.BUDGET_EXHAUSTED: "the iteration cap (budget_exhausted)",
    StopReason.TIME_EXHAUSTED: "the time limit (time_exhausted)",
}


class TotalChange(NamedTuple):
    """The readings and total scores of the baseline and of the best code."""

    baseline_readings: Readings
    best_readings: Readings
    baseline_score: float
    best_score: float

    @property
    def gain(self) -> float:
        """The gain in points."""
        return self.best_score - self.baseline_score


def compute_total_change(state: CampaignState) -> TotalChange:
    """Return the change that `finish` measured, or else the one that the trials measured."""
    history = list_incumbent_readings(state)
    baseline, best = FinalData(state.final_result).readings or (history[0], history[-1])
    return TotalChange(baseline, best, compute_total_score(state, baseline), compute_total_score(state, best))


def compute_score_trajectory(state: CampaignState) -> list[float]:
    """Return the incumbent's total score at the baseline and after each trial."""
    return [compute_total_score(state, readings) for readings in list_incumbent_readings(state)]


def build_summary(state: CampaignState) -> dict[str, str]:
    """Return the campaign's result, by label."""
    stop_reason = state.stop_reason
    return {
        "Iterations": f"{len(state.trials)}/{state.budget.iteration_limit}, {len(state.kept_trials)} kept",
        "Stop reason": _STOP_DESCRIPTIONS.get(stop_reason, stop_reason) if stop_reason else "still running",
        "Total improvement": _format_total_improvement(state),
        **build_trajectory_facts(compute_score_trajectory(state)),
        "Token usage": _format_token_usage(state),
        "Cost": format_cost(state),
    }


def build_trajectory_facts(scores: list[float]) -> dict[str, str]:
    """Return the predicted ceiling and the optimal stop of `scores`, by label."""
    ceiling = optimal_stop = NOT_AVAILABLE
    if curve := fit_saturation_curve(scores):  # fitted to the trials' scores, which `finish` may not confirm
        ceiling = f"{curve.ceiling:.1f} (headroom: {curve.ceiling - scores[-1]:.1f} over the trials' {scores[-1]:.1f})"
    if iteration := find_optimal_stop(scores):
        optimal_stop = f"iteration {iteration}, with at least nine tenths of the gain"
    return {"Predicted ceiling": ceiling, "Optimal stop": optimal_stop}


def format_cost(state: CampaignState) -> str:
    """Return the cost in dollars and the gain per dollar, or NOT_AVAILABLE."""
    cost = compute_cost_usd(state)
    return f"${cost:.2f} ({compute_total_change(state).gain / cost:.1f} points per dollar)" if cost else NOT_AVAILABLE


def format_finish(state: CampaignState) -> list[str]:
    """Return the output lines of `campaign finish`. The campaign must be finished."""
    assert state.final_result
    facts = build_summary(state) | {"Branch": state.branch}
    return [
        "Autoresearch complete:",
        *(f"- {label}: {value}" for label, value in facts.items()),
        *state.final_result.flags,
        *format_branch_switch_warnings(state),
    ]


def _format_total_improvement(state: CampaignState) -> str:
    change = compute_total_change(state)
    clauses = [f"{format_points(change.gain)} points ({change.baseline_score:.1f} to {change.best_score:.1f})"]
    gain = state.final_result.gain if state.final_result else None
    if gain is None:
        return f"{clauses[0]}, not yet measured afresh"
    clauses.append("measured afresh")
    if list_final_answers(state):
        clauses.append("part of it model-judged")
    bounds = [change.baseline_score * bound_pct / 100 for bound_pct in gain.interval_pct or []]
    if len(set(bounds)) > 1:
        clauses.append(f"95% interval {format_points(bounds[0])} to {format_points(bounds[1])}")
    return ", ".join(clauses)


def _format_token_usage(state: CampaignState) -> str:
    total_tokens = count_total_tokens(state)
    if total_tokens is None:
        return NOT_AVAILABLE
    phases = ", ".join(f"{phase}: {count:,}" for phase, count in count_tokens_by_phase(state).items())
    return f"{format_token_count(total_tokens)} ({phases})"
