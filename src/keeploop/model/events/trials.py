"""Events of a trial."""

from typing import Literal, NotRequired, ReadOnly

from keeploop.model.edit import FileEntries
from keeploop.model.events.records import BaseEvent, EditRecord, TrialRecord


class AttemptEvent(BaseEvent):
    """An `Attempt` has begun, or continues after a judge's answer. Its intent is the rollback."""

    event: ReadOnly[Literal["attempt"]]
    iteration: int
    description: str
    edit: EditRecord
    lines: list[int]
    simplify: bool
    pin: str
    commit: str
    began: float
    session: str | None


class AwaitingJudgeEvent(BaseEvent):
    """The attempt waits for a judge."""

    event: ReadOnly[Literal["parked"]]
    detail: str  # always empty, as is `extra`
    extra: dict[str, str]
    outputs: FileEntries


class VerdictEvent(BaseEvent):
    """The attempt has become a `Trial`."""

    event: ReadOnly[Literal["verdict"]]
    trial: TrialRecord
    check: NotRequired[str]
    outputs: NotRequired[FileEntries]
    unsettled: NotRequired[list[str]]
    head: NotRequired[str]
    newly_tracked: NotRequired[list[str]]
    mixed: NotRequired[list[str]]


class AttemptVoidedEvent(BaseEvent):
    """The attempt has ended without a verdict, and costs no budget."""

    event: ReadOnly[Literal["void"]]
    why: str
    description: str
    commit: str


class SecretsLocatedEvent(BaseEvent):
    """The patch under the ref `pin` has secrets at `spans`. A report may be written without their variables."""

    event: ReadOnly[Literal["secrets"]]
    pin: str
    spans: list[list[int]]


class NoiseDetectedEvent(BaseEvent):
    """A metric that was exact has given different values on the same code."""

    event: ReadOnly[Literal["noisy"]]


class BestValueUpdatedEvent(BaseEvent):
    """The incumbent's value has changed without a keep."""

    event: ReadOnly[Literal["rebased"]]
    value: float
    baseline: NotRequired[float]  # a judged baseline arrives after `start`


class KeepsRevertedEvent(BaseEvent):
    """`finish` has reverted keeps that fail in a clean workspace. They count as discards from here on."""

    event: ReadOnly[Literal["reverted"]]
    iterations: list[int]
    edit: EditRecord
    head: str
    detail: str
    value: float | None  # the metric without them


type TrialEvent = (
    AttemptEvent
    | AwaitingJudgeEvent
    | VerdictEvent
    | AttemptVoidedEvent
    | NoiseDetectedEvent
    | BestValueUpdatedEvent
    | SecretsLocatedEvent
    | KeepsRevertedEvent
)
