"""The text output of the commands. An agent reads every byte of it, so it has size limits."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from keeploop.formatting import (
    format_count,
    format_duration,
    format_interval,
    format_number,
    format_percent,
    format_quantity,
    format_restore_hint,
    format_truncated_list,
    normalize_whitespace,
    truncate_text,
)
from keeploop.model.baseline import GuardBaseline
from keeploop.model.edit import Edit, list_added_paths, list_deleted_paths
from keeploop.model.scope import HOST_DIRECTORIES
from keeploop.model.state import CampaignState, NoteKind
from keeploop.model.stop_conditions import is_at_checkpoint, is_rejection_limit_reached
from keeploop.model.trial import DiscardReason, Trial, TrialStatus

if TYPE_CHECKING:
    from keeploop.model.final_result import HoldoutResult

MAX_STATUS_BYTES = 2000  # excludes a workflow's own lines and the next step
MAX_TRIAL_BYTES = 270  # with the budget and the next step, a keep or a discard fits in 400 bytes
MAX_LISTED_FILE_COUNT = 20  # added or deleted files in a verdict; `campaign show` and JSON have all
MIN_FLAG_BYTES = 30  # flags are omitted unless more than this remains
DRIFT_THRESHOLD = 0.1  # the relative change of the baseline between `start` and `finish` that needs an explanation
NO_GIT_NOTICE = "The helper measures, commits and rolls back: do not use git to."


def format_start(state: CampaignState) -> list[str]:
    """Return the baseline, the setup, earlier results and the hints of a new campaign."""
    spec, baseline_value = state.spec, state.baseline.value
    lines = [f"Started {spec.name} on branch {state.branch}. Baseline: {format_quantity(baseline_value, state.unit)}"]
    if spec.goal is not None:
        gap = format_number(spec.goal - baseline_value, signed=True)
        lines.append(f"Goal: {format_quantity(spec.goal, state.unit)} (gap: {gap})")
    return [
        *lines,
        *format_setup(state),
        format_checkout_notice(state),
        *_format_prior_trials(state, max_bytes=600),
        *(f"Hint: {hint}" for hint in state.hints),
    ]


def format_checkout_notice(state: CampaignState) -> str:
    """Return the notice that the campaign owns the checkout, with the command that creates another worktree."""
    return (
        "This checkout is the campaign's until it ends. For the user to work meanwhile: "
        f"git worktree add ../work {state.origin.branch or state.origin.commit[:10]}"
    )


def format_setup(state: CampaignState) -> list[str]:
    """Return how trials will be judged, what they cost, and what is not checked."""
    spec, baseline = state.spec, state.baseline
    lines = [_format_forecast(state)] if spec.metric else []
    if spec.guard:
        lines.append(f"Guard: {spec.guard.command}{_format_test_counts(baseline.guard)}")
    else:
        lines.append(
            "No guard: an edit that breaks the code but improves the metric will be kept. --guard CMD adds one."
        )
    if paths := format_truncated_list(baseline.self_reported_paths):
        lines.append(f"{paths} prints the metric and is editable: results are self-reported.")
    if paths := format_truncated_list(baseline.untracked_targets):
        lines.append(f"Git does not track {paths}, so a keep commits all of it.")
    if paths := format_truncated_list(baseline.outputs):
        lines.append(f"Written by the commands, so never part of an edit: {paths}")
    return lines + format_host_write_warnings(state)


def format_host_write_warnings(state: CampaignState) -> list[str]:
    """Return a warning if a target is in an agent host's configuration directory."""
    targets = [target for target in state.spec.targets if target.startswith(HOST_DIRECTORIES)]
    if not targets:
        return []
    return [f"Hosts deny unattended writes to {format_truncated_list(targets)}. Move it elsewhere, or expect prompts."]


def format_outcome(trial: Trial) -> str:
    """Return the status of `trial` and its reason, such as "discard: worse"."""
    if trial.reason:
        return f"{trial.status}: {trial.reason}"
    return "keep: simpler" if trial.is_simplification else trial.status


