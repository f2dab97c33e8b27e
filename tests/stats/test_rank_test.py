"""Tests of the rank test's p-value, against scipy, and of its error bound, by enumeration."""

import random
from collections import Counter

import pytest
from scipy import stats
from stats_support import draw_normal_values

from keeploop.model.samples import SamplingMode, Side
from keeploop.stats import rank_test
from keeploop.stats.config import MAX_RECENT_VALUES, ComparisonConfig
from keeploop.stats.noise import NoiseEstimate
from keeploop.stats.sampling import SideSampler


def insert_run(side, probabilities):
    """Add a run of `side` to each ranking: a string of "i" (incumbent) and "c" (candidate), lowest first.

    With no gain, a new run is equally likely to have any rank, for any noise distribution.
    """
    new_probabilities = Counter()
    for ranking, probability in probabilities.items():
        for index in range(len(ranking) + 1):
            new_probabilities[ranking[:index] + side + ranking[index:]] += probability / (len(ranking) + 1)
    return new_probabilities


def filter_by_p_value(lower_bound, upper_bound, probabilities):
    """Return the rankings whose p-value is above `lower_bound` and at most `upper_bound`."""
    selected = Counter()
    for ranking, probability in probabilities.items():
        incumbent_ranks = [rank for rank, side in enumerate(ranking) if side == "i"]
        candidate_ranks = [rank for rank, side in enumerate(ranking) if side == "c"]
        if lower_bound < rank_test.compute_p_value(incumbent_ranks, candidate_ranks) <= upper_bound:
            selected[ranking] = probability
    return selected


@pytest.mark.parametrize(("incumbent_count", "candidate_count"), [(3, 1), (4, 4), (8, 3), (13, 8)])
def test_p_value_matches_mann_whitney(incumbent_count, candidate_count):
    for seed in range(5):
        incumbent_scores = draw_normal_values(incumbent_count, seed)
        candidate_scores = [value + seed / 2 for value in draw_normal_values(candidate_count, -seed - 1)]
        expected = stats.mannwhitneyu(candidate_scores, incumbent_scores, alternative="greater", method="exact")

        assert rank_test.compute_p_value(incumbent_scores, candidate_scores) == pytest.approx(expected.pvalue)


def test_p_value_counts_ties_against_the_candidate():
    assert rank_test.compute_p_value([1, 1, 1], [1, 1, 1]) == 1


@pytest.mark.parametrize("prior_count", range(rank_test.MIN_PRIOR_SCORES, MAX_RECENT_VALUES + 1))
def test_false_keep_rate_of_ranks_alone_is_under_three_percent(prior_count):
    """Compute the exact probability, without the effect-size checks that also reject a no-op."""
    unpaired = insert_run("c", {"i" * prior_count: 1.0})
    paired = Counter()
    for _ in range(1, rank_test.MAX_UNPAIRED_RUNS):
        unpaired = insert_run("c", unpaired)
        paired += filter_by_p_value(0, rank_test.START_PAIRING_P_VALUE, unpaired)
        unpaired = filter_by_p_value(rank_test.START_PAIRING_P_VALUE, rank_test.UNPAIRED_FUTILITY_P_VALUE, unpaired)
    paired += unpaired
    false_keep_rate = 0.0
    for _ in range(rank_test.MAX_PAIRS):
        paired = insert_run("c", insert_run("i", paired))
        false_keep_rate += filter_by_p_value(0, rank_test.SIGNIFICANT_P_VALUE, paired).total()
        paired = filter_by_p_value(rank_test.SIGNIFICANT_P_VALUE, rank_test.PAIRED_FUTILITY_P_VALUE, paired)

    assert 0.02 < false_keep_rate < 0.03


def test_false_keep_rate_of_the_implementation_matches_the_enumeration(monkeypatch):
    monkeypatch.setattr(rank_test, "_is_gain_current", lambda *_: True)
    rng = random.Random(0)
    config = ComparisonConfig(1, 0, False, SamplingMode.FRUGAL)
    keep_count, trial_count = 0, 20_000
    for _ in range(trial_count):
        sampler = SideSampler(lambda side, seed: rng.paretovariate(1), config, rng)
        sampler.measure_unpaired(Side.CANDIDATE)
        prior_scores = [rng.paretovariate(1) for _ in range(5)]
        if rank_test.run_rank_test(sampler, prior_scores, NoiseEstimate(config), min_gain=0):
            keep_count += 1

    assert stats.binomtest(keep_count, trial_count, 0.0294).pvalue > 0.01
