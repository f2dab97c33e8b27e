"""Estimates the loss from removing a component, from runs with and without it in the same rounds."""

from typing import NamedTuple

from keeploop.stats.intervals import IntervalEstimate, estimate_location


class LossEstimate(NamedTuple):
    """How much worse the reduced variant is than the full one, in the metric's unit, with a 95% interval."""

    value: float
    lower_bound: float
    upper_bound: float
    round_index: int  # of the round whose two runs differ by `value`


def compute_loss(sign: int, full_value: float, reduced_value: float) -> float:
    """Return how much worse `reduced_value` is than `full_value`. `sign` is 1 if higher is better, else -1."""
    return sign * (full_value - reduced_value) + 0.0  # adding 0.0 turns -0.0 into 0.0


def estimate_loss(sign: int, full_values: list[float], reduced_values: list[float]) -> LossEstimate:
    """Estimate the loss from `full_values` and `reduced_values`, which have one value per round.

    The result is the loss of the round nearest to the paired estimate, so it is a difference of two retained outputs.
    """
    losses = [compute_loss(sign, full, reduced) for full, reduced in zip(full_values, reduced_values, strict=True)]
    is_constant = len(set(losses)) == 1
    estimate = IntervalEstimate(losses[0], losses[0], losses[0]) if is_constant else estimate_location(losses)
    value = min(losses, key=lambda loss: abs(loss - estimate.value))
    # A coarse metric may have no round inside the interval.
    return LossEstimate(value, min(estimate.lower_bound, value), max(estimate.upper_bound, value), losses.index(value))
