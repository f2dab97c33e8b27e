"""Records that a campaign has stopped, and tells the agent's last edit from the user's later ones."""

import time

from keeploop.checkout.checkout import Changes
from keeploop.engine.campaign import Campaign
from keeploop.engine.transaction import commit_transaction
from keeploop.model.edit import Edit, get_entries_after
from keeploop.model.events.checkout import UntriedEditEvent
from keeploop.model.events.lifecycle import StoppedEvent
from keeploop.model.state import CampaignPhase, StopReason

STOP_REQUEST_FILE_NAME = "stop-requested"  # left by a `stop` that found a trial holding the lock


def is_stop_requested(campaign: Campaign) -> bool:
    """Return whether `campaign stop` was called while another command held the lock."""
    return (campaign.directory / STOP_REQUEST_FILE_NAME).exists()


def get_due_stop_reason(campaign: Campaign) -> StopReason | None:
    """Return why the campaign should stop now, if it should."""
    if reason := campaign.policy.get_stop_reason(campaign.state, time.time()):
        return reason
    return StopReason.USER_STOPPED if is_stop_requested(campaign) else None


def record_stop_if_due(campaign: Campaign) -> None:
    """Stop the campaign if it is between trials and a stop condition holds."""
    if campaign.state.phase is CampaignPhase.RUNNING and (reason := get_due_stop_reason(campaign)):
        commit_transaction(campaign, StoppedEvent(event="stopped", reason=reason))


def preview_stop_if_due(campaign: Campaign) -> None:
    """Show a stop that is due but not recorded, as after the deadline, to a command that does not hold the lock."""
    state = campaign.state
    if state.phase is CampaignPhase.RUNNING and (reason := campaign.policy.get_stop_reason(state, time.time())):
        campaign.journal.preview_event(StoppedEvent(event="stopped", reason=reason, time=state.budget.deadline))
        campaign.first_new_event_index += 1  # it was not recorded, so it is no status event


def stop_campaign(campaign: Campaign, reason: StopReason = StopReason.USER_STOPPED) -> None:
    """Stop the campaign for `reason`, unless it has stopped or another stop is due."""
    if campaign.state.stop:
        return
    record_stop_if_due(campaign)
    if campaign.state.stop_reason is None:
        commit_transaction(campaign, StoppedEvent(event="stopped", reason=reason))
    record_untried_edit(campaign)


def record_untried_edit(campaign: Campaign) -> None:
    """Record the edit in the working tree as the agent's. Any other change during the stop is the user's."""
    if edit := campaign.checkout.detect_changes().pending:
        campaign.journal.append_event(UntriedEditEvent(event="untried", files=get_entries_after(edit)))


def get_changes_after_stop(campaign: Campaign, changes: Changes) -> Edit:
    """Return the part of `changes.pending` that the user made while the campaign was stopped."""
    state = campaign.state
    if not state.stop:
        return {}
    agent_entries = {item for event in state.events if event["event"] == "untried" for item in event["files"].items()}
    return {path: change for path, change in changes.pending.items() if (path, change.after) not in agent_entries}
