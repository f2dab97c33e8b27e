"""Tests of the comparison of two sides, on simulated metrics."""

import itertools
import math
import random

import pytest
from stats_support import (
    SimulatedMetric,
    compute_outcome_rate,
    count_runs,
    create_gaussian_noise,
    for_each_sampling_mode,
    run_comparisons,
)

from keeploop.model.samples import SamplingMode, Side
from keeploop.stats.comparison import ComparisonOutcome, compare_sides
from keeploop.stats.config import ComparisonConfig

UNIT_NOISE = create_gaussian_noise(1)
NOISE_MODELS = {
    "heavy tails": lambda value, rng, seed: value + math.tan(math.pi * rng.random()),
    "bimodal": lambda value, rng, seed: value * rng.choice([1, 1, 1.5]) + rng.random(),
    "skewed": lambda value, rng, seed: value * rng.lognormvariate(0, 1),
    "integers": lambda value, rng, seed: round(rng.gauss(value, 0.6)),
}


def compare_scripted_values(
    incumbent_values, candidate_values, simplify=False, best_value=100, min_gain_pct=0, trials_since_incumbent_run=0
):
    """Compare an exact metric whose sides return the given values, and then repeat the last."""
    streams = {
        side: itertools.chain(values, itertools.repeat(values[-1]))
        for side, values in [(Side.INCUMBENT, incumbent_values), (Side.CANDIDATE, candidate_values)]
    }
    config = ComparisonConfig(-1, best_value, True, SamplingMode.THOROUGH, min_gain_pct)
    config.trials_since_incumbent_run = trials_since_incumbent_run
    return compare_sides(lambda side, seed: next(streams[side]), config, random.Random(0), simplify)


@pytest.mark.parametrize(
    ("best_value", "candidate_value", "options", "expected_outcome", "expected_runs"),
    [
        (100, 101, {}, ComparisonOutcome.WORSE, 1),
        (100, 100, {}, ComparisonOutcome.TIE, 1),
        (100, 99.999, {}, ComparisonOutcome.BETTER, 3),
        (0, -1, {}, ComparisonOutcome.BETTER, 3),
        (-5, 0, {}, ComparisonOutcome.WORSE, 1),
        (100, 96, {"min_gain_pct": 5}, ComparisonOutcome.TIE, 1),
        (0.3, 0.27, {"min_gain_pct": 10}, ComparisonOutcome.BETTER, 3),
        (100, 101, {"trials_since_incumbent_run": 10}, ComparisonOutcome.WORSE, 2),
    ],
)
def test_exact_metric_outcome_and_run_count(best_value, candidate_value, options, expected_outcome, expected_runs):
    result = compare_scripted_values([best_value], [candidate_value], best_value=best_value, **options)

    assert (result.outcome, count_runs(result)) == (expected_outcome, expected_runs)
    assert result.is_exact
    assert result.candidate_value == candidate_value


def test_exact_simplification_repeats_an_equal_value():
    result = compare_scripted_values([100], [100], simplify=True)

    assert (result.outcome, result.is_no_worse, count_runs(result)) == (ComparisonOutcome.TIE, True, 3)


def test_exact_simplification_rejects_any_loss():
    assert not compare_scripted_values([100], [100.001], simplify=True).is_no_worse


def test_exact_metric_shift_on_both_sides_is_a_tie_at_the_new_value():
    result = compare_scripted_values([50], [50])

    assert (result.outcome, result.incumbent_value, result.is_exact) == (ComparisonOutcome.TIE, 50, True)


def test_exact_metric_recheck_detects_a_gain_masked_by_a_stale_best_value():
    result = compare_scripted_values([120], [110], trials_since_incumbent_run=10)

    assert (result.outcome, result.incumbent_value) == (ComparisonOutcome.BETTER, 120)
    assert result.samples[Side.CANDIDATE] == [110, 110]


@pytest.mark.parametrize(
    ("incumbent_values", "candidate_values", "expected_outcome"),
    [
        ([100], [99, 100], ComparisonOutcome.TIE),
        ([99, 100], [99, 99, 100], ComparisonOutcome.TIE),
        ([100], [80, 81, 80], ComparisonOutcome.BETTER),
    ],
)
def test_exact_metric_is_tested_as_noisy_if_repeats_differ(incumbent_values, candidate_values, expected_outcome):
    result = compare_scripted_values(incumbent_values, candidate_values)

    assert (result.outcome, result.is_exact) == (expected_outcome, False)


