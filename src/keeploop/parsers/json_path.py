"""Finds JSON documents among other output, and selects numbers from them by path."""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from keeploop.errors import OutputParseError
from keeploop.formatting import format_truncated_list
from keeploop.parsers.errors import build_ambiguous_key_error
from keeploop.parsers.quantities import match_quantity, parse_quantity
from keeploop.parsers.terminal import quote_output
from keeploop.parsers.units import ParsedMetric

MAX_DECODE_ATTEMPTS = 50  # lines that could start a document, counted from the end
MAX_LISTED_PATHS = 100
MAX_PATH_PREFIX_LENGTH = 500

_DOCUMENT_START = r'(?m)^(?:\{\s*"|\[\s*[-\d\[{"])'
_LINE_END = r"[ \t\r]*(?:\n|\Z)"
_BENCHMARK_TIME_PATH = r"(results\.\d+|benchmarks\.\d+\.stats)\.(mean|median|min|max|stddev|user|system)"
_BENCHMARK_DEFAULT_PATH = r"results\.\d+\.mean|.*\.stats\.median"

type JsonContainer = dict[str, Any] | list[object]


class EmbeddedDocument(NamedTuple):
    """A decoded JSON object or array, and the index in the output at which it ends."""

    content: JsonContainer
    end_index: int


def find_json_documents(text: str) -> Iterator[EmbeddedDocument]:
    """Yield each document in `text` that shares no line with other output, the last one first."""
    start_pattern = re.compile(_DOCUMENT_START)
    first_start = start_pattern.search(text)
    first_document = _decode_document(text, first_start.start()) if first_start else None
    later_starts = start_pattern.finditer(text, first_document.end_index if first_document else 0)
    for start in reversed(deque(later_starts, MAX_DECODE_ATTEMPTS)):
        if document := _decode_document(text, start.start()):
            yield document
    if first_document:
        yield first_document


def select_default_json_metric(document: JsonContainer) -> ParsedMetric:
    """Return the main result of a known tool's `document`, or else its only number.

    Raises:
        OutputParseError: `document` has no number, or several.
    """
    paths = _list_default_paths(document)
    if len(paths) == 1 and (metric := select_json_metric(document, paths[0])):
        return metric
    if not paths:
        raise OutputParseError(f"its JSON contains no number: {quote_output(json.dumps(document))}.")
    raise OutputParseError(f"its JSON has several numbers. Select one with --key: {format_truncated_list(paths, 12)}.")


def select_json_metric(document: JsonContainer, key: str) -> ParsedMetric | None:
    """Return the value in `document` at the path `key`, such as `results[0].mean`, or at the only path ending in it.

    Returns:
        The value, or None if no path matches.

    Raises:
        OutputParseError: Several paths end in `key`, or the value is not a number.
    """
    dotted_key = re.sub(r"\[(\d+)\]", r".\1", key).lstrip(".")
    matches = {}
    for path, value in _iter_leaves(document):
        if path in (key, dotted_key):
            matches = {path: value}
            break
        if path.endswith(f".{dotted_key}") and len(matches) < MAX_LISTED_PATHS:
            matches[path] = value
    if len(matches) > 1:
        raise build_ambiguous_key_error(key, matches, max_items=8)
    if not matches:
        return None
    path, value = matches.popitem()
    quantity = match_quantity(value if isinstance(value, str) else json.dumps(value))
    if not quantity:
        raise OutputParseError(f"{path} in its JSON is not a number: {quote_output(json.dumps(value))}.")
    metric = parse_quantity(quantity)
    if re.fullmatch(_BENCHMARK_TIME_PATH, path) and _is_benchmark_report(document):
        return ParsedMetric(metric.value, "s")
    return metric


def suggest_json_paths(document: JsonContainer, key: str) -> list[str]:
    """Return the numeric paths in `document` that contain `key`, shortest first, or else its default paths."""
    similar_paths = islice((path for path in _iter_numeric_paths(document) if key.lower() in path.lower()), 20)
    return sorted(similar_paths, key=len) or _list_default_paths(document)


def _decode_document(text: str, start_index: int) -> EmbeddedDocument | None:
    try:
        content, end_index = json.JSONDecoder().raw_decode(text, start_index)
    except ValueError, RecursionError:
        return None
    return EmbeddedDocument(content, end_index) if re.compile(_LINE_END).match(text, end_index) else None


def _list_default_paths(document: JsonContainer) -> list[str]:
    """Return the paths of a known tool's main results, or else the first numeric paths."""
    paths = []
    if isinstance(document, dict) and "lighthouseVersion" in document:
        paths = [f"categories.{name}.score" for name in document.get("categories") or ()]
    elif _is_benchmark_report(document):
        paths = [path for path in _iter_numeric_paths(document) if re.fullmatch(_BENCHMARK_DEFAULT_PATH, path)]
    return paths or list(islice(_iter_numeric_paths(document), MAX_LISTED_PATHS))


def _is_benchmark_report(document: JsonContainer) -> bool:
    """Return whether hyperfine or pytest-benchmark wrote `document`. Both report times in seconds."""
    match document:
        case {"results": [{"command": _, "exit_codes": _}, *_]} | {"machine_info": _, "benchmarks": _}:
            return True
    return False


def _iter_numeric_paths(document: JsonContainer) -> Iterator[str]:
    return (path for path, value in _iter_leaves(document) if type(value) in (int, float))


def _iter_leaves(document: JsonContainer) -> Iterator[tuple[str, object]]:
    """Yield the dotted path and value of each scalar, depth first and without recursion."""
    stack = [("", _iter_children(document))]
    while stack:
        prefix, children = stack[-1]
        for name, value in children:
            if isinstance(value, dict | list):
                stack.append((f"{prefix}{name}."[-MAX_PATH_PREFIX_LENGTH:], _iter_children(value)))
                break
            yield f"{prefix}{name}", value
        else:
            stack.pop()


def _iter_children(container: JsonContainer) -> Iterator[tuple[str | int, object]]:
    return iter(container.items()) if isinstance(container, dict) else enumerate(container)
