"""The evaluator of a profile. Each step imports its own modules, so that `status` loads none of them."""

from keeploop.evaluation.checks.pipeline import GUARD_CHECK
from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.evaluation.evaluator import FinalMeasurement, PendingJudgment
from keeploop.model.baseline import Baseline
from keeploop.model.events.judging import PacketJudgedEvent
from keeploop.model.trial import Attempt, Verdict
from keeploop.workflows import judging
from keeploop.workflows.profiles.codec import decode_judge_depth, decode_trial_measurement
from keeploop.workflows.profiles.judge import request_judgment
from keeploop.workflows.profiles.state import has_judged_axis, select_judge_depth
from keeploop.workflows.profiles.token_accounting import UsagePhase, record_host_usage
from keeploop.workflows.profiles.verdict import decide_judged_verdict, decide_verdict


class CompositeEvaluator:
    """Compares the two sides by the weighted mean of their axes' scores."""

    def measure_baseline(self, context: EvaluationContext) -> Baseline:
        """Calibrate the axes on the unedited code, and return its composite score."""
        from keeploop.workflows.profiles.baseline import measure_profile_baseline

        return measure_profile_baseline(context)

    def evaluate_candidate(self, context: EvaluationContext, attempt: Attempt) -> Verdict | PendingJudgment:
        """Run the commands on both sides, ask the judges if an axis needs them, and compare the composites."""
        answers = judging.list_answers(context.state, attempt.snapshot.ref)
        record_host_usage(context.journal, UsagePhase.EVALUATE if answers else UsagePhase.IMPROVE)
        # The guard is the tests axis, so every would-be keep has passed it, possibly in an earlier process.
        context.check_results[GUARD_CHECK.name] = CheckResult()
        return _evaluate_answers(context, attempt, answers) if answers else _evaluate_commands(context, attempt)

    def measure_final_gain(self, context: EvaluationContext) -> FinalMeasurement:
        """Return the gain of the composite, from fresh runs and the final judgment."""
        from keeploop.workflows.profiles.final_measurement import measure_profile_gain

        return measure_profile_gain(context)


def _evaluate_commands(context: EvaluationContext, attempt: Attempt) -> Verdict | PendingJudgment:
    from keeploop.workflows.profiles.trial_measurement import TrialMeasurer

    state = context.state
    result = TrialMeasurer(context, attempt.simplify).measure_sides()
    if isinstance(result, Verdict):
        return result
    if not has_judged_axis(state):
        return decide_verdict(state, attempt, result)
    request_judgment(context.checkout, attempt.snapshot.ref, attempt.edit, select_judge_depth(state), result)
    return PendingJudgment()


def _evaluate_answers(
    context: EvaluationContext, attempt: Attempt, answers: list[PacketJudgedEvent]
) -> Verdict | PendingJudgment:
    measurement = decode_trial_measurement(answers[0])
    context.workspace.run_count = measurement.run_count
    result = decide_judged_verdict(context.state, attempt, measurement, answers)
    if isinstance(result, PendingJudgment):
        depth = decode_judge_depth(answers[0])
        request_judgment(context.checkout, attempt.snapshot.ref, attempt.edit, depth, measurement)
    return result
