"""Finds and parses quantities in text: numbers or durations, with an optional unit and uncertainty."""

import math
import re
from collections.abc import Iterator

from keeploop.errors import OutputParseError
from keeploop.parsers.terminal import quote_output
from keeploop.parsers.units import ParsedMetric, find_unit_definition

type QuantityMatch = re.Match[str]  # of `_QUANTITY`

_MULTIPLIERS = {"k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}

_WORD = r"(?:[^\W\d]\w{0,30}|%)?(?:/[^\W\d]\w{0,30})?"
# Deliberately broad: `1,5` and `45/50` must match in full to be rejected. Bounded repetition keeps matching linear.
_DIGITS = r"[-+]?(?=\.?\d)(?:\d|[-.,:/_'\u00a0](?=\d)|\.?[eE][-+]?(?=\d)){1,400}"
_DURATION = r"(?:\d{1,4}h ?(?:\d\d?m(?:in)? ?)?|\d{1,4}m(?:in)? ?)\d\d?(?:\.\d{1,9})?s|\d{1,4}h ?\d\d?m(?:in)?"
_QUANTITY = (
    r"(?<![\w./+-])(?<!\d,)(?:"
    rf"(?P<duration>{_DURATION})(?!\w)"
    r"|(?P<non_finite>[-+]?(?:(?i:nan|inf(?:inity)?)(?![\w/]|\.\w)|∞))"
    rf"|(?P<digits>{_DIGITS})(?P<suffix>{_WORD})(?:[ \u00a0]{{1,3}}(?P<next_word>{_WORD})(?![\w/]|\.\w| ?[:=]))?"
    rf"(?: {{0,9}}(?:±|\+/?-) {{0,9}}[\d.]{{1,30}} ?(?P<uncertainty_unit>{_WORD}))?"
    r")"
)
_DECIMAL_NUMBER = r"[-+]?(?:[1-9]\d{0,2}(?:[,_'\u00a0]\d{3})+|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?"
_COLON_DURATION = r"\d+:\d\d(?::\d\d(?:\.\d+)?|\.\d+)"
_IDENTIFIER_CONTINUATION = r"\w|\.\w|/"


def find_quantities(line: str) -> Iterator[QuantityMatch]:
    """Yield each quantity in `line`, excluding the digits in versions, hashes and file names."""
    # In the pattern, the Unicode minus and the narrow no-break space would double the compilation time.
    normalized_line = line.replace("\u2212", "-").replace("\u202f", "\u00a0")
    for quantity in re.finditer(_QUANTITY, normalized_line):
        if digits := quantity["digits"]:
            is_version = digits.count(".") > 1 and "," not in digits
            if is_version or re.search(r"\d", quantity["suffix"]):
                continue
            if re.compile(_IDENTIFIER_CONTINUATION).match(line, quantity.end("suffix")):
                continue
        yield quantity


def match_quantity(text: str) -> QuantityMatch | None:
    """Return the quantity that spans all of `text` apart from surrounding whitespace, or None."""
    stripped_text = text.strip()
    quantity = next(find_quantities(stripped_text), None)
    return quantity if quantity and quantity.span() == (0, len(stripped_text)) else None


def parse_quantity(quantity: QuantityMatch) -> ParsedMetric:
    """Return the value and unit of `quantity`. A duration such as `1m 30s` or `1:02:03` is converted to seconds.

    Raises:
        OutputParseError: The number or its suffix is ambiguous, or the value is not finite.
    """
    line = quantity.string
    if quantity["duration"]:
        components = re.findall(r"([\d.]+)([hms])", quantity["duration"])
        return ParsedMetric(sum(float(count) * _SECONDS_PER_UNIT[unit] for count, unit in components), "s")
    digits = quantity["digits"] or ""
    if re.fullmatch(_COLON_DURATION, digits):
        fields = reversed(digits.split(":"))
        return ParsedMetric(sum(float(field) * 60**exponent for exponent, field in enumerate(fields)), "s")
    if not re.fullmatch(_DECIMAL_NUMBER, digits) or _is_partial_number(quantity):
        advice = "use a decimal point (set LC_ALL=C)" if "," in digits else "print one plain number"
        raise OutputParseError(f"{quote_output(digits)} is ambiguous in {quote_output(line)}. Make it {advice}.")

    unit = _select_unit(quantity)
    if unit in ("m", "K", "M", "G", "T"):
        meanings = "minutes or thousandths" if unit == "m" else "a power of 1000 or of 1024"
        raise OutputParseError(
            f"the suffix {unit} in {quote_output(line)} may mean {meanings}. Make it print the number in full."
        )
    value = float(re.sub(r"[,_'\u00a0]", "", digits) or "nan") * _MULTIPLIERS.get(unit, 1)
    if not math.isfinite(value):
        raise OutputParseError(f"its value is not finite: {quote_output(line)}.")
    return ParsedMetric(value, "" if unit in _MULTIPLIERS else unit)


def get_quantity_end(quantity: QuantityMatch) -> int:
    """Return the index at which `quantity` ends, excluding a following word that is not a known unit."""
    if quantity["next_word"] and not find_unit_definition(quantity["next_word"]):
        return quantity.end("suffix")
    return quantity.end()


def _select_unit(quantity: QuantityMatch) -> str:
    """Return the number's suffix, or else the first following word that is a unit, a rate or a multiplier."""
    if quantity["suffix"]:
        return quantity["suffix"]
    for word in (quantity["next_word"] or "", quantity["uncertainty_unit"] or ""):
        if find_unit_definition(word) or "/" in word or word in _MULTIPLIERS or word in ("K", "M", "G"):
            return word
    return ""


def _is_partial_number(quantity: QuantityMatch) -> bool:
    """Return whether the value continues after the matched digits, as in `1 234`, `1.5 x 10^3` and `1s 500ms`."""
    following_text = quantity.string[quantity.end("digits") :][:40]
    if re.match(r" ?[x*\u00d7] ?10\b", following_text):
        return True
    if re.match(r" \d{3}(?!\d)", following_text) and "." not in (quantity["digits"] or ""):
        return True
    unit_pair = re.match(r" ?(\w+),? [\d.]+ ?(\w+)", following_text)
    if not unit_pair:
        return False
    first_unit, second_unit = map(find_unit_definition, unit_pair.groups())
    if first_unit is None or second_unit is None:
        return False
    return first_unit.dimension is second_unit.dimension and first_unit.scale > second_unit.scale
