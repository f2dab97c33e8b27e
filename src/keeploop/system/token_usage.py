"""Reads a conversation's token counts from Claude Code's transcripts. Nothing else is read from them.

The format is not published, so a row with an unexpected shape is skipped, and nothing is estimated.
"""

import glob
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple


class TokenCounts(NamedTuple):
    """Numbers of tokens, by how they are billed."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class _MessageUsage(NamedTuple):
    message_id: str
    time: float
    counts: TokenCounts


def parse_token_counts(usage: Mapping[str, int | None]) -> TokenCounts:
    """Return the counts in `usage`, a usage object of Anthropic's API. A missing count is 0."""
    return TokenCounts(
        input=int(usage.get("input_tokens") or 0),
        output=int(usage.get("output_tokens") or 0),
        cache_read=int(usage.get("cache_read_input_tokens") or 0),
        cache_write=int(usage.get("cache_creation_input_tokens") or 0),
    )


def sum_token_counts(counts: Iterable[TokenCounts]) -> TokenCounts:
    """Return the sum of each field of `counts`."""
    return TokenCounts(*(sum(column) for column in zip(*counts, strict=True)))


def list_transcripts(session_id: str) -> list[Path]:
    """Return the transcript of the conversation `session_id`, and those of its subagents."""
    projects_directory = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "projects"
    name = glob.escape(Path(session_id).name)
    return [
        *projects_directory.glob(f"*/{name}.jsonl"),
        *projects_directory.glob(f"*/{name}/subagents/agent-*.jsonl"),
    ]


def read_token_counts(session_ids: Iterable[str], start_time: float) -> TokenCounts | None:
    """Return the tokens that `session_ids` used from Unix time `start_time` on, or None if no row is readable."""
    messages_by_id: dict[str, _MessageUsage] = {}  # each content block repeats its message's usage
    for path in (path for session_id in session_ids for path in list_transcripts(session_id)):
        with suppress(OSError), path.open("rb") as rows:
            for row in rows:
                if b'"usage"' in row and (message := _parse_row(row)):
                    messages_by_id[message.message_id] = message
    if not messages_by_id:
        return None
    return sum_token_counts(message.counts for message in messages_by_id.values() if message.time >= start_time)


def _parse_row(row: bytes) -> _MessageUsage | None:
    with suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError):
        record = json.loads(row)
        if record["type"] == "assistant":
            time = datetime.fromisoformat(record["timestamp"]).timestamp()
            return _MessageUsage(str(record["message"]["id"]), time, parse_token_counts(record["message"]["usage"]))
    return None
