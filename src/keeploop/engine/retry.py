"""Tries earlier edits again, alone or together, on the current incumbent."""

from keeploop.engine.campaign import Campaign
from keeploop.engine.preconditions import MAX_DESCRIPTION_LENGTH, validate_trial_preconditions
from keeploop.engine.queue import find_candidate
from keeploop.engine.transaction import apply_pending_intent
from keeploop.engine.trial import run_trial
from keeploop.errors import MergeConflictError, NoEditError, PendingEditError, TrialNotFoundError
from keeploop.formatting import format_truncated_list
from keeploop.git.merge import merge_edits
from keeploop.model.candidate import QueuedCandidate
from keeploop.model.edit import Edit, diff_entries, get_entries_after, get_entries_before
from keeploop.model.events.checkout import IntentEvent
from keeploop.model.intent import build_rollback_intent
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial

_MAX_ITERATION_DIGITS = 8


def retry_edits(campaign: Campaign, names: list[str]) -> Trial | None:
    """Run one trial on the merged edits of the trials or queued candidates `names`."""
    sources = {name: find_trial_or_candidate(campaign.state, name) for name in names}
    joined_names = "+".join(sources)
    description = f"retry {joined_names}: {'; '.join(source.description for source in sources.values())}"
    try:
        return replay_edits(
            campaign, [source.edit for source in sources.values()], description[:MAX_DESCRIPTION_LENGTH]
        )
    except MergeConflictError as conflict:
        raise MergeConflictError(
            f"Iteration {joined_names} no longer applies to {conflict.path}. Nothing was changed. "
            "Read the patch with `campaign show N` and make the edit by hand.",
            conflict.path,
        ) from None


def replay_edits(campaign: Campaign, edits: list[Edit], description: str) -> Trial | None:
    """Merge `edits` into the incumbent, and run a trial on the result. Raise MergeConflictError if one conflicts."""
    if untried_changes := validate_trial_preconditions(campaign).all:
        raise PendingEditError(
            f"The tree has an untried edit ({format_truncated_list(untried_changes)}). "
            "`campaign try` or `campaign restore` it first."
        )
    edit = rebase_edits(campaign, edits)
    if not edit:
        raise NoEditError("The incumbent already has that edit. No budget was spent.")
    campaign.journal.append_event(IntentEvent(event="replaying"), build_rollback_intent(edit))
    try:
        campaign.checkout.write_files(get_entries_after(edit), [get_entries_before(edit)])
        return run_trial(campaign, description, is_retry=True)
    finally:
        if campaign.state.pending_intent is not None and not campaign.state.attempt:
            apply_pending_intent(campaign)


def rebase_edits(campaign: Campaign, edits: list[Edit]) -> Edit:
    """Return `edits` as one edit of the incumbent, which must be on disk. Raise MergeConflictError if one conflicts."""
    store = campaign.checkout.store
    incumbent_entries = {path: store.hash_file(path) for edit in edits for path in edit}
    return diff_entries(incumbent_entries, merge_edits(store, incumbent_entries, edits))


def find_trial_or_candidate(state: CampaignState, name: str) -> Trial | QueuedCandidate:
    """Return the trial that `name` such as "7" denotes, or the queued candidate that "q7" does."""
    if name.lower().startswith("q"):
        return find_candidate(state, name)
    if not (name.isdecimal() and len(name) <= _MAX_ITERATION_DIGITS and 1 <= int(name) <= len(state.trials)):
        raise TrialNotFoundError(
            f"There is no iteration {name}: the campaign has {len(state.trials)}. See `campaign status`."
        )
    return state.trials[int(name) - 1]
