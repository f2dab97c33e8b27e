"""What a reviewer needs before merging: the results of the checks, the warnings, and the next commands."""

import shlex
from collections.abc import Sequence

from keeploop.formatting import format_number, truncate_text
from keeploop.model.final_result import CleanBuildStatus, GuardStatus
from keeploop.model.state import CampaignState, StopReason
from keeploop.model.trial import DiscardReason, Trial, TrialStatus
from keeploop.reporting.blocks import Bullets, CheckSummary, ScoreDescription, Section
from keeploop.reporting.console import format_agent_warnings, format_branch_switch_warnings
from keeploop.reporting.headline import format_relative_change, format_uncertainty

WARNINGS_TITLE = "Check before merging"
GUARD_CHECK_NAME = "Guard"
HOLDOUT_CHECK_NAME = "Holdout"
MAX_RETRY_TRIALS = 5  # more edits would rarely merge without a conflict
NON_RESUMABLE_STOP_REASONS = (StopReason.GOAL_REACHED, StopReason.CONVERGED, StopReason.PIVOTED)


def build_check_summaries(state: CampaignState, score: ScoreDescription) -> list[CheckSummary]:
    """Return the guard, the holdout, the checks of `score` and the trial count. A later one replaces its namesake."""
    trial_counts = CheckSummary("Trials", f"{len(state.kept_trials)} kept of {len(state.trials):,}")
    checks = (
        _summarize_guard(state),
        *_summarize_clean_build(state),
        _summarize_holdout(state),
        *score.checks,
        trial_counts,
    )
    return list({check.name: check for check in checks}.values())


def collect_warnings(state: CampaignState, score: ScoreDescription) -> list[str]:
    """Return everything that limits confidence in the result, the most severe first."""
    warnings = format_agent_warnings(state)
    if state.final_result:
        warnings += state.final_result.flags
    has_workflow_guard = any(check.name == GUARD_CHECK_NAME for check in score.checks)
    if not state.spec.guard and not has_workflow_guard:
        warnings.append("There was no guard, so nothing checked that the code still works.")
    for path in state.baseline.self_reported_paths:
        warnings.append(f"Self-reported: {path} prints the metric and could be edited.")
    keeps_first = sorted(state.trials, key=lambda trial: not trial.is_kept)
    warnings += [f"Trial {trial.iteration}: {flag}" for trial in keeps_first for flag in trial.flags]
    warnings += format_branch_switch_warnings(state)
    warnings += [f"Adopted as part of both sides: {path}" for edit in state.adopted_edits for path in edit]
    for event in state.events:
        if event["event"] == "restored":
            warnings += [f"Put back: {path}" for path in event["paths"]]
    for event in state.events:
        if event["event"] == "rescued":
            paths = ", ".join(event["paths"])
            warnings.append(f"Found on disk and set aside in commit {event['commit'][:10]}: {paths}")
    for trial in state.trials:
        if trial.status is TrialStatus.CONSTRAINT_VIOLATION:
            warnings.append(f"Trial {trial.iteration} was rolled back ({', '.join(trial.edit)}). {trial.detail}")
    return warnings


def build_warnings_section(
    state: CampaignState, score: ScoreDescription, max_count: int | None = None, max_bytes: int | None = None
) -> Section | None:
    """Return the warnings section of every report format, whose only block is a `Bullets`. None if it is empty.

    Args:
        max_count: The number of warnings to list. A last item counts the rest.
        max_bytes: The size to which each warning is truncated.
    """
    warnings = collect_warnings(state, score)
    if not warnings:
        return None
    items = warnings[:max_count]
    if max_bytes is not None:
        items = [truncate_text(item, max_bytes) for item in items]
    if omitted_count := len(warnings) - len(items):
        items.append(f"And {omitted_count} more, in the full report.")
    return Section(WARNINGS_TITLE, [Bullets(items)])


