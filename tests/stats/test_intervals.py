"""Tests of the total gain, and of the interval estimates against scipy."""

import random
from statistics import median

import pytest
from scipy import stats
from stats_support import SimulatedMetric, count_runs, create_gaussian_noise, draw_normal_values

from keeploop.model.samples import SamplingMode
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.intervals import estimate_location, measure_gain


def measure_exact_gain(metric):
    return measure_gain(metric, ComparisonConfig(-1, 80, True, SamplingMode.THOROUGH), 100, random.Random(0))


@pytest.mark.parametrize("affordable_runs", [0, 12, 40])
@pytest.mark.parametrize(
    ("before", "after", "add_noise"),
    [
        (100, 70, lambda value, rng, seed: value * rng.choice([1] * 9 + [2]) * rng.lognormvariate(0, 0.03)),
        (-50, -60, create_gaussian_noise(2)),
        (10, -5, create_gaussian_noise(1)),
        (20, 15.5, lambda value, rng, seed: round(rng.gauss(value, 0.4))),
    ],
)
def test_gain_interval_covers_the_true_gain(before, after, add_noise, affordable_runs):
    config = ComparisonConfig(-1, after, False, SamplingMode.THOROUGH)
    true_gain_pct = 100 * (before - after) / abs(before)

    gains = [
        measure_gain(SimulatedMetric(before, after, add_noise, seed), config, affordable_runs, random.Random(seed))
        for seed in range(300)
    ]

    covering_gains = [gain for gain in gains if gain.interval_pct[0] <= true_gain_pct <= gain.interval_pct[1]]
    assert len(covering_gains) >= 0.92 * len(gains)
    assert all(gain.gain_pct == pytest.approx(100 * (gain.before - gain.after) / abs(gain.before)) for gain in gains)
    assert median(map(count_runs, gains)) == max(6, affordable_runs)


@pytest.mark.parametrize(("uses_blocks", "expected_pairs"), [(False, 33), (True, 34)])
def test_gain_takes_min_pairs_in_whole_blocks(uses_blocks, expected_pairs):
    metric = SimulatedMetric(100, 80, create_gaussian_noise(1))

    gain = measure_gain(metric, metric.create_config(uses_blocks=uses_blocks), 0, random.Random(0), min_pairs=33)

    assert count_runs(gain) == 2 * expected_pairs


def test_exact_gain_has_an_interval_of_zero_width():
    assert measure_exact_gain(SimulatedMetric(100, 80)).interval_pct == [20, 20]


def test_exact_gain_is_estimated_as_noisy_if_repeats_differ():
    lower_bound, upper_bound = measure_exact_gain(SimulatedMetric(100, 80, create_gaussian_noise(1))).interval_pct

    assert 18 < lower_bound < upper_bound < 22


def test_gain_from_zero_has_no_percentage():
    gain = measure_exact_gain(SimulatedMetric(0, -3))

    assert (gain.after, gain.gain_pct, gain.interval_pct) == (-3, None, None)


@pytest.mark.parametrize("count", [6, 7, 12, 30])
def test_signed_rank_interval_ends_where_wilcoxon_starts_to_reject(count):
    differences = draw_normal_values(count)

    def compute_p_value(shift):
        return stats.wilcoxon([difference - shift for difference in differences], method="exact").pvalue

    value, lower_bound, upper_bound = estimate_location(differences)

    assert compute_p_value(lower_bound - 1e-9) <= 0.05 < compute_p_value(lower_bound + 1e-9)
    assert compute_p_value(upper_bound + 1e-9) <= 0.05 < compute_p_value(upper_bound - 1e-9)
    assert compute_p_value(value + 1e-9) > 0.9


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_interval_of_few_pairs_matches_students_t(count):
    differences = draw_normal_values(count)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()

    estimate = estimate_location(differences)

    tolerance = 0.005 * (expected.high - expected.low)
    assert (estimate.lower_bound, estimate.upper_bound) == pytest.approx(tuple(expected), abs=tolerance)
