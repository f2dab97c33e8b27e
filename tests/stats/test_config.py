"""Tests of the samples that a config retains from earlier trials."""

import pytest

from keeploop.model.samples import SamplingMode, Side
from keeploop.stats.comparison import RECHECK_INTERVAL_TRIALS
from keeploop.stats.config import MAX_HISTORY_TRIALS, ComparisonConfig

BASELINE_SAMPLES = {Side.INCUMBENT: [9, 10, 11]}


@pytest.fixture
def config():
    config = ComparisonConfig(-1, 10, False, SamplingMode.FRUGAL)
    config.record_samples(BASELINE_SAMPLES)
    return config


def test_recent_values_are_only_of_the_current_incumbent(config):
    config.record_samples({Side.INCUMBENT: [10], Side.CANDIDATE: [5, 6]}, is_kept=True)
    config.record_samples({Side.INCUMBENT: [7], Side.CANDIDATE: [8]})
    config.record_samples({})

    assert config.recent_values == [5, 6, 7]
    assert config.trials_since_incumbent_run == 1


def test_recent_values_restart_after_a_level_shift(config):
    config.record_samples({Side.INCUMBENT: [20, 21, 22]})

    assert config.recent_values == [20, 21, 22]


def test_discard_recent_values_makes_a_recheck_due(config):
    config.discard_recent_values()

    assert config.recent_values == []
    assert config.trials_since_incumbent_run >= RECHECK_INTERVAL_TRIALS


def test_history_is_bounded_and_retains_the_baseline(config):
    for _ in range(1000):
        config.record_samples({Side.CANDIDATE: [12]})

    assert len(config.history) <= MAX_HISTORY_TRIALS + 2  # with the baseline and the latest trial
    assert config.history[0] == BASELINE_SAMPLES