@pytest.mark.parametrize("add_noise", NOISE_MODELS.values(), ids=NOISE_MODELS)
@pytest.mark.parametrize(("sampling", "max_rate"), [(SamplingMode.THOROUGH, 0.01), (SamplingMode.FRUGAL, 0.03)])
def test_false_keep_rate_is_bounded_for_any_distribution(add_noise, sampling, max_rate):
    assert compute_outcome_rate(run_comparisons(100, 100, add_noise, 600, sampling=sampling)) <= max_rate


@for_each_sampling_mode
@pytest.mark.parametrize(
    ("worse_value", "better_value", "sign", "add_noise"),
    [
        (0, 5, 1, UNIT_NOISE),
        (2, -3, -1, UNIT_NOISE),
        (-100, -95, 1, UNIT_NOISE),
        (0.90, 0.91, 1, create_gaussian_noise(0.002)),
        (1e-9, 5e-10, -1, create_gaussian_noise(1e-10)),
        (1e200, 5e199, -1, create_gaussian_noise(1e199)),
        (7, 3, -1, lambda value, rng, seed: round(rng.gauss(value, 0.7))),
    ],
)
def test_large_effect_is_detected_at_any_scale(worse_value, better_value, sign, add_noise, sampling):
    gains = run_comparisons(worse_value, better_value, add_noise, 20, sampling=sampling, sign=sign)
    losses = run_comparisons(better_value, worse_value, add_noise, 20, sampling=sampling, sign=sign)

    assert compute_outcome_rate(gains) >= 0.9
    keeps = [result for result in gains if result.outcome is ComparisonOutcome.BETTER]
    assert all(sign * (result.candidate_value - result.incumbent_value) > 0 for result in keeps)
    assert compute_outcome_rate(losses, ComparisonOutcome.WORSE) >= 0.9


@for_each_sampling_mode
@pytest.mark.parametrize(
    ("candidate_value", "expected_outcome"), [(90, ComparisonOutcome.BETTER), (110, ComparisonOutcome.WORSE)]
)
def test_comparison_needs_no_history(sampling, candidate_value, expected_outcome):
    metric = SimulatedMetric(100, candidate_value, UNIT_NOISE)

    result = compare_sides(metric, ComparisonConfig(-1, 100, False, sampling), random.Random(0))

    assert result.outcome is expected_outcome


def test_pairs_share_a_new_seed_and_run_in_either_order():
    metric = SimulatedMetric(100, 90, UNIT_NOISE)

    compare_sides(metric, metric.create_config(), random.Random(0))

    first_calls, second_calls = metric.calls[::2], metric.calls[1::2]
    for (first_side, first_seed), (second_side, second_seed) in zip(first_calls, second_calls, strict=True):
        assert first_seed == second_seed
        assert first_side != second_side
    assert len({seed for _, seed in first_calls}) == len(first_calls) >= 7
    assert {side for side, _ in first_calls} == set(Side)


def test_blocks_switch_once_per_pair_and_are_completed():
    metric = SimulatedMetric(100, 90, UNIT_NOISE)

    result = compare_sides(metric, metric.create_config(uses_blocks=True), random.Random(0))

    assert result.outcome is ComparisonOutcome.BETTER
    assert "".join(side[0] for side, _ in metric.calls) in ("icci" * 4, "ciic" * 4)


def test_high_noise_power_rises_with_affordable_runs():
    add_noise = create_gaussian_noise(20)

    assert compute_outcome_rate(run_comparisons(100, 80, add_noise, affordable_runs=9)) < 0.5
    assert compute_outcome_rate(run_comparisons(100, 80, add_noise, affordable_runs=100)) > 0.7


def test_high_noise_with_few_affordable_runs_is_rarely_a_tie():
    results = run_comparisons(100, 80, create_gaussian_noise(20), affordable_runs=9)

    assert compute_outcome_rate(results, ComparisonOutcome.TIE) < 0.2


