"""An open journal: the file, and the state that is kept in step with it."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from keeploop.errors import JournalCorruptedError
from keeploop.formatting import format_number
from keeploop.journal.codec import encode_intent
from keeploop.journal.file import JOURNAL_FILE_NAME, JournalFile
from keeploop.journal.replay import apply_event, replay_events
from keeploop.journal.spec_codec import decode_spec
from keeploop.model.events.lifecycle import OpenedEvent
from keeploop.model.events.trials import SecretsLocatedEvent
from keeploop.model.intent import Intent
from keeploop.model.spec import CampaignSpec
from keeploop.model.state import CampaignState
from keeploop.system.redaction import PROSE_KEYS, Redactor, create_redactor, extract_secrets

if TYPE_CHECKING:
    from keeploop.model.events.union import JournalEvent


class Journal:
    """A campaign's source of truth. Appending an event is the only way to change `state`.

    Attributes:
        directory: The campaign's directory, which also holds its logs and reports.
    """

    def __init__(self, file: JournalFile, state: CampaignState) -> None:
        self.file = file
        self.state = state
        self.directory = file.path.parent

    @cached_property
    def redactor(self) -> Redactor:
        """The redactor for the secrets in the environment and in the spec."""
        spec, opened_event = self.state.spec, self.state.events[0]
        assert opened_event["event"] == "opened"
        spec_secrets = extract_secrets(_join_spec_text(spec), opened_event.get("secret_spans", []))
        return create_redactor(spec.shell_scripts).add_secrets(spec_secrets)

    def record_patch_secrets(self, snapshot_ref: str, patch: str) -> None:
        """Record the positions of any secrets in `patch`, which is that of the edit under `snapshot_ref`."""
        if spans := self.redactor.locate_secrets(patch):
            self.append_event(SecretsLocatedEvent(event="secrets", pin=snapshot_ref, spans=spans))

    def append_event(self, event: JournalEvent, intent: Intent | None = None) -> None:
        """Write `event` durably, with the current time and its prose redacted, and apply it to `state`.

        `intent` becomes the pending one.
        """
        event["time"] = time.time()
        if intent is not None:
            event["todo"] = encode_intent(intent)
        apply_event(self.state, self.file.append_event(self.redactor.redact_record(event, PROSE_KEYS)))

    def preview_event(self, event: JournalEvent) -> None:
        """Apply `event` to `state` without writing it, for a command that only displays the result.

        `event` gets the current time unless it has one.
        """
        event.setdefault("time", time.time())
        apply_event(self.state, event)


def create_journal(directory: Path, opened_event: OpenedEvent) -> Journal:
    """Create the journal of a new campaign in `directory`."""
    file = JournalFile(directory / JOURNAL_FILE_NAME)
    opened_event["time"] = time.time()
    spec = decode_spec(opened_event["spec"])
    if spans := create_redactor(spec.shell_scripts).locate_secrets(_join_spec_text(spec)):
        opened_event["secret_spans"] = spans
    return Journal(file, replay_events([file.append_event(opened_event)]))


def _join_spec_text(spec: CampaignSpec) -> str:
    """Return the text to which the `secret_spans` of the first event refer. It is part of the journal's format."""
    return "\n".join([*spec.shell_scripts, spec.description, *spec.hints])


def load_journal(directory: Path) -> Journal:
    """Read and replay the journal in `directory`. Raise JournalCorruptedError if any complete line is invalid."""
    file = JournalFile(directory / JOURNAL_FILE_NAME)
    events = file.read_events()
    state = replay_events(events) if events else None
    if state and not file.corrupted_line_number:
        return Journal(file, state)
    last_valid_state = "none"
    if state:
        best = state.incumbent
        last_valid_state = f"{len(state.trials)} trials, best {format_number(best.value)} at {best.commit[:10]}"
    raise JournalCorruptedError(
        f"{file.path} is corrupted at line {file.corrupted_line_number or 1}. Nothing was changed. Last valid "
        f"state: {last_valid_state}. The gains are safe on the campaign's branch. Restore the journal from a backup, "
        f"or move {directory} away and start a new campaign from that branch."
    )
