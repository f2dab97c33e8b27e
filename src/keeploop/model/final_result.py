"""What `finish` measured."""

from enum import StrEnum
from typing import NamedTuple

from keeploop.model.edit import FileEntries
from keeploop.model.gain import GainEstimate
from keeploop.model.json_types import WorkflowData


class GuardStatus(StrEnum):
    """The guard's result on the final code."""

    PASSED = "passed"
    FAILED = "failed"


class CleanBuildStatus(StrEnum):
    """Whether the branch passes in a workspace without the checkout's build output."""

    PASSED = "passed"
    FAILED = "failed"
    UNAVAILABLE = "unavailable"


class CleanBuildResult(NamedTuple):
    """The verification of the branch, after any revert."""

    status: CleanBuildStatus
    reason: str = ""  # why it did not pass, as a clause


class HoldoutResult(NamedTuple):
    """The gain on a metric that no trial measured."""

    gain: GainEstimate
    is_confirmed: bool  # the holdout shows a gain that could be at least half of the metric's


class FinalResult(NamedTuple):
    """The best code against the baseline, measured on fresh runs."""

    gain: GainEstimate | None  # None: the measurement failed, and `finish` can be run again
    flags: list[str]
    guard: GuardStatus | None = None
    holdout: HoldoutResult | None = None
    outputs: FileEntries | None = None  # files that the commands first wrote during `finish`
    workflow_data: WorkflowData | None = None
    clean_build: CleanBuildResult | None = None  # None: finished by a release that did not verify it
    source_tree: str = ""  # the raw git tree of the best code
    finished_at: float = 0.0
