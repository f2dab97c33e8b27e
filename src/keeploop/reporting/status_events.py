"""The `[EXPERIMENT_*]` lines of `--status-protocol`. See references/status-events.md."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from keeploop.formatting import format_number
from keeploop.model.spec import Direction
from keeploop.model.state import CampaignState
from keeploop.model.stop_conditions import is_at_checkpoint
from keeploop.model.trial import Trial
from keeploop.reporting.console import format_result_name

if TYPE_CHECKING:
    from keeploop.model.events.union import JournalEvent


def format_status_events(state: CampaignState, events: Iterable[JournalEvent]) -> list[str]:
    """Return the status lines for the `events` that one command appended. `state` is the state after them."""
    lines = []
    for event in events:
        match event["event"]:
            case "baseline":
                lines += _format_start_events(state, event["value"])
            case "verdict":
                lines += _format_trial_events(state, state.trials[event["trial"]["iteration"] - 1])
            case "stopped":
                lines.append(f"[EXPERIMENT_STOP] reason={event['reason']}")
            case "finished":
                lines.append(_format_summary_event(state))
    return lines


def _format_start_events(state: CampaignState, baseline_value: float) -> list[str]:
    spec = state.spec
    direction = "max" if spec.direction is Direction.MAXIMIZE else "min"
    goal = "none" if spec.goal is None else format_number(spec.goal)
    return [
        f"[EXPERIMENT_START] name={spec.name} target={','.join(spec.targets)} direction={direction} "
        f"budget_iterations={spec.max_iterations}",
        f"[EXPERIMENT_BASELINE] metric={format_number(baseline_value)} unit={state.unit or 'none'} goal={goal}",
    ]


def _format_trial_events(state: CampaignState, trial: Trial) -> list[str]:
    lines = [
        f"[EXPERIMENT_ITERATION_DONE] iteration={trial.iteration} metric={format_number(trial.value)} "
        f"delta={format_number(trial.delta, signed=True)} status={trial.status} description={trial.description}"
    ]
    if is_at_checkpoint(state):
        best = format_number(state.incumbent.value)
        lines.append(f"[EXPERIMENT_CHECKPOINT] iteration={trial.iteration} {_format_trial_counts(state)} best={best}")
    return lines


def _format_summary_event(state: CampaignState) -> str:
    baseline_value, best_value = state.baseline.value, state.incumbent.value
    return (
        f"[EXPERIMENT_SUMMARY] result={format_result_name(state)} iterations={len(state.trials)} "
        f"{_format_trial_counts(state)} baseline={format_number(baseline_value)} best={format_number(best_value)} "
        f"delta={format_number(best_value - baseline_value, signed=True)}"
    )


def _format_trial_counts(state: CampaignState) -> str:
    return f"kept={len(state.kept_trials)} discarded={len(state.discarded_trials)}"
