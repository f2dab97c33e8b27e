"""Units of measurement and conversion between them."""

import math
from enum import StrEnum
from typing import NamedTuple

from keeploop.errors import OutputParseError

# The units in which a wall-clock metric can be reported.
UNITS_PER_SECOND = {"ns": 1e9, "us": 1e6, "µs": 1e6, "ms": 1e3, "s": 1.0, "min": 1 / 60}


class ParsedMetric(NamedTuple):
    """A value and its unit, as printed or as converted to. `unit` is empty for a bare number."""

    value: float
    unit: str


class Dimension(StrEnum):
    """What a unit measures. Only units of one dimension can be converted to each other."""

    TIME = "time"
    SIZE = "size"
    PERCENTAGE = "percentage"
    OPERATIONS = "ops"
    ELEMENTS = "elem"


class UnitDefinition(NamedTuple):
    """A unit's dimension, and its size in the base unit of that dimension."""

    dimension: Dimension
    scale: float


# Each key is a space-separated list of spellings.
_NANOSECONDS_PER_UNIT: dict[str, float] = {
    "ps": 1e-3,
    "ns nsec nanosecond": 1,
    "us \u00b5s \u03bcs usec microsecond": 1e3,
    "ms msec millisecond": 1e6,
    "s sec second": 1e9,
    "min minute": 6e10,
    "h hr hrs hour": 36e11,
    "day": 864e11,
}
_BYTES_PER_UNIT: dict[str, float] = {
    "B byte": 1,
    "kB KB kb kilobyte": 1e3,
    "MB mb megabyte": 1e6,
    "GB gb gigabyte": 1e9,
    "TB": 1e12,
    "KiB kiB kbyte": 2**10,
    "MiB": 2**20,
    "GiB": 2**30,
    "TiB": 2**40,
}
_SI_PREFIX_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_COUNT_DIMENSIONS = (Dimension.OPERATIONS, Dimension.ELEMENTS)
_MAX_SYMBOL_LENGTH = 2  # a longer spelling is a word, which has a plural and is case-insensitive


def _build_unit_table() -> dict[str, UnitDefinition]:
    table = {"%": UnitDefinition(Dimension.PERCENTAGE, 1)}
    for dimension, scales in ((Dimension.TIME, _NANOSECONDS_PER_UNIT), (Dimension.SIZE, _BYTES_PER_UNIT)):
        for spellings, scale in scales.items():
            for spelling in spellings.split():
                table[spelling] = UnitDefinition(dimension, scale)
                if len(spelling) > _MAX_SYMBOL_LENGTH:
                    table[f"{spelling}s"] = table[spelling]
    for dimension in _COUNT_DIMENSIONS:
        for prefix, scale in {"": 1.0, **_SI_PREFIX_SCALES}.items():
            table[prefix + dimension] = UnitDefinition(dimension, scale)
    return table


_UNITS_BY_SPELLING = _build_unit_table()


def find_unit_definition(unit: str) -> UnitDefinition | None:
    """Return the definition of `unit`, or of its numerator if it is a rate. None if the unit is unknown."""
    numerator = unit.partition("/")[0]
    definition = _UNITS_BY_SPELLING.get(numerator)
    if definition is None and len(numerator) > _MAX_SYMBOL_LENGTH:
        return _UNITS_BY_SPELLING.get(numerator.lower())
    return definition


def convert_unit(metric: ParsedMetric, target_unit: str) -> ParsedMetric:
    """Return `metric` in `target_unit`, or unchanged if it has no unit or `target_unit` is only a label.

    Raises:
        OutputParseError: The units are incompatible, or the converted value is not finite.
    """
    source, target = find_unit_definition(metric.unit), find_unit_definition(target_unit)
    source_denominator, target_denominator = metric.unit.partition("/")[2], target_unit.partition("/")[2]
    source_period, target_period = find_unit_definition(source_denominator), find_unit_definition(target_denominator)
    is_time = source is not None and source.dimension is Dimension.TIME
    is_inverted_rate = is_time and source_denominator and target_period  # a progress bar switches `it/s` to `s/it`
    if not metric.unit or not (target or is_inverted_rate):
        return metric

    has_si_prefix = metric.unit[0] in _SI_PREFIX_SCALES
    if source is None and target and target.dimension in _COUNT_DIMENSIONS and not has_si_prefix:
        source = UnitDefinition(target.dimension, 1)  # any counted item is an operation
    are_both_rates = source_denominator and target_denominator
    has_incompatible_periods = are_both_rates and (source_period is None) != (target_period is None)
    printed_quantity = f"{metric.value:g} {metric.unit}"
    if source is None or target is None or source.dimension is not target.dimension or has_incompatible_periods:
        raise OutputParseError(f"it printed {printed_quantity}, which cannot be converted to {target_unit}.")

    period_ratio = target_period.scale / source_period.scale if source_period and target_period else 1
    value = metric.value * source.scale / target.scale * period_ratio
    if not math.isfinite(value):
        raise OutputParseError(f"it printed {printed_quantity}, which is not finite in {target_unit}.")
    if metric.unit == target_unit:
        return metric
    return ParsedMetric(float(f"{value:.15g}"), target_unit)  # rounded, so that 1.02 s equals 1020 ms
