"""Removes ANSI escape sequences from command output."""

import re

_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][A-Z0-9]|[=>78])"


def strip_escape_sequences(text: str) -> str:
    """Return `text` without colour, cursor and hyperlink sequences."""
    return re.sub(_ESCAPE_SEQUENCE, "", text) if "\x1b" in text else text
