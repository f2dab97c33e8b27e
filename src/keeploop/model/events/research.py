"""Events of the research workflow, and the records inside them."""

from typing import Literal, ReadOnly, TypedDict

from keeploop.model.events.records import BaseEvent


class PlanRecord(TypedDict):
    """A cycle's research plan, as in schemas/research-plan.json."""

    summary: str
    questions: list[str]


class HypothesisRecord(TypedDict):
    """One entry of schemas/research-hypotheses.json."""

    description: str
    expected_impact: str
    rationale: str


class PlanSubmittedEvent(BaseEvent):
    """The agent has submitted the cycle's plan, or replaced it at the approval gate."""

    event: ReadOnly[Literal["planned"]]
    plan: PlanRecord
    file: str  # the submitted file, relative to the repository root


class FindingsSubmittedEvent(BaseEvent):
    """The agent has submitted the cycle's findings."""

    event: ReadOnly[Literal["researched"]]
    file: str


class HypothesesSubmittedEvent(BaseEvent):
    """The agent has submitted the cycle's hypotheses, or replaced them at the approval gate."""

    event: ReadOnly[Literal["proposed"]]
    hypotheses: list[HypothesisRecord]
    file: str


class ApprovedEvent(BaseEvent):
    """The user has approved the plan or the hypotheses."""

    event: ReadOnly[Literal["approved"]]
    dropped: list[str]  # hypothesis ids
    steering: list[str]  # the values of `--note`


class HypothesisStartFailedEvent(BaseEvent):
    """In the first trial of a hypothesis, a command failed without the edit too."""

    event: ReadOnly[Literal["start_failed"]]
    reason: str


class HypothesisConcludedEvent(BaseEvent):
    """`campaign conclude` has ended the hypothesis under test."""

    event: ReadOnly[Literal["concluded"]]
    reason: str


class QuestionRewordedEvent(BaseEvent):
    """A new cycle begins after a pivot, with this question."""

    event: ReadOnly[Literal["reworded"]]
    question: str


type SubmissionEvent = PlanSubmittedEvent | FindingsSubmittedEvent | HypothesesSubmittedEvent
type ResearchEvent = (
    SubmissionEvent | ApprovedEvent | HypothesisStartFailedEvent | HypothesisConcludedEvent | QuestionRewordedEvent
)
