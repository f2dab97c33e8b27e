"""A campaign's state. Only `journal/replay.py` modifies it, by applying events."""

from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from keeploop.model.baseline import Baseline
from keeploop.model.edit import Edit, FileEntries
from keeploop.model.intent import HeadPosition, Intent
from keeploop.model.spec import CampaignSpec
from keeploop.model.trial import Attempt, DiscardReason, Trial, TrialStatus

if TYPE_CHECKING:
    from keeploop.model.candidate import QueuedCandidate
    from keeploop.model.events.union import JournalEvent
    from keeploop.model.final_result import FinalResult


class CampaignPhase(StrEnum):
    """Where a campaign is in its lifecycle."""

    STARTING = "starting"  # the baseline is not yet measured
    RUNNING = "running"  # waiting for an edit
    EVALUATING = "evaluating"
    AWAITING_JUDGE = "awaiting_judge"  # the incumbent is on disk
    STOPPED = "stopped"
    FINISHED = "finished"
    ABORTED = "aborted"


class StopReason(StrEnum):
    """Why a campaign stopped. The values are journal format 1 and JSON output."""

    USER_STOPPED = "user_stopped"
    GOAL_REACHED = "goal_reached"
    BUDGET_EXHAUSTED = "budget_exhausted"
    TIME_EXHAUSTED = "time_exhausted"
    TOKEN_BUDGET = "token_budget"
    STUCK = "stuck"
    PLATEAU = "plateau"
    CIRCUIT_BREAKER = "circuit_breaker"
    EVALUATION_FAILED = "evaluation_failed"
    CONVERGED = "converged"
    PIVOTED = "pivoted"


class NoteKind(StrEnum):
    """The kinds of `campaign note`."""

    RECOMMENDATION = "recommendation"
    PROPOSAL = "proposal"
    LEARNING = "learning"
    WARNING = "warning"


class PriorTrial(NamedTuple):
    """A row of an earlier results log, which may be another tool's."""

    status: str
    description: str


class BaseSnapshot(NamedTuple):
    """The working tree as `start` found it."""

    tree: str  # a git tree of raw bytes
    unstored_entries: FileEntries  # monitored, but too large or too sensitive for `tree`
    command_paths: list[str]  # files that the commands name
    ignored_paths: frozenset[str]  # monitored although git ignores them; a command may rewrite them
    filtered_paths: frozenset[str]  # files of `tree` that have a clean filter, such as git-crypt's
    submodules: list[str]  # and nested repositories in the target


class Incumbent(NamedTuple):
    """The best code so far."""

    commit: str
    gains: Edit  # from the baseline to the incumbent
    overlay: FileEntries  # where it differs from the base snapshot: the gains and any adopted changes
    value: float = 0.0
    generation: int = 0  # counts the keeps and adoptions


class Budget(NamedTuple):
    """The limits at which the campaign stops."""

    iteration_limit: int
    deadline: float  # Unix time


class Stop(NamedTuple):
    """Why and when the campaign stopped."""

    reason: StopReason
    time: float


class CampaignState:
    """The result of replaying a journal. `docs/journal.md` describes the events."""

    def __init__(
        self,
        spec: CampaignSpec,
        campaign_id: str,
        started_at: float,
        origin: HeadPosition,
        branch: str,
        base: BaseSnapshot,
        prior_trials: list[PriorTrial],
        format_version: int,
    ) -> None:
        # Fixed by `start`
        self.format_version = format_version  # a campaign keeps the defaults of the format that it began with
        self.spec = spec
        self.campaign_id = campaign_id
        self.started_at = started_at
        self.origin = origin
        self.branch = branch
        self.base = base
        self.prior_trials = prior_trials

        # Measurements
        self.baseline = Baseline()
        self.is_exact = False  # the metric has repeated exactly so far
        self.incumbent = Incumbent(origin.commit, gains={}, overlay={})
        self.trials: list[Trial] = []
        self.decided_trials: list[Trial] = []  # as first decided, even if reverted since; for a workflow's replay
        self.queue: list[QueuedCandidate] = []  # every candidate ever queued
        self.consecutive_rejections = 0

        # Files
        self.outputs: FileEntries = {}  # paths that commands write, with their entries in the base snapshot
        self.unresolved_paths: list[str] = []  # changed outside the target, until restored or adopted
        self.adopted_edits: list[Edit] = []
        self.pending_intent: Intent | None = None

        # Lifecycle
        self.budget = Budget(spec.max_iterations, started_at + 60 * spec.max_minutes)
        self.hints = list(spec.hints)
        self.attempt: Attempt | None = None
        self.is_awaiting_judge = False
        self.stop: Stop | None = None
        self.final_result: FinalResult | None = None
        self.is_aborted = False

        self.events: list[JournalEvent] = []  # workflows replay their own events from these
        self.published_event_count = 0  # how many of them the derived files reflect

    @property
    def phase(self) -> CampaignPhase:
        """The lifecycle phase. A campaign that was stopped while it awaited a judge is STOPPED."""
        if self.is_aborted:
            return CampaignPhase.ABORTED
        if self.final_result:
            return CampaignPhase.FINISHED
        if self.stop:
            return CampaignPhase.STOPPED
        if self.attempt:
            return CampaignPhase.AWAITING_JUDGE if self.is_awaiting_judge else CampaignPhase.EVALUATING
        return CampaignPhase.RUNNING if self.baseline.measured_at else CampaignPhase.STARTING

    @property
    def has_ended(self) -> bool:
        """Whether the campaign is finished or aborted."""
        return self.phase in (CampaignPhase.FINISHED, CampaignPhase.ABORTED)

    @property
    def stop_reason(self) -> StopReason | None:
        """The reason of the current stop, if there is one."""
        return self.stop.reason if self.stop else None

    @property
    def kept_trials(self) -> list[Trial]:
        """The keeps, oldest first."""
        return [trial for trial in self.trials if trial.is_kept]

    @property
    def reverted_trials(self) -> list[Trial]:
        """The former keeps that `finish` reverted."""
        return [trial for trial in self.trials if trial.reason is DiscardReason.CLEAN_BUILD_FAILED]

    @property
    def discarded_trials(self) -> list[Trial]:
        """The rejected trials, without those that crashed or timed out."""
        statuses = (TrialStatus.DISCARD, TrialStatus.CONSTRAINT_VIOLATION)
        return [trial for trial in self.trials if trial.status in statuses]

    @property
    def waiting_candidates(self) -> list[QueuedCandidate]:
        """The queued candidates that the next batch includes."""
        return [candidate for candidate in self.queue if candidate.is_waiting]

    @property
    def unpublished_events(self) -> list[JournalEvent]:
        """The events since the derived files were last written."""
        return self.events[self.published_event_count :]

    @property
    def unit(self) -> str:
        """The user's `--unit`, or else the unit that the metric prints."""
        return self.spec.unit or self.baseline.command_units.get("metric", "")

    @property
    def ref_prefix(self) -> str:
        """The prefix of the campaign's git refs."""
        return f"refs/keeploop/{self.spec.name}/{self.campaign_id}"

    def get_notes(self, kind: NoteKind) -> list[str]:
        """Return the text of each note of `kind`, oldest first."""
        return [event["text"] for event in self.events if event["event"] == "note" and event["kind"] == kind]
