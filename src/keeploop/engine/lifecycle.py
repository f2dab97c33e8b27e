"""Resumes or aborts a campaign."""

import time

from keeploop.checkout.moved_files import detect_agent_changes
from keeploop.checkout.staging import list_attempted_paths, plan_index_restore
from keeploop.engine.campaign import Campaign, get_host_session_id
from keeploop.engine.recovery import kill_build_servers
from keeploop.engine.stopping import STOP_REQUEST_FILE_NAME, get_changes_after_stop, record_stop_if_due
from keeploop.engine.transaction import commit_transaction
from keeploop.engine.user_changes import adopt_work_since_stop, back_up_untried_edit
from keeploop.errors import BranchNotFoundError, BudgetExhaustedError, CampaignEndedError
from keeploop.formatting import format_truncated_list
from keeploop.git.client import require_idle_repository
from keeploop.model.edit import Edit, FileChange, FileEntries, get_entries_after, get_entries_before, select_paths
from keeploop.model.events.lifecycle import AbortedEvent, ResumedEvent
from keeploop.model.intent import FileWrite, HeadPosition, HeadSwitch, Intent
from keeploop.model.state import Budget, CampaignState
from keeploop.model.stop_conditions import is_goal_reached


def resume_campaign(campaign: Campaign, iterations: int | None, minutes: float | None, hints: list[str]) -> None:
    """Continue after a stop, a checkpoint or a commit of the user's.

    `iterations` and `minutes` count from now. Where one is None, the budget is what was left at the stop.
    """
    state = campaign.state
    if state.is_aborted:
        raise CampaignEndedError(
            f"An aborted campaign cannot continue. Switch to {state.branch} and run `campaign start` there."
        )
    if is_goal_reached(state):
        raise CampaignEndedError("The goal is reached. Run `campaign finish`, then `campaign start` with a new goal.")
    budget = _compute_resumed_budget(state, iterations, minutes)
    _switch_to_campaign_branch(campaign)
    adopt_work_since_stop(campaign)
    (campaign.directory / STOP_REQUEST_FILE_NAME).unlink(missing_ok=True)
    event = ResumedEvent(
        event="resumed",
        iteration_limit=budget.iteration_limit,
        deadline=budget.deadline,
        hints=hints,
        session=get_host_session_id(),
    )
    commit_transaction(campaign, event)
    record_stop_if_due(campaign)  # a new budget does not remove every stop


def abort_campaign(campaign: Campaign) -> None:
    """Return the branch, the index and the files to their state at `start`. Changes that may be the user's stay."""
    if campaign.state.is_aborted:
        return
    is_on_campaign_branch = campaign.checkout.head.branch == campaign.state.branch
    intent = _plan_abort(campaign) if is_on_campaign_branch else Intent()
    kill_build_servers(campaign)
    commit_transaction(campaign, AbortedEvent(event="aborted"), intent)


def _compute_resumed_budget(state: CampaignState, iterations: int | None, minutes: float | None) -> Budget:
    now = time.time()
    remaining_iterations = iterations or state.budget.iteration_limit - len(state.trials)
    remaining_seconds = 60 * minutes if minutes else state.budget.deadline - (state.stop.time if state.stop else now)
    remaining_by_flag = {"--iterations N": remaining_iterations, "--minutes N": remaining_seconds}
    if exhausted_flags := [flag for flag, remaining in remaining_by_flag.items() if remaining <= 0]:
        raise BudgetExhaustedError(
            f"The budget is spent. Give a new one: `campaign resume {' '.join(exhausted_flags)}`."
        )
    return Budget(len(state.trials) + remaining_iterations, now + remaining_seconds)


def _switch_to_campaign_branch(campaign: Campaign) -> None:
    branch, git = campaign.state.branch, campaign.git
    if campaign.checkout.head.branch == branch:
        return
    if not git.resolve_branch(branch):
        commit = campaign.state.incumbent.commit[:10]
        raise BranchNotFoundError(f"The branch {branch} is gone. `git branch {branch} {commit}` recreates it.")
    git.run_command("switch", "--no-guess", "--no-overwrite-ignore", branch)  # git refuses to overwrite anything
    campaign.checkout.head = git.read_head()


def _plan_abort(campaign: Campaign) -> Intent:
    """Back up the agent's untried edit, and return the intent that undoes the campaign in the checkout."""
    state, checkout, head = campaign.state, campaign.checkout, campaign.checkout.head
    require_idle_repository(head)
    changes = detect_agent_changes(checkout)
    user_changes = changes.outside | _filter_uncommitted_changes(campaign, get_changes_after_stop(campaign, changes))
    agent_changes = select_paths(changes.pending, sorted(changes.pending.keys() - user_changes.keys()))
    untried_edit = checkout.store_changes(agent_changes)
    back_up_untried_edit(campaign, untried_edit)
    if user_changes:
        listing = format_truncated_list(user_changes)
        campaign.notices.append(f"Outside the target or changed since the stop, so left as found: {listing}.")
    if changes.ignored:
        listing = format_truncated_list(changes.ignored)
        campaign.notices.append(f"Ignored by git and possibly build output, so left as found: {listing}.")
    if state.spec.build and state.trials:
        campaign.notices.append(f"The build output is still a trial's. Run `{state.spec.build.command}` to rebuild it.")

    changed_paths = {*campaign.git.list_changed_paths(state.origin.commit, head.commit), *untried_edit}
    kept_paths = {path for trial in state.kept_trials for path in trial.edit}
    output_paths = {path for path, entry in state.outputs.items() if entry}
    entries = _read_original_entries(campaign, (changed_paths | kept_paths | output_paths) - user_changes.keys())
    staged_paths = state.baseline.staged_edit.keys() - user_changes.keys()
    return Intent(
        files=FileWrite(entries, [state.incumbent.overlay, get_entries_after(untried_edit)]),
        staging=plan_index_restore(checkout, changed_paths | list_attempted_paths(state) | staged_paths),
        head=HeadSwitch(HeadPosition(head.branch, head.commit), _choose_origin_position(campaign)),
    )


def _read_original_entries(campaign: Campaign, paths: set[str]) -> FileEntries:
    """Return `paths` as the base snapshot has them, but with the user's adopted and uncommitted lines."""
    state, best = campaign.state, campaign.state.incumbent
    entries = campaign.checkout.store.reader.read_tree_entries(
        state.base.tree, paths - state.base.unstored_entries.keys()
    )
    adopted_paths = [path for edit in state.adopted_edits for path in edit if path in entries]
    # Before the gains, an adopted file holds the user's lines alone.
    adopted_gains = {
        path: best.gains.get(path, FileChange(best.overlay[path], best.overlay[path])) for path in adopted_paths
    }
    return entries | get_entries_before(_filter_uncommitted_changes(campaign, adopted_gains))


def _choose_origin_position(campaign: Campaign) -> HeadPosition:
    """Return the original branch, or only its commit if it has moved or another worktree has it checked out."""
    origin, git = campaign.state.origin, campaign.git
    worktree_lines = git.run_command("worktree", "list", "--porcelain").split("\n")
    is_checked_out = f"branch refs/heads/{origin.branch}" in worktree_lines
    if origin.branch and not is_checked_out and git.resolve_branch(origin.branch) == origin.commit:
        return origin
    return HeadPosition(None, origin.commit)


def _filter_uncommitted_changes(campaign: Campaign, edit: Edit) -> Edit:
    """Return the part of `edit` whose new side HEAD does not hold."""
    committed_entries = campaign.git.read_tree_entries(campaign.checkout.head.commit, edit)
    return {path: change for path, change in edit.items() if change.after != committed_entries[path]}
