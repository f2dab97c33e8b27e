"""Paired sampling: each round measures every variant once, on one seed, in a randomized order.

Comparison, total gain and screening sample two variants, so their round is a pair. Ablation samples any number.
"""

import random
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum, auto

from keeploop.model.samples import Samples, Side
from keeploop.stats.config import ComparisonConfig

type MeasureFunction[Variant, Value] = Callable[[Variant, int], Value]  # runs a variant once on a seed
type MeasureSide = MeasureFunction[Side, float]
# Measures one round: takes the variants in run order and the seed, and returns their values in that order.
type RoundStrategy[Variant, Value] = Callable[[MeasureFunction[Variant, Value], Sequence[Variant], int], list[Value]]


class RunOrder(Enum):
    """How the variants of a round are ordered."""

    SHUFFLED = auto()  # a uniformly random permutation
    RANDOM_FIRST = auto()  # only the first is drawn: for two variants, SHUFFLED with one random draw
    BLOCKS = auto()  # RANDOM_FIRST once, then the variant that ran last, which is already built, runs first: ABBA


def compute_median(values: Iterable[float]) -> float:
    """Return the median of `values`. Replaces `statistics.median`, whose module is slow to import."""
    sorted_values = sorted(values)
    count = len(sorted_values)
    return (sorted_values[count // 2] + sorted_values[(count - 1) // 2]) / 2


def generate_seed(rng: random.Random) -> int:
    """Draw a seed for a run from `rng`."""
    return rng.randrange(2**31)


def extract_pairs(samples: Samples) -> list[tuple[float, float]]:
    """Return (incumbent, candidate) for each pair in `samples`. Unpaired runs come first, so the ends are aligned."""
    incumbent_values, candidate_values = samples.get(Side.INCUMBENT, []), samples.get(Side.CANDIDATE, [])
    latest_first = list(zip(reversed(incumbent_values), reversed(candidate_values), strict=False))
    return latest_first[::-1]


def measure_serially[Variant, Value](
    measure: MeasureFunction[Variant, Value], variants: Sequence[Variant], seed: int
) -> list[Value]:
    """Run `variants` one after another on `seed`, and return their values. The default `RoundStrategy`."""
    return [measure(variant, seed) for variant in variants]


class PairedSampler[Variant: Hashable, Value]:
    """Measures `variants` in rounds and stores the values.

    Drift affects all variants of a round alike, so values of the same round can be compared. The sampler draws the
    seed and the order; `strategy` alone decides how the runs of a round are executed.

    Attributes:
        samples: The values of each variant, in the order of measurement.
        round_count: The number of rounds in `samples`.
    """

    def __init__(
        self,
        variants: Iterable[Variant],
        measure: MeasureFunction[Variant, Value],
        rng: random.Random,
        order: RunOrder = RunOrder.SHUFFLED,
        strategy: RoundStrategy[Variant, Value] = measure_serially,
    ) -> None:
        self.samples: dict[Variant, list[Value]] = {variant: [] for variant in variants}
        self.round_count = 0
        self._measure = measure
        self._rng = rng
        self._order = order
        self._strategy = strategy
        self._last_variant: Variant | None = None

    def measure_unpaired(self, variant: Variant) -> Value:
        """Run only `variant`, on a new seed. Store and return its value."""
        value = self._measure(variant, generate_seed(self._rng))
        self.samples[variant].append(value)
        self._last_variant = variant
        return value

    def measure_round(self) -> dict[Variant, Value]:
        """Run every variant once on a new seed. Store and return their values."""
        values = self._run_round()
        for variant, value in values.items():
            self.samples[variant].append(value)
        self.round_count += 1
        return values

    def measure_rounds(self, count: int, warm_up_count: int = 0) -> dict[Variant, list[Value]]:
        """Run `warm_up_count` rounds whose values are discarded, then `count` rounds. Return `samples`."""
        for _ in range(warm_up_count):
            self._run_round()
        for _ in range(count):
            self.measure_round()
        return self.samples

    def _run_round(self) -> dict[Variant, Value]:
        seed = generate_seed(self._rng)
        variants = self._choose_order()
        values = self._strategy(self._measure, variants, seed)
        if variants:
            self._last_variant = variants[-1]
        return dict(zip(variants, values, strict=True))

    def _choose_order(self) -> list[Variant]:
        variants = list(self.samples)
        if self._order is RunOrder.SHUFFLED:
            return self._rng.sample(variants, len(variants))
        if self._order is RunOrder.BLOCKS and self.round_count and self._last_variant is not None:
            first = self._last_variant
        else:
            first = self._rng.choice(variants)
        return [first, *(variant for variant in variants if variant != first)]


class SideSampler(PairedSampler[Side, float]):
    """The sampler of a comparison or a total gain: the incumbent and the candidate, ordered as `config` requires."""

    def __init__(self, measure: MeasureSide, config: ComparisonConfig, rng: random.Random) -> None:
        order = RunOrder.BLOCKS if config.uses_blocks else RunOrder.RANDOM_FIRST
        super().__init__((Side.INCUMBENT, Side.CANDIDATE), measure, rng, order)
        self.config = config

    def measure_pair(self) -> tuple[float, float]:
        """Measure one round, and return the incumbent's value and the candidate's."""
        values = self.measure_round()
        return values[Side.INCUMBENT], values[Side.CANDIDATE]

    def get_scores(self, side: Side) -> list[float]:
        """Return the values of `side` times `config.sign`, so that higher is better."""
        return [self.config.sign * value for value in self.samples[side]]
