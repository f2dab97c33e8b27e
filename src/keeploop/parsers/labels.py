"""Parses labelled numbers: `name: 1`, `name=1`, and table rows that consist of a name and a number."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from keeploop.errors import OutputParseError
from keeploop.parsers.errors import build_ambiguous_key_error
from keeploop.parsers.quantities import QuantityMatch, find_quantities, get_quantity_end, parse_quantity
from keeploop.parsers.terminal import quote_output
from keeploop.parsers.units import ParsedMetric

MAX_LABEL_LENGTH = 80
MAX_ROW_LENGTH = 300
MAX_MATCHING_LINES = 1000  # lines that contain the key, counted from the end

_ASSIGNMENT_OPERATOR = r"""(?<![\d\s]\d)(?:["']? {0,40}[:=])[ \t]*["'$]?|(?<=\d)["']?(?:=|: )[ \t]*["'$]?"""
_LABEL_DELIMITER = r"""[|│,;:={["'\t]| - |  |^- |\] |\((?![^()]*\))"""
_ARRAY_CONSTRUCTOR = r"(?:tensor|np\.\w+|array)\("
_ROW_LABEL = r"[\s|│]*([^\W\d][\w./@%() -]{0,80}?)[\s|│]+(?=[-+]?\.?\d|(?i:nan|-?inf))"


class _LabelledValue(NamedTuple):
    label: str
    quantity: QuantityMatch | None  # None if the value is not a number
    line: str


def list_labels(lines: Iterable[str]) -> list[str]:
    """Return the distinct labels in `lines` that have a numeric value, in order of appearance."""
    return list(dict.fromkeys(value.label for line in lines for value in _find_labelled_values(line) if value.quantity))


def select_labelled_metric(lines: list[str], key: str) -> ParsedMetric | None:
    """Return the last value in `lines` labelled `key`, or else that of the only label whose last words are `key`.

    Returns:
        The value, or None if no label matches.

    Raises:
        OutputParseError: Several labels end in `key`, or the value is not exactly one number.
    """
    normalized_key = " ".join(key.lower().split())
    key_pattern = re.compile(rf"(?<!\w){re.escape(normalized_key)}(?!\w)", re.IGNORECASE)
    suffix_matches: dict[str, list[_LabelledValue]] = {}
    for line in islice(filter(key_pattern.search, reversed(lines)), MAX_MATCHING_LINES):
        line_matches: dict[str, list[_LabelledValue]] = {}
        for value in _find_labelled_values(line):
            if f" {value.label.lower()}".endswith(f" {normalized_key}"):
                line_matches.setdefault(value.label, []).append(value)
        exact_matches = line_matches.get(key) or [
            value for label, values in line_matches.items() if label.lower() == normalized_key for value in values
        ]
        if exact_matches:
            return _parse_unique_value(exact_matches)
        suffix_matches = line_matches | suffix_matches  # a label's last line takes precedence
    if len(suffix_matches) > 1:
        raise build_ambiguous_key_error(key, suffix_matches)
    return _parse_unique_value(suffix_matches.popitem()[1]) if suffix_matches else None


def _find_labelled_values(line: str) -> Iterator[_LabelledValue]:
    if line.startswith((" ", "\t")) and line.lstrip().startswith('"'):
        return  # a JSON fragment, whose key is meaningless without its parent keys
    quantities_by_start = {quantity.start(): quantity for quantity in find_quantities(line)}
    previous_end = 0
    for operator in re.finditer(_ASSIGNMENT_OPERATOR, line):
        if operator.start() < previous_end:
            continue
        label_start = max(previous_end, operator.start() - MAX_LABEL_LENGTH)
        label = _extract_label(line[label_start : operator.start()], operator[0])
        constructor = re.compile(_ARRAY_CONSTRUCTOR).match(line, operator.end())
        quantity = quantities_by_start.get(constructor.end() if constructor else operator.end())
        previous_end = get_quantity_end(quantity) if quantity else operator.end()
        if not label.startswith("-") and re.search(r"[^\W\d]", label):
            yield _LabelledValue(label, quantity, line)
    if len(line) > MAX_ROW_LENGTH:
        return
    # A line without an operator may be one table row. Otherwise each cell may be, as in `step 5 | loss 0.5`.
    has_operator = previous_end > 0
    if not has_operator and (row := _parse_row(line, line)):
        yield row
    else:
        yield from (row for cell in re.split(r"[|│]|[,;:] ", line) if (row := _parse_row(cell, line)))


def _extract_label(preceding_text: str, operator: str) -> str:
    """Return the label at the end of `preceding_text`. Before `=` it is one word."""
    last_field = re.split(_LABEL_DELIMITER, preceding_text)[-1]
    words = re.split(r"(?:^| )\d\S* ", last_field)[-1].split()  # in `epoch 3 loss: 0.5` it starts after the 3
    return " ".join(words[-1:] if "=" in operator else words)


def _parse_row(text: str, line: str) -> _LabelledValue | None:
    """Return the label and number that `text`, a substring of `line`, consists of, or None."""
    label = re.match(_ROW_LABEL, text)
    if not label:
        return None
    quantity = next((match for match in find_quantities(text) if match.start() == label.end()), None)
    if quantity is None or text[quantity.end() :].strip(" |│."):
        return None
    return _LabelledValue(label[1], quantity, line)


def _parse_unique_value(values: list[_LabelledValue]) -> ParsedMetric:
    """Return the number that all `values` share. A non-numeric value is an error, so no earlier line replaces it."""
    metrics = {parse_quantity(value.quantity) if value.quantity else None for value in values}
    if len(metrics) == 1 and (metric := metrics.pop()):
        return metric
    raise OutputParseError(f"{values[0].label} is not exactly one number in {quote_output(values[0].line)}.")
