"""The frugal test: rank the candidate's runs among the incumbent's, including its latest from earlier trials.

Pairs alone need twelve runs to reach 3%. Ranks can do it in four, for stationary noise of any distribution.

All values are scores: higher is better. `prior_scores` are the incumbent's from before the trial.
"""

import math
from functools import cache

from keeploop.model.samples import Side
from keeploop.stats.noise import NoiseEstimate, compute_winsorized_mean
from keeploop.stats.sampling import SideSampler, compute_median

MIN_PRIOR_SCORES = 3
MAX_UNPAIRED_RUNS = 3
MAX_PAIRS = 4

# Over all the interim analyses that these allow, under 3% of no-ops are significant: a test enumerates the rankings.
UNPAIRED_FUTILITY_P_VALUE = 0.3
START_PAIRING_P_VALUE = 0.05
PAIRED_FUTILITY_P_VALUE = 0.1
SIGNIFICANT_P_VALUE = 0.016

# These only ever prevent a keep. All but the log-likelihood ratio are in units of noise.
TARGET_EFFECT_SIZE = 1.5
FUTILITY_LOG_LIKELIHOOD_RATIO = 1.2
MIN_CURRENT_DIFFERENCE = 0.9
LEVEL_SHIFT_THRESHOLD = 1.5


def compute_p_value(incumbent_scores: list[float], candidate_scores: list[float]) -> float:
    """Return the exact one-sided Mann-Whitney p-value for higher `candidate_scores`. A tie counts as an inversion."""
    inversion_count = sum(
        1 for candidate in candidate_scores for incumbent in incumbent_scores if candidate <= incumbent
    )
    incumbent_count, candidate_count = len(incumbent_scores), len(candidate_scores)
    ranking_count = math.comb(incumbent_count + candidate_count, candidate_count)
    return _count_rankings(incumbent_count, candidate_count, inversion_count) / ranking_count


@cache
def _count_rankings(incumbent_count: int, candidate_count: int, max_inversions: int) -> int:
    """Count the rankings with at most `max_inversions`, by recursion on which side has the top run."""
    if max_inversions < 0:
        return 0
    if not incumbent_count or not candidate_count:
        return 1
    with_incumbent_on_top = _count_rankings(incumbent_count - 1, candidate_count, max_inversions - candidate_count)
    with_candidate_on_top = _count_rankings(incumbent_count, candidate_count - 1, max_inversions)
    return with_incumbent_on_top + with_candidate_on_top


def is_first_score_futile(prior_scores: list[float], first_score: float, noise: NoiseEstimate) -> bool:
    """Return whether the candidate's `first_score` is clearly more likely with no gain than with the target gain."""
    if not noise.unpaired:
        return first_score <= compute_median(prior_scores)
    difference = (first_score - compute_winsorized_mean(prior_scores, noise.unpaired)) / noise.unpaired
    effect_size = TARGET_EFFECT_SIZE * noise.paired / noise.unpaired
    variance = (1 + 1 / len(prior_scores)) / 2
    return difference < -2 or effect_size * (effect_size / 2 - difference) > FUTILITY_LOG_LIKELIHOOD_RATIO * variance


def is_rank_test_applicable(prior_scores: list[float], noise: NoiseEstimate) -> bool:
    """Return whether unpaired runs can detect a gain. They cannot if the seed causes most of the noise."""
    return len(prior_scores) >= MIN_PRIOR_SCORES and noise.unpaired > 0 and not noise.is_seed_dominated


def run_rank_test(sampler: SideSampler, prior_scores: list[float], noise: NoiseEstimate, min_gain: float) -> bool:
    """Continue sampling after the candidate's first run, and return whether its gain significantly exceeds `min_gain`.

    Updates `noise` after each pair.
    """

    def get_candidate_scores() -> list[float]:
        return [score - min_gain for score in sampler.get_scores(Side.CANDIDATE)]

    # The incumbent already has runs, so at first another run of the candidate is more informative than a pair.
    for _ in range(1, MAX_UNPAIRED_RUNS):
        sampler.measure_unpaired(Side.CANDIDATE)
        p_value = compute_p_value(prior_scores, get_candidate_scores())
        if p_value > UNPAIRED_FUTILITY_P_VALUE:
            return False
        if p_value <= START_PAIRING_P_VALUE:
            break
    for pair_count in range(1, MAX_PAIRS + 1):
        sampler.measure_pair()
        noise.update_from_samples(sampler.samples)
        current_scores = sampler.get_scores(Side.INCUMBENT)[-pair_count:]
        candidate_scores = get_candidate_scores()
        p_value = compute_p_value(prior_scores + current_scores, candidate_scores)
        is_significant = p_value <= SIGNIFICANT_P_VALUE
        if is_significant and _is_gain_current(prior_scores, current_scores, candidate_scores, noise.unpaired):
            return True
        if p_value > PAIRED_FUTILITY_P_VALUE:
            break
    return False


def _is_gain_current(
    prior_scores: list[float], current_scores: list[float], candidate_scores: list[float], standard_deviation: float
) -> bool:
    """Return whether the gain holds against the incumbent's `current_scores`, measured in this trial.

    A machine that has become faster since `prior_scores` biases the ranks toward any candidate.
    """
    current_level = compute_winsorized_mean(current_scores, standard_deviation)
    level_shift = current_level - compute_winsorized_mean(prior_scores, standard_deviation)
    if level_shift > LEVEL_SHIFT_THRESHOLD * standard_deviation:
        return compute_p_value(current_scores, candidate_scores) <= SIGNIFICANT_P_VALUE
    difference = compute_winsorized_mean(candidate_scores, standard_deviation) - current_level
    return difference * math.sqrt(len(current_scores)) > MIN_CURRENT_DIFFERENCE * standard_deviation
