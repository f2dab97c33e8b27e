"""Verifies the branch in a clean workspace, and reverts the keeps that pass only in the checkout."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from keeploop.engine.campaign import Campaign
from keeploop.engine.transaction import apply_pending_intent, commit_transaction
from keeploop.errors import (
    ConcurrentModificationError,
    ContentUnavailableError,
    MergeConflictError,
    NonPortableCommandError,
)
from keeploop.evaluation.checks.sensitivity import require_portable_commands
from keeploop.evaluation.clean_build import CleanRun, run_in_clean_workspace
from keeploop.formatting import format_number, format_truncated_list
from keeploop.git.client import require_idle_repository
from keeploop.git.commits import create_edit_commit
from keeploop.git.errors import InsufficientDiskSpaceError, SharedSymlinkError
from keeploop.git.merge import merge_edits
from keeploop.journal.codec import encode_edit
from keeploop.measurement.build_output import PathFilter, build_output_filters
from keeploop.model.edit import FileEntries, diff_entries, get_entries_after, get_entries_before
from keeploop.model.events.checkout import IntentEvent
from keeploop.model.events.trials import KeepsRevertedEvent
from keeploop.model.final_result import CleanBuildResult, CleanBuildStatus
from keeploop.model.intent import BranchUpdate, FileWrite, IndexUpdate, Intent
from keeploop.model.trial import Trial

type Iterations = tuple[int, ...]  # of the keeps that a version of the source has
_WORKSPACE_ERRORS = (
    ConcurrentModificationError,
    ContentUnavailableError,
    InsufficientDiskSpaceError,
    NonPortableCommandError,
    SharedSymlinkError,
)


def verify_branch(campaign: Campaign) -> CleanBuildResult:
    """Return whether the incumbent passes without the checkout's build output, after reverting any keep that fails."""
    spec = campaign.spec
    if not campaign.state.incumbent.gains:
        return CleanBuildResult(CleanBuildStatus.UNAVAILABLE, "nothing was kept")
    if not (spec.metric or spec.guard):
        return CleanBuildResult(CleanBuildStatus.UNAVAILABLE, "the campaign has no metric command and no guard")
    campaign.journal.append_event(IntentEvent(event="verifying"), Intent())
    try:
        require_portable_commands(spec, campaign.root)
        return _verify_incumbent(campaign)
    except _WORKSPACE_ERRORS as error:
        return CleanBuildResult(CleanBuildStatus.UNAVAILABLE, str(error))
    finally:
        apply_pending_intent(campaign)


def _verify_incumbent(campaign: Campaign) -> CleanBuildResult:
    checkout, best = campaign.checkout, campaign.state.incumbent
    for is_output in build_output_filters(checkout):
        run_best = partial(run_in_clean_workspace, checkout, {}, is_output, campaign.on_progress, list(best.gains))
        best_run, run_keeps = run_best(), _build_keep_runner(campaign, is_output)
        if best_run.problem:
            if baseline_problem := run_keeps(()).problem:
                continue
            best_run = run_best()  # a transient failure, such as a download's, must not revert a gain
        if best_run.problem:
            return _revert_faulty_keeps(campaign, best_run.problem, run_keeps)
        return _judge_passing_run(campaign, best_run, run_keeps)
    reason = f"without the checkout's build output the baseline fails too: {baseline_problem}"
    return CleanBuildResult(CleanBuildStatus.UNAVAILABLE, reason)


def _judge_passing_run(
    campaign: Campaign, run: CleanRun, run_keeps: Callable[[Iterations], CleanRun]
) -> CleanBuildResult:
    """Accept a run whose commands read the workspace and, for an exact metric, gave the recorded value."""
    state = campaign.state
    if not run.is_sensitive:
        paths = format_truncated_list(state.incumbent.gains)
        reason = f"no command reacts when {paths} is broken in a copy, so they read other files"
        return CleanBuildResult(CleanBuildStatus.UNAVAILABLE, reason)
    has_moved = state.spec.metric and state.is_exact and run.value != state.incumbent.value
    # If the baseline moves too, the value depends on the directory.
    if has_moved and not state.adopted_edits and run_keeps(()).value == state.baseline.value:
        values = f"{format_number(run.value)}, not {format_number(state.incumbent.value)}"
        return CleanBuildResult(CleanBuildStatus.FAILED, f"the metric is {values}")
    return CleanBuildResult(CleanBuildStatus.PASSED)


