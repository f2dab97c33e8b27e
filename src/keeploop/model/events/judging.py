"""Events of blind judging."""

from typing import Literal, ReadOnly

from keeploop.model.events.records import BaseEvent
from keeploop.model.json_types import WorkflowData


class PacketPostedEvent(BaseEvent):
    """A packet waits for a judge."""

    event: ReadOnly[Literal["packet"]]
    id: str
    topic: str
    items: dict[str, tuple[int, str]]  # the case index and side of each label, such as "1/A"
    cases: int
    facts: WorkflowData


class PacketJudgedEvent(BaseEvent):
    """A judge has answered a packet."""

    event: ReadOnly[Literal["judged"]]
    id: str
    topic: str
    cases: list[dict[str, WorkflowData]]  # for each case, the answer by side
    facts: WorkflowData


type JudgingEvent = PacketPostedEvent | PacketJudgedEvent
