"""The text that the commands print about a profile's campaign."""

import os

from keeploop.engine.campaign import Campaign
from keeploop.formatting import format_truncated_list, truncate_text
from keeploop.model.samples import Side
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial, TrialStatus
from keeploop.reporting import console
from keeploop.workflows.profiles.axes import Axis, MeanType, Reading
from keeploop.workflows.profiles.codec import BaselineData, TrialData, decode_options
from keeploop.workflows.profiles.model import EditMode
from keeploop.workflows.profiles.state import (
    ROUNDING_TOLERANCE,
    compute_total_score,
    get_axes,
    get_incumbent_readings,
    get_initial_mean_type,
    has_judged_axis,
    select_mean_type,
)
from keeploop.workflows.profiles.token_accounting import (
    UsagePhase,
    count_tokens_by_phase,
    count_total_tokens,
    get_token_budget,
)

NOT_AVAILABLE = "not available"


def format_points(change: float) -> str:
    """Format a signed `change` in score, with enough digits to show one finding in thousands."""
    if ROUNDING_TOLERANCE < abs(change) < 0.1:
        return f"{change:+.2g}"
    return f"{round(change, 6) + 0.0:+.1f}"  # adding 0.0 turns -0.0 into 0.0


def format_effect(trial: Trial) -> str:
    """Format the change in the total score of a `trial` that was scored."""
    return format_points(trial.total_effect or 0.0)


def format_token_count(count: int | None) -> str:
    """Format `count` with thousands separators, or NOT_AVAILABLE for None."""
    return NOT_AVAILABLE if count is None else f"{count:,}"


def format_axis(axis: Axis, reading: Reading) -> str:
    """Return a list item with the score, weight and value of `axis` in `reading`."""
    score, value = axis.compute_score(reading.value), axis.format_value(reading.value)
    return f"- {axis.name}: {score:.1f}/100, weight {axis.weight:.2f}, {value}"


def format_deciding_mean(state: CampaignState, trial: Trial) -> str:
    """Return the mean that decided `trial`, with its value and delta if it is not the total's mean."""
    mean_type = TrialData(trial).mean_type
    if mean_type is None:
        return "-"
    if mean_type is get_initial_mean_type(state):
        return mean_type
    return f"{mean_type} ({trial.value:.1f}, {format_points(trial.delta or 0)})"


def format_setup_notices(state: CampaignState) -> list[str]:
    """Return how the axes differ from the profile's, and a warning if no tests run."""
    notices = list(BaselineData(state.baseline).axis_adjustments)
    if not state.spec.guard:
        notices.append('No tests run, so an edit that breaks the code can be kept. --command tests="CMD" adds them.')
    return notices


def format_start(campaign: Campaign) -> list[str]:
    """Return the baseline of each axis, and what the agent may edit."""
    state = campaign.state
    notices = format_setup_notices(state)
    if get_token_budget(state) and count_total_tokens(state) is None:
        notices.append("The host's transcripts were not found. The token budget applies only under `campaign run`.")
    return [
        f"Started {state.spec.name} on branch {state.branch}. Baseline captured:",
        *_format_incumbent_axes(campaign),
        f"Composite: {state.baseline.value:.1f}",
        *notices,
        f"{state.spec.description} {_format_edit_rules(state)}".strip(),
        console.format_checkout_notice(state),
    ]


