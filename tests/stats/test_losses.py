"""The loss from removing a component."""

import random

import pytest

from keeploop.stats.losses import estimate_loss


@pytest.mark.parametrize("round_count", [7, 31])
def test_loss_is_inside_interval_that_covers_true_loss_despite_round_offsets(round_count):
    rng, covered_count = random.Random(round_count), 0
    for _ in range(200):
        offsets = [rng.gauss(100, 10) for _ in range(round_count)]
        full_values, reduced_values = ([offset + cost + rng.gauss(0, 1) for offset in offsets] for cost in (0, 2))

        loss = estimate_loss(-1, full_values, reduced_values)

        assert loss.value == reduced_values[loss.round_index] - full_values[loss.round_index]
        assert loss.lower_bound < loss.value < loss.upper_bound
        if loss.lower_bound <= 2 <= loss.upper_bound:
            covered_count += 1
    assert covered_count >= 182
