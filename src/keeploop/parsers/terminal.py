"""Removes terminal control sequences from command output, and quotes output for error messages."""

import re

from keeploop.system.escape_sequences import strip_escape_sequences

_CURSOR_TO_LINE_START = r"\x1b\[[01]?G|\x08+"
_ERASE_LINE = r"\x1b\[2K|\r\x1b\[0?K"


def render_terminal_line(line: str) -> str:
    """Return `line` as a terminal displays it after the last redraw, without colours or trailing whitespace."""
    if "\x1b" in line or "\x08" in line:
        line = re.sub(_CURSOR_TO_LINE_START, "\r", line)
        line = re.sub(_ERASE_LINE, "\r \r", line)
        line = strip_escape_sequences(line)
    return line.rstrip("\r\n").rpartition("\r")[2].rstrip()


def quote_output(line: str) -> str:
    """Return `line` in quotes, with its middle omitted if it is longer than 160 characters."""
    text = line.strip()
    return repr(text if len(text) <= 160 else f"{text[:60]} ... {text[-95:]}")
