"""When a rubric campaign accepts a trial, which edits it allows, and when it stops."""

from typing import override

from keeploop.checkout.checkout import Checkout
from keeploop.engine.policy import NextAction, WorkflowPolicy
from keeploop.errors import AwaitingJudgeError
from keeploop.evaluation.checks.pipeline import Check, CheckStage
from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.model.state import CampaignState, StopReason
from keeploop.model.stop_conditions import get_budget_stop_reason
from keeploop.model.trial import Attempt
from keeploop.workflows.rubric.errors import PruningRequiredError, WrongTargetError
from keeploop.workflows.rubric.results_log import write_results_log
from keeploop.workflows.rubric.state import RubricState
from keeploop.workflows.rubric.tasks import find_open_round, format_round_next_step


def check_target_edit(context: EvaluationContext) -> CheckResult:
    """Return a problem if the edit changes an immutable part of the scheduled target.

    An edit that only ignores the schedule raises WrongTargetError or PruningRequiredError, which costs no budget.
    """
    from keeploop.workflows.rubric.target_markdown import decode_text, find_immutability_violation

    rubric_state = RubricState(context.state)
    target = rubric_state.select_next_target()
    if other_paths := [path for path in context.edit if path != target.file]:
        raise WrongTargetError(
            f"It is {target.name}'s turn, so a trial may change only {target.file}. No budget was spent, and the edit "
            f"is still in the tree. Restore {format_truncated_list(other_paths)} with `campaign restore PATH`."
        )
    old_text, new_text = (decode_text(context.checkout.store.read_blob(entry)) for entry in context.edit[target.file])
    if problem := find_immutability_violation(rubric_state.rubric, old_text, new_text):
        return CheckResult(problem)
    if rubric_state.is_pruning and len(new_text.split()) >= len(old_text.split()):
        raise PruningRequiredError(
            f"This trial prunes, so {target.file} must get shorter. No budget was spent, and the edit is still in "
            "the tree. Undo it, remove the least useful point instead, and try again."
        )
    return CheckResult()


class RubricPolicy(WorkflowPolicy):
    """Schedules trials and evaluations by `RubricState`."""

    checks = (Check("immutable", CheckStage.BEFORE_MEASUREMENT, check_target_edit),)

    @override
    def validate_trial(self, checkout: Checkout) -> None:
        """Raise AwaitingJudgeError while an evaluation is due."""
        if due := RubricState(checkout.state).get_due_evaluation():
            raise AwaitingJudgeError(
                f"The {due.kind} must be judged first. No budget was spent.\n{format_round_next_step(checkout)}"
            )

    @override
    def get_stop_reason(self, state: CampaignState, now: float) -> StopReason | None:
        """Return why the scores, or else the budget at Unix time `now`, end the campaign."""
        return RubricState(state).get_stop_reason() or get_budget_stop_reason(state, now)

    @override
    def get_next_action(self, state: CampaignState) -> NextAction:
        """Return what the campaign needs next. A due evaluation comes first, even after a stop."""
        rubric_state = RubricState(state)
        if rubric_state.get_due_evaluation():
            return NextAction.JUDGE if find_open_round(state) else NextAction.SUBMIT
        if state.final_result and not state.final_result.gain and rubric_state.final_evaluation:
            return NextAction.FINISH
        return super().get_next_action(state)

    @override
    def format_commit_subject(self, state: CampaignState, attempt: Attempt) -> str:
        """Return a subject that names the target of `attempt` and says that a model judged it."""
        target = RubricState(state).select_next_target()
        return f"autoresearch: {target.name}, model-judged - {attempt.description}"

    @override
    def write_derived_files(self, checkout: Checkout) -> None:
        """Update `results.tsv`."""
        write_results_log(checkout)
