"""The rows of an experiment's results log. See references/results.md."""

from keeploop.formatting import format_number, format_percent, format_timestamp
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial

RESULTS_LOG_COLUMNS = [
    "iteration",
    "commit",
    "metric_value",
    "delta",
    "delta_pct",
    "status",
    "description",
    "duration_s",
    "timestamp",
]


def build_baseline_row(state: CampaignState) -> dict[str, str]:
    """Return the cells of the baseline's row, by column."""
    baseline = state.baseline
    return {
        "iteration": "0",
        "commit": state.origin.commit[:7],
        "metric_value": format_number(baseline.value, digits=10),
        "delta": "-",
        "delta_pct": "-",
        "status": "baseline",
        "description": "initial measurement",
        "duration_s": f"{baseline.measured_at - state.started_at:.1f}",
        "timestamp": format_timestamp(baseline.measured_at),
    }


def build_trial_row(trial: Trial) -> dict[str, str]:
    """Return the cells of the row of `trial`, by column."""
    return {
        "iteration": str(trial.iteration),
        "commit": "-" if trial.value is None else trial.commit[:7],
        "metric_value": format_number(trial.value, digits=10),
        "delta": format_number(trial.delta, signed=True),
        "delta_pct": format_percent(trial.delta_pct),
        "status": trial.status,
        "description": trial.description,
        "duration_s": f"{trial.duration_seconds:.1f}",
        "timestamp": format_timestamp(trial.ended_at),
    }
