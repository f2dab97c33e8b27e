"""The transitions between phases: the agent's submissions, and the user's approvals."""

import os
import re
import shlex
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from keeploop.engine.campaign import Campaign, get_host_session_id
from keeploop.engine.lifecycle import resume_campaign
from keeploop.engine.preconditions import require_campaign_branch, validate_description
from keeploop.engine.stopping import record_stop_if_due
from keeploop.engine.transaction import apply_pending_intent
from keeploop.errors import CampaignStoppedError, PendingEditError, UnsupportedOperationError, WrongPhaseError
from keeploop.formatting import format_truncated_list
from keeploop.model.events.lifecycle import ResumedEvent
from keeploop.model.events.research import (
    ApprovedEvent,
    FindingsSubmittedEvent,
    HypothesesSubmittedEvent,
    HypothesisConcludedEvent,
    PlanSubmittedEvent,
    QuestionRewordedEvent,
    ResearchEvent,
)
from keeploop.model.intent import Intent
from keeploop.model.spec import WorkflowName
from keeploop.workflows.research import paths
from keeploop.workflows.research.console import format_transition
from keeploop.workflows.research.errors import HypothesisNotFoundError, SubmissionChangedError
from keeploop.workflows.research.next_step import format_next_step
from keeploop.workflows.research.state import APPROVAL_PHASES, ResearchPhase, ResearchState, list_submissions
from keeploop.workflows.research.submissions import read_hypotheses, read_plan, store_findings, validate_hypotheses

_SUBMISSION_PHASES = (ResearchPhase.PLAN, ResearchPhase.RESEARCH, ResearchPhase.HYPOTHESES, *APPROVAL_PHASES)


def accept_submission(campaign: Campaign, path: Path) -> None:
    """Record the plan, findings or hypotheses in `path`. At an approval gate, they replace the last submission."""
    research = _require_phase(campaign, _SUBMISSION_PHASES, "No submission is expected now.")
    relative_path = Path(os.path.relpath(path.resolve(), campaign.root)).as_posix()
    if research.phase in (ResearchPhase.PLAN, ResearchPhase.PLAN_APPROVAL):
        _record_step(campaign, PlanSubmittedEvent(event="planned", plan=read_plan(path), file=relative_path))
    elif research.phase is ResearchPhase.RESEARCH:
        cycle_directory = paths.get_cycle_directory(campaign.checkout, research.current_cycle.number)
        store_findings(path, cycle_directory / paths.FINDINGS_FILE_NAME)
        _record_step(campaign, FindingsSubmittedEvent(event="researched", file=relative_path))
    else:
        records = read_hypotheses(path)
        validate_hypotheses(research, records, path)
        _record_step(campaign, HypothesesSubmittedEvent(event="proposed", hypotheses=records, file=relative_path))


def approve_submission(campaign: Campaign, drop_values: Sequence[str] = (), notes: Sequence[str] = ()) -> None:
    """Approve the plan or the hypotheses.

    Args:
        drop_values: The values of `--drop`: lists of hypothesis ids, such as "H2,3".
        notes: The values of `--note`.
    """
    research = _require_phase(campaign, APPROVAL_PHASES, "Nothing is waiting for approval.")
    dropped_ids = _parse_dropped_ids(research, drop_values)
    user_notes = [validate_description(note, "--note") for note in notes]
    _require_unchanged_submission(campaign)
    _extend_budget(campaign, research, len(dropped_ids))
    _record_step(campaign, ApprovedEvent(event="approved", dropped=dropped_ids, steering=user_notes))


def conclude_hypothesis(campaign: Campaign, reason: str) -> None:
    """End the hypothesis under test for `reason`. Its trials so far decide its result."""
    _require_phase(campaign, [ResearchPhase.TESTING], "No hypothesis is under test.")
    if pending_edit := campaign.checkout.detect_changes().target:
        raise PendingEditError(
            f"{format_truncated_list(pending_edit)} has an untried edit, which would count for the next hypothesis. "
            "`campaign try` or `campaign restore` it first."
        )
    _record_step(campaign, HypothesisConcludedEvent(event="concluded", reason=validate_description(reason, "REASON")))


def reword_question(campaign: Campaign, question: str) -> None:
    """Resume a pivoted campaign with a new cycle on `question`."""
    research = _load_research_state(campaign)
    if campaign.state.is_aborted or not research.can_reword:
        raise WrongPhaseError(
            "The question can be reworded only after a pivot that is not the second in a row, with a cycle left. "
            + format_next_step(campaign.checkout, research)
        )
    # This event comes first, because a resumed campaign stops again while its last cycle is a pivot.
    campaign.journal.append_event(QuestionRewordedEvent(event="reworded", question=question))
    resume_campaign(campaign, iterations=None, minutes=None, hints=[])


