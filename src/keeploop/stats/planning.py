"""Baseline sampling, the choice of a sampling mode, and the forecast of a comparison's cost and power."""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from keeploop.model.samples import SamplingMode
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.noise import NoiseEstimate
from keeploop.stats.sampling import generate_seed

MIN_BASELINE_RUNS = 3
MAX_EXACT_BASELINE_RUNS = 5
MAX_NOISY_BASELINE_RUNS = 8

# Measured by benchmarks/verdicts.py: runs per trial, and the gain that is kept with 80% power, in units of noise.
EXPECTED_EXACT_RUN_COUNT = 1.5
EXPECTED_RUN_COUNT = {SamplingMode.THOROUGH: 9.0, SamplingMode.FRUGAL: 2.5}
DETECTABLE_EFFECT_SIZE = {SamplingMode.THOROUGH: 1.3, SamplingMode.FRUGAL: 2.4}

LARGE_GAIN_PCT = 15.0  # a gain that should be detected at any noise level
MAX_RESOLUTION = 3.0


class Forecast(NamedTuple):
    """The expected power and cost of a comparison."""

    noise_pct: float  # the standard deviation of one run
    detectable_pct: float  # the smallest gain that is likely to be kept
    run_count: float  # the mean per trial


def sample_baseline(
    measure: Callable[[int], float], get_affordable_runs: Callable[[], int], rng: random.Random
) -> list[float]:
    """Return enough values to distinguish an exact metric from a noisy one.

    Args:
        measure: Runs the metric once on a seed.
        get_affordable_runs: Returns how many runs are cheap in total. Called again after each additional run.
        rng: The source of seeds.
    """
    initial_seeds = [generate_seed(rng) for _ in range(MIN_BASELINE_RUNS)]
    values = [measure(seed) for seed in initial_seeds]
    while True:
        distinct_count = len(set(values))
        max_runs = MAX_EXACT_BASELINE_RUNS if distinct_count == 1 else MAX_NOISY_BASELINE_RUNS
        if len(values) >= min(get_affordable_runs(), max_runs):
            return values
        new_seed = generate_seed(rng)
        # A fourth run on the third's seed shows whether the seed is the only source of noise.
        should_repeat_seed = len(values) == distinct_count == MIN_BASELINE_RUNS
        values.append(measure(initial_seeds[-1] if should_repeat_seed else new_seed))


def is_seed_sole_noise_source(values: Sequence[float]) -> bool:
    """Return whether, of the `values` from `sample_baseline`, only the two on one seed are equal.

    If so, pairing cancels noise that the forecast counts, by an amount that depends on the edit.
    """
    if len(values) <= MIN_BASELINE_RUNS:
        return False
    is_repeat_equal = values[MIN_BASELINE_RUNS - 1] == values[MIN_BASELINE_RUNS]
    return is_repeat_equal and len(set(values)) == len(values) - 1


def choose_sampling_mode(run_seconds: float, budget_seconds: float, iterations: int) -> SamplingMode:
    """Return THOROUGH if `iterations` such trials, at `run_seconds` per run, fit in `budget_seconds`, else FRUGAL."""
    thorough_seconds = EXPECTED_RUN_COUNT[SamplingMode.THOROUGH] * run_seconds * iterations
    return SamplingMode.THOROUGH if thorough_seconds <= budget_seconds else SamplingMode.FRUGAL


def compute_forecast(config: ComparisonConfig) -> Forecast:
    """Return the noise, the detectable gain and the run count to expect of a comparison with `config`."""
    if config.is_exact:
        return Forecast(noise_pct=0.0, detectable_pct=config.min_gain_pct, run_count=EXPECTED_EXACT_RUN_COUNT)
    noise = NoiseEstimate(config)
    percent_per_unit = 100 / _get_magnitude(config)
    resolution = compute_resolution(config, noise)
    detectable_pct = percent_per_unit * noise.paired * DETECTABLE_EFFECT_SIZE[config.sampling] / resolution
    return Forecast(
        noise_pct=percent_per_unit * noise.unpaired / math.sqrt(2),
        detectable_pct=detectable_pct + config.min_gain_pct,
        run_count=EXPECTED_RUN_COUNT[config.sampling] * resolution**2,
    )


def compute_resolution(config: ComparisonConfig, noise: NoiseEstimate) -> float:
    """Return the divisor of the target effect size, from 1 to MAX_RESOLUTION. The run count grows with its square.

    It exceeds 1 only in thorough mode, if `noise` would mask LARGE_GAIN_PCT and `config.affordable_runs` allows it.
    """
    if config.sampling != SamplingMode.THOROUGH:
        return 1.0
    detectable_pct = 100 * noise.paired / _get_magnitude(config) * DETECTABLE_EFFECT_SIZE[config.sampling]
    required_resolution = detectable_pct / LARGE_GAIN_PCT
    affordable_resolution = math.sqrt(config.affordable_runs / EXPECTED_RUN_COUNT[config.sampling])
    return max(1.0, min(required_resolution, affordable_resolution, MAX_RESOLUTION))


def _get_magnitude(config: ComparisonConfig) -> float:
    """Return the nonzero value that percentages are relative to."""
    return abs(config.best_value) or max(map(abs, config.recent_values), default=0) or 1
