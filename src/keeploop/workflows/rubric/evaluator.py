"""Evaluates an edit in rounds of three blind pairs, until the permutation test decides."""

from keeploop.errors import CommandFailedError
from keeploop.evaluation.context import EvaluationContext
from keeploop.evaluation.evaluator import FinalMeasurement, PendingJudgment
from keeploop.model.baseline import Baseline
from keeploop.model.events.rubric import FactorsBySide, FactorsRecord, RoundStartedEvent, ScoreRecord
from keeploop.model.samples import SamplingMode, Side
from keeploop.model.trial import Attempt, DiscardReason, TrialStatus, Verdict
from keeploop.stats.comparison import ComparisonOutcome
from keeploop.stats.permutation_test import decide_outcome
from keeploop.workflows.rubric import rounds
from keeploop.workflows.rubric.errors import GenerationFailedError
from keeploop.workflows.rubric.factors import measure_factors
from keeploop.workflows.rubric.records import TrialData, get_rubric
from keeploop.workflows.rubric.scheduled_evaluations import (
    advance_due_evaluations,
    estimate_final_gain,
    flag_overfitting,
)
from keeploop.workflows.rubric.scoring import compute_paired_differences
from keeploop.workflows.rubric.state import RubricState, TargetState


class RubricEvaluator:
    """Turns a judge's scores into verdicts. Each method continues from what the journal has recorded."""

    def measure_baseline(self, context: EvaluationContext) -> Baseline:
        """Start the baseline's round. The returned value is a placeholder until the judge has answered."""
        advance_due_evaluations(context.checkout, context.workspace.runner)
        if failure := RubricState(context.state).evaluation_failure:
            raise CommandFailedError(failure)
        return Baseline(sampling=SamplingMode(get_rubric(context.spec)["sampling"]))

    def evaluate_candidate(self, context: EvaluationContext, attempt: Attempt) -> Verdict | PendingJudgment:
        """Check compliance, then start or continue rounds until one needs a model or the test decides."""
        rubric_state = RubricState(context.state)
        target = rubric_state.select_next_target()
        attempt_rounds = rounds.list_attempt_rounds(context.state, attempt)
        if not attempt_rounds:
            candidate_factors = _measure_side_factors(context, target, Side.CANDIDATE)
            if candidate_factors["objection"]:
                return _build_noncompliance_verdict(target, candidate_factors)
            incumbent_factors = _measure_side_factors(context, target, Side.INCUMBENT)
            factors: FactorsBySide = {Side.INCUMBENT: incumbent_factors, Side.CANDIDATE: candidate_factors}
            attempt_rounds.append(_start_attempt_round(context, attempt, target, factors, round_index=0))

        factors = attempt_rounds[0]["factors"][target.name]
        is_pruning = attempt.simplify or rubric_state.is_pruning
        try:
            while rounds.advance_round(context.checkout, context.workspace.runner, attempt_rounds[-1]):
                if verdict := _decide_verdict(rubric_state, target, attempt_rounds, is_pruning):
                    context.workspace.run_count = sum(map(len, verdict.samples.values()))
                    return verdict
                attempt_rounds.append(_start_attempt_round(context, attempt, target, factors, len(attempt_rounds)))
        except GenerationFailedError as error:
            data = TrialData(target=target.name)
            if error.responsible_side != Side.CANDIDATE:
                data["halt"] = str(error)
            return Verdict(error.status, detail=str(error), workflow_data=data)
        return PendingJudgment()

    def measure_final_gain(self, context: EvaluationContext) -> FinalMeasurement:
        """Return the gain of the final comparison. If that is not yet judged, start it and return no gain."""
        advance_due_evaluations(context.checkout, context.workspace.runner)
        rubric_state = RubricState(context.state)
        if evaluation := rubric_state.final_evaluation:
            gain = estimate_final_gain(rubric_state, evaluation)
            return FinalMeasurement(gain, flag_overfitting(rubric_state, evaluation))
        cause = (
            rubric_state.evaluation_failure
            or "the final comparison waits for fresh models. Run `campaign finish` again after it."
        )
        return FinalMeasurement(gain=None, flags=[f"The gain is not measured afresh: {cause}"])


def _measure_side_factors(context: EvaluationContext, target: TargetState, side: Side) -> FactorsRecord:
    with context.workspace.activate_variant(context.get_variant(side)) as runner:
        return measure_factors(runner, target, side)


def _build_noncompliance_verdict(target: TargetState, factors: FactorsRecord) -> Verdict:
    score = ScoreRecord(
        composite=0.0,
        compliance=factors["compliance"],
        objection=factors["objection"],
        signature_items=factors["signature_items"],
        penalty=factors["penalty"],
        layers={},
    )
    return Verdict(
        TrialStatus.DISCARD,
        DiscardReason.GUARD_FAILED,
        f"Not compliant: {factors['objection']}",
        workflow_data=TrialData(target=target.name, candidate=score),
    )


def _start_attempt_round(
    context: EvaluationContext, attempt: Attempt, target: TargetState, factors: FactorsBySide, round_index: int
) -> RoundStartedEvent:
    change = attempt.edit[target.file]
    prompts = target.select_prompts(attempt.iteration + round_index)
    plan = rounds.TargetPlan(target, prompts, {Side.INCUMBENT: change.before, Side.CANDIDATE: change.after}, factors)
    return rounds.start_round(context.checkout, rounds.format_attempt_topic(attempt, round_index), [plan])


def _decide_verdict(
    rubric_state: RubricState, target: TargetState, judged_rounds: list[RoundStartedEvent], is_pruning: bool
) -> Verdict | None:
    """Return the verdict after `judged_rounds`, or None if another round is needed."""
    scores = rounds.compute_round_scores(rubric_state.campaign_state, judged_rounds)[target.name]
    incumbent, candidate = scores[Side.INCUMBENT], scores[Side.CANDIDATE]
    differences = compute_paired_differences(incumbent, candidate)
    gain = candidate["composite"] - incumbent["composite"]
    outcome = decide_outcome(differences, gain, SamplingMode(rubric_state.rubric["sampling"]), is_pruning)
    if outcome is None:
        return None
    is_kept = outcome is ComparisonOutcome.BETTER
    win_count = sum(1 for difference in differences if difference > 0)
    loss_count = sum(1 for difference in differences if difference < 0)
    return Verdict(
        status=TrialStatus.KEEP if is_kept else TrialStatus.DISCARD,
        reason=None if is_kept else DiscardReason(outcome),
        detail=f"Model-judged: won {win_count} and lost {loss_count} of {len(differences)} blind pairs.",
        value=rubric_state.compute_mean_composite({target.name: candidate}),
        incumbent_value=rubric_state.compute_mean_composite({target.name: incumbent}),
        samples={Side.INCUMBENT: incumbent["results"], Side.CANDIDATE: candidate["results"]},
        is_simplification=is_kept and is_pruning,
        workflow_data=TrialData(
            incumbent=incumbent, candidate=candidate, topic=judged_rounds[-1]["topic"], target=target.name
        ),
    )
