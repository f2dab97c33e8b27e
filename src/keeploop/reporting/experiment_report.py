"""The outline of an experiment's Markdown report."""

import time
from collections.abc import Sequence

from keeploop.formatting import (
    format_duration,
    format_number,
    format_percent,
    format_quantity,
    format_timestamp,
    truncate_text,
)
from keeploop.model.state import CampaignState, NoteKind
from keeploop.model.trial import Trial, TrialStatus
from keeploop.reporting import console
from keeploop.reporting.blocks import Block, Bullets, Facts, Section, Strong, Table
from keeploop.reporting.document import CumulativeDiff, ReportOutline
from keeploop.reporting.review import format_retry_command, select_retry_trials


def build_experiment_outline(state: CampaignState, patch: str, appendices: Sequence[Section] = ()) -> ReportOutline:
    """Return the report of `state`, with the cumulative diff `patch`, and with `appendices` at its end."""
    result = state.final_result
    elapsed_seconds = (result.finished_at if result else time.time()) - state.started_at
    minutes, seconds = divmod(round(elapsed_seconds), 60)
    facts = {
        "Started": format_timestamp(state.started_at),
        "Completed": format_timestamp(result.finished_at) if result else "not yet",
        "Duration": f"{minutes}m {seconds}s",
        "Result": console.format_result_name(state),
    }
    return ReportOutline(
        title=f"Experiment Report: {state.spec.name}",
        description=state.spec.description,
        facts=Facts(facts, is_bulleted=False),
        headline=[*_build_gain_blocks(state), _build_summary_table(state), _build_budget_facts(state, elapsed_seconds)],
        sections=[_build_iteration_log(state)],
        diff=CumulativeDiff("Winning Changes (Cumulative Diff)", patch),
        closing_sections=[_build_analysis(state), *appendices],
        heading_level=2,
    )


def _build_gain_blocks(state: CampaignState) -> list[Block]:
    result = state.final_result
    if not result or not console.has_measured_gain(state):
        return []
    blocks: list[Block] = [Strong(console.format_final_gain(state)), *console.format_drift_warnings(state)]
    if result.guard:
        blocks.append(f"Guard on the final code: {result.guard}.")
    if result.holdout:
        blocks.append(console.format_holdout_gain(result.holdout))
    return blocks


def _build_summary_table(state: CampaignState) -> Table:
    spec, unit = state.spec, state.unit
    final_value = delta = change_pct = None
    if state.final_result and (gain := state.final_result.gain):
        final_value, delta = gain.after, gain.after - gain.before
        change_pct = None if gain.gain_pct is None else spec.sign * gain.gain_pct
    row = [
        spec.name,
        format_quantity(state.baseline.value, unit),
        format_quantity(state.incumbent.value, unit),
        format_quantity(final_value, unit),
        f"{format_number(delta, signed=True)} ({format_percent(change_pct)})",
        "none" if spec.goal is None else format_quantity(spec.goal, unit),
    ]
    return Table(["Metric", "Baseline", "Best", "Final", "Delta", "Goal"], [row])


def _build_budget_facts(state: CampaignState, elapsed_seconds: float) -> Facts:
    trial_count, kept_count, discarded_count = len(state.trials), len(state.kept_trials), len(state.discarded_trials)
    crashed_count = trial_count - kept_count - discarded_count
    budget_seconds = state.budget.deadline - state.started_at
    time_used = f"{elapsed_seconds / 60:.0f}m/{budget_seconds / 60:.0f}m"
    facts = {
        "Iterations": f"{trial_count} ({kept_count} kept, {discarded_count} discarded, {crashed_count} crashed)",
        "Budget": f"{trial_count}/{state.budget.iteration_limit} iterations, {time_used}",
    }
    return Facts(facts, is_bulleted=False)


def _build_iteration_log(state: CampaignState) -> Section:
    rows = [
        [
            trial.iteration,
            trial.commit[:7],
            format_quantity(trial.value, state.unit),
            format_quantity(trial.delta, state.unit, signed=True),
            trial.status,
            console.append_file_changes(trial.description, trial.edit),
            format_duration(trial.duration_seconds),
        ]
        for trial in state.trials
    ]
    return Section("Iteration Log", [Table(["#", "Commit", "Metric", "Delta", "Status", "Description", "Time"], rows)])


def _build_analysis(state: CampaignState) -> Section:
    improvements, simplifications, rejections = [], [], []
    for trial in state.trials:
        if not trial.is_kept:
            rejections.append(f"{trial.description} ({_format_rejection_cause(trial)})")
        elif trial.is_simplification:
            simplifications.append(f"{trial.description} (iteration {trial.iteration})")
        else:
            delta = format_quantity(trial.delta, state.unit, signed=True)
            improvements.append(f"{trial.description} ({delta}, iteration {trial.iteration})")
    recommendations = state.get_notes(NoteKind.RECOMMENDATION) + state.get_notes(NoteKind.PROPOSAL)
    if retry_command := format_retry_command(state, select_retry_trials(state)):
        recommendations.append(f"Too small to tell alone, so worth testing together: {retry_command}")

    blocks: list[Block] = [Strong("Approaches that improved the metric:"), Bullets(improvements)]
    if simplifications:
        blocks += [Strong("Simplifications that were no worse:"), Bullets(simplifications)]
    blocks += [Strong("Approaches that were discarded:"), Bullets(rejections)]
    blocks += [Strong("Recommendations for further optimization:"), Bullets(recommendations)]
    if learnings := state.get_notes(NoteKind.LEARNING):
        blocks += [Strong("Learned:"), Bullets(learnings)]
    return Section("Analysis", blocks)


def _format_rejection_cause(trial: Trial) -> str:
    cause = trial.reason or trial.status
    if not trial.detail or trial.status is TrialStatus.CONSTRAINT_VIOLATION:  # the warnings have a violation's detail
        return cause
    return f"{cause}: {truncate_text(trial.detail, 200)}"
