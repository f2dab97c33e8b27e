"""Read and append to results logs, which have one row per line.

A new log is tab-separated UTF-8. An existing log keeps its delimiter, newline and encoding, which a spreadsheet may
have changed.
"""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from keeploop.errors import InvalidFileError, LimitExceededError, PathNotFoundError
from keeploop.formatting import normalize_whitespace
from keeploop.system import files

MAX_FILE_BYTES = 16 << 20

_MAX_LINES_BEFORE_HEADER = 30
_MAX_HEADER_LENGTH = 10_000
_LOCK_TIMEOUT_SECONDS = 30
_DELIMITERS = "\t,;|"
# The names that other tools give to keeploop's columns.
_COLUMN_SYNONYMS = {"metric_value": ("metric",), "status": ("result",), "description": ("hypothesis", "change")}
_FORMULA_PREFIXES = ("=", "+", "-", "@", '"')
_SIGNED_NUMBER_OR_DASH_PATTERN = r"-|[-+](\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?%?"


class _LogFormat(NamedTuple):
    """The columns and the dialect of one log."""

    header: list[str]  # the caller's name for each column, or "" for a column without a title
    delimiter: str = "\t"
    newline: str = "\n"
    encoding: str = "utf-8"

    def encode_text(self, text: str) -> bytes:
        """Encode `text` without a byte order mark, which the file already has."""
        return text.encode(self.encoding).removeprefix(_get_byte_order_mark(self.encoding))

    def encode_line(self, cells: Iterable[str]) -> bytes:
        """Escape, quote and encode `cells` as one line."""
        quoted_cells = (self._quote_cell(escape_cell(cell)) for cell in cells)
        return self.encode_text(self.delimiter.join(quoted_cells) + self.newline)

    def encode_rows(self, rows: Iterable[Mapping[str, str]]) -> bytes:
        """Encode `rows` in the order of `header`, with "-" for a missing value."""
        return b"".join(self.encode_line(row.get(name, "-") if name else "" for name in self.header) for row in rows)

    def get_partial_last_line(self, content: bytes) -> bytes:
        """Return the bytes of `content` after its last newline."""
        text_bytes = content.removeprefix(_get_byte_order_mark(self.encoding))
        return text_bytes.rpartition(self.encode_text(self.newline[-1]))[2]

    def _quote_cell(self, cell: str) -> str:
        if self.delimiter == "\t" or (self.delimiter not in cell and '"' not in cell):
            return cell
        return '"' + cell.replace('"', '""') + '"'


class _ParsedLog(NamedTuple):
    """A log's format, and the text below its header."""

    log_format: _LogFormat
    body: str | None  # None if the file is blank, and so has no header


def escape_cell(value: str) -> str:
    """Return `value` on one line, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    text = normalize_whitespace(value)
    is_formula = text.startswith(_FORMULA_PREFIXES) and not re.fullmatch(_SIGNED_NUMBER_OR_DASH_PATTERN, text)
    return f"'{text}" if is_formula else text


def resolve_column_names(titles: Iterable[str], columns: Iterable[str]) -> list[str]:
    """Map each of `titles` to the one of `columns` that it matches or is a synonym of, or else to snake case."""
    normalized_titles = [_normalize_title(title) for title in titles]
    columns_by_title = {_normalize_title(column): column for column in columns}
    for column, synonyms in _COLUMN_SYNONYMS.items():
        if column not in columns_by_title or column in normalized_titles:
            continue
        for synonym in synonyms:
            if synonym in normalized_titles and synonym not in columns_by_title:
                columns_by_title[synonym] = columns_by_title[column]
                break
    return [columns_by_title.get(title, title) for title in normalized_titles]


def read_header(path: Path, columns: Sequence[str]) -> list[str]:
    """Return the columns that `append_rows` fills: those of the log `path`, or `columns` if it is missing or blank."""
    log_format, _ = _parse_log(path, _read_content(path), columns)
    return [name for name in log_format.header if name]


def read_rows(path: Path, columns: Sequence[str] = ("status", "description")) -> list[dict[str, str]]:
    """Return the non-empty rows of the log `path`. Its header is the line that names the most of `columns`."""
    log_format, body = _parse_log(path, _read_content(path), columns)
    header = log_format.header
    column_count = len(header)
    rows = []
    for raw_cells in _split_rows(path, body or "", log_format.delimiter):
        cells = [_unescape_cell(cell) for cell in raw_cells]
        if not any(cells):
            continue
        if any(cells[column_count:]) and header[-1] == "description":  # it contains an unquoted delimiter
            description_parts = [cell for cell in cells[column_count - 1 :] if cell]
            cells[column_count - 1] = normalize_whitespace(f"{log_format.delimiter} ".join(description_parts))
        padded_cells = cells + [""] * column_count
        rows.append({name: cell for name, cell in zip(header, padded_cells, strict=False) if name})
    return rows


def append_rows(
    path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, str]], *, idempotent: bool = False
) -> None:
    """Append `rows` to the log `path` under its header. A new or blank log gets `columns` as its header.

    With `idempotent`, an earlier write of the same rows is not repeated, and is completed if it was interrupted.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _validate_log_path(path)
    with files.open_locked_for_append(path, _LOCK_TIMEOUT_SECONDS) as file:
        file.write(_build_appended_bytes(path, file.read(), columns, rows, idempotent))


