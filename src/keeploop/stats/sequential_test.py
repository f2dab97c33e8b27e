"""The sequential paired test: multiply one e-value per pair into a test martingale, and accept at a threshold.

The order within a pair is random, so if the edit has no effect, each e-value has expectation 1 for any noise
distribution. A nonnegative martingale that starts at 1 ever reaches K with probability at most 1/K (Ville's
inequality). docs/verdicts.md has the argument. The constants here affect only the test's power, never that bound.

All values are scores: higher is better.
"""

import math
from typing import NamedTuple

from keeploop.stats.noise import NoiseEstimate, clip_value
from keeploop.stats.sampling import compute_median

# In units of paired noise, except CLIP_RADIUS, which is in units of unpaired noise.
TARGET_EFFECT_SIZE = 1.3  # the gain that the test is tuned to detect
CLIP_RADIUS = 1.1
DIFFERENCE_SCALE = 0.6

# Log-likelihood ratios of no gain to the target gain.
FUTILITY_THRESHOLD = 2.6
MIN_PAIR_LOG_LIKELIHOOD_RATIO, MAX_PAIR_LOG_LIKELIHOOD_RATIO = -2.5, 2.0

LEVEL_WINDOW_RUNS = 7  # a side's level is the median of this many runs
MAX_PRIOR_SCORES = 4
OPTIMISTIC_E_VALUE = 1.9  # about the most that one pair contributes
INTERVAL_THRESHOLD = 40  # 2.5% at each end
BISECTION_STEPS = 10


class EValueFunction(NamedTuple):
    """The parameters of one pair's e-value, which must not depend on that pair."""

    center: float
    clip_radius: float  # scores are clipped to this distance from `center`, which limits an outlier's influence
    scale: float  # a difference of this size gives three quarters of `weight`
    weight: float  # the e-value is within this distance of 1

    def compute_e_value(self, incumbent_score: float, candidate_score: float) -> float:
        """Return the pair's e-value. Swapping the scores turns 1 + x into 1 - x; it rises with `candidate_score`."""
        lower_bound, upper_bound = self.center - self.clip_radius, self.center + self.clip_radius
        clipped_candidate = clip_value(candidate_score, lower_bound, upper_bound)
        difference = clipped_candidate - clip_value(incumbent_score, lower_bound, upper_bound)
        if not difference:
            return 1.0
        statistic = math.tanh(difference / self.scale) if self.scale else math.copysign(1, difference)
        return 1 + self.weight * statistic


