"""Tests of the premises of the sequential test's error bound."""

import itertools
import math
import random
from statistics import fmean

import pytest
from stats_support import draw_normal_values

from keeploop.model.samples import SamplingMode, Side
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.noise import NoiseEstimate
from keeploop.stats.sequential_test import EValueFunction, SequentialPairedTest

TIMINGS = {
    "stationary": [100 + value for value in draw_normal_values(18)],
    "decreasing": [100 - 3 * index for index in range(18)],
    "alternating": [100, 130] * 9,
    "heavy tails": [100 * math.exp(3 * value) for value in draw_normal_values(18)],
}


def compute_martingale_value(pairs):
    """Return the martingale's value after `pairs`, stopped at a threshold of 100."""
    prior_scores = [99, 101, 100]
    config = ComparisonConfig(1, 100, False, SamplingMode.THOROUGH)
    config.record_samples({Side.INCUMBENT: prior_scores})
    noise = NoiseEstimate(config)
    paired_test = SequentialPairedTest(noise, prior_scores, threshold=100)
    samples = {Side.INCUMBENT: [], Side.CANDIDATE: []}
    for incumbent_score, candidate_score in pairs:
        if not paired_test.is_significant:
            paired_test.add_pair(incumbent_score, candidate_score)
        samples[Side.INCUMBENT].append(incumbent_score)
        samples[Side.CANDIDATE].append(candidate_score)
        noise.update_from_samples(samples)
    return paired_test.martingale_value


def test_e_value_is_positive_with_mean_one_and_at_most_one_for_a_regression():
    rng = random.Random(0)
    for _ in range(2000):
        compute_e_value = EValueFunction(
            center=rng.gauss(0, 2),
            clip_radius=rng.choice([0, 1, math.inf]),
            scale=rng.choice([0, 0.1, 3]),
            weight=0.97 * rng.random(),
        ).compute_e_value
        first, second, loss = rng.gauss(0, 3), rng.gauss(0, 3), rng.expovariate(1)

        assert compute_e_value(first, second) > 0
        assert compute_e_value(first, second) + compute_e_value(second, first) == pytest.approx(2)
        assert compute_e_value(first, second - loss) + compute_e_value(second, first - loss) <= 2 + 1e-12


@pytest.mark.parametrize("timings", TIMINGS.values(), ids=TIMINGS)
def test_martingale_has_mean_one_over_every_order_of_the_same_timings(timings):
    """The 1% bound rests on this. It fails if an e-value's parameters depend on the pair that it is for."""
    orders_by_pair = [(pair, pair[::-1]) for pair in itertools.batched(timings, 2, strict=True)]

    values = [compute_martingale_value(pairs) for pairs in itertools.product(*orders_by_pair)]

    assert fmean(values) == pytest.approx(1)
    assert len([value for value in values if value >= 100]) <= 0.01 * len(values)
