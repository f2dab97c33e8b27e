"""The JSON objects inside events. `journal/codec.py` and `journal/spec_codec.py` convert them to model values.

The keys are the stored format, so they stay as they are when a field is renamed.
"""

from typing import NotRequired, TypedDict

from keeploop.model.edit import FileEntries, GitEntry
from keeploop.model.json_types import WorkflowData

type EditRecord = dict[str, list[GitEntry | None]]  # path: [before, after]
type SamplesRecord = dict[str, list[float]]  # by side


class CommandRecord(TypedDict):
    """A `CommandSpec`."""

    name: str
    command: str
    lock: str
    key: str | None
    extract: str | None
    timed: bool
    ok_exit: list[int]


class LimitsRecord(TypedDict, total=False):
    """The limits of a `Constraint`."""

    min: float
    max: float
    max_increase_pct: float
    max_decrease_pct: float


class ConstraintRecord(TypedDict):
    """A `Constraint`."""

    probe: CommandRecord
    limits: LimitsRecord


class SpecRecord(TypedDict):
    """A `CampaignSpec`, in the journal and in spec.json."""

    name: str
    workflow: str
    branch: str
    targets: list[str]
    direction: str
    iterations: int
    minutes: float
    patience: int
    folder: str
    description: str
    readonly: list[str]
    artefacts: list[str]
    metric: CommandRecord | None
    guard: CommandRecord | None
    build: CommandRecord | None
    holdout: CommandRecord | None
    constraints: list[ConstraintRecord]
    extra_probes: list[CommandRecord]
    unit: str
    goal: float | None
    timeout: float | None
    checkpoint: int
    min_gain: float
    sampling: str
    hints: list[str]
    status_protocol: bool
    detach_after: float
    options: WorkflowData


# An `Intent`. One of its keys is a Python keyword.
IntentRecord = TypedDict(
    "IntentRecord",
    {
        "files": FileEntries,
        "sides": list[FileEntries],
        "branch": tuple[str, str, str],
        "index": EditRecord,
        "intended": list[str],
        "switch": tuple[str | None, str],
        "from": tuple[str | None, str],
    },
    total=False,
)


class OriginRecord(TypedDict):
    """Where HEAD was before `start`."""

    branch: str | None
    commit: str


class PriorTrialRecord(TypedDict):
    """A `PriorTrial`."""

    status: str
    description: str


class GuardBaselineRecord(TypedDict):
    """A `GuardBaseline`."""

    passed: list[str]
    tests: int
    exit_code: int
    variable_prefixes: NotRequired[list[str]]
    failed: NotRequired[list[str]]


class TrialExtraRecord(TypedDict, total=False):
    """The engine's keys in a trial's `extra`. Every other key is the workflow's."""

    component: str
    effect: float


class TrialRecord(TypedDict):
    """A `Trial`."""

    status: str
    reason: str | None
    detail: str
    value: float | None
    against: float | None
    interval_pct: list[float] | None
    samples: SamplesRecord
    flags: list[str]
    extra: TrialExtraRecord
    iteration: int
    description: str
    edit: EditRecord
    lines: list[int]
    pin: str
    commit: str
    generation: int
    runs: int
    seconds: float
    simplify: bool


class HoldoutRecord(TypedDict):
    """A `HoldoutResult`, in the journal and in the JSON of `finish`."""

    before: float
    after: float
    gain_pct: float | None
    interval_pct: list[float] | None
    samples: SamplesRecord
    carries_over: bool


class CleanBuildRecord(TypedDict):
    """A `CleanBuildResult`."""

    status: str
    reason: str


class BaseEvent(TypedDict):
    """The keys that `Journal.append_event` adds to any event."""

    crc: NotRequired[str]
    time: NotRequired[float]
    todo: NotRequired[IntentRecord]
