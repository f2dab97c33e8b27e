"""The metric evaluator, with each verdict attributed to the hypothesis under test."""

from dataclasses import replace
from typing import NoReturn, override

from keeploop.errors import CommandFailedError
from keeploop.evaluation.context import EvaluationContext
from keeploop.evaluation.evaluator import PendingJudgment
from keeploop.evaluation.metric_evaluator import MetricEvaluator
from keeploop.formatting import truncate_text
from keeploop.model.baseline import Baseline
from keeploop.model.events.research import HypothesisStartFailedEvent
from keeploop.model.samples import Side
from keeploop.model.trial import Attempt, Verdict
from keeploop.stats.sampling import generate_seed
from keeploop.workflows.research.console import format_transition
from keeploop.workflows.research.errors import HypothesisStartError
from keeploop.workflows.research.next_step import format_next_step
from keeploop.workflows.research.state import ResearchState

BASELINE_TIMEOUT_SECONDS = 60.0  # a metric that hangs must fail before any research is done for it


class ResearchEvaluator(MetricEvaluator):
    """Measures as an experiment does, but does not count a broken setup as evidence against a hypothesis."""

    @override
    def measure_baseline(self, context: EvaluationContext) -> Baseline:
        """Sample the metric with BASELINE_TIMEOUT_SECONDS as its default timeout. The build and guard have none."""
        with context.workspace.activate_variant(context.incumbent) as runner:
            runner.timeout_seconds = context.spec.timeout_seconds or BASELINE_TIMEOUT_SECONDS
            try:
                return super().measure_baseline(context)
            finally:
                runner.timeout_seconds = context.spec.timeout_seconds

    @override
    def evaluate_candidate(self, context: EvaluationContext, attempt: Attempt) -> Verdict | PendingJudgment:
        """Return the metric's verdict, with the hypothesis as its ablation component.

        Raises:
            HypothesisStartError: The incumbent fails, and the hypothesis has no trial yet.
        """
        research = ResearchState(context.state)
        hypothesis = research.current_hypothesis
        try:
            verdict = super().evaluate_candidate(context, attempt)
        except CommandFailedError as error:
            incumbent_error = _find_incumbent_error(context) if error.variant_name == context.candidate.name else error
            if incumbent_error and not hypothesis.trials:
                _fail_hypothesis_start(context, research, incumbent_error)
            raise incumbent_error or error from None
        assert isinstance(verdict, Verdict)
        return replace(verdict, component=hypothesis.label)


def _find_incumbent_error(context: EvaluationContext) -> CommandFailedError | None:
    """Sample the metric once without the edit, and return the error if that fails."""
    try:
        context.sample_metric(Side.INCUMBENT, generate_seed(context.rng))
    except CommandFailedError as error:
        return error
    return None


def _fail_hypothesis_start(context: EvaluationContext, before: ResearchState, error: CommandFailedError) -> NoReturn:
    """Record that the current hypothesis of `before` failed to start, and raise the error that voids the trial."""
    context.journal.append_event(
        HypothesisStartFailedEvent(event="start_failed", reason=truncate_text(str(error), 300))
    )

    def format_advice() -> str:
        after = ResearchState(context.state)
        return "\n".join([*format_transition(before, after), format_next_step(context.checkout, after)])

    raise HypothesisStartError("the metric fails without the edit too", format_advice)
