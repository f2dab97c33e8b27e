"""Tests whether the candidate is better than the incumbent, measured under the same conditions.

docs/verdicts.md explains the method, and benchmarks/verdicts.py measures it.
"""

import math
import random
from enum import StrEnum
from typing import NamedTuple

from keeploop.model.samples import Samples, SamplingMode, Side
from keeploop.stats.config import MIN_LEVEL_SHIFT_RUNS, ComparisonConfig, are_ranges_disjoint, merge_recent_values
from keeploop.stats.noise import NoiseEstimate, compute_winsorized_mean
from keeploop.stats.planning import LARGE_GAIN_PCT, compute_resolution
from keeploop.stats.rank_test import is_first_score_futile, is_rank_test_applicable, run_rank_test
from keeploop.stats.sampling import MeasureSide, SideSampler, compute_median
from keeploop.stats.sequential_test import SequentialPairedTest

FALSE_KEEP_RATE = {SamplingMode.THOROUGH: 0.01, SamplingMode.FRUGAL: 0.03}
MAX_PAIRS = {SamplingMode.THOROUGH: 36, SamplingMode.FRUGAL: 12}
RECHECK_INTERVAL_TRIALS = 10  # trials that may pass without a run of the incumbent
SLOWDOWN_RECHECK_TRIALS = 4  # or this many, if every candidate in them scored below every run of the incumbent
TIE_STANDARD_ERRORS = 1.5  # a discard further than this from zero is worse or inconclusive, not a tie
NON_INFERIORITY_MARGIN = 1.5  # the loss that `is_no_worse` rejects, in units of paired noise
MAX_NON_INFERIORITY_MARGIN_PCT = 5.0
RELATIVE_TOLERANCE = 1e-9  # for floating-point rounding


class ComparisonOutcome(StrEnum):
    """How the candidate compares with the incumbent. The values are journal format 1 and JSON output."""

    BETTER = "better"
    WORSE = "worse"
    TIE = "tie"  # none of the others
    INCONCLUSIVE = "inconclusive"  # possibly better, but not significantly


class Comparison(NamedTuple):
    """The result of a comparison, and the samples that it took."""

    outcome: ComparisonOutcome
    candidate_value: float
    incumbent_value: float
    samples: Samples
    is_exact: bool
    interval_pct: list[float] | None = None  # the 95% interval of the gain; None with fewer than six pairs
    is_no_worse: bool = False  # the loss is shown to be under `margin`, which is all that `--simplify` requires
    margin: float = 0.0  # in the metric's unit


def compare_sides(
    measure: MeasureSide, config: ComparisonConfig, rng: random.Random, simplify: bool = False
) -> Comparison:
    """Compare the candidate with the incumbent in as few runs as the outcome needs.

    Args:
        measure: Runs one side once on a seed, and returns its value.
        config: The metric's properties and earlier samples. It is not modified.
        rng: The source of seeds and run orders.
        simplify: Whether to sample until `is_no_worse` is decided too.
    """
    sampler = SideSampler(measure, config, rng)
    if config.is_exact and (comparison := _compare_exact_values(sampler, simplify)):
        return comparison
    return _NoisyComparator(sampler, simplify).run_comparison()


def _compare_exact_values(sampler: SideSampler, simplify: bool) -> Comparison | None:
    """Compare an exact metric, in one run to discard and three to keep. Return None if repeated runs differ."""
    config, samples = sampler.config, sampler.samples
    candidate_value = sampler.measure_unpaired(Side.CANDIDATE)

    def build_comparison(incumbent_value: float) -> Comparison:
        gain = config.sign * (candidate_value - incumbent_value)
        if gain > 0 and gain >= config.compute_min_gain(incumbent_value) * (1 - RELATIVE_TOLERANCE):
            outcome = ComparisonOutcome.BETTER
        else:
            outcome = ComparisonOutcome.WORSE if gain < 0 else ComparisonOutcome.TIE
        return Comparison(outcome, candidate_value, incumbent_value, samples, is_exact=True, is_no_worse=gain >= 0)

    def is_acceptable(comparison: Comparison) -> bool:
        return comparison.is_no_worse if simplify else comparison.outcome is ComparisonOutcome.BETTER

    initial_comparison = build_comparison(config.best_value)
    if is_acceptable(initial_comparison):
        sampler.measure_pair()
    elif config.trials_since_incumbent_run >= RECHECK_INTERVAL_TRIALS:
        sampler.measure_unpaired(Side.INCUMBENT)
    else:
        return initial_comparison

    incumbent_value = samples[Side.INCUMBENT][0]
    if incumbent_value != config.best_value and sampler.measure_unpaired(Side.INCUMBENT) != incumbent_value:
        return None
    comparison = build_comparison(incumbent_value)
    if is_acceptable(comparison) and not sampler.round_count:
        sampler.measure_unpaired(Side.CANDIDATE)
    is_repeatable = len(set(samples[Side.CANDIDATE])) == 1
    return comparison if is_repeatable else None


