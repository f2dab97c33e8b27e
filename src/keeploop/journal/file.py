"""The journal on disk: one JSON object a line, each with a running checksum."""

import json
import os
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from keeploop.errors import UnsupportedFormatError

if TYPE_CHECKING:
    from keeploop.model.events.union import JournalEvent

JOURNAL_FILE_NAME = "journal.jsonl"
FORMAT_VERSION = 2
_CHECKSUM_PREFIX = b'{"crc":"%08x",'
_PREFIX_LENGTH = len(_CHECKSUM_PREFIX % 0)


class JournalFile:
    """Reads and appends the lines of one journal. Call `read_events` before appending to an existing file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.corrupted_line_number: int | None = None
        self._checksum = 0
        self._valid_size = 0  # bytes of complete lines; anything after them is an interrupted write

    def read_events(self) -> list[JournalEvent]:
        """Return every event before the first corrupted line, and set `corrupted_line_number` if there is one."""
        *lines, _incomplete_line = self.path.read_bytes().split(b"\n")
        self._checksum = self._valid_size = 0
        valid_lines: list[bytes] = []
        for line in lines:
            checksum = zlib.crc32(line[_PREFIX_LENGTH:], self._checksum)
            if line[:_PREFIX_LENGTH] != _CHECKSUM_PREFIX % checksum:
                self.corrupted_line_number = len(valid_lines) + 1
                break
            valid_lines.append(line)
            self._checksum = checksum
            self._valid_size += len(line) + 1
        events: list[JournalEvent] = json.loads(b"[%s]" % b",".join(valid_lines))
        if events and events[0]["event"] == "opened" and events[0]["format"] > FORMAT_VERSION:
            raise UnsupportedFormatError(
                f"{self.path} has format {events[0]['format']}, and this keeploop reads up to {FORMAT_VERSION}. "
                "Upgrade keeploop."
            )
        return events

    def append_event(self, event: JournalEvent) -> JournalEvent:
        """Write `event` and sync it to disk. Return it as a later reader will parse it."""
        body = json.dumps(event, separators=(",", ":"), allow_nan=False).encode().removeprefix(b"{")
        checksum = zlib.crc32(body, self._checksum)
        line = _CHECKSUM_PREFIX % checksum + body + b"\n"
        with self.path.open("ab") as file:
            if file.tell() > self._valid_size:
                file.truncate(self._valid_size)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._checksum = checksum
        self._valid_size += len(line)
        written_event: JournalEvent = json.loads(line)
        return written_event