def format_trial(state: CampaignState, trial: Trial) -> list[str]:
    """Return the verdict on `trial`, its cause, its added and deleted files, and the flags that fit in the limit."""
    value = change = ""
    if trial.value is not None:
        value = f"{format_quantity(trial.value, truncate_text(state.unit, 16))} "
    if trial.delta is not None:
        # The machine's speed drifts, so a noisy value is comparable only with the incumbent's of the same trial.
        reference = "" if state.is_exact else f" from {format_number(trial.incumbent_value)}"
        change = f"{format_number(trial.delta, signed=True, digits=4)}, {format_percent(trial.delta_pct)}{reference} | "
    description = truncate_text(trial.description, 50)
    lines = [f"Iteration {trial.iteration}: {value}({change}{format_outcome(trial)}) - {description}"]
    if trial.detail:
        lines.append(truncate_text(trial.detail, 130) if trial.status is TrialStatus.DISCARD else trial.detail)
    lines += format_trial_file_changes(trial)
    remaining_bytes = MAX_TRIAL_BYTES - _count_bytes(lines)
    if trial.flags and remaining_bytes > MIN_FLAG_BYTES:  # `show` and the report have them in full
        lines.append(truncate_text(" ".join(trial.flags), remaining_bytes))
    return lines


def format_file_changes(edit: Edit, max_count: int | None = None) -> str:
    """Return sentences that name the files that `edit` adds and deletes, up to `max_count` of each. May be empty."""
    paths_by_verb = {"Added": list_added_paths(edit), "Deleted": list_deleted_paths(edit)}
    return " ".join(f"{verb} {_format_paths(paths, max_count)}." for verb, paths in paths_by_verb.items() if paths)


def format_rolled_back_files(edit: Edit, snapshot_commit: str | None) -> list[str]:
    """Return a line that names the files that rolling back `edit` removed and restored, or no line if there is none.

    The line says how to restore a removed file from `snapshot_commit`, unless that is None.
    """
    sentences = []
    if deleted_paths := list_deleted_paths(edit):
        sentences.append(f"Restored deleted {_format_paths(deleted_paths, MAX_LISTED_FILE_COUNT)}.")
    if added_paths := list_added_paths(edit):
        sentences.append(f"Removed new {_format_paths(added_paths, MAX_LISTED_FILE_COUNT)}.")
        if snapshot_commit:
            sentences.append(format_restore_hint(snapshot_commit))
    return [" ".join(sentences)] if sentences else []


def format_trial_file_changes(trial: Trial) -> list[str]:
    """Return a line on the files that the edit of `trial` added and deleted, or no line if there is none.

    No byte limit applies: a new file may be one that the user saved, and not the agent's.
    """
    if trial.is_kept:
        line = format_file_changes(trial.edit, MAX_LISTED_FILE_COUNT)
        return [line] if line else []
    has_restore_hint = format_restore_hint(trial.commit) in trial.detail
    return format_rolled_back_files(trial.edit, None if has_restore_hint else trial.commit)


def append_file_changes(description: str, edit: Edit) -> str:
    """Return `description` followed by the files that `edit` adds and deletes, for a row of a report."""
    file_changes = format_file_changes(edit, MAX_LISTED_FILE_COUNT)
    return f"{description} ({file_changes.removesuffix('.')})" if file_changes else description


def format_remaining_budget(state: CampaignState) -> str:
    """Return the trials and minutes that remain now, or that remained at the stop."""
    now = state.stop.time if state.stop else time.time()
    minutes = max(0, state.budget.deadline - now) / 60
    trial_count = max(0, state.budget.iteration_limit - len(state.trials))
    return f"Left: {format_count(trial_count, 'trial')}, {minutes:.0f} min."


