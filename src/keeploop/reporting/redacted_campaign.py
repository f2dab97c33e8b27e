"""The redacted view of a campaign, from which everything that may be shared is rendered.

The events are redacted and replayed, so that no renderer can escape or truncate a secret before it is replaced.
"""

from keeploop.engine.campaign import Campaign
from keeploop.evaluation.checks.plausibility import PATCH_FILE_NAME
from keeploop.journal.journal import Journal
from keeploop.journal.replay import replay_events
from keeploop.system.redaction import PROSE_AND_COMMAND_KEYS, Redactor, extract_secrets


def create_campaign_redactor(campaign: Campaign) -> Redactor:
    """Return the journal's redactor, with the secrets that were found in a patch when its edit was recorded."""
    secrets = []
    for event in campaign.state.events:
        if event["event"] == "secrets":
            secrets += extract_secrets(read_stored_patch(campaign, event["pin"]), event["spans"])
    return campaign.journal.redactor.add_secrets(secrets)


def build_redacted_journal(journal: Journal, redactor: Redactor) -> Journal:
    """Return a read-only copy of `journal` with `redactor` applied to its prose and commands, which cannot run."""
    redacted_journal = Journal(journal.file, journal.state)
    if redactor.secrets:
        events = redactor.redact_record(journal.state.events, PROSE_AND_COMMAND_KEYS)
        redacted_journal = Journal(journal.file, replay_events(events))
    redacted_journal.redactor = redactor
    return redacted_journal


def build_redacted_campaign(campaign: Campaign) -> Campaign:
    """Return a read-only copy of `campaign` with a redacted state, and a redactor that also covers its patches."""
    journal = build_redacted_journal(campaign.journal, create_campaign_redactor(campaign))
    return Campaign(campaign.root, journal, workflow=campaign)


def read_stored_patch(campaign: Campaign, snapshot_ref: str) -> str:
    """Return the unredacted patch of the edit under `snapshot_ref`, from its file if there is one."""
    patch_path = campaign.get_trial_directory(snapshot_ref) / PATCH_FILE_NAME
    try:
        return patch_path.read_bytes().decode(errors="replace")
    except FileNotFoundError:  # a queued candidate has no file, and the user may have deleted the logs
        return campaign.read_patch(snapshot_ref)
