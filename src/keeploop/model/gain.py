"""The result of measuring a total gain."""

from typing import NamedTuple

from keeploop.model.samples import Samples


class GainEstimate(NamedTuple):
    """A gain estimated from fresh pairs. A positive gain is an improvement, whatever the metric's direction."""

    before: float
    after: float  # `before`, moved by the gain that the pairs show
    gain_pct: float | None  # None if `before` is zero
    interval_pct: list[float] | None  # the 95% interval of `gain_pct`
    samples: Samples
