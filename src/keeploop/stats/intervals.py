"""Fixed-sample estimates with 95% intervals, and the total gain from new pairs that no verdict was based on."""

import math
import random
from functools import cache
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import NamedTuple

from keeploop.model.gain import GainEstimate
from keeploop.model.samples import Samples, Side
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.sampling import MeasureSide, SideSampler, compute_median, extract_pairs

MIN_PAIRS = 3
MAX_PAIRS = 30
MIN_SIGNED_RANK_PAIRS = 6  # with fewer, even the whole range of the differences is not a 95% interval
TAIL_PROBABILITY = 0.025
MAX_LOG_RATIO = 700  # math.exp overflows above 709
INTEGRATION_STEPS = 4000


class IntervalEstimate(NamedTuple):
    """A point estimate and its 95% interval."""

    value: float
    lower_bound: float
    upper_bound: float


def measure_gain(
    measure: MeasureSide, config: ComparisonConfig, affordable_runs: int, rng: random.Random, min_pairs: int = 0
) -> GainEstimate:
    """Estimate the candidate's gain over the incumbent from a fixed number of new pairs.

    Args:
        measure: Runs one side once on a seed, and returns its value.
        config: The metric's properties. An exact metric takes two pairs, if they are equal.
        affordable_runs: How many runs are cheap. A noisy metric takes MIN_PAIRS pairs even if this is lower.
        rng: The source of seeds and run orders.
        min_pairs: The fewest pairs to take of a noisy metric. It overrides MAX_PAIRS.
    """
    sampler = SideSampler(measure, config, rng)
    samples = sampler.samples
    if config.is_exact:
        first_pair, second_pair = sampler.measure_pair(), sampler.measure_pair()
        if first_pair == second_pair:
            before, after = first_pair
            return _build_gain_estimate(config.sign, before, IntervalEstimate(after, after, after), samples)

    pair_count = max(MIN_PAIRS, min_pairs, min(affordable_runs // 2, MAX_PAIRS))
    if config.uses_blocks:
        pair_count += pair_count % 2
    sampler.measure_rounds(pair_count - sampler.round_count)
    # A few equal values of a coarse metric would give an interval of zero width.
    while sampler.round_count < MIN_SIGNED_RANK_PAIRS and all(len(set(values)) == 1 for values in samples.values()):
        sampler.measure_pair()

    before = compute_median(samples[Side.INCUMBENT])
    return _build_gain_estimate(config.sign, before, _estimate_candidate_value(before, samples), samples)


def _estimate_candidate_value(before: float, samples: Samples) -> IntervalEstimate:
    """Apply the change that the pairs in `samples` show to the incumbent's value, `before`."""
    pairs = extract_pairs(samples)
    # Times and sizes change by a factor. If a value is zero or the sign changes, only differences are defined.
    if all(value * before > 0 for pair in pairs for value in pair):
        log_ratios = estimate_location([math.log(candidate / incumbent) for incumbent, candidate in pairs])
        after, *bounds = (before * math.exp(min(log_ratio, MAX_LOG_RATIO)) for log_ratio in log_ratios)
    else:
        differences = estimate_location([candidate - incumbent for incumbent, candidate in pairs])
        after, *bounds = (before + difference for difference in differences)
    rounding_error = _detect_quantization_step(samples) / 2
    return IntervalEstimate(after, min(bounds) - rounding_error, max(bounds) + rounding_error)


def _build_gain_estimate(sign: int, before: float, after: IntervalEstimate, samples: Samples) -> GainEstimate:
    if not before:
        return GainEstimate(before, after.value, None, None, samples)
    # Adding 0.0 turns -0.0 into 0.0.
    gain_pct, *bounds_pct = (100 * sign * (value - before) / abs(before) + 0.0 for value in after)
    return GainEstimate(before, after.value, gain_pct, sorted(bounds_pct), samples)


def _detect_quantization_step(samples: Samples) -> float:
    """Return the step of a coarse metric, one whose values both vary and repeat, or 0 for any other."""
    gaps = [higher - lower for values in samples.values() for lower, higher in pairwise(sorted(values))]
    if 0 not in gaps:
        return 0.0
    return min((gap for gap in gaps if gap), default=0.0)


def estimate_location(differences: list[float]) -> IntervalEstimate:
    """Estimate the center of two or more paired `differences`: by signed ranks, or by Student's t if they are few."""
    if len(differences) >= MIN_SIGNED_RANK_PAIRS:
        return _estimate_pseudomedian(differences)
    return _estimate_mean(differences)


def _estimate_pseudomedian(differences: list[float]) -> IntervalEstimate:
    """Return the Hodges-Lehmann estimate and its exact interval. The random run order gives the symmetry it needs."""
    walsh_averages = sorted((first + second) / 2 for first, second in combinations_with_replacement(differences, 2))
    index = _compute_critical_rank_sum(len(differences))
    return IntervalEstimate(compute_median(walsh_averages), walsh_averages[index], walsh_averages[-1 - index])


@cache
def _compute_critical_rank_sum(pair_count: int) -> int:
    """Return the largest signed-rank sum whose cumulative null probability is at most TAIL_PROBABILITY."""
    subset_counts = [1] + [0] * (pair_count * (pair_count + 1) // 4)  # the subsets of ranks with each sum
    for rank in range(1, pair_count + 1):
        for rank_sum in range(len(subset_counts) - 1, rank - 1, -1):
            subset_counts[rank_sum] += subset_counts[rank_sum - rank]
    tail_size = sum(1 for count in accumulate(subset_counts) if count / 2**pair_count <= TAIL_PROBABILITY)
    return tail_size - 1


def _estimate_mean(differences: list[float]) -> IntervalEstimate:
    """Return the mean and its t interval."""
    count = len(differences)
    mean = sum(differences) / count
    standard_error = math.dist(differences, [mean] * count) / math.sqrt(count * (count - 1))
    half_width = standard_error * compute_t_quantile(count - 1)
    return IntervalEstimate(mean, mean - half_width, mean + half_width)


@cache
def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5% quantile of Student's t with `degrees_of_freedom`.

    With t = sqrt(degrees_of_freedom) * tan(angle), the angle's density is a power of its cosine, which is integrated.
    """
    angles = ((step + 0.5) * math.pi / 2 / INTEGRATION_STEPS for step in range(INTEGRATION_STEPS))
    densities = [math.cos(angle) ** (degrees_of_freedom - 1) for angle in angles]
    remaining_mass = (1 - 2 * TAIL_PROBABILITY) * sum(densities)
    step = 0
    while remaining_mass > densities[step]:
        remaining_mass -= densities[step]
        step += 1
    angle = (step + remaining_mass / densities[step]) * math.pi / 2 / INTEGRATION_STEPS
    return math.sqrt(degrees_of_freedom) * math.tan(angle)