def test_high_noise_false_keep_rate_stays_low_with_many_affordable_runs():
    assert compute_outcome_rate(run_comparisons(100, 100, create_gaussian_noise(20), affordable_runs=100)) <= 0.02


@pytest.mark.parametrize(
    ("candidate_value", "expected_outcome"), [(99.9, ComparisonOutcome.BETTER), (100, ComparisonOutcome.TIE)]
)
def test_pairing_cancels_seed_noise(candidate_value, expected_outcome):
    def add_seed_noise(value, rng, seed):
        return value + random.Random(seed).gauss(0, 10)

    assert compute_outcome_rate(run_comparisons(100, candidate_value, add_seed_noise, 20), expected_outcome) == 1


def test_frugal_discards_a_regression_in_one_run():
    results = run_comparisons(100, 110, UNIT_NOISE, sampling=SamplingMode.FRUGAL)

    assert {count_runs(result) for result in results} == {1}


def test_frugal_false_keep_rate_is_bounded_after_a_machine_speedup():
    results = []
    for seed in range(300):
        config = SimulatedMetric(100, 100, UNIT_NOISE, seed).create_config(SamplingMode.FRUGAL)
        results.append(compare_sides(SimulatedMetric(70, 70, UNIT_NOISE, -seed), config, random.Random(seed)))

    assert compute_outcome_rate(results) <= 0.03


def test_frugal_detects_a_gain_four_trials_after_a_machine_slowdown():
    config = SimulatedMetric(100, 100, UNIT_NOISE).create_config(SamplingMode.FRUGAL)
    rng = random.Random(0)
    for seed in range(4):
        config.record_samples(compare_sides(SimulatedMetric(150, 150, UNIT_NOISE, seed), config, rng).samples)

    assert compare_sides(SimulatedMetric(150, 130, UNIT_NOISE), config, rng).outcome is ComparisonOutcome.BETTER


@for_each_sampling_mode
@pytest.mark.parametrize(
    ("candidate_value", "expected_outcome", "min_rate"),
    [(96, ComparisonOutcome.INCONCLUSIVE, 1), (93, ComparisonOutcome.BETTER, 0.95)],
)
def test_min_gain_separates_small_gains_from_keeps(sampling, candidate_value, expected_outcome, min_rate):
    results = run_comparisons(100, candidate_value, create_gaussian_noise(0.3), 30, sampling=sampling, min_gain_pct=5)

    assert compute_outcome_rate(results, expected_outcome) >= min_rate


@for_each_sampling_mode
def test_simplify_accepts_most_no_ops(sampling):
    results = run_comparisons(100, 100, UNIT_NOISE, 60, simplify=True, sampling=sampling)

    margins = [result.margin for result in results if result.is_no_worse]
    assert len(margins) >= 45
    assert all(0 < margin <= 5 for margin in margins)


@for_each_sampling_mode
def test_simplify_rejects_a_loss_equal_to_the_margin(sampling):
    results = run_comparisons(100, 105, create_gaussian_noise(4), 200, simplify=True, sampling=sampling)

    assert [result.is_no_worse for result in results].count(True) <= 4


def test_inconclusive_is_more_frequent_for_small_gains_than_for_no_ops():
    def compute_inconclusive_rate(candidate_value):
        results = run_comparisons(100, candidate_value, UNIT_NOISE, 200)
        discards = [result for result in results if result.outcome is not ComparisonOutcome.BETTER]
        return compute_outcome_rate(discards, ComparisonOutcome.INCONCLUSIVE)

    assert compute_inconclusive_rate(99.3) > 4 * compute_inconclusive_rate(100)


@pytest.mark.parametrize("candidate_value", [97, 98.5])
def test_keep_interval_covers_the_gain_despite_early_stopping(candidate_value):
    results = run_comparisons(100, candidate_value, UNIT_NOISE, 200)

    keeps = [result for result in results if result.outcome is ComparisonOutcome.BETTER]
    intervals = [result.interval_pct for result in keeps if result.interval_pct]
    covering_intervals = [(lower, upper) for lower, upper in intervals if lower <= 100 - candidate_value <= upper]
    assert len(intervals) >= 0.98 * len(keeps)
    assert len(covering_intervals) >= 0.95 * len(intervals)
    assert all(0 <= lower < upper < 20 for lower, upper in intervals)
