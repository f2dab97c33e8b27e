"""Tests of the paired sampler."""

import itertools
import random

from keeploop.model.samples import Side
from keeploop.stats.sampling import PairedSampler, extract_pairs


def test_rounds_run_every_variant_on_one_new_seed():
    samples = PairedSampler("abc", lambda variant, seed: seed, random.Random(0)).measure_rounds(5)

    assert samples["a"] == samples["b"] == samples["c"]
    assert len(set(samples["a"])) == 5


def test_shuffled_rounds_use_every_order():
    calls = []

    PairedSampler("abc", lambda variant, seed: calls.append(variant), random.Random(0)).measure_rounds(50)

    assert set(itertools.batched(calls, 3, strict=True)) == set(itertools.permutations("abc"))


def test_warm_up_rounds_are_run_but_not_stored():
    run_indexes = itertools.count()
    sampler = PairedSampler("ab", lambda variant, seed: next(run_indexes), random.Random(0))

    samples = sampler.measure_rounds(2, warm_up_count=1)

    assert sorted(samples["a"] + samples["b"]) == [2, 3, 4, 5]
    assert sampler.round_count == 2


def test_strategy_replaces_how_a_round_is_executed():
    def measure_twice(measure, variants, seed):
        return [measure(variant, seed) + measure(variant, seed) for variant in variants]

    sampler = PairedSampler("ab", lambda variant, seed: variant, random.Random(0), strategy=measure_twice)

    assert sampler.measure_rounds(1) == {"a": ["aa"], "b": ["bb"]}


def test_extract_pairs_skips_leading_unpaired_runs():
    assert extract_pairs({Side.INCUMBENT: [1, 2], Side.CANDIDATE: [7, 8, 9]}) == [(1, 8), (2, 9)]
