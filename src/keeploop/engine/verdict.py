"""Records a verdict, and commits a keep or rolls back anything else."""

import time
from dataclasses import replace

from keeploop.engine.campaign import Campaign
from keeploop.engine.stopping import get_due_stop_reason
from keeploop.engine.transaction import apply_pending_intent
from keeploop.formatting import format_interval, format_percent, format_quantity, format_truncated_list
from keeploop.journal.codec import encode_verdict
from keeploop.model.edit import FileEntries
from keeploop.model.events.lifecycle import StoppedEvent
from keeploop.model.intent import BranchUpdate, IndexUpdate, Intent, build_rollback_intent
from keeploop.model.trial import Attempt, Trial, Verdict


def record_verdict(
    campaign: Campaign,
    attempt: Attempt,
    verdict: Verdict,
    run_count: int,
    new_outputs: FileEntries | None = None,
    unresolved_paths: list[str] | None = None,
) -> Trial:
    """End `attempt` with `verdict`, stop the campaign if that is due, and return the recorded trial.

    Args:
        new_outputs: Files that the commands first wrote in this trial.
        unresolved_paths: Changes that were not rolled back, and that the agent must restore or adopt.
    """
    state, checkout = campaign.state, campaign.checkout
    duration_seconds = time.time() - attempt.started_at
    intent, keep_commit = build_rollback_intent(attempt.edit), None
    if verdict.is_kept:
        from keeploop.git.commits import create_edit_commit

        parent = state.incumbent.commit
        message = campaign.journal.redactor.redact_text(_format_commit_message(campaign, attempt, verdict, run_count))
        keep_commit = create_edit_commit(checkout.store, parent, attempt.edit, message, campaign.directory)
        checkout.create_index_snapshot(keep_commit.index_edit, "The index, before and after a keep")
        if keep_commit.overlapped_paths:
            listing = format_truncated_list(keep_commit.overlapped_paths)
            flag = f"The commit includes uncommitted work that the edit overlaps, in {listing}."
            verdict = replace(verdict, flags=[*verdict.flags, flag])
        intent = Intent(
            branch=BranchUpdate(state.branch, parent, keep_commit.commit_id),
            staging=IndexUpdate(keep_commit.index_edit, intent_to_add_paths=[]),
        )

    event = encode_verdict(
        attempt,
        verdict,
        commit=keep_commit.commit_id if keep_commit else attempt.snapshot.commit,
        generation=state.incumbent.generation,
        run_count=run_count,
        duration_seconds=duration_seconds,
    )
    if new_outputs is not None:
        event["outputs"] = new_outputs
    if unresolved_paths is not None:
        event["unsettled"] = unresolved_paths
    if keep_commit:
        event["head"] = keep_commit.commit_id
        event["newly_tracked"] = keep_commit.newly_tracked_paths
        event["mixed"] = keep_commit.overlapped_paths
    campaign.journal.append_event(event, intent)
    if stop_reason := get_due_stop_reason(campaign):
        campaign.journal.append_event(StoppedEvent(event="stopped", reason=stop_reason))
    apply_pending_intent(campaign)
    return state.trials[-1]


def _format_commit_message(campaign: Campaign, attempt: Attempt, verdict: Verdict, run_count: int) -> str:
    state = campaign.state
    label = "Simplification, no worse" if verdict.is_simplification else "Measured"
    old_value = format_quantity(verdict.incumbent_value, state.unit)
    new_value = format_quantity(verdict.value, state.unit)
    body = [f"{label}: {old_value} to {new_value} ({format_percent(verdict.delta_pct)}) in {run_count} runs."]
    if verdict.interval_pct and len(set(verdict.interval_pct)) > 1:
        body.append(f"95% interval of the gain: {format_interval(verdict.interval_pct)}.")
    return "\n".join([campaign.policy.format_commit_subject(state, attempt), "", *body, *verdict.flags, ""])