def format_next_step(state: CampaignState) -> str:
    """Return the line that names the agent's next command."""
    if state.is_aborted:
        return f"Aborted. The gains are on {state.branch}." if state.kept_trials else "Aborted, with nothing kept."
    if state.final_result:
        if not state.kept_trials:
            return "Finished, with nothing to merge. Next: review the report."
        if state.final_result.flags or format_agent_warnings(state):
            return "Finished, with a warning. Next: review the report before merging."
        return "Finished. Next: review the report, then merge the branch."
    if state.stop:
        return f"Stopped: {state.stop.reason}. Next: campaign finish"
    if state.unresolved_paths:
        return "Next: campaign restore PATH (put it back), or campaign adopt PATH (the user's change)"
    if is_at_checkpoint(state):
        return f"Checkpoint, {len(state.kept_trials)} kept. Next: ask the user to continue, adjust or stop."
    if candidates := state.waiting_candidates:
        return f'{len(candidates)} queued. Next: campaign batch, or edit and campaign queue "hypothesis"'
    if is_rejection_limit_reached(state):
        return "Strategy reset: one more miss stops. Next: profile again, try a new kind of idea."
    return _format_next_edit(state.trials)


def format_status(state: CampaignState) -> list[str]:
    """Return all that an agent without context needs, in about MAX_STATUS_BYTES."""
    spec = state.spec
    objective = truncate_text(spec.metric.command, 120) if spec.metric else "the score"
    goal = "" if spec.goal is None else f", goal {format_number(spec.goal)}"
    targets = truncate_text(format_truncated_list(spec.targets, max_items=6), 160)
    protected_paths = truncate_text(format_truncated_list([*spec.readonly_patterns, *state.base.command_paths]), 100)
    lines = [
        f"{spec.name} on {state.branch}: {spec.direction} {objective}",
        f"Baseline {format_quantity(state.baseline.value, state.unit)}, best {format_number(state.incumbent.value)}"
        f"{goal}. {len(state.trials)} tried, {len(state.kept_trials)} kept. {format_remaining_budget(state)}",
        f"Edit only {targets}, one idea at a time. Tests, benchmarks and {protected_paths or 'lock files'} are "
        f"protected. {NO_GIT_NOTICE}",
    ]
    if spec.description:
        lines += _format_item_line("About", [spec.description], max_bytes=160, max_item_bytes=160)
    return lines + format_history(state, MAX_STATUS_BYTES - _count_bytes(lines) - 1)


