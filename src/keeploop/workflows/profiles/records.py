"""The JSON objects that the workflow stores. The keys are journal format 1; `codec.py` converts them."""

from typing import NotRequired, TypedDict

from keeploop.model.events.records import SamplesRecord


class AxisRecord(TypedDict):
    """An `Axis`."""

    name: str
    reads: str
    weight: float
    command: str
    essential: bool
    dimensions: dict[str, str]
    scale: float
    unpassed: list[str]
    samples: list[float]
    seconds: float


class ReadingRecord(TypedDict):
    """A `Reading`."""

    value: float | None
    problem: str
    summary: str
    listing: str
    blind: int
    parts: dict[str, float]


type ReadingsRecord = dict[str, ReadingRecord]  # by axis name


class ScoringRecord(TypedDict):
    """A `ScoringConfig`, as in a profile."""

    method: str
    phaseTransitionMethod: str
    phaseTransitionPct: float
    phaseTransitionScoreThreshold: float


class OptionsRecord(TypedDict):
    """`ProfileOptions`, in `CampaignSpec.workflow_options`."""

    edits: str
    scoring: ScoringRecord
    time_box: float
    profile: str
    scope: list[str]
    languages: dict[str, int]
    changes: list[str]
    axes: list[AxisRecord]
    judge: bool
    token_budget: int | None


class BaselineDataRecord(TypedDict):
    """The workflow's part of a `Baseline`."""

    axes: list[AxisRecord]
    readings: ReadingsRecord
    changes: list[str]


class ItemScoresRecord(TypedDict):
    """A judge's answer for one side, as in schemas/profile-scores.json."""

    scores: dict[str, float]  # by dimension
    why: NotRequired[str]


class JudgmentRecord(TypedDict):
    """A judge's answer for both sides."""

    incumbent: ItemScoresRecord
    candidate: ItemScoresRecord


class TrialDataRecord(TypedDict, total=False):
    """The workflow's part of a `Verdict`. A trial that was not scored has at most `stop`."""

    incumbent: ReadingsRecord
    candidate: ReadingsRecord
    samples: dict[str, SamplesRecord]  # by axis name
    method: str
    eval: str
    volatility: float | None
    judged: JudgmentRecord
    stop: str


class MeasurementNotesRecord(TypedDict):
    """A `TrialMeasurement` without its readings."""

    flags: list[str]
    samples: dict[str, SamplesRecord]
    unproven: list[tuple[str, bool]]


class PacketFactsRecord(TypedDict):
    """The `facts` of a packet. Only a trial's packet has the optional keys."""

    asked: list[str]
    depth: str
    notes: NotRequired[MeasurementNotesRecord]
    runs: NotRequired[int]
    incumbent: NotRequired[ReadingsRecord]
    candidate: NotRequired[ReadingsRecord]


class ReadingPairRecord(TypedDict):
    """A `ReadingPair`."""

    incumbent: ReadingsRecord
    candidate: ReadingsRecord


class FinalDataRecord(TypedDict, total=False):
    """The workflow's part of a `FinalResult`. It is empty if nothing was measured."""

    readings: ReadingPairRecord
    axis_samples: dict[str, SamplesRecord]
