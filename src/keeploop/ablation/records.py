"""The JSON files of an ablation, and its `--json` output. The keys are a released format."""

from enum import StrEnum
from typing import Literal, NotRequired, TypedDict

from keeploop.model.events.records import SpecRecord

RUNS_DIRECTORY_NAME = "ablations"
METADATA_FILE_NAME = "metadata.json"
RECEIPTS_FILE_NAME = "ablation-input.json"
HTML_FILE_NAME = "report.html"

type MetricDirection = Literal["higher", "lower"]

METRIC_DIRECTIONS: dict[str, MetricDirection] = {"maximize": "higher", "minimize": "lower"}  # by `Direction`
SIGNS: dict[MetricDirection, int] = {"higher": 1, "lower": -1}


class FrozenConfigRecord(SpecRecord):
    """`frozen-config.json`: the spec, and the other paths that define the source's coverage."""

    named: list[str]
    outputs: list[str]
    credentials: list[str]


class ManifestRecord(TypedDict):
    """`bundle/inventory.json`."""

    head: str
    digest: str
    files: dict[str, str]


# Receipts. `schemas/ablation-input.json` describes each key.


class FileReference(TypedDict):
    """A retained file, relative to the run directory, and its hash."""

    path: str
    sha256: str


class ReadingRecord(TypedDict):
    """A value of the metric, and the output that holds it."""

    metric: float | None
    metric_output: FileReference
    raw_output: NotRequired[FileReference]


class SamplesRecord(TypedDict):
    """A `.samples.json` file: a variant's runs, one per round."""

    samples: list[ReadingRecord]


class Receipt(ReadingRecord):
    """The evidence for one variant."""

    name: str
    cwd: NotRequired[str]
    source_before: str
    source_after: str
    frozen_config: str
    patch: NotRequired[FileReference]
    against: NotRequired[float]
    samples: NotRequired[FileReference]
    metric_exit_code: int
    metric_raw_exit_code: NotRequired[int]
    metric_stderr: NotRequired[FileReference]
    metric_problem: NotRequired[str]
    guard_exit_code: int
    guard_raw_exit_code: NotRequired[int]
    guard_output: FileReference
    guard_stderr: NotRequired[FileReference]
    guard_problem: NotRequired[str]


class ReceiptsHeader(TypedDict):
    """What all the receipts of a run share."""

    schema_version: Literal[1]
    measurement_basis: Literal["worktree"]
    metric_direction: MetricDirection
    frozen_source: str
    frozen_config: str
    config: NotRequired[FileReference]
    metric_key: NotRequired[str]
    metric_unit: NotRequired[str]


class ReceiptsRecord(ReceiptsHeader):
    """`ablation-input.json`."""

    reference: Receipt
    variants: list[Receipt]


class ComparisonRecord(TypedDict):
    """One measurement for `--prune` or `--split`."""

    measured: Receipt
    against: Receipt | None


class ControlsRecord(TypedDict):
    """`controls.json`: the measurements that are not ranked."""

    baseline: Receipt
    branches: list[ComparisonRecord]


class Decision(StrEnum):
    """How the ranking treats a variant."""

    RANKED = "ranked"
    EXCLUDED = "excluded"  # the guard fails
    FAILED = "failed"  # the metric fails


class LedgerRecord(TypedDict):
    """A line of `experiments.jsonl`."""

    name: str
    iteration: str  # the name again
    baseline: float | None
    after: float | None
    delta: float | None
    guard: str
    decision: Decision
    input_sha256: str


# The result


class ReferenceRecord(TypedDict):
    """The value of the best source."""

    name: str
    metric: float


class RankedRecord(TypedDict):
    """A variant's loss. A noisy metric also has the reference's value in that round, and a 95% interval."""

    name: str
    metric: float | None
    loss: float
    against: NotRequired[float]
    interval: NotRequired[list[float]]


class SummaryRecord(TypedDict):
    """`ablation-summary.json`, and the output of `campaign ablation`."""

    metric_direction: MetricDirection
    reference: ReferenceRecord
    ranked: list[RankedRecord]
    excluded: list[str]
    failed: list[str]


class VariantRecord(TypedDict):
    """What a variant removes."""

    components: list[str]
    trials: list[int]
    description: str
    paths: list[str]
    problem: str


class BranchRecord(TypedDict):
    """A new branch with its measured gain, or else the `problem` that prevented it."""

    branch: str | None
    problem: NotRequired[str]
    baseline: NotRequired[float]
    metric: NotRequired[float]
    gain_pct: NotRequired[float | None]
    interval_pct: NotRequired[list[float] | None]


class PrunedRecord(BranchRecord):
    """The result of `--prune`. `needed` have no loss alone, but could not be removed with the others."""

    removed: list[str]
    needed: list[str]


class SplitRecord(BranchRecord):
    """One branch of `--split`."""

    name: str


class ResultRecord(SummaryRecord):
    """The output of `ablation --json`."""

    name: str
    branch: str
    unit: str
    exact: bool
    rounds: int | None
    baseline: float
    gain: float
    gain_interval: list[float] | None
    best_at_finish: float
    tolerance: float
    variants: dict[str, VariantRecord]
    unproved: dict[str, str]  # why a component was not measured, by name
    prunable: list[str]
    too_noisy: list[str]
    checkout_unchanged: bool
    run_dir: str
    html: str
    pruned: PrunedRecord | None
    split: list[SplitRecord] | None


# metadata.json


class CampaignRecord(TypedDict):
    """The ablated campaign, with the hash of each of its evidence files."""

    name: str
    id: str
    best: float
    evidence: dict[str, str]


class ProvenanceRecord(TypedDict):
    """What a run measured, and where."""

    campaign: CampaignRecord
    head: str
    tree: str
    frozen_source: str | None
    frozen_config: str
    worktrees: list[str]
    time: float


class LifecycleRecord(FileReference):
    """The receipts of a complete run."""

    mode: Literal["ablation"]


class CompleteRunRecord(ProvenanceRecord):
    """`metadata.json` of a run that has a result."""

    status: Literal["complete"]
    optimize_lifecycle: LifecycleRecord
    result: ResultRecord


class FailedRunRecord(ProvenanceRecord):
    """`metadata.json` of a run that supports no claim."""

    status: Literal["no_claims"]
    reason: str


type RunRecord = CompleteRunRecord | FailedRunRecord
