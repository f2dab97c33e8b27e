"""Events of the rubric workflow, and the records inside them."""

from typing import Literal, NotRequired, ReadOnly, TypedDict

from keeploop.model.events.records import BaseEvent


class FactorsRecord(TypedDict):
    """The factors of a composite that the target file alone determines. A holdout or final round omits two keys."""

    compliance: float  # 1 or 0
    objection: NotRequired[str]  # what the compliance command printed, if a check failed
    signature_items: NotRequired[int]
    penalty: float


class ScoreRecord(FactorsRecord):
    """The score of one side of one target. A non-compliant candidate is not judged, and lacks the last three keys."""

    composite: float
    layers: dict[str, float]
    checks: NotRequired[dict[str, float]]
    issues: NotRequired[list[str]]  # the worst first
    results: NotRequired[list[float]]  # the composite of each prompt's result


type FactorsBySide = dict[str, FactorsRecord]
type ScoresBySide = dict[str, ScoreRecord]


class CaseRecord(TypedDict):
    """One prompt of a round."""

    target: str
    prompt: str
    rooms: dict[str, str]  # the clean room's id, by side


class RoundStartedEvent(BaseEvent):
    """The clean rooms of a round have been prepared."""

    event: ReadOnly[Literal["round"]]
    topic: str
    cases: list[CaseRecord]
    factors: dict[str, FactorsBySide]  # by target


class RoomsWrittenEvent(BaseEvent):
    """The writers of these clean rooms have submitted their files."""

    event: ReadOnly[Literal["written"]]
    rooms: list[str]


class ScheduledEvaluationEvent(BaseEvent):
    """A round outside a trial has ended, with scores or with a failure."""

    event: ReadOnly[Literal["checkup"]]
    kind: str  # an `EvaluationKind`
    topic: str
    generation: int
    commit: str
    iteration: int
    scores: dict[str, ScoresBySide]  # by target
    failure: str | None


class GoalChangedEvent(BaseEvent):
    """The campaign was resumed with another `--threshold` or `--pattern`."""

    event: ReadOnly[Literal["refocused"]]
    threshold: float
    only: str | None


type RubricEvent = RoundStartedEvent | RoomsWrittenEvent | ScheduledEvaluationEvent | GoalChangedEvent