def format_trial(campaign: Campaign, trial: Trial) -> list[str]:
    """Return the progress line, the verdict on `trial` with the axes that changed, and its cause."""
    state, trial_data = campaign.state, TrialData(trial)
    axis_changes, listing_paths = [], []
    if readings := trial_data.readings:
        for axis in get_axes(state):
            reading = readings.candidate[axis.name]
            if reading.value == readings.incumbent[axis.name].value:
                continue
            change = format_points(axis.score_readings(readings.candidate) - axis.score_readings(readings.incumbent))
            axis_changes.append(f"{axis.name} {change} ({axis.format_value(reading.value)})")
            if reading.listing_path:
                listing_paths.append(_format_listing_path(campaign, reading))
    outcome = console.format_outcome(trial)
    lines = [_format_progress(state, trial), f"{outcome} - {', '.join(axis_changes)}" if axis_changes else outcome]
    if trial.detail:
        lines.append(truncate_text(trial.detail, 400) if trial.status is TrialStatus.DISCARD else trial.detail)
    if not trial.is_kept and (judgment := trial_data.judgment):
        lines.append(f"Judge: {truncate_text(judgment.candidate.reason or 'no reason given', 160)}")
    if not trial.is_kept and listing_paths:
        lines.append(f"Listed in {format_truncated_list(listing_paths)}")
    if trial.flags:
        lines.append(truncate_text(" ".join(trial.flags), 200))
    return lines + console.format_trial_file_changes(trial)


def format_status(campaign: Campaign) -> list[str]:
    """Return all that an agent without context needs to continue."""
    state, spec = campaign.state, campaign.spec
    mean_notice = "The weakest axis now counts most. " if select_mean_type(state) is MeanType.HARMONIC else ""
    tokens = format_token_count(count_total_tokens(state))
    if token_budget := get_token_budget(state):
        tokens += f" of {format_token_count(token_budget)}"
    return [
        f"{spec.name} on {state.branch}: profile {decode_options(spec).profile_name}. "
        f"{mean_notice}{truncate_text(spec.description, 200)}",
        f"Baseline {state.baseline.value:.1f}. {len(state.trials)} tried, {len(state.kept_trials)} kept. "
        f"{console.format_remaining_budget(state)} Tokens: {tokens}.",
        *_format_incumbent_axes(campaign),
        f"{_format_edit_rules(state)} {console.NO_GIT_NOTICE}",
        *console.format_history(state, 1000, format_effect),
    ]


def _format_incumbent_axes(campaign: Campaign) -> list[str]:
    """Return a line for each axis, with the file that lists its findings."""
    readings, lines = get_incumbent_readings(campaign.state), []
    for axis in get_axes(campaign.state):
        reading = readings[axis.name]
        line = format_axis(axis, reading)
        if reading.summary:
            line += f" ({truncate_text(reading.summary, 90)})"
        if reading.listing_path:
            line += f". All: {_format_listing_path(campaign, reading)}"
        lines.append(line)
    return lines


def _format_listing_path(campaign: Campaign, reading: Reading) -> str:
    return os.path.relpath(campaign.directory / reading.listing_path)


def _format_progress(state: CampaignState, trial: Trial) -> str:
    trial_data, total_tokens = TrialData(trial), count_total_tokens(state)
    fields = [f"[autoresearch] Iteration {trial.iteration}/{state.budget.iteration_limit}"]
    if readings := trial_data.get_readings(Side.CANDIDATE):
        fields.append(f"Score: {compute_total_score(state, readings):.1f} ({format_effect(trial)})")
        fields.append(f"Method: {format_deciding_mean(state, trial)}")
        if has_judged_axis(state):
            volatility = "-" if trial_data.volatility is None else f"{trial_data.volatility:.1f}"
            fields += [f"Eval: {trial_data.judge_depth}", f"Vol: {volatility}"]
    tokens = format_token_count(total_tokens)
    if total_tokens is not None:
        phase_tokens = count_tokens_by_phase(state)
        tokens += f" (eval: {phase_tokens[UsagePhase.EVALUATE]:,}, improve: {phase_tokens[UsagePhase.IMPROVE]:,})"
    return " | ".join([*fields, f"Tokens: {tokens}", f"Elapsed: {trial.ended_at - state.started_at:.0f}s"])


def _format_edit_rules(state: CampaignState) -> str:
    targets = truncate_text(format_truncated_list(state.spec.targets, 6), 160)
    if decode_options(state.spec).edit_mode is EditMode.TESTS:
        return f"Only add tests, in {targets}; each must assert something. Source and settings are protected."
    return f"Edit only {targets}. Tests and tool settings are protected, and a new suppression is a violation."
