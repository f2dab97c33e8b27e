"""Events of the queue and of batches."""

from typing import Literal, NotRequired, ReadOnly, TypedDict

from keeploop.model.events.records import BaseEvent, EditRecord, SamplesRecord


class CandidateRecord(TypedDict):
    """A `QueuedCandidate` as it enters the queue."""

    number: int
    description: str
    edit: EditRecord
    generation: int
    pin: str
    commit: str


class CandidateUpdateRecord(TypedDict):
    """A `CandidateUpdate`."""

    outcome: str
    detail: NotRequired[str]
    gain: NotRequired[float]
    gain_pct: NotRequired[float | None]
    samples: NotRequired[SamplesRecord]
    slot: NotRequired[str]
    logs: NotRequired[str]


class CandidateQueuedEvent(BaseEvent):
    """An edit has entered the queue."""

    event: ReadOnly[Literal["queued"]]
    candidate: CandidateRecord
    session: str | None


class BatchStartedEvent(BaseEvent):
    """Screening has begun."""

    event: ReadOnly[Literal["batch"]]
    session: str | None


class CandidateUpdatedEvent(BaseEvent):
    """A queued candidate has a new outcome."""

    event: ReadOnly[Literal["screened"]]
    number: int
    found: CandidateUpdateRecord


class ConfirmationStartedEvent(BaseEvent):
    """A queued candidate is about to become the trial `iteration`."""

    event: ReadOnly[Literal["confirming"]]
    number: int
    iteration: int
    edit: EditRecord


class BatchRejectedEvent(BaseEvent):
    """A batch has ended without a trial, which counts as one rejection."""

    event: ReadOnly[Literal["missed"]]


type BatchEvent = (
    CandidateQueuedEvent | BatchStartedEvent | CandidateUpdatedEvent | ConfirmationStartedEvent | BatchRejectedEvent
)
