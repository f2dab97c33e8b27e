"""The rubric file, and the workflow's data inside the engine's events. The keys are released formats."""

from typing import NotRequired, TypedDict, cast

from keeploop.model.events.judging import PacketJudgedEvent
from keeploop.model.events.rubric import ScoreRecord
from keeploop.model.spec import CampaignSpec
from keeploop.model.trial import Trial


class TargetConfig(TypedDict):
    """One entry of the rubric's `targets`."""

    file: str
    prompts: list[str]


class CleanRoomConfig(TypedDict):
    """The rubric's `clean_room`."""

    writes: str
    task: str
    context: list[str]
    inputs: list[str]
    command: NotRequired[str]
    run: NotRequired[str]
    outputs: list[str]
    jobs: int


class LayerConfig(TypedDict):
    """One entry of the rubric's `layers`."""

    weight: float
    max: int
    checks: dict[str, str]
    combine: str
    rare: list[str]
    guidance: str


class RedFlagConfig(TypedDict):
    """One entry of the rubric's `red_flags`."""

    text: str
    zeroes: str


class SignatureConfig(TypedDict):
    """The rubric's `signature`."""

    section: str
    free: int
    cost: float


class ImmutableConfig(TypedDict):
    """The rubric's `immutable`."""

    sections: list[str]
    calls: list[str]


class LimitsConfig(TypedDict):
    """The rubric's `limits`."""

    visit: int
    patience: int
    prune_every: int
    holdout_every: int


class Rubric(TypedDict):
    """A rubric file with its defaults applied. `schemas/rubric.json` describes the keys."""

    description: str
    targets: dict[str, TargetConfig]
    priorities: NotRequired[str]
    compliance: NotRequired[str]
    clean_room: CleanRoomConfig
    layers: dict[str, LayerConfig]
    red_flags: dict[str, RedFlagConfig]
    signature: SignatureConfig
    immutable: ImmutableConfig
    threshold: float
    ceiling: float
    sampling: str
    iterations: int
    minutes: float
    timeout: float
    limits: LimitsConfig


class PriorRowRecord(TypedDict):
    """A trial in a results log that existed before the campaign."""

    pattern: str
    status: str
    description: str


class PriorLogRecord(TypedDict):
    """What is used of a results log that existed before the campaign."""

    last: int  # its highest experiment number
    tried: list[PriorRowRecord]


class RubricOptions(TypedDict):
    """The spec's `workflow_options`. Paths are relative to the repository root."""

    rubric: Rubric
    only: str | None  # the target that `--pattern` selected
    priorities: list[str]
    log: str
    earlier: PriorLogRecord


class JudgedItem(TypedDict):
    """A judge's answer for one result."""

    scores: dict[str, int]
    why: dict[str, str]
    red_flags: list[str]
    issues: list[str]


class PacketFacts(TypedDict):
    """The `facts` of a round's packet."""

    failed: dict[str, tuple[str, str, str]]  # the step, status and message of each failed clean room, by id


class TrialData(TypedDict, total=False):
    """A trial's `workflow_data`. Empty if a check rejected the edit, or if the compliance command failed."""

    target: str
    incumbent: ScoreRecord
    candidate: ScoreRecord
    topic: str  # of the last round
    halt: str  # why evaluation failed, if the edit was not the cause


def get_options(spec: CampaignSpec) -> RubricOptions:
    """Return the workflow's options in `spec`."""
    return cast(RubricOptions, spec.workflow_options)


def get_rubric(spec: CampaignSpec) -> Rubric:
    """Return the rubric that is frozen in `spec`."""
    return get_options(spec)["rubric"]


def get_trial_data(trial: Trial) -> TrialData:
    """Return the workflow's data in `trial`."""
    return cast(TrialData, trial.workflow_data)


def get_packet_facts(answer: PacketJudgedEvent) -> PacketFacts:
    """Return the facts that were posted with the packet of `answer`."""
    return cast(PacketFacts, answer["facts"])


def get_judged_items(answer: PacketJudgedEvent) -> list[dict[str, JudgedItem]]:
    """Return each case's items in `answer`, by side. A side whose clean room failed has none."""
    return cast(list[dict[str, JudgedItem]], answer["cases"])
