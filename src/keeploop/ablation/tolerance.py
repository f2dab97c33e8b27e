"""How far a worktree's measurement of the best source may be from the campaign's own."""

from statistics import median
from typing import NamedTuple

from keeploop.formatting import format_number
from keeploop.model.gain import GainEstimate
from keeploop.model.samples import Side
from keeploop.model.state import CampaignState

EXACT_RELATIVE_TOLERANCE = 0.001
DRIFT_RELATIVE_TOLERANCE = 0.25
MAX_INLIER_DEVIATIONS = 5  # median absolute deviations: about 3.4 standard deviations of normal noise


class Tolerance(NamedTuple):
    """The allowed difference, and how it was derived."""

    amount: float  # in the metric's unit
    reason: str


def compute_tolerance(state: CampaignState, final_gain: GainEstimate, tolerance_pct: float | None) -> Tolerance:
    """Return `tolerance_pct` of the best value, or by default a tolerance derived from `final_gain` and its noise."""
    best_value, gain = abs(final_gain.after), abs(final_gain.after - final_gain.before)
    if tolerance_pct is not None:
        return Tolerance(best_value * tolerance_pct / 100, f"{format_number(tolerance_pct)}%, as given by --tolerance")
    if state.is_exact:
        reason = "0.1% of the best or a tenth of the gain, whichever is less: another path moves some counts a little"
        return Tolerance(min(EXACT_RELATIVE_TOLERANCE * best_value, gain / 10), reason)
    samples = _remove_outliers(final_gain.samples.get(Side.CANDIDATE) or state.baseline.samples)
    noise_reason = "twice the range of the campaign's final samples, without outliers"
    noise_tolerance = Tolerance(2 * (max(samples) - min(samples)), noise_reason)
    drift_reason = "25% of the best or half the gain, whichever is less: drift"
    return max(noise_tolerance, Tolerance(min(DRIFT_RELATIVE_TOLERANCE * best_value, gain / 2), drift_reason))


def _remove_outliers(samples: list[float]) -> list[float]:
    """Return the `samples` near their median. The reference is a median too, which outliers do not move."""
    center = median(samples)
    max_deviation = MAX_INLIER_DEVIATIONS * median(abs(sample - center) for sample in samples)
    return [sample for sample in samples if abs(sample - center) <= max_deviation]
