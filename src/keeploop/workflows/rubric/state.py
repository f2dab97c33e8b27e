"""Each target's scores, and which trial or evaluation is next, replayed from the journal."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from keeploop.model.events.rubric import ScheduledEvaluationEvent, ScoreRecord
from keeploop.model.samples import Side
from keeploop.model.state import CampaignState, StopReason
from keeploop.model.trial import Trial, TrialStatus
from keeploop.workflows.rubric.records import TargetConfig, get_options, get_trial_data
from keeploop.workflows.rubric.scoring import compute_mean

PROMPTS_PER_ROUND = 3
TRAINING_PROMPTS_PCT = 70
# After these stops, only `campaign finish` asks for the final comparison.
_IMMEDIATE_STOP_REASONS = (StopReason.USER_STOPPED, StopReason.TOKEN_BUDGET, StopReason.EVALUATION_FAILED)


class EvaluationKind(StrEnum):
    """The rounds outside a trial. The values are journal format 1."""

    BASELINE = "baseline"
    PATROL = "patrol"  # rescores every selected target before the goal counts as reached
    HOLDOUT = "holdout"
    FINAL = "final"


# These score the incumbent alone. The others compare the original with it, on the holdout prompts.
INCUMBENT_ONLY_KINDS = (EvaluationKind.BASELINE, EvaluationKind.PATROL)


class EntryStatus(StrEnum):
    """The `status` column of the results log."""

    BASELINE = "baseline"
    KEEP = "keep"
    DISCARD = "discard"
    ERROR = "error"


_ENTRY_STATUS_BY_TRIAL_STATUS = {
    TrialStatus.KEEP: EntryStatus.KEEP,
    TrialStatus.DISCARD: EntryStatus.DISCARD,
    TrialStatus.CONSTRAINT_VIOLATION: EntryStatus.DISCARD,
    TrialStatus.CRASH: EntryStatus.ERROR,
    TrialStatus.TIMEOUT: EntryStatus.ERROR,
}


class TargetState:
    """One target's prompts, scores and trial counts.

    Attributes:
        score_history: The iteration and score of its baseline, then of each keep and patrol.
        issues: The judge's latest issues with the incumbent.
        visit_trial_count: The trials that count towards `limits.visit`.
    """

    def __init__(self, name: str, config: TargetConfig) -> None:
        training_count = len(config["prompts"]) * TRAINING_PROMPTS_PCT // 100
        self.name = name
        self.file = config["file"]
        self.training_prompts = config["prompts"][:training_count]
        self.holdout_prompts = config["prompts"][training_count:]
        self.score_history: list[tuple[int, ScoreRecord]] = []
        self.issues: list[str] = []
        self.trial_count = 0
        self.keep_count = 0
        self.consecutive_discards = 0
        self.visit_trial_count = 0

    @property
    def is_scored(self) -> bool:
        """Whether its baseline has been judged. The other score properties require that."""
        return bool(self.score_history)

    @property
    def baseline_score(self) -> ScoreRecord:
        """Its first score."""
        return self.score_history[0][1]

    @property
    def score(self) -> ScoreRecord:
        """The score of its latest keep, baseline or patrol."""
        return self.score_history[-1][1]

    @property
    def composite(self) -> float:
        """The composite of `score`."""
        return self.score["composite"]

    def get_composite_after(self, iteration: int) -> float:
        """Return the composite that it had between trial `iteration` and the next."""
        return [score for scored_at, score in self.score_history if scored_at <= iteration][-1]["composite"]

    def select_prompts(self, round_index: int, is_holdout: bool = False) -> list[str]:
        """Return the prompts of round `round_index`, in a rotation over the training or the holdout prompts."""
        prompts = self.holdout_prompts if is_holdout else self.training_prompts
        first_index = round_index * PROMPTS_PER_ROUND
        return [prompts[index % len(prompts)] for index in range(first_index, first_index + PROMPTS_PER_ROUND)]


class HistoryEntry(NamedTuple):
    """A row of the results log: a trial, or one target of a baseline or a patrol."""

    event_index: int  # in `CampaignState.events`
    iteration: int
    target_name: str
    status: EntryStatus
    score: ScoreRecord | None
    consecutive_discards: int
    description: str
    commit: str
    trial: Trial | None


class DueEvaluation(NamedTuple):
    """An evaluation that precedes any further trial."""

    kind: EvaluationKind
    targets: list[TargetState]


class RubricState:
    """The workflow's view of a campaign's events. Create a new one after appending an event.

    Attributes:
        selected_name: The target that `--pattern` selected, if any.
        evaluation_failure: Why evaluation failed, until the campaign is resumed.
    """

    def __init__(self, campaign_state: CampaignState) -> None:
        options = get_options(campaign_state.spec)
        self.campaign_state = campaign_state
        self.rubric = options["rubric"]
        self.limits = self.rubric["limits"]
        self.threshold = self.rubric["threshold"]
        self.selected_name = options["only"]
        self.targets = {name: TargetState(name, config) for name, config in self.rubric["targets"].items()}
        self.history: list[HistoryEntry] = []
        self.evaluations: list[ScheduledEvaluationEvent] = []
        self.evaluation_failure: str | None = None
        self._iteration = 0
        self._unconfirmed_names: set[str] = set()  # targets whose score is a keep's, and so has selection bias
        self._is_finishing = False
        self._replay_events()

    @property
    def selected_targets(self) -> list[TargetState]:
        """The target of `--pattern`, or else all."""
        return [target for target in self.targets.values() if self.selected_name in (None, target.name)]

    @property
    def scored_targets(self) -> list[TargetState]:
        """The targets whose baseline has been judged."""
        return [target for target in self.targets.values() if target.is_scored]

    @property
    def changed_targets(self) -> list[TargetState]:
        """The targets that differ from the original."""
        return [target for target in self.scored_targets if target.file in self.campaign_state.incumbent.gains]

    @property
    def is_pruning(self) -> bool:
        """Whether the next trial must remove something."""
        interval = self.limits["prune_every"]
        return interval > 0 and (self._iteration + 1) % interval == 0

    @property
    def final_evaluation(self) -> ScheduledEvaluationEvent | None:
        """The final comparison of the current incumbent, if it has been judged."""
        return self._find_current_evaluation(EvaluationKind.FINAL)

    def compute_mean_composite(self, new_scores: Mapping[str, ScoreRecord] | None = None) -> float:
        """Return the mean composite of the scored targets. Those not in `new_scores` count with their latest."""
        new_scores = new_scores or {}
        return compute_mean([new_scores.get(target.name, target.score)["composite"] for target in self.scored_targets])

    def compute_baseline_composite(self) -> float:
        """Return the mean of the scored targets' first composites."""
        return self.compute_mean_composite({target.name: target.baseline_score for target in self.scored_targets})

    def select_next_target(self) -> TargetState:
        """Return the target of the next trial. One that has completed a visit waits until the others have too."""
        if self.is_pruning:
            return max(self.selected_targets, key=lambda target: (not self.is_suspended(target), target.composite))
        return min(
            self._list_improvable_targets() or self.selected_targets,
            key=lambda target: (target.visit_trial_count // self.limits["visit"], target.composite),
        )

    def is_suspended(self, target: TargetState) -> bool:
        """Return whether `target` has reached the limit of consecutive discards."""
        return target.consecutive_discards >= self.limits["patience"]

    def get_due_evaluation(self) -> DueEvaluation | None:
        """Return the evaluation that must precede any further trial, if there is one."""
        state = self.campaign_state
        if state.attempt or state.is_aborted or self.evaluation_failure:
            return None
        if state.stop:
            may_evaluate = self._is_finishing or state.stop.reason not in _IMMEDIATE_STOP_REASONS
            if may_evaluate and self.changed_targets and not self.final_evaluation:
                return DueEvaluation(EvaluationKind.FINAL, self.changed_targets)
            return None
        if unscored_targets := [target for target in self.selected_targets if not target.is_scored]:
            return DueEvaluation(EvaluationKind.BASELINE, unscored_targets)
        if self._is_holdout_due():
            return DueEvaluation(EvaluationKind.HOLDOUT, self.changed_targets)
        is_unconfirmed = any(target.name in self._unconfirmed_names for target in self.selected_targets)
        if is_unconfirmed and self._is_threshold_reached():
            return DueEvaluation(EvaluationKind.PATROL, self.selected_targets)
        return None

    def get_stop_reason(self) -> StopReason | None:
        """Return why the scores end the campaign, or None. The budget is not considered."""
        if self.evaluation_failure:
            return StopReason.EVALUATION_FAILED
        if self.get_due_evaluation() or not all(target.is_scored for target in self.selected_targets):
            return None
        if self._is_threshold_reached():
            return StopReason.GOAL_REACHED
        return None if self._list_improvable_targets() else StopReason.STUCK

    def _list_improvable_targets(self) -> list[TargetState]:
        return [
            target
            for target in self.selected_targets
            if not self.is_suspended(target) and target.composite <= self.rubric["ceiling"]
        ]

    def _is_threshold_reached(self) -> bool:
        return all(
            target.composite >= self.threshold or target.composite > self.rubric["ceiling"]
            for target in self.selected_targets
        )

    def _is_holdout_due(self) -> bool:
        interval = self.limits["holdout_every"]
        if not interval or not self.changed_targets or self._iteration % interval != 0:
            return False
        return self._find_current_evaluation(EvaluationKind.HOLDOUT) is None

    def _find_current_evaluation(self, kind: EvaluationKind) -> ScheduledEvaluationEvent | None:
        """Return the first successful evaluation of `kind` on the current incumbent."""
        generation = self.campaign_state.incumbent.generation
        for evaluation in self.evaluations:
            if evaluation["kind"] == kind and evaluation["generation"] == generation and not evaluation["failure"]:
                return evaluation
        return None

    def _replay_events(self) -> None:
        trials = iter(self.campaign_state.trials)
        stop_reason: str | None = None
        for event_index, event in enumerate(self.campaign_state.events):
            match event["event"]:
                case "verdict":
                    self._apply_trial(event_index, next(trials))
                case "checkup":
                    self._apply_evaluation(event_index, event)
                case "refocused":
                    self.threshold = event["threshold"]
                    self.selected_name = event["only"]
                case "finishing":
                    self.evaluation_failure = None
                    self._is_finishing = True
                case "stopped":
                    stop_reason = event["reason"]
                case "resumed":
                    if stop_reason == StopReason.STUCK:
                        for target in self.targets.values():
                            target.consecutive_discards = 0
                    self.evaluation_failure = stop_reason = None
                    self._is_finishing = False

    def _apply_evaluation(self, event_index: int, event: ScheduledEvaluationEvent) -> None:
        self.evaluations.append(event)
        self.evaluation_failure = event["failure"]
        if event["kind"] not in INCUMBENT_ONLY_KINDS:
            return
        for name, scores_by_side in event["scores"].items():
            target, score = self.targets[name], scores_by_side[Side.INCUMBENT]
            target.score_history.append((self._iteration, score))
            target.issues = score["issues"]
            self._unconfirmed_names.discard(name)
            entry = HistoryEntry(
                event_index=event_index,
                iteration=self._iteration,
                target_name=name,
                status=EntryStatus.BASELINE,
                score=score,
                consecutive_discards=target.consecutive_discards,
                description="Initial baseline" if event["kind"] == EvaluationKind.BASELINE else "Patrol",
                commit=event["commit"],
                trial=None,
            )
            self.history.append(entry)

    def _apply_trial(self, event_index: int, trial: Trial) -> None:
        data, status = get_trial_data(trial), _ENTRY_STATUS_BY_TRIAL_STATUS[trial.status]
        target = self.targets[data["target"]] if "target" in data else self.select_next_target()
        target.trial_count += 1
        if not self.is_pruning:
            remaining_in_visit = self.limits["visit"] - target.visit_trial_count % self.limits["visit"]
            target.visit_trial_count += remaining_in_visit if status is EntryStatus.ERROR else 1
        if status is EntryStatus.KEEP:
            target.score_history.append((trial.iteration, data["candidate"]))
            target.keep_count += 1
            target.consecutive_discards = 0
            self._unconfirmed_names.add(target.name)
        elif status is EntryStatus.DISCARD:
            target.consecutive_discards += 1
        if surviving_score := data.get("candidate") if trial.is_kept else data.get("incumbent"):
            target.issues = surviving_score["issues"]
        self.evaluation_failure = data.get("halt")
        self._iteration = trial.iteration
        entry = HistoryEntry(
            event_index=event_index,
            iteration=trial.iteration,
            target_name=target.name,
            status=status,
            score=data.get("candidate"),
            consecutive_discards=target.consecutive_discards,
            description=trial.description,
            commit=trial.commit,
            trial=trial,
        )
        self.history.append(entry)
