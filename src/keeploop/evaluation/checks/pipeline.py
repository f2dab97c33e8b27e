"""The ordered list of checks, and the code that runs it.

To add a check, write a function from `EvaluationContext` to `CheckResult` in this package, and insert it in `CHECKS`.
Its settings go in `CampaignSpec` and `journal/spec_codec.py`, and a new `DiscardReason` needs a label in
`reporting/trial_labels.py`. A rule of one workflow goes in that workflow's `WorkflowPolicy.checks` instead, and runs
only in its trials. `finish` repeats only the guard.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from keeploop.evaluation.checks import constraints, guard, plausibility, scope, tampering, user_work
from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.model.trial import DiscardReason, TrialStatus, Verdict


class CheckStage(Enum):
    """When a check runs, and what its failure means."""

    # On every edit, before it is measured or queued. Runs no command. A failure is a `constraint_violation`.
    BEFORE_MEASUREMENT = auto()
    # On a would-be keep and on ablation's variants. Uses only the workspace and the two variants, and may run
    # commands. A failure is a `discard`.
    CORRECTNESS = auto()
    # On a would-be keep, after the last command has run. A failure is a `constraint_violation`.
    BEFORE_COMMIT = auto()


class Check(NamedTuple):
    """A condition for a keep. `name` is the `check` in the JSON of a trial that it rejects."""

    name: str
    stage: CheckStage
    run: Callable[[EvaluationContext], CheckResult]
    discard_reason: DiscardReason = DiscardReason.GUARD_FAILED  # of a CORRECTNESS check


GUARD_CHECK = Check("guard", CheckStage.CORRECTNESS, guard.check_guard)

CHECKS = (
    Check("scope", CheckStage.BEFORE_MEASUREMENT, scope.check_scope),
    Check("credentials", CheckStage.BEFORE_MEASUREMENT, scope.check_credentials),
    Check("large_files", CheckStage.BEFORE_MEASUREMENT, scope.check_large_files),
    Check("external_symlink", CheckStage.BEFORE_MEASUREMENT, scope.check_external_symlinks),
    Check("module_shadowing", CheckStage.BEFORE_MEASUREMENT, tampering.check_module_shadowing),
    Check("target_destruction", CheckStage.BEFORE_MEASUREMENT, tampering.check_target_destruction),
    GUARD_CHECK,
    Check("constraints", CheckStage.CORRECTNESS, constraints.check_constraints),
    Check("user_work", CheckStage.BEFORE_COMMIT, user_work.check_user_work),
    Check("forbidden_pattern", CheckStage.BEFORE_COMMIT, tampering.check_forbidden_patterns),
    Check("trailing_output", CheckStage.BEFORE_COMMIT, tampering.check_trailing_output),
    Check("hidden_files", CheckStage.BEFORE_COMMIT, tampering.check_hidden_files),
    Check("suspicious_pattern", CheckStage.BEFORE_COMMIT, plausibility.check_suspicious_patterns),
    Check("untimed_work", CheckStage.BEFORE_COMMIT, plausibility.check_untimed_work),
)


def select_checks(stage: CheckStage, workflow_checks: Sequence[Check] = ()) -> list[Check]:
    """Return the checks of `stage` in order: the engine's, then the workflow's."""
    return [check for check in (*CHECKS, *workflow_checks) if check.stage is stage]


def run_checks(checks: Iterable[Check], context: EvaluationContext, verdict: Verdict | None = None) -> Verdict | None:
    """Run `checks` until one fails. Return its rejection, or None if all pass.

    A check that already has a result in `context.check_results` is not run again. A discard keeps the measurements of
    `verdict`, the would-be keep. A violation does not, because the edit may have falsified them.
    """
    for check in checks:
        if check.name not in context.check_results:
            context.check_results[check.name] = check.run(context)
        problem = context.check_results[check.name].problem
        if problem is None:
            continue
        if check.stage is not CheckStage.CORRECTNESS:
            return Verdict(TrialStatus.CONSTRAINT_VIOLATION, detail=problem, failed_check=check.name)
        return replace(
            verdict or Verdict(TrialStatus.DISCARD),
            status=TrialStatus.DISCARD,
            reason=check.discard_reason,
            detail=problem,
            failed_check=check.name,
            is_simplification=False,
        )
    return None


def collect_flags(context: EvaluationContext) -> list[str]:
    """Return the flags of every check that has run in `context`."""
    return [flag for result in context.check_results.values() for flag in result.flags]
