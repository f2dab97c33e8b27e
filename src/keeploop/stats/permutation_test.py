"""A sequential sign-flip permutation test, for paired scores where both the generator and the judge are noisy.

If an edit has no effect, the two results of a blind pair are exchangeable, so each difference is as likely positive
as negative. Every result here follows from that alone, for any noise distribution.
"""

import random
from collections.abc import Sequence

from keeploop.model.samples import SamplingMode
from keeploop.stats.comparison import ComparisonOutcome

# The largest significant p-value at each pair count. The levels of a mode sum to less than its FALSE_KEEP_RATE.
SIGNIFICANCE_LEVELS = {
    SamplingMode.FRUGAL: {6: 1 / 64, 9: 7 / 512},
    SamplingMode.THOROUGH: {9: 2 / 512, 12: 24 / 4096},
}
FUTILITY_P_VALUE = 0.2  # above this, further pairs would rarely end in a keep
FIRST_ANALYSIS_PAIRS = 3
FIRST_ANALYSIS_FUTILITY_P_VALUE = 0.5
PRUNING_MARGIN = 0.1  # the loss that the test must reject for a removal
MAX_ENUMERATED_PAIRS = 12  # with more pairs, the permutations are sampled


def decide_outcome(
    differences: Sequence[float], gain: float, sampling: SamplingMode, is_pruning: bool = False
) -> ComparisonOutcome | None:
    """Return the outcome of the pairs so far, or None if more pairs are needed.

    Args:
        differences: The candidate's score minus the incumbent's, for each pair.
        gain: The change in the composite score.
        sampling: Selects the pair counts and their significance levels.
        is_pruning: Whether the edit is a removal, which is BETTER if its loss is significantly under PRUNING_MARGIN.
    """
    if gain < 0:
        return ComparisonOutcome.WORSE
    if gain == 0 and not is_pruning:
        return ComparisonOutcome.TIE
    significance_levels, pair_count = SIGNIFICANCE_LEVELS[sampling], len(differences)
    margin = PRUNING_MARGIN if is_pruning else 0.0
    p_value = compute_p_value([difference + margin for difference in differences])
    if p_value <= significance_levels.get(pair_count, 0):
        return ComparisonOutcome.BETTER
    futility_p_value = FIRST_ANALYSIS_FUTILITY_P_VALUE if pair_count == FIRST_ANALYSIS_PAIRS else FUTILITY_P_VALUE
    if p_value <= futility_p_value and pair_count < max(significance_levels):
        return None
    return ComparisonOutcome.INCONCLUSIVE


def compute_p_value(differences: Sequence[float]) -> float:
    """Return the probability that random sign flips of `differences` give a sum at least as large as theirs."""
    subset_means = _compute_subset_means(differences)
    extreme_count = sum(1 for mean in subset_means if mean <= 1e-9)
    return (1 + extreme_count) / (1 + len(subset_means))


def compute_interval(differences: Sequence[float]) -> list[float] | None:
    """Return the bounds of the shifts of `differences` that the test does not reject at 95%. None under six pairs."""
    subset_means = sorted(_compute_subset_means(differences))
    tail_count = (1 + len(subset_means)) // 40  # 2.5% at each end
    return [subset_means[tail_count - 1], subset_means[-tail_count]] if tail_count else None


def _compute_subset_means(values: Sequence[float]) -> list[float]:
    """Return the means of nonempty subsets. Flipping a subset's signs raises the sum only if its mean is negative."""
    masks: Sequence[int] = range(1, 2 ** len(values))
    if len(values) > MAX_ENUMERATED_PAIRS:
        rng = random.Random(0)
        masks = [rng.randrange(1, 2 ** len(values)) for _ in range(2**MAX_ENUMERATED_PAIRS - 1)]
    subsets = ([value for index, value in enumerate(values) if mask >> index & 1] for mask in masks)
    return [sum(subset) / len(subset) for subset in subsets]
