"""Events of the profiles workflow."""

from typing import Literal, ReadOnly

from keeploop.model.events.records import BaseEvent


class AxisNoiseDetectedEvent(BaseEvent):
    """An axis that was exact has given different values on the same code."""

    event: ReadOnly[Literal["noisy_axis"]]
    axis: str


class TokenBudgetRenewedEvent(BaseEvent):
    """`--resume --token-budget` has set the total number of tokens at which the campaign stops."""

    event: ReadOnly[Literal["token_budget"]]
    limit: int


type ProfileEvent = AxisNoiseDetectedEvent | TokenBudgetRenewedEvent