class SequentialPairedTest:
    """Tests whether the candidate's score is above the incumbent's, one pair at a time.

    Args:
        noise: The noise estimate, which the caller updates after each pair.
        prior_scores: The incumbent's scores from before the trial.
        threshold: The martingale value at which the result is significant: 1 / the false positive rate.
        resolution: The divisor of the target effect size. 2 detects half the gain in about four times the pairs.
    """

    def __init__(
        self, noise: NoiseEstimate, prior_scores: list[float], threshold: float, resolution: float = 1.0
    ) -> None:
        self.noise = noise
        self.threshold = threshold
        self.martingale_value = 1.0
        self._effect_size = TARGET_EFFECT_SIZE / resolution
        self._weight_divisor = resolution**0.6  # a smaller gain loses more pairs, so its optimal weight is lower
        self._incumbent_scores = prior_scores[-MAX_PRIOR_SCORES:]
        self._candidate_scores: list[float] = []
        self._paired_differences: list[float] = []
        self._level_differences: list[float] = []  # each candidate score minus the incumbent's level
        self._interval_terms: list[tuple[EValueFunction, float, float]] = []

    @property
    def is_significant(self) -> bool:
        """Whether the martingale has reached `threshold`."""
        return self.martingale_value >= self.threshold

    def add_pair(self, incumbent_score: float, candidate_score: float) -> None:
        """Multiply the martingale by the e-value of one pair. Call this before updating `noise` with that pair."""
        incumbent_level = _compute_level(self._incumbent_scores) if self._incumbent_scores else 0.0
        function = self._build_e_value_function(incumbent_level)
        self.martingale_value *= function.compute_e_value(incumbent_score, candidate_score)

        self._incumbent_scores.append(incumbent_score)
        self._candidate_scores.append(candidate_score)
        self._paired_differences.append(candidate_score - incumbent_score)
        self._level_differences.append(candidate_score - _compute_level(self._incumbent_scores))
        interval_function = function._replace(center=incumbent_level, clip_radius=2.2 * function.clip_radius)
        self._interval_terms.append((interval_function, incumbent_score, candidate_score))

    def should_stop_for_futility(self, remaining_pairs: int) -> bool:
        """Return whether significance is unlikely within `remaining_pairs`.

        Stopping can only prevent a keep, so this may assume a noise model without affecting the error bound.
        """
        if self.martingale_value * OPTIMISTIC_E_VALUE**remaining_pairs < self.threshold:
            return True
        paired_ratio = self._compute_log_likelihood_ratio(self._paired_differences)
        if self.noise.is_seed_dominated:
            return paired_ratio > FUTILITY_THRESHOLD
        # The incumbent's level varies less than one run of it, but only the pairs are certain to be current.
        return paired_ratio > 0 and self._compute_log_likelihood_ratio(self._level_differences) > FUTILITY_THRESHOLD

    def compute_interval(self) -> tuple[float, float] | None:
        """Return the 95% interval of the difference, valid at any stopping time, or None if the pairs give none."""
        lower_bound, upper_bound = self._find_bound(1), self._find_bound(-1)
        if lower_bound is None or upper_bound is None or lower_bound > upper_bound:
            return None
        if self.is_significant:
            lower_bound = max(lower_bound, 0.0)
        return lower_bound, upper_bound

    def _build_e_value_function(self, incumbent_level: float) -> EValueFunction:
        noise = self.noise
        if self._candidate_scores:
            candidate_level = _compute_level(self._candidate_scores)
        else:
            candidate_level = incumbent_level + self._effect_size * noise.paired
        can_clip = self._incumbent_scores and noise.unpaired and not noise.is_seed_dominated
        return EValueFunction(
            center=(incumbent_level + candidate_level) / 2,
            clip_radius=CLIP_RADIUS * noise.unpaired if can_clip else math.inf,
            scale=DIFFERENCE_SCALE * noise.paired,
            weight=(0.97 - 0.4 / (1 + noise.difference_count)) / self._weight_divisor,
        )

    def _compute_log_likelihood_ratio(self, differences: list[float]) -> float:
        """Return the log-likelihood ratio of no gain to the target gain, with each pair's contribution clipped."""
        standard_deviation, effect_size = self.noise.paired, self._effect_size

        def compute_pair_ratio(difference: float) -> float:
            if not standard_deviation:
                return MIN_PAIR_LOG_LIKELIHOOD_RATIO if difference > 0 else MAX_PAIR_LOG_LIKELIHOOD_RATIO
            ratio = 1.5 * effect_size * (effect_size / 2 - difference / standard_deviation)
            return clip_value(ratio, MIN_PAIR_LOG_LIKELIHOOD_RATIO, MAX_PAIR_LOG_LIKELIHOOD_RATIO)

        return sum(map(compute_pair_ratio, differences))

    def _find_bound(self, direction: int) -> float | None:
        """Bisect for the lower bound if `direction` is 1, or the upper if -1. None if no difference is rejected."""

        def is_rejected(difference: float) -> bool:
            e_values = (
                1 + direction * (function.compute_e_value(incumbent_score, candidate_score - difference) - 1)
                for function, incumbent_score, candidate_score in self._interval_terms
            )
            return math.prod(e_values) >= INTERVAL_THRESHOLD

        minimum, maximum = min(self._paired_differences), max(self._paired_differences)
        padding = maximum - minimum + 3 * self.noise.paired
        search_start, search_end = minimum - padding, maximum + padding
        rejected, accepted = (search_start, search_end) if direction > 0 else (search_end, search_start)
        if not is_rejected(rejected):
            return None
        for _ in range(BISECTION_STEPS):
            midpoint = (accepted + rejected) / 2
            if is_rejected(midpoint):
                rejected = midpoint
            else:
                accepted = midpoint
        return rejected


def _compute_level(scores: list[float]) -> float:
    return compute_median(scores[-LEVEL_WINDOW_RUNS:])
