"""Simulated machines for verdicts.py. A noise model converts a true value into the value that one run reports."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from statistics import median

from keeploop.model.samples import Side
from keeploop.stats.sampling import MeasureSide

type NoiseFunction = Callable[[float, int, bool], float]  # takes the true value, the seed, and whether the code changed
type NoiseModel = Callable[[random.Random], NoiseFunction]


class SimulatedMachine:
    """Measures a duration to minimize. An edit is represented by the factor that it applies to that duration."""

    def __init__(self, noise_model: NoiseModel, rng: random.Random) -> None:
        self.add_noise = noise_model(rng)
        self.initial_value = 100.0
        self.incumbent_value = self.initial_value
        self.run_count = 0
        self._last_variant: tuple[float, Side] | None = None

    def measure_edit(self, factor: float, side: Side = Side.CANDIDATE, seed: int = 0) -> float:
        """Run `side` once on `seed`, where the candidate is the edit `factor`, and return the noisy value."""
        self.run_count += 1
        true_value = self.incumbent_value * (factor if side is Side.CANDIDATE else 1)
        has_switched = (true_value, side) != self._last_variant
        self._last_variant = true_value, side
        return self.add_noise(true_value, seed, has_switched)

    def start_trial(self, factor: float) -> MeasureSide:
        """Return the measure function for a trial of the edit `factor`."""
        self._last_variant = None  # a new edit is a switch, even from one no-op to the next
        return lambda side, seed: self.measure_edit(factor, side, seed)

    def keep_edit(self, factor: float) -> None:
        """Apply the edit `factor` to the incumbent."""
        self.incumbent_value *= factor


def create_multiplicative_model(generate_factors: Callable[[random.Random], Iterator[float]]) -> NoiseModel:
    """Return the model that multiplies each run by the next value from `generate_factors`."""

    def create_noise_function(rng: random.Random) -> NoiseFunction:
        factors = generate_factors(rng)
        return lambda value, seed, has_switched: value * next(factors)

    return create_noise_function


def create_stationary_model(sigma: float = 0.05) -> NoiseModel:
    """Return independent log-normal noise with `sigma`."""
    return create_multiplicative_model(lambda rng: (rng.lognormvariate(0, sigma) for _ in itertools.count()))


def create_drift_model(step: float = 0.01) -> NoiseModel:
    """Return 3% noise on an autoregressive drift with a standard deviation of 10%, which moves by `step` per run."""

    def generate_factors(rng: random.Random) -> Iterator[float]:
        drift = rng.gauss(0, 0.1)
        while True:
            drift = math.sqrt(1 - (step / 0.1) ** 2) * drift + rng.gauss(0, step)
            yield rng.lognormvariate(drift, 0.03)

    return create_multiplicative_model(generate_factors)


@cache
def _load_recorded_factors(name: str) -> list[float]:
    timings = [float(line) for line in (Path(__file__).parent / "noise" / f"{name}.txt").read_text().split()]
    median_timing = median(timings)
    return [timing / median_timing for timing in timings]


def create_replay_model(name: str) -> NoiseModel:
    """Return the noise recorded in noise/`name`.txt, replayed in a cycle from a random offset."""
    factors = _load_recorded_factors(name)
    return create_multiplicative_model(
        lambda rng: itertools.islice(itertools.cycle(factors), rng.randrange(len(factors)), None)
    )


def generate_outlier_factors(rng: random.Random) -> Iterator[float]:
    """Yield 3% noise, with one run in ten slower by 20% to 100%."""
    while True:
        yield rng.lognormvariate(0, 0.03) * (rng.uniform(1.2, 2) if rng.random() < 0.1 else 1)


def generate_step_factors(rng: random.Random) -> Iterator[float]:
    """Yield 3% noise, with a background load that adds 40% and starts or stops about every 30 runs."""
    is_loaded = rng.random() < 0.5
    while True:
        if rng.random() < 1 / 30:
            is_loaded = not is_loaded
        yield rng.lognormvariate(0, 0.03) * (1.4 if is_loaded else 1)


def generate_alternating_factors(rng: random.Random) -> Iterator[float]:
    """Yield 2% noise, with every other run 15% slower, which biases any fixed order within pairs."""
    return (rng.lognormvariate(0, 0.02) * factor for factor in itertools.cycle((1, 1.15)))


def generate_warm_up_factors(rng: random.Random) -> Iterator[float]:
    """Yield 3% noise on a duration that is doubled in the first run and decreases with every run."""
    return (rng.lognormvariate(0, 0.03) * (1 + 1 / run_number) for run_number in itertools.count(1))


def create_cold_cache_noise(rng: random.Random) -> NoiseFunction:
    """Return 3% noise, with the first run after a switch 5% slower."""
    return lambda value, seed, has_switched: value * rng.lognormvariate(0, 0.03) * (1.05 if has_switched else 1)


def create_seed_noise(rng: random.Random) -> NoiseFunction:
    """Return 15% noise that depends only on the seed, plus 0.5% that does not."""
    return lambda value, seed, has_switched: value * random.Random(seed).lognormvariate(0, 0.15) * rng.gauss(1, 0.005)


def create_quantized_noise(rng: random.Random) -> NoiseFunction:
    """Return 3% noise, read by a timer whose resolution is 4% of the initial value."""
    return lambda value, seed, has_switched: 4.0 * round(value * rng.lognormvariate(0, 0.03) / 4)


def create_zero_noise(rng: random.Random) -> NoiseFunction:
    """Return the noise function of an exact metric."""
    return lambda value, seed, has_switched: value


# Each key labels table rows and is part of their random seeds, so changing one changes the published figures.
TYPICAL_NOISE_MODELS: dict[str, NoiseModel] = {
    "steady": create_stationary_model(),
    "spiky": create_multiplicative_model(generate_outlier_factors),
    "drifting": create_drift_model(),
    "recorded": create_replay_model("recorded"),
    "held-out": create_replay_model("held-out"),
}
STRESS_NOISE_MODELS: dict[str, NoiseModel] = {
    "heavy": create_stationary_model(0.15),
    "fast drift": create_drift_model(0.03),
    "steps": create_multiplicative_model(generate_step_factors),
    "alternating": create_multiplicative_model(generate_alternating_factors),
    "warming up": create_multiplicative_model(generate_warm_up_factors),
    "cold after a switch": create_cold_cache_noise,
    "seeded": create_seed_noise,
    "coarse timer": create_quantized_noise,
}
ALL_NOISE_MODELS = TYPICAL_NOISE_MODELS | STRESS_NOISE_MODELS | {"exact": create_zero_noise}