def _load_research_state(campaign: Campaign) -> ResearchState:
    """Record any stop that is due, and return the research state."""
    if campaign.spec.workflow is not WorkflowName.RESEARCH:
        raise UnsupportedOperationError(
            "This command is for a campaign that `campaign research` started. See `campaign status`."
        )
    record_stop_if_due(campaign)
    return ResearchState(campaign.state)


def _require_phase(campaign: Campaign, phases: Collection[ResearchPhase], error_summary: str) -> ResearchState:
    """Return the research state. Raise unless the campaign is running, on its branch, and in one of `phases`."""
    research, state = _load_research_state(campaign), campaign.state
    if state.is_aborted or research.phase not in phases:
        raise WrongPhaseError(f"{error_summary} Nothing was changed.\n{format_next_step(campaign.checkout, research)}")
    if state.stop:
        raise CampaignStoppedError(
            f"The campaign has stopped ({state.stop_reason}), so nothing was done. Next: campaign resume or finish"
        )
    require_campaign_branch(campaign)
    return research


def _record_step(campaign: Campaign, event: ResearchEvent) -> None:
    """Record `event` and any stop that it causes, update the derived files, and add notices of the outcome."""
    before = ResearchState(campaign.state)
    campaign.journal.append_event(event, Intent())
    record_stop_if_due(campaign)
    apply_pending_intent(campaign)
    after = ResearchState(campaign.state)
    campaign.notices.extend(format_transition(before, after))
    has_testing_begun = after.phase is ResearchPhase.TESTING and before.phase is not ResearchPhase.TESTING
    if has_testing_begun and (changes := campaign.checkout.detect_changes().all):
        campaign.notices.append(
            f"Already changed, so it would be part of the first trial: {format_truncated_list(changes)}. "
            "`campaign restore PATH` undoes that; `campaign adopt PATH` accepts a change outside the target."
        )


def _parse_dropped_ids(research: ResearchState, drop_values: Sequence[str]) -> list[str]:
    """Return the sorted ids in `drop_values`. Case is ignored, and the prefix "H" is optional."""
    pending_ids = [hypothesis.id for hypothesis in research.current_cycle.hypotheses]
    tokens = re.findall(r"[^\s,]+", " ".join(drop_values).upper())
    dropped_ids = sorted({f"H{token.removeprefix('H')}" for token in tokens})
    if unknown_ids := [hypothesis_id for hypothesis_id in dropped_ids if hypothesis_id not in pending_ids]:
        raise HypothesisNotFoundError(
            f"There is no {format_truncated_list(unknown_ids)} to drop. "
            f"Waiting for approval: {format_truncated_list(pending_ids, 5) or 'the plan'}."
        )
    return dropped_ids


def _require_unchanged_submission(campaign: Campaign) -> None:
    """Raise SubmissionChangedError if the submitted file was edited, because approval would ignore that edit."""
    submission = list_submissions(campaign.state)[-1]
    path = (campaign.root / submission["file"]).resolve()
    if not path.is_file():
        return
    if submission["event"] == "planned":
        is_unchanged = read_plan(path) == submission["plan"]
    else:
        assert submission["event"] == "proposed"
        is_unchanged = read_hypotheses(path) == submission["hypotheses"]
    if not is_unchanged:
        raise SubmissionChangedError(
            f"{path} has changed since it was submitted, so nothing was approved. "
            f"Next: campaign tell {shlex.quote(str(path))}, then approve."
        )


def _extend_budget(campaign: Campaign, research: ResearchState, dropped_count: int) -> None:
    """Add the wait for approval to the deadline, and the trials of any hypotheses that the user added to the limit."""
    state, options, cycle = campaign.state, research.options, research.current_cycle
    current_cycle_count = options.max_hypotheses_per_cycle
    if research.phase is ResearchPhase.HYPOTHESES_APPROVAL:
        current_cycle_count = len(cycle.hypotheses) - dropped_count
    later_cycles_count = options.max_hypotheses_per_cycle * (options.max_cycles - cycle.number)
    remaining_trials = (current_cycle_count + later_cycles_count) * options.max_trials_per_hypothesis
    event = ResumedEvent(
        event="resumed",
        iteration_limit=max(state.budget.iteration_limit, len(state.trials) + remaining_trials),
        deadline=state.budget.deadline + time.time() - research.updated_at,
        hints=[],
        session=get_host_session_id(),
    )
    campaign.journal.append_event(event, Intent())
