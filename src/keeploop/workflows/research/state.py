"""The research workflow's state machine, replayed from the journal.

The end of a hypothesis and the decision on a cycle are derived from the verdicts and have no event of their own, so
a killed process cannot leave them inconsistent. Enum values appear in JSON output and in the state file.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial
from keeploop.workflows.research.options import decode_options

if TYPE_CHECKING:
    from keeploop.model.events.research import ApprovedEvent, HypothesisRecord, PlanRecord, SubmissionEvent
    from keeploop.model.events.union import JournalEvent

LARGE_GAIN_PCT = 20  # of the baseline; a hypothesis that gains more ends its cycle


class ResearchPhase(StrEnum):
    """The steps of a cycle, in order."""

    PLAN = "plan"
    PLAN_APPROVAL = "plan_approval"
    RESEARCH = "research"
    HYPOTHESES = "hypotheses"
    HYPOTHESES_APPROVAL = "hypotheses_approval"
    TESTING = "testing"
    DECIDED = "decided"

    @property
    def label(self) -> str:
        """The name in text output."""
        return self.replace("_", " ")


APPROVAL_PHASES = (ResearchPhase.PLAN_APPROVAL, ResearchPhase.HYPOTHESES_APPROVAL)


class HypothesisResult(StrEnum):
    """How a hypothesis was decided."""

    VALIDATED = "validated"
    REJECTED = "rejected"
    DROPPED = "dropped"  # by the user, at the approval gate
    SKIPPED = "skipped"  # ended without a trial


class Decision(StrEnum):
    """What follows a cycle."""

    CONTINUE = "CONTINUE"
    CONVERGE = "CONVERGE"
    PIVOT = "PIVOT"


class DecisionReason(StrEnum):
    """Why a cycle got its decision. Each value is the clause that the output prints."""

    GOAL_REACHED = "the goal is reached"
    NO_HYPOTHESES = "no new hypothesis is left to test"
    VALIDATED = "a hypothesis was validated"
    CYCLES_EXHAUSTED = "the cycles ran out, though the last one still gained"
    ALL_FAILED_TO_START = "no inner loop could start, so the setup needs fixing"
    GOAL_UNMET = "nothing was validated and the goal is unmet"
    NOTHING_VALIDATED = "nothing was validated"


def is_improvement(trial: Trial) -> bool:
    """Return whether `trial` was kept for a gain, and not as a simplification."""
    return trial.is_kept and not trial.is_simplification


@dataclass
class Hypothesis:
    """A proposed change, and the trials that tested it."""

    id: str
    description: str
    expected_impact: str
    rationale: str
    cycle_number: int
    trials: list[Trial] = field(default_factory=list)
    has_ended: bool = False
    is_dropped: bool = False
    has_failed_to_start: bool = False
    end_reason: str = ""
    best_value: float | None = None  # the campaign's, after the last of `trials`
    gain: float = 0.0  # its share of `ResearchState.total_gain`
    initial_value: float = 0.0  # `ResearchState.normalized_value` before the first of `trials`
    consecutive_rejections: int = 0

    @property
    def label(self) -> str:
        """The id and the description."""
        return f"{self.id}: {self.description}"

    @property
    def result(self) -> HypothesisResult | None:
        """The result, or None while it is undecided."""
        if any(map(is_improvement, self.trials)):
            return HypothesisResult.VALIDATED
        if not self.has_ended:
            return None
        if self.trials or self.has_failed_to_start:
            return HypothesisResult.REJECTED
        return HypothesisResult.DROPPED if self.is_dropped else HypothesisResult.SKIPPED

    @property
    def gain_pct(self) -> float | None:
        """`gain` in percent of `initial_value`, unless either is zero."""
        return 100 * self.gain / abs(self.initial_value) if self.initial_value and self.gain else None


@dataclass
class Cycle:
    """One pass through the phases."""

    number: int
    question: str
    plan: PlanRecord | None = None
    user_notes: list[str] = field(default_factory=list)  # from `campaign approve --note`
    hypotheses: list[Hypothesis] = field(default_factory=list)
    large_gain_hypothesis: Hypothesis | None = None  # the one after which the remaining ones were skipped
    decision: Decision | None = None
    decision_reason: DecisionReason | None = None
    total_gain: float = 0.0  # `ResearchState.total_gain` at the decision

    @property
    def approved_hypotheses(self) -> list[Hypothesis]:
        """The hypotheses that the user did not drop."""
        return [hypothesis for hypothesis in self.hypotheses if not hypothesis.is_dropped]


class ResearchState:
    """The cycles and hypotheses after the events of `state`. Later events do not update it.

    Attributes:
        total_gain: The paired gains of the keeps, chained from the baseline. Positive is better.
        updated_at: The time of the last event that changed the content of the state file.
    """

    def __init__(self, state: CampaignState) -> None:
        self.spec = state.spec
        self.options = decode_options(state.spec)
        self.baseline_value = state.baseline.value
        self.best_value = state.baseline.value
        self.total_gain = 0.0
        self.cycles = [Cycle(1, state.spec.description)]
        self.phase = ResearchPhase.PLAN
        self.updated_at = state.baseline.measured_at
        trials = iter(state.decided_trials)
        for event in state.events:
            if event["event"] == "reverted":
                self._apply_revert([state.trials[iteration - 1] for iteration in event["iterations"]])
            is_update = self._apply_trial(next(trials)) if event["event"] == "verdict" else self._apply_event(event)
            if is_update:
                self.updated_at = event["time"]
                self._decide_cycle_if_complete()

    @property
    def current_cycle(self) -> Cycle:
        """The latest cycle."""
        return self.cycles[-1]

    @property
    def hypotheses(self) -> list[Hypothesis]:
        """The hypotheses of every cycle, in order."""
        return [hypothesis for cycle in self.cycles for hypothesis in cycle.hypotheses]

    @property
    def current_hypothesis(self) -> Hypothesis:
        """The hypothesis under test. Requires the phase TESTING."""
        return next(hypothesis for hypothesis in self.current_cycle.hypotheses if not hypothesis.has_ended)

    @property
    def normalized_value(self) -> float:
        """The baseline value moved by `total_gain`. Unlike `best_value`, it excludes any drift of the machine."""
        return self.baseline_value + self.spec.sign * self.total_gain

    @property
    def is_goal_reached(self) -> bool:
        """Whether `best_value` is at least as good as the spec's goal."""
        return self.spec.goal is not None and self.spec.sign * (self.best_value - self.spec.goal) >= 0

    @property
    def can_reword(self) -> bool:
        """Whether the latest cycle pivoted, the one before it did not, and another cycle is allowed."""
        cycle = self.current_cycle
        previous_decision = self.cycles[-2].decision if len(self.cycles) > 1 else None
        is_first_pivot = cycle.decision is Decision.PIVOT and previous_decision is not Decision.PIVOT
        return is_first_pivot and cycle.number < self.options.max_cycles

    @property
    def is_awaiting_rewording(self) -> bool:
        """Whether the user is to be asked for a reworded question."""
        return self.can_reword and not self.options.is_unattended

    def select_hypotheses(self, *results: HypothesisResult) -> list[Hypothesis]:
        """Return the hypotheses whose result is one of `results`, in order."""
        return [hypothesis for hypothesis in self.hypotheses if hypothesis.result in results]

    def compute_baseline_pct(self, gain: float) -> float | None:
        """Return `gain` in percent of the baseline value, or None if that is zero."""
        return 100 * gain / abs(self.baseline_value) if self.baseline_value else None

    def _apply_event(self, event: JournalEvent) -> bool:
        """Apply `event`, and return whether it changes the content of the state file."""
        match event["event"]:
            case "planned":
                self.current_cycle.plan = event["plan"]
                self.phase = ResearchPhase.RESEARCH if self.options.is_unattended else ResearchPhase.PLAN_APPROVAL
            case "researched":
                self.phase = ResearchPhase.HYPOTHESES
            case "proposed":
                self._replace_hypotheses(event["hypotheses"])
            case "approved":
                self._apply_approval(event)
            case "start_failed":
                self.current_hypothesis.has_failed_to_start = True
                self._end_hypothesis(f"failed to start: {event['reason']}")
            case "concluded":
                self._end_hypothesis(event["reason"])
            case "reworded":
                self._begin_cycle(event["question"])
            case "rebased":
                self.best_value = event["value"]
            case "stopped" | "resumed" | "finished" | "aborted":
                pass
            case _:
                return False
        return True

    def _replace_hypotheses(self, records: list[HypothesisRecord]) -> None:
        cycle = self.current_cycle
        first_number = 1 + len(self.hypotheses) - len(cycle.hypotheses)
        cycle.hypotheses = [
            Hypothesis(
                f"H{number}", record["description"], record["expected_impact"], record["rationale"], cycle.number
            )
            for number, record in enumerate(records, first_number)
        ]
        needs_approval = bool(records) and not self.options.is_unattended
        self.phase = ResearchPhase.HYPOTHESES_APPROVAL if needs_approval else ResearchPhase.TESTING

    def _apply_approval(self, event: ApprovedEvent) -> None:
        self.current_cycle.user_notes += event["steering"]
        for hypothesis in self.current_cycle.hypotheses:
            hypothesis.is_dropped = hypothesis.has_ended = hypothesis.id in event["dropped"]
        self.phase = ResearchPhase.RESEARCH if self.phase is ResearchPhase.PLAN_APPROVAL else ResearchPhase.TESTING

    def _apply_trial(self, trial: Trial) -> bool:
        """Add `trial` to the hypothesis under test, and return whether it was kept or ended that hypothesis."""
        hypothesis = self.current_hypothesis
        self._add_trial(hypothesis, trial)
        hypothesis.consecutive_rejections = 0 if is_improvement(trial) else hypothesis.consecutive_rejections + 1

        if self.is_goal_reached:
            self._end_hypothesis("the goal is reached")
        elif 0 < self.spec.max_consecutive_rejections <= hypothesis.consecutive_rejections:
            self._end_hypothesis(f"{hypothesis.consecutive_rejections} misses in a row")
        elif len(hypothesis.trials) >= self.options.max_trials_per_hypothesis:
            self._end_hypothesis("its trials are spent")
        return trial.is_kept or hypothesis.has_ended

    def _add_trial(self, hypothesis: Hypothesis, trial: Trial) -> None:
        if not hypothesis.trials:
            hypothesis.initial_value = self.normalized_value
        hypothesis.trials.append(trial)
        if is_improvement(trial):
            assert trial.value is not None
            gain = self._compute_normalized_gain(trial)
            self.total_gain += gain
            self.best_value = trial.value
            hypothesis.gain += gain
        hypothesis.best_value = self.best_value

    def _apply_revert(self, reverted_trials: list[Trial]) -> None:
        """Recount the gains without `reverted_trials`. The decisions that were made with them stay."""
        replacements = {trial.iteration: trial for trial in reverted_trials}
        self.best_value, self.total_gain = self.baseline_value, 0.0
        for hypothesis in self.hypotheses:
            trials, hypothesis.trials, hypothesis.gain = hypothesis.trials, [], 0.0
            for trial in trials:
                self._add_trial(hypothesis, replacements.get(trial.iteration, trial))
                # A trial's own value includes the gains of the earlier keeps that were reverted.
                hypothesis.best_value = self.best_value = self.normalized_value

    def _compute_normalized_gain(self, trial: Trial) -> float:
        """Return the gain of `trial` on the baseline's scale, so that a change in the machine's speed adds nothing."""
        assert trial.delta is not None and trial.incumbent_value is not None
        has_same_sign = self.normalized_value * trial.incumbent_value > 0
        scale = self.normalized_value / trial.incumbent_value if has_same_sign else 1
        return self.spec.sign * trial.delta * scale

    def _end_hypothesis(self, reason: str) -> None:
        """End the hypothesis under test. After a large gain or at the goal, skip the rest of its cycle."""
        cycle, hypothesis = self.current_cycle, self.current_hypothesis
        hypothesis.has_ended, hypothesis.end_reason = True, reason
        remaining_hypotheses = [other for other in cycle.hypotheses if not other.has_ended]
        # Rounded, so that floating-point error does not put 1.0 to 0.8 over 20%.
        gain_pct = round(self.compute_baseline_pct(hypothesis.gain) or 0, 9)
        if self.is_goal_reached:
            skip_reason = reason
        elif remaining_hypotheses and gain_pct > LARGE_GAIN_PCT:
            cycle.large_gain_hypothesis = hypothesis
            skip_reason = f"{hypothesis.id} gained over {LARGE_GAIN_PCT}%"
        else:
            return
        for skipped in remaining_hypotheses:
            skipped.has_ended, skipped.end_reason = True, skip_reason

    def _decide_cycle_if_complete(self) -> None:
        cycle = self.current_cycle
        if self.phase is ResearchPhase.TESTING and all(hypothesis.has_ended for hypothesis in cycle.hypotheses):
            cycle.decision, cycle.decision_reason = self._choose_decision()
            cycle.total_gain = self.total_gain
            self.phase = ResearchPhase.DECIDED
            if cycle.decision is Decision.CONTINUE:
                self._begin_cycle(cycle.question)

    def _choose_decision(self) -> tuple[Decision, DecisionReason]:
        hypotheses = self.current_cycle.approved_hypotheses
        if self.is_goal_reached:
            return Decision.CONVERGE, DecisionReason.GOAL_REACHED
        if not hypotheses:
            return Decision.CONVERGE, DecisionReason.NO_HYPOTHESES
        if any(hypothesis.result is HypothesisResult.VALIDATED for hypothesis in hypotheses):
            if self.current_cycle.number < self.options.max_cycles:
                return Decision.CONTINUE, DecisionReason.VALIDATED
            return Decision.CONVERGE, DecisionReason.CYCLES_EXHAUSTED
        if all(hypothesis.has_failed_to_start for hypothesis in hypotheses):
            return Decision.PIVOT, DecisionReason.ALL_FAILED_TO_START
        if self.spec.goal is not None:
            return Decision.PIVOT, DecisionReason.GOAL_UNMET
        return Decision.CONVERGE, DecisionReason.NOTHING_VALIDATED

    def _begin_cycle(self, question: str) -> None:
        self.cycles.append(Cycle(len(self.cycles) + 1, question))
        self.phase = ResearchPhase.PLAN


def list_submissions(state: CampaignState) -> list[SubmissionEvent]:
    """Return the event of each accepted `campaign tell`, oldest first. At an approval gate, the last one awaits it."""
    submissions: list[SubmissionEvent] = []
    for event in state.events:
        match event["event"]:
            case "planned" | "researched" | "proposed":
                submissions.append(event)
    return submissions
