"""Ranks candidates in few runs. Screening keeps nothing, so its errors cost runs and never cause a false keep."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from keeploop.model.samples import Samples, SamplingMode, Side
from keeploop.stats.comparison import RELATIVE_TOLERANCE, TIE_STANDARD_ERRORS, ComparisonOutcome
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.noise import NoiseEstimate
from keeploop.stats.sampling import MeasureSide, PairedSampler, compute_median, extract_pairs

MAX_PAIRS = {SamplingMode.THOROUGH: 5, SamplingMode.FRUGAL: 3}  # odd, so that one outlier does not move the median
MAX_INTERFERENCE_RATIO = 0.1  # the fraction by which concurrent runs may worsen a noisy metric
MAX_CONSECUTIVE_REJECTIONS = 3


class ScreeningResult(NamedTuple):
    """The result of screening one candidate."""

    outcome: ComparisonOutcome  # never INCONCLUSIVE
    gain: float  # in the metric's unit
    gain_pct: float | None  # None if the incumbent's value is zero
    samples: Samples


def screen_candidate(
    measure: MeasureSide, config: ComparisonConfig, reference_value: float, rng: random.Random
) -> ScreeningResult:
    """Compare a candidate with the incumbent in one slot.

    Args:
        measure: Runs one side once on a seed in that slot, and returns its value.
        config: The metric's properties and earlier samples.
        reference_value: The incumbent's value in that slot.
        rng: The source of seeds and run orders.
    """
    sampler = PairedSampler((Side.INCUMBENT, Side.CANDIDATE), measure, rng)
    samples = sampler.samples
    min_gain = config.compute_min_gain(reference_value)
    if config.is_exact:
        samples[Side.INCUMBENT].append(reference_value)
        sampler.measure_unpaired(Side.CANDIDATE)
        gain, standard_error = _compute_median_gain(samples, config.sign), 0.0
    else:
        standard_deviation = NoiseEstimate(config).paired
        for pair_count in range(1, MAX_PAIRS[config.sampling] + 1):
            sampler.measure_round()
            gain = _compute_median_gain(samples, config.sign)
            standard_error = standard_deviation / math.sqrt(pair_count)
            tolerance = standard_error if pair_count == 1 and config.sampling == SamplingMode.THOROUGH else 0
            if gain < min_gain - tolerance:
                break

    # The trial catches a false positive and nothing catches a false negative, so BETTER has the lower threshold.
    if gain > standard_error and gain >= min_gain * (1 - RELATIVE_TOLERANCE):
        outcome = ComparisonOutcome.BETTER
    elif gain < -TIE_STANDARD_ERRORS * standard_error:
        outcome = ComparisonOutcome.WORSE
    else:
        outcome = ComparisonOutcome.TIE
    magnitude = abs(compute_median(samples[Side.INCUMBENT]))
    return ScreeningResult(outcome, gain, 100 * gain / magnitude if magnitude else None, samples)


def compute_sort_key(gain: float | None, gain_pct: float | None) -> tuple[float, float]:
    """Return a key that sorts the best candidate first: by `gain_pct`, as slots may differ in speed, then by `gain`."""
    if gain_pct is None:
        gain_pct = math.inf if gain else 0  # a change from zero has no percentage
    return -gain_pct, -(gain or 0)


def should_stop_confirming(config: ComparisonConfig, consecutive_rejections: int) -> bool:
    """Return whether the remaining candidates are probably false positives, after `consecutive_rejections` trials."""
    return not config.is_exact and consecutive_rejections >= MAX_CONSECUTIVE_REJECTIONS


def has_interference(
    config: ComparisonConfig, concurrent_values: Sequence[float], isolated_values: Sequence[float]
) -> bool:
    """Return whether the incumbent's `concurrent_values` in a slot are worse than its `isolated_values`.

    For an exact metric, any difference counts.
    """
    if config.is_exact:
        return set(concurrent_values) != set(isolated_values)
    isolated_level = compute_median(isolated_values)
    loss = config.sign * (isolated_level - compute_median(concurrent_values))
    noise_threshold = 2 * NoiseEstimate(config).unpaired / math.sqrt(len(isolated_values))
    return loss > max(MAX_INTERFERENCE_RATIO * abs(isolated_level), noise_threshold)


def _compute_median_gain(samples: Samples, sign: int) -> float:
    gains = [sign * (candidate - incumbent) for incumbent, candidate in extract_pairs(samples)]
    return compute_median(gains) + 0.0  # adding 0.0 turns -0.0 into 0.0