def format_history(
    state: CampaignState,
    max_bytes: int,
    format_effect: Callable[[Trial], str] = lambda trial: format_percent(trial.delta_pct),
) -> list[str]:
    """Return the hints, trials and queued candidates, latest first, in about `max_bytes`.

    `format_effect` formats the effect of a keep.
    """
    kept, inconclusive, rejected = [], [], []
    for trial in reversed(state.trials):
        if trial.is_kept:
            kept.append(f"{trial.iteration} {format_effect(trial)} {trial.description}")
        elif trial.reason is DiscardReason.INCONCLUSIVE:
            inconclusive.append(f"{trial.iteration} {trial.description}")
        else:
            rejected.append(f"{trial.iteration} [{trial.reason or trial.status}] {trial.description}")
    waiting, eliminated = [], []
    for candidate in reversed(state.queue):
        if candidate.is_waiting:
            waiting.append(f"{candidate.name} {candidate.description}")
        elif candidate.is_eliminated:
            eliminated.append(f"{candidate.name} [{candidate.outcome}] {candidate.description}")

    lines = [
        *_format_item_line("Hints", state.hints[::-1], max_bytes=300, max_item_bytes=150),
        *_format_item_line("Kept", kept, max_bytes=300),
        *_format_item_line("Near misses (campaign retry N...)", inconclusive, max_bytes=200),
        *_format_item_line("Queued", waiting, max_bytes=600, max_item_bytes=50),
    ]
    prior_lines = _format_prior_trials(state, max_bytes=250)
    remaining_bytes = max_bytes - _count_bytes(lines + prior_lines)
    lines += _format_item_line("Dead ends", rejected, remaining_bytes // 2 if eliminated else remaining_bytes)
    remaining_bytes = max_bytes - _count_bytes(lines + prior_lines)
    lines += _format_item_line("Dead ends in batches", eliminated, remaining_bytes, max_item_bytes=50)
    return lines + prior_lines


def format_finish(state: CampaignState) -> list[str]:
    """Return the final result and its warnings. The campaign must be finished."""
    from keeploop.model.final_result import CleanBuildStatus, GuardStatus

    result = state.final_result
    assert result
    counts = f"{len(state.kept_trials)} kept of {len(state.trials)}"
    guard = " The guard passes." if result.guard is GuardStatus.PASSED else ""
    is_clean = result.clean_build and result.clean_build.status is CleanBuildStatus.PASSED
    clean_build = " A clean build passes." if is_clean else ""
    lines = [f"{format_result_name(state)}: {counts}, on branch {state.branch}.{guard}{clean_build}"]
    if has_measured_gain(state):
        lines += [format_final_gain(state), *format_drift_warnings(state)]
    if result.holdout:
        gain = result.holdout.gain
        lines.append(f"On the holdout: {format_percent(gain.gain_pct)} ({format_interval(gain.interval_pct)}).")
    return [*lines, *result.flags, *format_branch_switch_warnings(state)]


def has_measured_gain(state: CampaignState) -> bool:
    """Return whether the code has changed and `finish` has measured that change."""
    return bool(state.final_result and state.final_result.gain and state.incumbent.gains)


def format_final_gain(state: CampaignState) -> str:
    """Return the gain that `finish` measured, with its interval. Requires `has_measured_gain(state)`."""
    assert state.final_result and state.final_result.gain
    gain = state.final_result.gain
    change = f"{format_quantity(gain.before, state.unit)} to {format_quantity(gain.after, state.unit)}"
    if gain.gain_pct is None:  # a change from zero has no percentage
        return f"Measured afresh: from {change}."
    bounds = gain.interval_pct
    is_exact = state.is_exact and bounds and bounds[0] == bounds[1]
    certainty = "exact" if is_exact else f"95% interval {format_interval(bounds)}"
    return f"Gain, measured afresh: {format_percent(gain.gain_pct)} ({certainty}), from {change}."


def format_drift_warnings(state: CampaignState) -> list[str]:
    """Return a warning if the baseline changed by more than DRIFT_THRESHOLD. Requires `has_measured_gain(state)`."""
    assert state.final_result and state.final_result.gain
    initial_value, final_value = state.baseline.value, state.final_result.gain.before
    if state.is_exact or abs(final_value - initial_value) <= DRIFT_THRESHOLD * abs(initial_value):
        return []
    baseline = format_quantity(initial_value, state.unit)
    return [f"The start's baseline of {baseline} no longer compares: conditions have drifted since."]


def format_holdout_gain(holdout: HoldoutResult) -> str:
    """Return the gain on `holdout`, with its interval."""
    gain = holdout.gain
    return f"Holdout gain: {format_percent(gain.gain_pct)} (95% interval {format_interval(gain.interval_pct)})."


def format_agent_warnings(state: CampaignState) -> list[str]:
    """Return the defects that the agent reported in its keeps, which no measurement shows."""
    return [f"The agent warns: {text}" for text in state.get_notes(NoteKind.WARNING)]


def format_branch_switch_warnings(state: CampaignState) -> list[str]:
    """Return a warning if switching branch would delete files that were untracked before a keep."""
    paths = format_truncated_list(path for trial in state.trials for path in trial.newly_tracked_paths)
    if not paths:
        return []
    return [
        f"{paths} was untracked and is now committed, so switching branch removes it from disk. "
        "Merge the branch to keep it, or run `campaign abort` to get your own version back."
    ]


def format_result_name(state: CampaignState) -> str:
    """Return the stop reason in upper case, or "RUNNING"."""
    return (state.stop_reason or "running").upper()


def _format_forecast(state: CampaignState) -> str:
    from keeploop.measurement.comparison_config import build_comparison_config
    from keeploop.stats.planning import compute_forecast, is_seed_sole_noise_source

    spec, baseline = state.spec, state.baseline
    forecast = compute_forecast(build_comparison_config(state))
    sensitivity = "The metric is exact"
    if not state.is_exact:
        sensitivity = (
            f"Noise {forecast.noise_pct:.2g}%, sampling {baseline.sampling}: "
            f"detects gains from about {forecast.detectable_pct:.2g}%"
        )
        if is_seed_sole_noise_source(baseline.samples):
            sensitivity += ", or much less: the seed makes the noise, and pairs share one"
    trial_seconds = forecast.run_count * baseline.seconds_per_run
    trial_count = min(spec.max_iterations, int(60 * spec.max_minutes / trial_seconds))
    budget = f"the budget holds {format_count(trial_count, 'trial')}, within {spec.max_minutes:g} min"
    return f"{sensitivity}. A trial takes about {format_duration(trial_seconds)}; {budget}."


def _format_test_counts(guard: GuardBaseline | None) -> str:
    if not guard or not guard.test_count:
        return ""
    passed_count = len(guard.passed_tests)
    other_count = guard.test_count - passed_count
    other_status = "failing or skipped" if guard.exit_code else "skipped"
    suffix = f"; {other_count} {other_status}" if other_count else ""
    return f" ({passed_count} tests pass and must go on passing{suffix})"


def _format_next_edit(trials: list[Trial]) -> str:
    last_reason = trials[-1].reason if trials else None
    if last_reason is DiscardReason.GUARD_FAILED:
        return f'Next: campaign show {len(trials)} for the cause, or edit and campaign try "hypothesis"'
    # Journal format 1 marks a retry only by its description.
    if last_reason is DiscardReason.INCONCLUSIVE and not trials[-1].description.startswith("retry"):
        iterations = [trial.iteration for trial in trials if trial.reason is DiscardReason.INCONCLUSIVE]
        if len(iterations) > 1:
            return f'Next: edit and campaign try "hypothesis", or campaign retry {iterations[-2]} {iterations[-1]}'
    return 'Next: edit, then campaign try "hypothesis"'


def _format_prior_trials(state: CampaignState, max_bytes: int) -> list[str]:
    keeps_first = sorted(state.prior_trials, key=lambda trial: trial.status != TrialStatus.KEEP)
    items = [f"[{trial.status}] {trial.description}" for trial in reversed(keeps_first)]  # latest rejection first
    return _format_item_line("Earlier campaigns", items, max_bytes)


def _format_item_line(title: str, items: list[str], max_bytes: int, max_item_bytes: int = 70) -> list[str]:
    """Return one line with as many `items` as fit in `max_bytes`, and at least one. No line if `items` is empty."""
    if not items:
        return []
    included_items: list[str] = []
    remaining_bytes = max_bytes
    for item in items:
        truncated_item = truncate_text(item, max_item_bytes)
        remaining_bytes -= len(truncated_item.encode()) + len("; ")
        if remaining_bytes < len(title) and included_items:
            break
        included_items.append(truncated_item)
    omitted_count = len(items) - len(included_items)
    suffix = f" (+{omitted_count} more)" if omitted_count else ""
    return [normalize_whitespace(f"{title}: {'; '.join(included_items)}{suffix}")]


def _format_paths(paths: list[str], max_count: int | None) -> str:
    """Join the first `max_count` of `paths`, with any that is unprintable quoted."""
    return format_truncated_list(
        (path if path.isprintable() else repr(path) for path in paths), max_count or len(paths)
    )


def _count_bytes(lines: list[str]) -> int:
    return len("\n".join(lines).encode())
