"""One batch: screen the queue concurrently, then confirm the winners one by one in the checkout."""

import time
from dataclasses import dataclass, field

from keeploop.engine.campaign import Campaign, get_host_session_id
from keeploop.engine.queue import find_candidate, update_candidate, validate_queue_preconditions
from keeploop.engine.recovery import recover_campaign
from keeploop.engine.retry import rebase_edits, replay_edits
from keeploop.engine.stopping import is_stop_requested, record_stop_if_due
from keeploop.errors import EmptyQueueError, MergeConflictError, PendingEditError, WorkerUnavailableError
from keeploop.evaluation.checks.sensitivity import require_portable_commands
from keeploop.execution.pool import WorkerPool
from keeploop.execution.worker import Executor, ScreeningSource
from keeploop.formatting import format_truncated_list
from keeploop.journal.codec import encode_edit
from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.measurement.workspace import Variant
from keeploop.model.candidate import CandidateOutcome, CandidateUpdate, QueuedCandidate
from keeploop.model.edit import Edit, get_entries_after
from keeploop.model.events.batch import BatchRejectedEvent, BatchStartedEvent, ConfirmationStartedEvent
from keeploop.model.intent import Intent
from keeploop.model.progress import Progress
from keeploop.model.stop_conditions import is_at_checkpoint
from keeploop.model.trial import DiscardReason
from keeploop.stats.screening import compute_sort_key, should_stop_confirming
from keeploop.system.slots import Slot

_NO_GAIN_REASONS = (DiscardReason.WORSE, DiscardReason.TIE, DiscardReason.INCONCLUSIVE)


@dataclass
class BatchResult:
    """What one batch did."""

    candidates: list[QueuedCandidate] = field(default_factory=list)  # those that were waiting, with their outcomes
    slot_count: int = 0  # that were used
    notes: list[str] = field(default_factory=list)


def run_batch(campaign: Campaign, executor: Executor, slots: list[Slot]) -> BatchResult:
    """Screen every queued candidate in `slots`, and run a trial on each winner."""
    state = campaign.state
    if unqueued_changes := validate_queue_preconditions(campaign).all:
        raise PendingEditError(
            f"The tree has an edit that is not queued ({format_truncated_list(unqueued_changes)}). "
            "`campaign queue` or `campaign restore` it."
        )
    waiting_candidates, initial_trial_count = state.waiting_candidates, len(state.trials)
    if not waiting_candidates:
        raise EmptyQueueError('The queue is empty. Edit, then `campaign queue "hypothesis"`, once for each idea.')
    variants = [
        Variant(candidate.name, get_entries_after(edit))
        for candidate in waiting_candidates
        if candidate.outcome is CandidateOutcome.QUEUED and (edit := _rebase_candidate(campaign, candidate))
    ]
    result = _screen_variants(campaign, variants, executor, slots[: len(variants)]) if variants else BatchResult()
    _confirm_winners(campaign)
    result.candidates = [find_candidate(state, candidate.name) for candidate in waiting_candidates]
    if len(state.trials) == initial_trial_count and all(candidate.is_eliminated for candidate in result.candidates):
        campaign.journal.append_event(BatchRejectedEvent(event="missed"))
    record_stop_if_due(campaign)
    return result


def _rebase_candidate(campaign: Campaign, candidate: QueuedCandidate) -> Edit:
    """Return `candidate` as an edit of the current incumbent. If it has none, record that and return no edit."""
    try:
        edit = rebase_edits(campaign, [candidate.edit])
    except MergeConflictError as conflict:
        detail = f"It no longer applies to {conflict.path}."
        update_candidate(campaign, candidate, CandidateUpdate(CandidateOutcome.CONFLICT, detail))
        return {}
    if not edit:
        detail = "The incumbent already has this edit."
        update_candidate(campaign, candidate, CandidateUpdate(CandidateOutcome.TIE, detail))
    return edit


def _screen_variants(campaign: Campaign, variants: list[Variant], executor: Executor, slots: list[Slot]) -> BatchResult:
    state, result = campaign.state, BatchResult()
    require_portable_commands(campaign.spec, campaign.root)
    batch_number = 1 + sum(event["event"] == "batch" for event in state.events)
    source = ScreeningSource(
        tree=campaign.checkout.write_source_tree(),
        paths=sorted({path for variant in variants for path in variant.files}),
        log_directory=campaign.directory / "batches" / str(batch_number),
    )

    def is_cancelled() -> bool:
        return time.time() >= state.budget.deadline or is_stop_requested(campaign)

    def report_progress(screened_count: int) -> None:
        run_number = min(screened_count + 1, len(variants))
        campaign.on_progress(Progress("metric", "queue", run_number, len(variants), expected_seconds=None))

    # With an intent, so that the command after a kill removes the worktrees.
    campaign.journal.append_event(BatchStartedEvent(event="batch", session=get_host_session_id()), Intent())
    try:
        report_progress(0)
        with executor(campaign, source, slots) as workers:
            pool = WorkerPool(state, workers, source.paths)
            if interference := pool.reduce_concurrency():
                result.notes.append(f"Used {len(pool.workers)} of {len(workers)} slots: {interference}.")
            result.slot_count = len(pool.workers)
            with pool.screen_candidates(variants, is_cancelled) as outcomes:
                for screened_count, (variant, update) in enumerate(outcomes, 1):
                    if update:
                        candidate = find_candidate(state, variant.name)
                        update_candidate(campaign, candidate, update._replace(log_directory=str(source.log_directory)))
                    report_progress(screened_count)
    finally:
        recover_campaign(campaign)
    if failures := pool.worker_failures:
        result.notes.append(f"Runs lost with their worker, and not counted: {len(failures)}. {failures[0]}")
        if all(find_candidate(state, variant.name).outcome is CandidateOutcome.QUEUED for variant in variants):
            raise WorkerUnavailableError(
                f"No candidate could be screened. {failures[0]}\nThe queue is as it was. Correct that."
            )
    return result


def _confirm_winners(campaign: Campaign) -> None:
    """Run a trial on each winner, best first. It uses fresh runs only, so luck in screening does not help it."""
    state = campaign.state
    initial_trial_count, no_gain_count = len(state.trials), 0
    winners = [candidate for candidate in state.queue if candidate.needs_trial]
    for winner in sorted(winners, key=lambda candidate: compute_sort_key(candidate.gain, candidate.gain_pct)):
        record_stop_if_due(campaign)
        has_reached_checkpoint = len(state.trials) > initial_trial_count and is_at_checkpoint(state)
        if state.stop or state.unresolved_paths or has_reached_checkpoint:
            return
        is_ranked = winner.outcome is CandidateOutcome.BETTER
        if is_ranked and should_stop_confirming(build_comparison_config(state), no_gain_count):
            detail = "Those that looked better showed no gain."
            update_candidate(campaign, winner, CandidateUpdate(CandidateOutcome.OUTRANKED, detail))
        elif edit := _rebase_candidate(campaign, winner):
            event = ConfirmationStartedEvent(
                event="confirming", number=winner.number, iteration=len(state.trials) + 1, edit=encode_edit(edit)
            )
            campaign.journal.append_event(event)
            trial = replay_edits(campaign, [edit], winner.description)
            assert trial
            if trial.is_kept:
                no_gain_count = 0
            elif trial.reason in _NO_GAIN_REASONS:
                no_gain_count += 1