def _build_keep_runner(campaign: Campaign, is_output: PathFilter) -> Callable[[Iterations], CleanRun]:
    @cache
    def run_keeps(iterations: Iterations) -> CleanRun:
        entries, _ = _replay_keeps(campaign, iterations)
        return run_in_clean_workspace(campaign.checkout, entries, is_output, campaign.on_progress)

    return run_keeps


def _replay_keeps(campaign: Campaign, iterations: Iterations) -> tuple[FileEntries, Iterations]:
    """Return the baseline with the keeps of `iterations`, and those that apply without the omitted ones."""
    state, applied_iterations = campaign.state, []
    best = state.incumbent
    kept_paths = {path for trial in state.kept_trials for path in trial.edit}
    entries = {path: best.overlay[path] for path in kept_paths} | get_entries_before(best.gains)
    for iteration in iterations:
        with suppress(MergeConflictError):
            entries = merge_edits(campaign.checkout.store, entries, [state.trials[iteration - 1].edit])
            applied_iterations.append(iteration)
    return entries, tuple(applied_iterations)


def _revert_faulty_keeps(
    campaign: Campaign, problem: str, run_keeps: Callable[[Iterations], CleanRun]
) -> CleanBuildResult:
    """Bisect for the first keep that fails and drop it, until the others pass. The baseline must pass."""
    state = campaign.state
    remaining = tuple(trial.iteration for trial in state.kept_trials)
    passing_count, has_problem = 0, True
    while has_problem:
        passing_count = _count_passing_keeps(remaining, passing_count, run_keeps)
        _, remaining = _replay_keeps(campaign, remaining[:passing_count] + remaining[passing_count + 1 :])
        has_problem = bool(run_keeps(remaining).problem)

    faulty_trials = [trial for trial in state.kept_trials if trial.iteration not in remaining]
    if campaign.checkout.head.commit != state.incumbent.commit:
        commits = " ".join(trial.commit[:10] for trial in reversed(faulty_trials))
        return CleanBuildResult(
            CleanBuildStatus.FAILED, f"{problem}\nIt has later commits, so run `git revert {commits}`."
        )
    _commit_revert(campaign, faulty_trials, _replay_keeps(campaign, remaining)[0], problem, run_keeps(remaining).value)
    return CleanBuildResult(CleanBuildStatus.PASSED)


def _count_passing_keeps(iterations: Iterations, known_count: int, run_keeps: Callable[[Iterations], CleanRun]) -> int:
    """Return the length of a passing prefix whose next keep fails. The first `known_count` pass, and all fail."""
    counts = range(known_count + 1, len(iterations))
    return known_count + bisect_left(counts, True, key=lambda count: bool(run_keeps(iterations[:count]).problem))


def _commit_revert(
    campaign: Campaign, trials: list[Trial], entries: FileEntries, problem: str, value: float | None
) -> None:
    """Add a commit that removes `trials`, leaving `entries`, whose metric is `value`."""
    state, checkout = campaign.state, campaign.checkout
    require_idle_repository(checkout.head)
    edit, parent = diff_entries(state.incumbent.overlay, entries), state.incumbent.commit
    iterations = [trial.iteration for trial in trials]
    message = (
        f"{state.spec.workflow}: {state.spec.name} - revert iteration {', '.join(map(str, iterations))}\n\n"
        "The branch passed only with build output or other files that no commit holds.\n"
    )
    commit = create_edit_commit(checkout.store, parent, edit, message, campaign.directory)
    checkout.create_index_snapshot(commit.index_edit, "The index, before and after a revert")
    event = KeepsRevertedEvent(
        event="reverted",
        iterations=iterations,
        edit=encode_edit(edit),
        head=commit.commit_id,
        detail=problem,
        value=value,
    )
    intent = Intent(
        files=FileWrite(get_entries_after(edit), [get_entries_before(edit)]),
        branch=BranchUpdate(state.branch, parent, commit.commit_id),
        staging=IndexUpdate(commit.index_edit, intent_to_add_paths=[]),
    )
    commit_transaction(campaign, event, intent)
