"""The sides of a comparison, and the values measured on them. Enum values are journal format 1."""

from enum import StrEnum


class Side(StrEnum):
    """Which version of the code a run measures."""

    INCUMBENT = "incumbent"
    CANDIDATE = "candidate"


class SamplingMode(StrEnum):
    """How many runs a verdict may cost."""

    THOROUGH = "thorough"
    FRUGAL = "frugal"


type Samples = dict[Side, list[float]]  # in the order of measurement
