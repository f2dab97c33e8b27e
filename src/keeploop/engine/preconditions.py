"""What must hold before an edit is tried or queued. A failure here costs no budget."""

from keeploop.checkout.checkout import Changes
from keeploop.checkout.moved_files import detect_agent_changes
from keeploop.engine.campaign import Campaign
from keeploop.engine.stopping import record_stop_if_due, record_untried_edit
from keeploop.errors import (
    AwaitingJudgeError,
    CampaignEndedError,
    CampaignStoppedError,
    DuplicateEditError,
    HeadMovedError,
    InvalidInputError,
    UnresolvedChangesError,
    WrongBranchError,
)
from keeploop.formatting import format_truncated_list, normalize_whitespace
from keeploop.git.client import require_idle_repository
from keeploop.model.edit import Edit, get_entries_after, get_entries_before, select_paths
from keeploop.model.state import CampaignPhase
from keeploop.model.trial import DiscardReason, TrialStatus

MAX_DESCRIPTION_LENGTH = 2000


def validate_description(text: str, argument_name: str) -> str:
    """Return `text` as one line. Raise InvalidInputError if it is blank or too long."""
    line = normalize_whitespace(text)
    if not line:
        raise InvalidInputError(f"{argument_name} must not be blank. Nothing was changed.")
    if len(text) > MAX_DESCRIPTION_LENGTH:
        raise InvalidInputError(
            f"{argument_name} has {len(text):,} characters; the maximum is {MAX_DESCRIPTION_LENGTH:,}. "
            "Nothing was changed."
        )
    return line


def validate_trial_preconditions(campaign: Campaign) -> Changes:
    """Raise unless a trial may begin. Return how the working tree differs from the incumbent."""
    state = campaign.state
    record_stop_if_due(campaign)
    if state.stop and not state.is_aborted:
        record_untried_edit(campaign)
    if state.has_ended:
        raise CampaignEndedError("The campaign has ended. Nothing was changed. `campaign start` begins another.")
    if state.phase is CampaignPhase.STOPPED:
        raise CampaignStoppedError(
            f"The campaign has stopped ({state.stop_reason}). Your edit is still in the tree, unmeasured. "
            "Next: campaign status"
        )
    if state.phase is CampaignPhase.AWAITING_JUDGE:
        raise AwaitingJudgeError("The last trial is still waiting for a judge. `campaign status` says what it needs.")
    campaign.policy.validate_trial(campaign.checkout)
    require_incumbent_head(campaign)
    changes = detect_agent_changes(campaign.checkout)
    if unresolved := select_paths(changes.all, state.unresolved_paths):
        raise UnresolvedChangesError(
            f"Still changed outside the target: {format_truncated_list(unresolved)}. No budget was spent. Run "
            "`campaign restore PATH` to undo that, or `campaign adopt PATH` if the user wants it on both sides."
        )
    return changes


def reject_duplicate_edit(campaign: Campaign, edit: Edit, simplify: bool) -> None:
    """If `edit` was already measured against this incumbent, roll it back and raise DuplicateEditError.

    With `simplify` it may be tried again, unless it was shown to be worse.
    """
    state = campaign.state
    for trial in state.trials:
        if trial.generation != state.incumbent.generation or trial.edit != edit:
            continue
        if trial.status is TrialStatus.CONSTRAINT_VIOLATION or (simplify and trial.reason is not DiscardReason.WORSE):
            continue
        roll_back_duplicate(campaign, edit)
        raise DuplicateEditError(
            f"This edit is iteration {trial.iteration} again ({trial.reason or trial.status}). It was rolled back "
            f"and cost no budget. Try another idea, or measure it again with `campaign retry {trial.iteration}`."
        )


def roll_back_duplicate(campaign: Campaign, edit: Edit) -> None:
    """Remove `edit` from the working tree. It needs no backup, because an earlier snapshot holds it."""
    campaign.checkout.write_files(get_entries_before(edit), [get_entries_after(edit)])


def require_campaign_branch(campaign: Campaign) -> None:
    """Raise WrongBranchError unless the campaign's branch is checked out."""
    state, current_branch = campaign.state, campaign.checkout.head.branch
    if current_branch != state.branch:
        # `resume` may refuse a campaign that has stopped.
        return_command = f"git switch {state.branch}" if state.stop else "campaign resume"
        raise WrongBranchError(
            f"The checkout is on {current_branch or 'a detached HEAD'}, not on the campaign's branch {state.branch}. "
            f"Nothing was changed. Return with `{return_command}`, or end with `campaign abort`."
        )


def require_incumbent_head(campaign: Campaign) -> None:
    """Raise unless HEAD is the incumbent's commit on the campaign's branch, and git is idle."""
    require_campaign_branch(campaign)
    state, head = campaign.state, campaign.checkout.head
    if head.commit != state.incumbent.commit:
        raise HeadMovedError(
            f"{state.branch} has a commit that the campaign did not make. Nothing was changed. "
            "`campaign resume` takes it as part of both sides; `campaign finish` ends here."
        )
    require_idle_repository(head)
