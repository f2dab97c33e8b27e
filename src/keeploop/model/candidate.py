"""Candidates that were queued for a batch. Enum values are journal format 1 and JSON output."""

from enum import StrEnum
from typing import NamedTuple

from keeploop.model.edit import Edit
from keeploop.model.samples import Samples
from keeploop.model.trial import SnapshotRef, Trial


class CandidateOutcome(StrEnum):
    """What has happened to a queued candidate."""

    QUEUED = "queued"
    BETTER = "better"  # in screening; it still needs a trial
    UNREAD = "unread"  # in a worktree the metric does not read its files, so only a trial can judge it
    CONFIRMED = "confirmed"  # it became a trial, whatever the verdict
    WORSE = "worse"
    TIE = "tie"
    CRASH = "crash"
    TIMEOUT = "timeout"
    CONFLICT = "conflict"  # it no longer merges into the incumbent
    OUTRANKED = "outranked"
    DROPPED = "dropped"


class CandidateUpdate(NamedTuple):
    """A new outcome for a queued candidate. A field that is None keeps its value."""

    outcome: CandidateOutcome
    detail: str | None = None
    gain: float | None = None
    gain_pct: float | None = None
    samples: Samples | None = None
    slot_name: str | None = None
    log_directory: str | None = None


class QueuedCandidate(NamedTuple):
    """A queued edit and its outcome."""

    number: int
    description: str
    edit: Edit
    snapshot: SnapshotRef
    generation: int  # of the incumbent that it was made on
    samples: Samples
    outcome: CandidateOutcome = CandidateOutcome.QUEUED
    detail: str = ""
    gain: float | None = None  # in the metric's unit, over the incumbent in the same slot
    gain_pct: float | None = None
    slot_name: str = ""
    log_directory: str = ""
    expected_trial: tuple[int, Edit] | None = None  # the iteration and merged edit that were to confirm it
    trial: Trial | None = None

    @property
    def name(self) -> str:
        """The name that commands take, such as q7."""
        return f"q{self.number}"

    @property
    def needs_trial(self) -> bool:
        """Whether screening has passed it on for a verdict."""
        return self.outcome in (CandidateOutcome.BETTER, CandidateOutcome.UNREAD)

    @property
    def is_waiting(self) -> bool:
        """Whether the next batch includes it."""
        return self.outcome is CandidateOutcome.QUEUED or self.needs_trial

    @property
    def is_eliminated(self) -> bool:
        """Whether it left the queue without a trial."""
        return not self.is_waiting and self.trial is None

    @property
    def result_label(self) -> str:
        """Its outcome, or its trial's, for display."""
        if self.trial:
            return f"iteration {self.trial.iteration}: {self.trial.reason or self.trial.status}"
        return "not yet confirmed" if self.needs_trial else self.outcome
