"""Events of `campaign run`, and token counts."""

from typing import Literal, NotRequired, ReadOnly

from keeploop.model.events.records import BaseEvent


class TurnStartedEvent(BaseEvent):
    """An agent process has been given a step."""

    event: ReadOnly[Literal["turn"]]
    role: str
    session: None  # no host conversation owns the campaign from here on


class TurnEndedEvent(BaseEvent):
    """What the last agent left untried has been rolled back."""

    event: ReadOnly[Literal["turn_ended"]]


class UsageEvent(BaseEvent):
    """Tokens that a host reported: for one turn (`role`), or from its transcripts (`phase`)."""

    event: ReadOnly[Literal["usage"]]
    input: int
    output: int
    cache_read: int
    cache_write: int
    cost_usd: float | None
    role: NotRequired[str]
    phase: NotRequired[str]


type AgentEvent = TurnStartedEvent | TurnEndedEvent | UsageEvent