class _NoisyComparator:
    """One comparison on a noisy metric. It works in scores: values times `config.sign`, so that higher is better."""

    def __init__(self, sampler: SideSampler, simplify: bool) -> None:
        self.sampler = sampler
        self.config = sampler.config
        self.simplify = simplify
        self.noise = NoiseEstimate(self.config)
        self.noise.update_from_samples(sampler.samples)
        self.best_score = self.config.sign * self.config.best_value
        self.prior_scores = [self.config.sign * value for value in self.config.recent_values]

    def run_comparison(self) -> Comparison:
        """Run the rank test where frugal sampling allows it, and otherwise the sequential paired test."""
        # A metric that was exact until this trial has no usable history.
        if self.config.sampling == SamplingMode.FRUGAL and not self.config.is_exact:
            first_score = self._measure_score(Side.CANDIDATE)
            if self._is_incumbent_recheck_due():
                self._refresh_prior_scores()
            if self._is_futile(first_score):
                return self._summarize_unpaired_runs(is_significant=False)
            if not self.simplify and is_rank_test_applicable(self.prior_scores, self.noise):
                min_gain = self.config.compute_min_gain(compute_median(self.prior_scores))
                is_significant = run_rank_test(self.sampler, self.prior_scores, self.noise, min_gain)
                return self._summarize_unpaired_runs(is_significant)
        return self._run_sequential_test()

    def _measure_score(self, side: Side) -> float:
        return self.config.sign * self.sampler.measure_unpaired(side)

    def _is_incumbent_recheck_due(self) -> bool:
        """Return whether `prior_scores` are old, or the latest candidates suggest that the machine has slowed."""
        config = self.config
        if config.trials_since_incumbent_run >= RECHECK_INTERVAL_TRIALS:
            return True
        if config.trials_since_incumbent_run < SLOWDOWN_RECHECK_TRIALS:
            return False
        min_prior_score = min(self.prior_scores, default=math.inf)
        return all(
            config.sign * value < min_prior_score
            for samples in config.history[-SLOWDOWN_RECHECK_TRIALS:]
            for value in samples.get(Side.CANDIDATE, [])
        )

    def _refresh_prior_scores(self) -> None:
        """Run the incumbent until its range overlaps that of `prior_scores` or a level shift is confirmed."""
        new_scores = [self._measure_score(Side.INCUMBENT)]
        while len(new_scores) < MIN_LEVEL_SHIFT_RUNS and are_ranges_disjoint(self.prior_scores, new_scores):
            new_scores.append(self._measure_score(Side.INCUMBENT))
        self.prior_scores = merge_recent_values(self.prior_scores, new_scores)

    def _is_futile(self, first_score: float) -> bool:
        incumbent_scores = self.prior_scores or [self.best_score]
        incumbent_level = compute_median(incumbent_scores)
        if self.simplify:
            return first_score < incumbent_level - 2 * self.noise.unpaired
        min_gain = self.config.compute_min_gain(incumbent_level)
        return is_first_score_futile(incumbent_scores, first_score - min_gain, self.noise)

    def _run_sequential_test(self) -> Comparison:
        """Sample pairs for a superiority test and, with `simplify`, for a non-inferiority test too."""
        config, sampler, noise = self.config, self.sampler, self.noise
        threshold = 1 / FALSE_KEEP_RATE[config.sampling]
        resolution = compute_resolution(config, noise)
        max_pairs = 2 * round(MAX_PAIRS[config.sampling] * resolution**2 / 2)  # even, for whole blocks
        margin = self._compute_margin() if self.simplify else 0.0
        raised_scores = [score + config.compute_min_gain(score) for score in self.prior_scores]
        superiority = SequentialPairedTest(noise, raised_scores, threshold, resolution)
        non_inferiority = SequentialPairedTest(noise, [score - margin for score in self.prior_scores], threshold)

        for remaining_pairs in reversed(range(max_pairs)):
            incumbent_score, candidate_score = (config.sign * value for value in sampler.measure_pair())
            superiority.add_pair(incumbent_score + config.compute_min_gain(incumbent_score), candidate_score)
            if self.simplify and not non_inferiority.is_significant:
                non_inferiority.add_pair(incumbent_score - margin, candidate_score)
            noise.update_from_samples(sampler.samples)
            if config.uses_blocks and remaining_pairs % 2:
                continue  # only a whole block cancels the cost of a switch
            if superiority.is_significant:
                break
            is_non_inferiority_decided = (
                not self.simplify
                or non_inferiority.is_significant
                or non_inferiority.should_stop_for_futility(remaining_pairs)
            )
            if is_non_inferiority_decided and superiority.should_stop_for_futility(remaining_pairs):
                break

        comparison = self._summarize_pairs(superiority.is_significant)
        magnitude = abs(comparison.incumbent_value)
        interval = superiority.compute_interval() if magnitude else None
        return comparison._replace(
            interval_pct=[100 * bound / magnitude + config.min_gain_pct for bound in interval] if interval else None,
            is_no_worse=superiority.is_significant or non_inferiority.is_significant,
            margin=margin,
        )

    def _compute_margin(self) -> float:
        """Return the non-inferiority margin. It is never zero, so that equal values count as no worse."""
        magnitude = abs(self.config.best_value)
        max_margin = magnitude * MAX_NON_INFERIORITY_MARGIN_PCT / 100 if magnitude else math.inf
        margin = min(NON_INFERIORITY_MARGIN * self.noise.paired, max_margin)
        return margin or RELATIVE_TOLERANCE * (magnitude or 1)

    def _summarize_unpaired_runs(self, is_significant: bool) -> Comparison:
        """Compare the levels of the two sides. A significant gain is stated against this trial's pairs alone."""
        sampler, standard_deviation = self.sampler, self.noise.unpaired
        candidate_scores = sampler.get_scores(Side.CANDIDATE)
        paired_scores = sampler.get_scores(Side.INCUMBENT)[::-1][: sampler.round_count]
        incumbent_scores = paired_scores if is_significant else (self.prior_scores + paired_scores or [self.best_score])
        comparison = self._build_comparison(
            is_significant,
            incumbent_score=compute_winsorized_mean(incumbent_scores, standard_deviation),
            candidate_score=compute_winsorized_mean(candidate_scores, standard_deviation),
            standard_error=standard_deviation * math.sqrt((1 / len(incumbent_scores) + 1 / len(candidate_scores)) / 2),
        )
        # With so few runs, one outlier can mask a gain. A run far above the incumbent justifies another trial.
        max_difference = max(candidate_scores) - compute_median(incumbent_scores)
        if not is_significant and max_difference > 2 * standard_deviation:
            return comparison._replace(outcome=ComparisonOutcome.INCONCLUSIVE)
        return comparison

    def _summarize_pairs(self, is_significant: bool) -> Comparison:
        """Compare the sides by their paired differences."""
        pair_count, standard_deviation = self.sampler.round_count, self.noise.paired
        incumbent_scores = self.sampler.get_scores(Side.INCUMBENT)[-pair_count:]
        candidate_scores = self.sampler.get_scores(Side.CANDIDATE)[-pair_count:]
        pairs = zip(incumbent_scores, candidate_scores, strict=True)
        gain = compute_winsorized_mean([candidate - incumbent for incumbent, candidate in pairs], standard_deviation)
        incumbent_level = compute_median(incumbent_scores)
        standard_error = standard_deviation / math.sqrt(pair_count)
        return self._build_comparison(is_significant, incumbent_level, incumbent_level + gain, standard_error)

    def _build_comparison(
        self, is_significant: bool, incumbent_score: float, candidate_score: float, standard_error: float
    ) -> Comparison:
        gain, half_width = candidate_score - incumbent_score, TIE_STANDARD_ERRORS * standard_error
        lower_bound, upper_bound = gain - half_width, gain + half_width
        if is_significant:
            outcome = ComparisonOutcome.BETTER
        elif upper_bound < 0:
            outcome = ComparisonOutcome.WORSE
        elif lower_bound > 0 or upper_bound > abs(incumbent_score) * LARGE_GAIN_PCT / 100:
            outcome = ComparisonOutcome.INCONCLUSIVE
        else:
            outcome = ComparisonOutcome.TIE
        return Comparison(
            outcome,
            candidate_value=self.config.sign * candidate_score + 0.0,  # adding 0.0 turns -0.0 into 0.0
            incumbent_value=self.config.sign * incumbent_score + 0.0,
            samples=self.sampler.samples,
            is_exact=False,
            is_no_worse=is_significant,
        )
