"""Tests of the report's statistics."""

import math

import pytest

from keeploop.stats.intervals import compute_t_quantile
from keeploop.workflows.profiles import analytics

SATURATING_SCORES = [84 - 10 * math.exp(-0.4 * iteration) for iteration in range(8)]


@pytest.mark.parametrize(("degrees_of_freedom", "expected"), [(1, 12.706), (4, 2.776), (30, 2.042), (99, 1.984)])
def test_t_quantile_matches_published_table(degrees_of_freedom, expected):
    assert compute_t_quantile(degrees_of_freedom) == pytest.approx(expected, abs=0.002)


def test_sample_summary_has_mean_interval_and_deviation():
    assert analytics.summarize_samples([1, 2, 3]) == pytest.approx((2, -0.484, 4.484, 1), abs=0.001)


def test_sample_summary_needs_two_samples():
    assert analytics.summarize_samples([1]) is None


@pytest.mark.parametrize(("before", "after", "expected"), [([1, 2, 3], [3, 4, 5], 2), ([1, 1], [2, 2], None)])
def test_cohens_d_is_the_difference_in_pooled_deviations(before, after, expected):
    assert analytics.compute_cohens_d(before, after) == expected


def test_saturation_curve_recovers_ceiling_and_rate():
    assert analytics.fit_saturation_curve(SATURATING_SCORES) == pytest.approx((84, 0.4), abs=0.15)


@pytest.mark.parametrize("scores", [[70, 71, 72, 73, 74], [70, 75, 75, 75]], ids=["linear", "one gain"])
def test_saturation_curve_needs_several_gains_that_flatten(scores):
    assert analytics.fit_saturation_curve(scores) is None


def test_optimal_stop_is_the_first_iteration_with_most_of_the_gain():
    assert analytics.find_optimal_stop(SATURATING_SCORES) == 5


def test_text_chart_plots_each_score_once():
    plot, _, legend = analytics.render_text_chart(SATURATING_SCORES, 84, 3).rpartition("\n")

    assert plot.count("*") == len(SATURATING_SCORES)
    assert legend.count("*") == 1
