"""Events that start, stop and end a campaign."""

from typing import Literal, NotRequired, ReadOnly

from keeploop.model.edit import FileEntries
from keeploop.model.events.records import (
    BaseEvent,
    CleanBuildRecord,
    EditRecord,
    GuardBaselineRecord,
    HoldoutRecord,
    OriginRecord,
    PriorTrialRecord,
    SamplesRecord,
    SpecRecord,
)


class OpenedEvent(BaseEvent):
    """The first event of every journal."""

    event: ReadOnly[Literal["opened"]]
    format: int
    spec: SpecRecord
    prior: list[PriorTrialRecord]
    id: str
    branch: str
    origin: OriginRecord
    session: str | None
    named: list[str]
    base: str
    unstored: FileEntries
    secret_spans: NotRequired[list[list[int]]]  # positions in the spec's text; never the values
    ignored: list[str]
    filtered: list[str]
    submodules: list[str]


class BaselineEvent(BaseEvent):
    """A `Baseline`. Any other key is the workflow's."""

    event: ReadOnly[Literal["baseline"]]
    value: float
    samples: list[float]
    exact: bool
    sampling: str
    run_seconds: float
    build_seconds: float
    results: list[str]
    self_reported: list[str]
    guard: GuardBaselineRecord | None
    constraints: dict[str, float]
    holdout: float | None
    unseen: list[str]
    untracked: list[str]
    seconds: dict[str, float]
    units: dict[str, str]
    outputs: FileEntries
    touched: list[str]
    staged: EditRecord
    intended: list[str]


class StoppedEvent(BaseEvent):
    """The campaign accepts no trial until it is resumed."""

    event: ReadOnly[Literal["stopped"]]
    reason: str


class ResumedEvent(BaseEvent):
    """The campaign continues, with this budget."""

    event: ReadOnly[Literal["resumed"]]
    iteration_limit: int
    deadline: float
    hints: list[str]
    session: str | None


class FinishedEvent(BaseEvent):
    """A `FinalResult`. Any other key is the workflow's."""

    event: ReadOnly[Literal["finished"]]
    before: float | None
    after: float | None
    gain_pct: float | None
    interval_pct: list[float] | None
    samples: SamplesRecord
    guard: str | None
    holdout: HoldoutRecord | None
    failed: bool
    flags: list[str]
    outputs: NotRequired[FileEntries]
    source: str
    clean_build: NotRequired[CleanBuildRecord]


class AbortedEvent(BaseEvent):
    """The checkout returns to its state before `start`."""

    event: ReadOnly[Literal["aborted"]]


class NoteEvent(BaseEvent):
    """Text for the report, from `campaign note`."""

    event: ReadOnly[Literal["note"]]
    kind: str
    text: str


type LifecycleEvent = (
    OpenedEvent | BaselineEvent | StoppedEvent | ResumedEvent | FinishedEvent | AbortedEvent | NoteEvent
)
