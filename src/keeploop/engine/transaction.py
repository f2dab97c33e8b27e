"""The one way to change the branch, the index or the incumbent's files.

A change is recorded as an intent, applied, and then recorded as done. Applying an intent twice is harmless, so any
later command can complete what a killed one began.
"""

from typing import TYPE_CHECKING

from keeploop.checkout.intents import apply_intent
from keeploop.engine.campaign import Campaign
from keeploop.model.events.checkout import IntentAppliedEvent
from keeploop.model.intent import Intent

if TYPE_CHECKING:
    from keeploop.model.events.union import JournalEvent


def commit_transaction(campaign: Campaign, event: JournalEvent, intent: Intent | None = None) -> None:
    """Record `event` with `intent`, apply the intent, and update the derived files. This makes no git commit."""
    campaign.journal.append_event(event, intent or Intent())
    apply_pending_intent(campaign)


def apply_pending_intent(campaign: Campaign) -> None:
    """Apply the last recorded intent, update the workflow's derived files, and record that both are done."""
    if intent := campaign.state.pending_intent:
        apply_intent(campaign.checkout, intent)
    campaign.policy.write_derived_files(campaign.checkout)
    campaign.journal.append_event(IntentAppliedEvent(event="done"))
