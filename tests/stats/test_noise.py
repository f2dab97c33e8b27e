"""Tests of the noise estimate, against scipy."""

import pytest
from scipy import stats

from keeploop.stats.noise import estimate_standard_deviation

NORMAL_MAGNITUDES = [abs(value) for value in stats.norm.ppf([(index + 0.5) / 1000 for index in range(1000)])]


def test_standard_deviation_is_calibrated_for_normal_differences():
    assert estimate_standard_deviation(NORMAL_MAGNITUDES) == pytest.approx(1, rel=0.02)


def test_standard_deviation_resists_outliers():
    assert estimate_standard_deviation(NORMAL_MAGNITUDES + [1000.0] * 50) < 1.2
