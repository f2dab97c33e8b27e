"""Tests of baseline sampling, the sampling mode and the forecast."""

import random
from statistics import fmean

import pytest
from stats_support import (
    SimulatedMetric,
    compute_outcome_rate,
    create_gaussian_noise,
    for_each_sampling_mode,
    run_comparisons,
)

from keeploop.model.samples import SamplingMode
from keeploop.stats.planning import choose_sampling_mode, compute_forecast, is_seed_sole_noise_source, sample_baseline

UNIT_NOISE = create_gaussian_noise(1)


def compute_forecasts(sampling):
    return [compute_forecast(SimulatedMetric(100, 100, UNIT_NOISE, seed).create_config(sampling)) for seed in range(50)]


@for_each_sampling_mode
def test_forecast_noise_matches_the_standard_deviation(sampling):
    assert fmean(forecast.noise_pct for forecast in compute_forecasts(sampling)) == pytest.approx(1, rel=0.15)


@for_each_sampling_mode
def test_forecast_detectable_gain_is_usually_kept_and_a_third_of_it_is_not(sampling):
    gain = fmean(forecast.detectable_pct for forecast in compute_forecasts(sampling))

    assert compute_outcome_rate(run_comparisons(100, 100 - gain, UNIT_NOISE, sampling=sampling)) >= 0.8
    assert compute_outcome_rate(run_comparisons(100, 100 - gain / 3, UNIT_NOISE, sampling=sampling)) < 0.5


@pytest.mark.parametrize(
    ("measure", "affordable_runs", "expected_runs"),
    [(lambda seed: seed, 0, 3), (lambda seed: seed, 99, 8), (lambda seed: 1, 99, 5)],
)
def test_baseline_takes_extra_runs_only_if_affordable(measure, affordable_runs, expected_runs):
    assert len(sample_baseline(measure, lambda: affordable_runs, random.Random(0))) == expected_runs


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        pytest.param(lambda rng, seed: seed, True, id="seeded"),
        pytest.param(lambda rng, seed: rng.random(), False, id="unseeded"),
        pytest.param(lambda rng, seed: 1, False, id="exact"),
        pytest.param(lambda rng, seed: rng.choice([1, 2, 3]), False, id="coarse"),
    ],
)
def test_baseline_shows_whether_the_seed_is_the_sole_noise_source(measure, expected):
    rng = random.Random(0)

    values = sample_baseline(lambda seed: measure(rng, seed), lambda: 99, rng)

    assert is_seed_sole_noise_source(values) is expected


@pytest.mark.parametrize(("budget_seconds", "expected"), [(180, SamplingMode.THOROUGH), (179, SamplingMode.FRUGAL)])
def test_sampling_mode_is_thorough_only_if_it_fits_the_budget(budget_seconds, expected):
    assert choose_sampling_mode(2, budget_seconds, 10) is expected
