"""The queue of edits that wait for a batch."""

from collections.abc import Iterable

from keeploop.checkout.checkout import Changes
from keeploop.engine.campaign import Campaign, get_host_session_id
from keeploop.engine.preconditions import (
    reject_duplicate_edit,
    roll_back_duplicate,
    validate_description,
    validate_trial_preconditions,
)
from keeploop.engine.transaction import commit_transaction
from keeploop.engine.trial import build_trial_context, run_stage_checks, run_trial
from keeploop.errors import (
    DuplicateEditError,
    LimitExceededError,
    NoEditError,
    TrialNotFoundError,
    UnsupportedOperationError,
)
from keeploop.evaluation.checks.pipeline import CheckStage
from keeploop.formatting import format_truncated_list
from keeploop.journal.queue_codec import encode_candidate, encode_candidate_update
from keeploop.model.candidate import CandidateOutcome, CandidateUpdate, QueuedCandidate
from keeploop.model.edit import Edit
from keeploop.model.events.batch import CandidateQueuedEvent
from keeploop.model.intent import build_rollback_intent
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial

MAX_WAITING_CANDIDATES = 256


def require_batch_support(campaign: Campaign) -> None:
    """Raise UnsupportedOperationError if the campaign's workflow cannot screen candidates concurrently."""
    if restriction := campaign.policy.get_batch_restriction(campaign.state):
        raise UnsupportedOperationError(
            f"{restriction}, so it has no queue and no batches. Nothing was changed. Use `campaign try`."
        )


def validate_queue_preconditions(campaign: Campaign) -> Changes:
    """Raise unless the queue may be changed or run. Return how the working tree differs from the incumbent."""
    require_batch_support(campaign)
    return validate_trial_preconditions(campaign)


def enqueue_edit(campaign: Campaign, description: str) -> QueuedCandidate | Trial | None:
    """Queue the edit in the working tree, and roll it back. An edit that fails a check becomes a trial at once."""
    state, redactor = campaign.state, campaign.journal.redactor
    description = redactor.redact_text(validate_description(description, "HYPOTHESIS"))
    changes = validate_queue_preconditions(campaign)
    if not (changes.all or changes.ignored):
        raise NoEditError(f"There is no edit to queue. Edit {format_truncated_list(campaign.spec.targets)} first.")
    if changes.protected or changes.outside or changes.ignored:
        return run_trial(campaign, description)
    if len(state.waiting_candidates) >= MAX_WAITING_CANDIDATES:
        raise LimitExceededError(
            f"The queue is full at {MAX_WAITING_CANDIDATES}. Your edit is still in the tree: `campaign try` or "
            "`campaign restore` it, then run `campaign batch`."
        )
    edit = campaign.checkout.store_changes(changes.target)
    reject_duplicate_edit(campaign, edit, simplify=False)
    _reject_duplicate_candidate(campaign, edit)

    number = len(state.queue) + 1
    snapshot = campaign.checkout.create_snapshot(f"queued-{number}", edit, description)
    if run_stage_checks(
        campaign, build_trial_context(campaign, edit, snapshot.ref, changes), CheckStage.BEFORE_MEASUREMENT
    ):
        return run_trial(campaign, description)
    if redactor.secrets:
        campaign.journal.record_patch_secrets(snapshot.ref, campaign.read_patch(snapshot.ref))
    candidate = QueuedCandidate(number, description, edit, snapshot, state.incumbent.generation, samples={})
    event = CandidateQueuedEvent(event="queued", candidate=encode_candidate(candidate), session=get_host_session_id())
    commit_transaction(campaign, event, build_rollback_intent(edit))
    return state.queue[-1]


def drop_candidate(campaign: Campaign, name: str) -> QueuedCandidate:
    """Remove the waiting candidate `name` from the queue, and return it."""
    candidate = find_candidate(campaign.state, name)
    if not candidate.is_waiting:
        raise TrialNotFoundError(
            f"{candidate.name} is not in the queue ({candidate.result_label}). Nothing was changed."
        )
    update_candidate(campaign, candidate, CandidateUpdate(CandidateOutcome.DROPPED))
    return candidate


def update_candidate(campaign: Campaign, candidate: QueuedCandidate, update: CandidateUpdate) -> None:
    """Record a new outcome for `candidate`."""
    campaign.journal.append_event(encode_candidate_update(candidate.number, update))


def find_candidate(state: CampaignState, name: str) -> QueuedCandidate:
    """Return the queued candidate `name`, such as "q7"."""
    for candidate in state.queue:
        if candidate.name == name.lower():
            return candidate
    valid_names = f"q1 to q{len(state.queue)}" if state.queue else "none"
    raise TrialNotFoundError(
        f"There is no candidate {name}: the campaign has queued {valid_names}. See `campaign status`."
    )


def read_conflicting_patches(campaign: Campaign, candidates: Iterable[QueuedCandidate]) -> dict[str, str]:
    """Return, by name, the patches of those `candidates` that no longer merge into the incumbent."""
    return {
        candidate.name: campaign.read_patch(candidate.snapshot.ref)
        for candidate in candidates
        if candidate.outcome is CandidateOutcome.CONFLICT
    }


def _reject_duplicate_candidate(campaign: Campaign, edit: Edit) -> None:
    """If `edit` is waiting, or was screened on this incumbent, roll it back and raise DuplicateEditError."""
    state = campaign.state
    for candidate in state.queue:
        is_current = candidate.generation == state.incumbent.generation
        was_screened = is_current and candidate.outcome is not CandidateOutcome.DROPPED
        if candidate.edit == edit and (candidate.is_waiting or was_screened):
            roll_back_duplicate(campaign, edit)
            raise DuplicateEditError(
                f"This edit is {candidate.name} again ({candidate.result_label}). It was rolled back. Try another idea."
            )
