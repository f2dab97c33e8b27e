"""The sequential sign-flip test of rubric mode."""

import itertools
import random

import pytest

from keeploop.model.samples import SamplingMode
from keeploop.stats.comparison import FALSE_KEEP_RATE, ComparisonOutcome
from keeploop.stats.permutation_test import SIGNIFICANCE_LEVELS, compute_interval, decide_outcome


def run_sequential_test(differences, sampling=SamplingMode.FRUGAL, is_pruning=False):
    """Add three of `differences` at a time, and return the outcome and the number of pairs used."""
    for pair_count in itertools.count(3, 3):
        if outcome := decide_outcome(differences[:pair_count], sum(differences[:pair_count]), sampling, is_pruning):
            return outcome, pair_count


def list_sign_assignments(magnitudes):
    return list(itertools.product(*((magnitude, -magnitude) for magnitude in magnitudes)))


@pytest.mark.parametrize(
    ("differences", "sampling", "expected"),
    [
        ([-0.1] * 12, SamplingMode.FRUGAL, ("worse", 3)),
        ([0.0] * 12, SamplingMode.FRUGAL, ("tie", 3)),
        ([0.1] * 12, SamplingMode.FRUGAL, ("better", 6)),
        ([0.1] * 12, SamplingMode.THOROUGH, ("better", 9)),
        ([0.2, -0.01, *[0.2] * 10], SamplingMode.FRUGAL, ("better", 9)),
        ([0.3, -0.1, -0.1] * 4, SamplingMode.FRUGAL, ("inconclusive", 6)),
    ],
)
def test_outcome_needs_three_pairs_for_a_loss_and_at_least_six_for_a_gain(differences, sampling, expected):
    assert run_sequential_test(differences, sampling) == expected


def test_pruning_requires_no_observed_loss_and_a_rejected_margin():
    assert run_sequential_test([0.0] * 12, is_pruning=True) == ("better", 6)
    assert run_sequential_test([-0.01] * 12, is_pruning=True) == ("worse", 3)
    assert run_sequential_test([0.5, -0.2, -0.2] * 4, is_pruning=True)[0] == "inconclusive"


@pytest.mark.parametrize("sampling", SamplingMode)
def test_significance_levels_sum_to_at_most_the_false_keep_rate(sampling):
    assert sum(SIGNIFICANCE_LEVELS[sampling].values()) <= FALSE_KEEP_RATE[sampling]


@pytest.mark.parametrize("seed", range(3))
def test_false_keep_rate_holds_for_heavy_tailed_noise(seed):
    rng = random.Random(seed)
    assignments = list_sign_assignments([rng.paretovariate(1 + 4 * seed) for _ in range(9)])
    outcomes = [run_sequential_test(differences)[0] for differences in assignments]
    assert 0 < outcomes.count(ComparisonOutcome.BETTER) <= 0.03 * len(assignments)


def test_interval_has_95_percent_coverage():
    true_shift = 0.2
    assignments = list_sign_assignments([0.01, 0.02, 0.05, 0.07, 0.11, 0.3, 0.9])
    intervals = [compute_interval([true_shift + error for error in errors]) for errors in assignments]
    covering_count = sum(1 for lower_bound, upper_bound in intervals if lower_bound <= true_shift <= upper_bound)
    assert 0.95 * len(intervals) <= covering_count < len(intervals)


def test_interval_needs_six_pairs():
    assert compute_interval([0.1] * 5) is None
