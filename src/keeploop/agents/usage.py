"""Accumulates the tokens and the cost of the agent turns of one `campaign run`, and checks them against its limits."""

from collections.abc import Sequence
from typing import TypedDict

_COST_TOLERANCE_USD = 1e-6  # the precision with which the remaining budget is passed to the host


class TurnUsage(TypedDict):
    """What one agent process used. The keys are those of `schemas/agent-usage.json`."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    cost_usd: float | None


class TotalUsage(TurnUsage):
    """The `usage` of `campaign run --json`. `cost_usd` covers only the priced turns."""

    turns: int
    priced_turns: int


class UsageTracker:
    """The usage of a run, and its limits. A limit of None is no limit.

    Attributes:
        turns: The usage of each turn that reported one.
        has_host_reached_limit: Whether the host ended the last turn at the cost limit.
    """

    def __init__(self, max_cost_usd: float | None, max_tokens: int | None) -> None:
        self.max_cost_usd = max_cost_usd
        self.max_tokens = max_tokens
        self.turns: list[TurnUsage] = []
        self.has_host_reached_limit = False

    def compute_remaining_cost(self) -> float | None:
        """Return the US dollars left under `max_cost_usd`, or None without that limit.

        A turn that was killed before the host priced it counts as much as the most expensive turn.
        """
        if self.max_cost_usd is None:
            return None
        costs = _list_costs(self.turns)
        unpriced_count = len(self.turns) - len(costs)
        return self.max_cost_usd - (sum(costs) + max(costs, default=0) * unpriced_count)

    def is_limit_reached(self) -> bool:
        """Return whether the cost limit or the token limit is reached."""
        remaining_cost = self.compute_remaining_cost()
        if self.has_host_reached_limit or (remaining_cost is not None and remaining_cost <= _COST_TOLERANCE_USD):
            return True
        token_count = sum(
            turn["input"] + turn["output"] + turn["cache_read"] + turn["cache_write"] for turn in self.turns
        )
        return self.max_tokens is not None and token_count >= self.max_tokens

    def compute_total(self) -> TotalUsage | None:
        """Return the sum of all turns, or None if no turn reported its usage."""
        if not self.turns:
            return None
        costs = _list_costs(self.turns)
        return TotalUsage(
            input=sum(turn["input"] for turn in self.turns),
            output=sum(turn["output"] for turn in self.turns),
            cache_read=sum(turn["cache_read"] for turn in self.turns),
            cache_write=sum(turn["cache_write"] for turn in self.turns),
            cost_usd=sum(costs) if costs else None,
            turns=len(self.turns),
            priced_turns=len(costs),
        )


def format_total_usage(total: TotalUsage) -> str:
    """Return one line with the tokens and the cost in `total`."""
    tokens = (
        f"{total['input']:,} input, {total['output']:,} output, "
        f"{total['cache_read']:,} cache read, {total['cache_write']:,} cache write"
    )
    cost = "not available" if total["cost_usd"] is None else f"${total['cost_usd']:.2f}"
    qualifier = "at least " if 0 < total["priced_turns"] < total["turns"] else ""
    return f"Tokens in {total['turns']} turns: {tokens}. Cost: {qualifier}{cost}."


def _list_costs(turns: Sequence[TurnUsage]) -> list[float]:
    return [turn["cost_usd"] for turn in turns if turn["cost_usd"] is not None]
