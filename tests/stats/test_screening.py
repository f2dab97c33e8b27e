"""Tests of screening and of interference detection."""

import random

import pytest

from keeploop.model.samples import SamplingMode, Side
from keeploop.stats.comparison import ComparisonOutcome
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.screening import has_interference, screen_candidate


@pytest.fixture
def noisy_config():
    config = ComparisonConfig(-1, 100, False, SamplingMode.THOROUGH)
    config.record_samples({Side.INCUMBENT: [100, 102, 99, 101, 98, 100]})
    return config


@pytest.mark.parametrize(
    ("factor", "expected_outcome", "expected_gain_pct"),
    [(0.9, ComparisonOutcome.BETTER, 10), (1, ComparisonOutcome.TIE, 0), (1.1, ComparisonOutcome.WORSE, -10)],
)
def test_screening_is_independent_of_slot_speed_and_seed(noisy_config, factor, expected_outcome, expected_gain_pct):
    def measure_side(side, seed):
        return (300 + seed % 100) * (1 if side is Side.INCUMBENT else factor)

    result = screen_candidate(measure_side, noisy_config, 300, random.Random(1))

    assert (result.outcome, round(result.gain_pct)) == (expected_outcome, expected_gain_pct)


@pytest.mark.parametrize(
    ("concurrent_values", "expected"), [([130, 100, 135], True), ([105, 190, 104], False), ([70, 71, 72], False)]
)
def test_interference_requires_a_clearly_worse_median(noisy_config, concurrent_values, expected):
    assert has_interference(noisy_config, concurrent_values, [100, 101, 99]) is expected
