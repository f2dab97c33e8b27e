"""`campaign tell`: records the writers' files or the judge's answer, and continues the open round."""

from pathlib import Path

from keeploop.engine.campaign import Campaign
from keeploop.engine.preconditions import require_incumbent_head
from keeploop.engine.stopping import record_stop_if_due
from keeploop.engine.transaction import apply_pending_intent
from keeploop.engine.trial import resume_judged_trial
from keeploop.errors import PathNotFoundError, PendingEditError
from keeploop.formatting import format_truncated_list
from keeploop.measurement.runner import CommandRunner
from keeploop.model.events.checkout import IntentEvent
from keeploop.model.events.rubric import RoomsWrittenEvent, RoundStartedEvent
from keeploop.model.events.trials import BestValueUpdatedEvent
from keeploop.model.intent import Intent
from keeploop.model.trial import Trial
from keeploop.workflows import judging
from keeploop.workflows.definition import reject_submission
from keeploop.workflows.rubric.generation import CleanRooms
from keeploop.workflows.rubric.prompts import build_item_schema
from keeploop.workflows.rubric.records import get_rubric
from keeploop.workflows.rubric.rounds import list_unsubmitted_rooms
from keeploop.workflows.rubric.scheduled_evaluations import advance_due_evaluations
from keeploop.workflows.rubric.state import RubricState
from keeploop.workflows.rubric.tasks import find_open_round, format_round_next_step


def accept_submission(campaign: Campaign, path: Path) -> Trial | None:
    """Record the judge's answer in `path`, or else the written clean rooms. Return the trial if that decided one."""
    state = campaign.state
    record_stop_if_due(campaign)
    if not state.is_awaiting_judge and not RubricState(state).get_due_evaluation():
        return reject_submission(campaign, path)
    require_incumbent_head(campaign)
    if round_event := find_open_round(state):
        _record_submission(campaign, round_event, path)
    trial = resume_judged_trial(campaign) if state.is_awaiting_judge else None
    _run_due_evaluations(campaign)
    _record_mean_composites(campaign)
    record_stop_if_due(campaign)
    return trial


def _record_submission(campaign: Campaign, round_event: RoundStartedEvent, path: Path) -> None:
    rubric = get_rubric(campaign.spec)
    if packet := judging.find_unanswered_packet(campaign.state, round_event["topic"]):
        judging.accept_answer(campaign.journal, packet, path, build_item_schema(rubric))
    elif unsubmitted_ids := list_unsubmitted_rooms(campaign.state, round_event):
        written_ids = list(filter(CleanRooms(campaign.checkout).is_written, unsubmitted_ids))
        if not written_ids:
            raise PathNotFoundError(
                f"No waiting room has its {rubric['clean_room']['writes']} yet. Nothing was lost.\n"
                f"{format_round_next_step(campaign.checkout)}"
            )
        campaign.journal.append_event(RoomsWrittenEvent(event="written", rooms=written_ids))


def _run_due_evaluations(campaign: Campaign) -> None:
    state = campaign.state
    if not RubricState(state).get_due_evaluation():
        return
    changes = campaign.checkout.detect_changes()
    # An open round's rooms have their own copies of the targets, and the final comparison reads them from git.
    reads_targets_from_disk = not find_open_round(state) and not state.stop
    blocking_changes = changes.protected | changes.target if reads_targets_from_disk else changes.protected
    if blocking_changes:
        raise PendingEditError(
            f"{format_truncated_list(blocking_changes)} changed. Run `campaign restore` on it, then this command again."
        )
    # The empty intent makes the next command kill any process that outlives this one.
    campaign.journal.append_event(IntentEvent(event="checking"), Intent())
    runner = CommandRunner(campaign.root, campaign.spec, state.baseline, campaign.directory / "checkups")
    try:
        advance_due_evaluations(campaign.checkout, runner)
    finally:
        runner.truncate_logs()
        apply_pending_intent(campaign)


def _record_mean_composites(campaign: Campaign) -> None:
    """Update the campaign's best and baseline values, which a baseline or a patrol changes without a keep."""
    state, rubric_state = campaign.state, RubricState(campaign.state)
    if not rubric_state.scored_targets:
        return
    best_value, baseline_value = rubric_state.compute_mean_composite(), rubric_state.compute_baseline_composite()
    if (state.incumbent.value, state.baseline.value) != (best_value, baseline_value):
        campaign.journal.append_event(BestValueUpdatedEvent(event="rebased", value=best_value, baseline=baseline_value))
