"""Simulated metrics for tests/stats. Every test is seeded; benchmarks/verdicts.py measures the rates precisely."""

import random

import pytest

from keeploop.model.samples import SamplingMode, Side
from keeploop.stats.comparison import ComparisonOutcome, compare_sides
from keeploop.stats.config import ComparisonConfig

for_each_sampling_mode = pytest.mark.parametrize("sampling", SamplingMode)


def add_no_noise(value, rng, seed):
    """Return `value` unchanged: the noise model of an exact metric."""
    return value


def create_gaussian_noise(standard_deviation):
    """Return a noise model that adds normal noise with `standard_deviation`."""
    return lambda value, rng, seed: rng.gauss(value, standard_deviation)


class SimulatedMetric:
    """A measure function that records its calls. `add_noise(true_value, rng, seed)` gives the value of one run."""

    def __init__(self, incumbent_value, candidate_value, add_noise=add_no_noise, seed=0):
        self.true_values = {Side.INCUMBENT: incumbent_value, Side.CANDIDATE: candidate_value}
        self.add_noise = add_noise
        self.rng = random.Random(seed)
        self.calls = []

    def __call__(self, side, seed):
        self.calls.append((side, seed))
        return self.add_noise(self.true_values[side], self.rng, seed)

    def create_config(self, sampling=SamplingMode.THOROUGH, sign=-1, **options):
        """Return a config for a noisy metric, with eight baseline runs of the incumbent."""
        incumbent_value = self.true_values[Side.INCUMBENT]
        baseline_values = [self.add_noise(incumbent_value, self.rng, self.rng.random()) for _ in range(8)]
        config = ComparisonConfig(sign, incumbent_value, False, sampling, **options)
        config.record_samples({Side.INCUMBENT: baseline_values})
        return config


def run_comparisons(incumbent_value, candidate_value, add_noise, count=100, simplify=False, **config_options):
    """Return `count` independent comparisons of two true values."""
    comparisons = []
    for seed in range(count):
        metric = SimulatedMetric(incumbent_value, candidate_value, add_noise, seed)
        config = metric.create_config(**config_options)
        comparisons.append(compare_sides(metric, config, random.Random(-1 - seed), simplify))
    return comparisons


def compute_outcome_rate(comparisons, outcome=ComparisonOutcome.BETTER):
    """Return the fraction of `comparisons` that have `outcome`."""
    return [comparison.outcome for comparison in comparisons].count(outcome) / len(comparisons)


def count_runs(result):
    """Return the number of values in `result.samples`."""
    return sum(map(len, result.samples.values()))


def draw_normal_values(count, seed=0):
    """Return `count` reproducible standard normal values."""
    rng = random.Random(f"{count} {seed}")
    return [rng.gauss(0, 1) for _ in range(count)]
