"""Parses patches for the HTML report, and truncates them so that a thousand still make a small file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

SPAN_MARKUP_BYTES = 26  # the tags around one span
ESCAPE_OVERHEAD_BYTES = 4  # what escaping adds to one special character
HIDDEN_HEADER_PREFIXES = ("index ", "--- ", "+++ ")


class LineKind(StrEnum):
    """The kinds of line in a patch. The values are CSS classes."""

    FILE = "file"
    METADATA = "hunk"
    ADDED = "add"
    REMOVED = "del"
    CONTEXT = "same"


class _ParserState(Enum):
    HEADER = auto()
    HUNK = auto()
    BINARY = auto()


@dataclass
class DiffSpan:
    """Consecutive lines of one kind."""

    kind: LineKind
    text: str


class ParsedDiff(NamedTuple):
    """The start of a patch, and the number of lines after it."""

    spans: list[DiffSpan]
    omitted_line_count: int


def parse_patch(patch: str, max_bytes: int) -> ParsedDiff:
    """Return as much of `patch` as renders to at most `max_bytes` of HTML."""
    spans: list[DiffSpan] = []
    remaining_bytes = max_bytes
    for line_index, kind, line in _classify_lines(patch):
        starts_span = not spans or spans[-1].kind is not kind
        remaining_bytes -= _estimate_html_bytes(line) + (SPAN_MARKUP_BYTES if starts_span else 0)
        if remaining_bytes < 0:
            return ParsedDiff(spans, patch.count("\n") - line_index)
        if starts_span:
            spans.append(DiffSpan(kind, ""))
        spans[-1].text += line + "\n"
    return ParsedDiff(spans, 0)


def compute_patch_byte_limit(patches: Sequence[str], total_bytes: int) -> int:
    """Return the largest limit per patch at which all `patches` fit in `total_bytes`.

    What a small patch does not use is divided among the larger ones.
    """
    sizes = sorted(_estimate_html_bytes(patch) + SPAN_MARKUP_BYTES * patch.count("\n") for patch in patches)
    remaining_bytes = total_bytes
    for index, size in enumerate(sizes):
        remaining_count = len(sizes) - index
        if size * remaining_count > remaining_bytes:
            return remaining_bytes // remaining_count
        remaining_bytes -= size
    return remaining_bytes + max(sizes, default=0)


def _estimate_html_bytes(text: str) -> int:
    """Return the size of `text` after escaping, with a newline."""
    special_count = sum(map(text.count, "&<>\"'"))
    return len(text.encode(errors="replace")) + 1 + ESCAPE_OVERHEAD_BYTES * special_count


def _classify_lines(patch: str) -> Iterator[tuple[int, LineKind, str]]:
    """Yield the index, kind and display text of each visible line of `patch`."""
    parser_state = _ParserState.HUNK
    for index, line in enumerate(patch.removesuffix("\n").split("\n")):
        if line.startswith("diff --git "):
            parser_state = _ParserState.HEADER
            paths = line.removeprefix("diff --git ")
            new_path = paths[len(paths) // 2 + 1 :]  # patches have no renames, so both paths have the same length
            yield index, LineKind.FILE, new_path.replace("b/", "", 1)
        elif line.startswith("@@"):
            parser_state = _ParserState.HUNK
            yield index, LineKind.METADATA, line
        elif parser_state is _ParserState.HUNK:
            kind = {"+": LineKind.ADDED, "-": LineKind.REMOVED}.get(line[:1], LineKind.CONTEXT)
            yield index, kind, line.removesuffix("\r")
        elif line == "GIT binary patch":
            parser_state = _ParserState.BINARY
            yield index, LineKind.METADATA, "Binary content, not shown"
        elif parser_state is _ParserState.HEADER and not line.startswith(HIDDEN_HEADER_PREFIXES):
            yield index, LineKind.METADATA, line
