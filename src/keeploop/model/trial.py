"""A trial, from its attempt to its verdict. Enum values are the journal's format and JSON output."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from keeploop.errors import CommandFailedError, CommandTimeoutError
from keeploop.model.edit import Edit
from keeploop.model.json_types import WorkflowData
from keeploop.model.samples import Samples


class TrialStatus(StrEnum):
    """How a trial ended."""

    KEEP = "keep"
    DISCARD = "discard"
    CRASH = "crash"
    TIMEOUT = "timeout"
    CONSTRAINT_VIOLATION = "constraint_violation"  # the edit broke a rule; unrelated to a numeric `Constraint`


class DiscardReason(StrEnum):
    """Why a trial's status is `discard`."""

    WORSE = "worse"
    TIE = "tie"
    INCONCLUSIVE = "inconclusive"
    TOO_COMPLEX = "too_complex"
    GUARD_FAILED = "guard_failed"  # or a numeric `Constraint`, or a rubric's compliance command
    CLEAN_BUILD_FAILED = "clean_build_failed"  # kept at first, and reverted by `finish`


def get_failure_status(error: CommandFailedError) -> TrialStatus:
    """Return the status of a trial whose candidate raised `error`."""
    return TrialStatus.TIMEOUT if isinstance(error, CommandTimeoutError) else TrialStatus.CRASH


class LineCounts(NamedTuple):
    """The size of a patch."""

    added: int
    removed: int


class SnapshotRef(NamedTuple):
    """A ref under `refs/keeploop/` that protects an edit from `git gc`. Its last commit is the edit's patch."""

    ref: str
    commit: str


class Attempt(NamedTuple):
    """A trial that has begun and has no verdict."""

    iteration: int
    description: str
    edit: Edit
    line_counts: LineCounts
    simplify: bool  # `--simplify` was given
    snapshot: SnapshotRef
    started_at: float
    host_session_id: str | None


@dataclass(frozen=True)
class Verdict:
    """The decision on a candidate, with the measurements behind it."""

    status: TrialStatus
    reason: DiscardReason | None = None
    detail: str = ""  # the cause, as a sentence or the last lines of an error
    value: float | None = None  # the candidate's
    incumbent_value: float | None = None  # measured under the same conditions
    interval_pct: list[float] | None = None  # the 95% interval of the gain
    samples: Samples = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)  # warnings for a reviewer
    is_simplification: bool = False  # kept for being no worse, and not counted as a gain
    failed_check: str | None = None  # the name of the check that rejected the candidate
    component: str | None = None  # ablation removes the keeps of one component together
    total_effect: float | None = None  # `delta` on the baseline's scale, if the trial was decided on another
    workflow_data: WorkflowData = field(default_factory=dict)

    @property
    def is_kept(self) -> bool:
        """Whether the candidate becomes the incumbent."""
        return self.status is TrialStatus.KEEP

    @property
    def delta(self) -> float | None:
        """The candidate's value less the incumbent's, if both were measured."""
        if self.value is None or self.incumbent_value is None:
            return None
        return self.value - self.incumbent_value

    @property
    def delta_pct(self) -> float | None:
        """`delta` in percent of the incumbent's value, unless that is zero."""
        if self.delta is None or not self.incumbent_value:
            return None
        return 100 * self.delta / abs(self.incumbent_value)


@dataclass(frozen=True, kw_only=True)
class Trial(Verdict):
    """A recorded verdict, with the edit that it judged."""

    iteration: int
    description: str
    edit: Edit
    snapshot_ref: str
    commit: str  # on the branch for a keep, else the snapshot's
    line_counts: LineCounts
    generation: int  # of the incumbent that it was compared with
    run_count: int
    duration_seconds: float
    ended_at: float
    newly_tracked_paths: list[str]  # untracked files that the keep committed
    overlapped_paths: list[str]  # files in which the keep committed the user's uncommitted lines