def _build_appended_bytes(
    path: Path, content: bytes, columns: Sequence[str], rows: Sequence[Mapping[str, str]], idempotent: bool
) -> bytes:
    default_format = _LogFormat(list(columns))
    new_log = default_format.encode_line(columns) + default_format.encode_rows(rows)
    if not content or (idempotent and new_log.startswith(content)):
        return new_log[len(content) :]

    log_format, body = _parse_log(path, content, columns)
    header_line = log_format.encode_line(columns) if body is None else b""
    new_lines = header_line + log_format.encode_rows(rows)
    partial_line = log_format.get_partial_last_line(content)
    if idempotent and new_lines.startswith(partial_line):
        return b"" if content.endswith(new_lines) else new_lines[len(partial_line) :]
    missing_newline = log_format.encode_text(log_format.newline) if partial_line else b""
    return missing_newline + new_lines


def _read_content(path: Path) -> bytes:
    _validate_log_path(path)
    return path.read_bytes() if path.exists() else b""


def _validate_log_path(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise PathNotFoundError(f"{path} is not a regular file. Name a results log.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LimitExceededError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB. Name a results log.")


def _parse_log(path: Path, content: bytes, columns: Sequence[str]) -> _ParsedLog:
    encoding = json.detect_encoding(content)
    try:
        # An incremental decoder accepts a last character that an interrupted write truncated.
        text = codecs.getincrementaldecoder(encoding)().decode(content)
    except UnicodeError:
        raise InvalidFileError(f"{path} is not UTF-8 text. Save it as UTF-8, separated by tabs or commas.") from None
    if not content.startswith(_get_byte_order_mark(encoding)):
        raise InvalidFileError(f"{path} is big-endian text. Save it as UTF-8.")
    if not text.strip():
        return _ParsedLog(_LogFormat(list(columns), encoding=encoding), None)

    parsed_log = _split_at_header(text, encoding, columns)
    if parsed_log is None:
        raise InvalidFileError(
            f"{path} has no header row that names any of: {', '.join(columns)}. "
            "Add one, with tabs, commas or semicolons between the names."
        )
    for name in columns:
        if parsed_log.log_format.header.count(name) > 1:
            raise InvalidFileError(f"{path} has two columns named {name}. Rename one.")
    return parsed_log


def _split_at_header(text: str, encoding: str, columns: Sequence[str]) -> _ParsedLog | None:
    """Split `text` at the line, and with the delimiter, that name the most of `columns`. None if no line names any."""
    best_format = None
    best_match_count = body_offset = line_end_offset = 0
    for line in islice(io.StringIO(text, newline=""), _MAX_LINES_BEFORE_HEADER + 1):
        line_end_offset += len(line)
        line_text = line.rstrip("\r\n")
        newline = line[len(line_text) :] or "\n"
        for delimiter in _DELIMITERS:
            names = resolve_column_names(line_text[:_MAX_HEADER_LENGTH].split(delimiter), columns)
            match_count = len(set(names) & set(columns))
            if match_count > best_match_count:
                best_format = _LogFormat(names, delimiter, newline, encoding)
                best_match_count, body_offset = match_count, line_end_offset
    return None if best_format is None else _ParsedLog(best_format, text[body_offset:])


def _split_rows(path: Path, body: str, delimiter: str) -> list[list[str]]:
    # A spreadsheet quotes its cells. In a tab-separated log, a quote can also be a literal character.
    quoting_attempts = (True, False) if delimiter == "\t" else (True,)
    for is_quoted in quoting_attempts:
        reader = csv.reader(
            io.StringIO(body, newline=""),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            return list(reader)
        except csv.Error as error:
            message = f"{path} cannot be parsed {reader.line_num} lines below its header: {error}. Check the quotes."
    raise InvalidFileError(message)


def _get_byte_order_mark(encoding: str) -> bytes:
    return "".encode(encoding)


def _normalize_title(title: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", title.lower().replace("%", " pct")))


def _unescape_cell(cell: str) -> str:
    text = normalize_whitespace(cell)
    is_escaped_formula = text.startswith("'") and text[1:].startswith(_FORMULA_PREFIXES)
    return text[1:] if is_escaped_formula else text
