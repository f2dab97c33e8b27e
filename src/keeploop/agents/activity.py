"""Derives from the journal which host session owns a campaign, and whether the campaign advances."""

from keeploop.model.state import CampaignState


def count_progress_events(state: CampaignState) -> int:
    """Return the number of events that advanced the campaign, which excludes bookkeeping."""
    count = 0
    for event in state.events:
        match event["event"]:
            case "attempt" | "done" | "note" | "rescued" | "restored" | "turn" | "turn_ended" | "usage" | "void":
                pass
            case _:
                count += 1
    return count


def get_owner_session_id(state: CampaignState) -> str | None:
    """Return the id of the host session that acted last. None if that was a terminal or `campaign run`."""
    for event in reversed(state.events):
        if "session" in event:
            session_id = event.get("session")
            return session_id if isinstance(session_id, str) else None
    return None