def build_reviewer_commands(state: CampaignState, has_uncommitted_work: bool) -> dict[str, str]:
    """Return the shell commands that apply now, by label.

    `has_uncommitted_work` is whether a kept file also contains changes of the user's that no commit has.
    """
    name = shlex.quote(state.spec.name)
    is_measured = bool(state.final_result and state.final_result.gain)
    has_gains = bool(state.incumbent.gains)
    commands = {}
    if not (is_measured or state.is_aborted):
        commands["Finish"] = f"campaign finish --name {name}"
    elif has_gains:
        commands["Merge"] = _format_merge_command(state, has_uncommitted_work)
    if state.is_aborted:
        return commands
    if is_measured and has_gains and state.spec.metric:
        commands["Ablate"] = f"ablation {name}"
    abort_label = "Go back" if is_measured and not has_gains else "Abandon"
    commands[abort_label] = f"campaign abort --name {name}"
    return commands


def get_inconclusive_trials(state: CampaignState) -> list[Trial]:
    """Return the trials whose gain, if any, was within the noise."""
    return [trial for trial in state.trials if trial.reason is DiscardReason.INCONCLUSIVE]


def select_retry_trials(state: CampaignState) -> list[Trial]:
    """Return the MAX_RETRY_TRIALS inconclusive trials with the largest gains, oldest first."""
    best_first = sorted(get_inconclusive_trials(state), key=lambda trial: -state.spec.sign * (trial.delta or 0))
    return sorted(best_first[:MAX_RETRY_TRIALS], key=lambda trial: trial.iteration)


def format_retry_command(state: CampaignState, trials: Sequence[Trial]) -> str:
    """Return the command that measures `trials` again, together. Empty if the campaign cannot continue."""
    if state.is_aborted or state.stop_reason in NON_RESUMABLE_STOP_REASONS or not trials:
        return ""
    name_option = f"--name {shlex.quote(state.spec.name)}"
    retry_command = f"campaign retry {name_option} {' '.join(str(trial.iteration) for trial in trials)}"
    if not state.stop:
        return retry_command
    minutes = format_number(state.spec.max_minutes)
    return f"campaign resume {name_option} --iterations 1 --minutes {minutes} && {retry_command}"


def _summarize_guard(state: CampaignState) -> CheckSummary:
    if not state.spec.guard:
        return CheckSummary(GUARD_CHECK_NAME, "None")
    if state.final_result and (status := state.final_result.guard):
        return CheckSummary(GUARD_CHECK_NAME, status.capitalize(), is_success=status is GuardStatus.PASSED)
    if state.kept_trials:
        return CheckSummary(GUARD_CHECK_NAME, "Passed on every keep", is_success=True)
    return CheckSummary(GUARD_CHECK_NAME, "Nothing to check")


def _summarize_clean_build(state: CampaignState) -> list[CheckSummary]:
    result = state.final_result.clean_build if state.final_result else None
    if not (result and state.incumbent.gains and (state.spec.metric or state.spec.guard)):
        return []
    return [CheckSummary("Clean build", result.status.capitalize(), result.status is CleanBuildStatus.PASSED)]


def _summarize_holdout(state: CampaignState) -> CheckSummary:
    holdout = state.final_result.holdout if state.final_result else None
    if not holdout:
        return CheckSummary(HOLDOUT_CHECK_NAME, "Not measured" if state.spec.holdout else "None")
    gain = holdout.gain
    if gain.gain_pct is None:
        change = f"From {format_number(gain.before)} to {format_number(gain.after)}"
    else:
        change = format_relative_change(state.spec.sign * gain.gain_pct) if gain.gain_pct else "No change"
    sentences = [
        f"{change}.",
        format_uncertainty(state, gain.interval_pct, gain.before),
        "" if holdout.is_confirmed else "Does not carry over.",
    ]
    result = " ".join(filter(None, sentences)).removesuffix(".")
    return CheckSummary(HOLDOUT_CHECK_NAME, result, is_success=holdout.is_confirmed)


def _format_merge_command(state: CampaignState, has_uncommitted_work: bool) -> str:
    merge_command, origin_branch = f"git merge {shlex.quote(state.branch)}", state.origin.branch
    if not origin_branch:
        return merge_command
    switch_command = f"git switch {shlex.quote(origin_branch)}"
    if has_uncommitted_work and not state.is_aborted:  # git would refuse to switch before the merge
        refspec = shlex.quote(f"{state.branch}:{origin_branch}")
        return f"git fetch . {refspec} && {switch_command}"
    return f"{switch_command} && {merge_command}"
