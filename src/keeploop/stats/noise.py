"""Outlier-resistant estimates of a metric's level and run-to-run variation."""

import math
from itertools import pairwise

from keeploop.model.samples import Samples, Side
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.sampling import compute_median, extract_pairs

SUFFICIENT_DIFFERENCE_COUNT = 60  # older trials are ignored once the estimate has this many differences


def clip_value(value: float, lower_bound: float, upper_bound: float) -> float:
    """Return the number between `lower_bound` and `upper_bound` that is nearest to `value`."""
    return max(lower_bound, min(upper_bound, value))


def estimate_standard_deviation(absolute_differences: list[float]) -> float:
    """Estimate the standard deviation of differences from their magnitudes, with outliers winsorized. 0 if empty."""
    if not absolute_differences:
        return 0.0
    limit = 3 * compute_median(absolute_differences) or math.inf  # with a coarse timer, the median is often 0
    winsorized_sum = sum(min(difference, limit) for difference in absolute_differences)
    return 1.28 * winsorized_sum / len(absolute_differences)


def compute_winsorized_mean(values: list[float], standard_deviation: float) -> float:
    """Return the mean of `values`, each clipped to within 1.5 times `standard_deviation` of their median."""
    median, limit = compute_median(values), 1.5 * standard_deviation
    return median + sum(clip_value(value - median, -limit, limit) for value in values) / len(values)


class NoiseEstimate:
    """Standard deviations of the difference between two runs, in the metric's unit, from `config.history`.

    Attributes:
        unpaired: For any two consecutive runs.
        paired: For two runs on one seed. Far below `unpaired` if `is_seed_dominated`, otherwise equal to it.
        is_seed_dominated: Whether the seed causes most of the variation.
        difference_count: The number of differences that `unpaired` is based on.
    """

    unpaired: float
    paired: float
    is_seed_dominated: bool
    difference_count: int

    def __init__(self, config: ComparisonConfig) -> None:
        self._unpaired_differences: list[float] = []
        self._paired_differences: list[float] = []
        for samples in reversed(config.history):
            if len(self._unpaired_differences) >= SUFFICIENT_DIFFERENCE_COUNT:
                break
            if samples.get(Side.INCUMBENT):
                scale = _compute_scale_factor(samples[Side.INCUMBENT], config.best_value)
                self._unpaired_differences += [scale * size for size in _compute_unpaired_differences(samples)]
                self._paired_differences += [scale * size for size in _compute_paired_differences(samples)]
        self.update_from_samples({})

    def update_from_samples(self, samples: Samples) -> None:
        """Recompute the estimates from the history and `samples`, which are all those of the current trial."""
        unpaired_differences = _compute_unpaired_differences(samples) + self._unpaired_differences
        paired_differences = _compute_paired_differences(samples) + self._paired_differences
        self.difference_count = len(unpaired_differences)
        self.unpaired = estimate_standard_deviation(unpaired_differences)
        paired = estimate_standard_deviation(paired_differences)
        # A few pairs can agree by chance, so the fewer there are, the lower their deviation must be.
        max_ratio = min(0.5, (len(paired_differences) / 10) ** 2)
        self.is_seed_dominated = paired < self.unpaired * max_ratio
        self.paired = paired if self.is_seed_dominated else self.unpaired


def _compute_unpaired_differences(samples: Samples) -> list[float]:
    """Return the absolute differences between consecutive runs of each side, in which the edit's effect cancels."""
    return [abs(current - previous) for side in Side for previous, current in pairwise(samples.get(side, []))]


def _compute_paired_differences(samples: Samples) -> list[float]:
    """Return the absolute changes from one pair's difference to the next, in which the edit's effect cancels."""
    differences = [candidate - incumbent for incumbent, candidate in extract_pairs(samples)]
    if len(differences) == 1:
        return [abs(differences[0])]  # includes the edit's effect, so it overestimates the noise
    return [abs(current - previous) / math.sqrt(2) for previous, current in pairwise(differences)]


def _compute_scale_factor(values: list[float], current_level: float) -> float:
    """Return the factor that converts the noise of `values` to `current_level`.

    The noise of a time or a size is proportional to its level. A score near zero has no such ratio, and gives 1.
    """
    level = compute_median(values)
    is_far_from_zero = max(values) - min(values) < abs(level)
    return current_level / level if is_far_from_zero and 0.1 < current_level / level < 10 else 1.0
