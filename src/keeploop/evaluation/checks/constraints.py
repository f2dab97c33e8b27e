"""Numeric constraints: limits on numbers other than the metric."""

from keeploop.errors import BaselineConstraintError
from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_number
from keeploop.measurement.workspace import Variant, Workspace
from keeploop.model.spec import Constraint


def measure_constraint_baselines(context: EvaluationContext) -> dict[str, float]:
    """Return each constraint's value on the unedited code. Raise BaselineConstraintError if one is out of bounds."""
    values = {}
    for constraint in context.spec.constraints:
        value = _measure_constraint(context.workspace, constraint, context.incumbent)
        if violation := _describe_violation(constraint, value, baseline_value=value):
            raise BaselineConstraintError(f"Before any edit, {violation}. Loosen that constraint.")
        values[constraint.command.name] = value
    return values


def check_constraints(context: EvaluationContext) -> CheckResult:
    """Reject a candidate on which a constraint's value is out of bounds."""
    for constraint in context.spec.constraints:
        value = _measure_constraint(context.workspace, constraint, context.candidate)
        baseline_value = context.state.baseline.constraint_values[constraint.command.name]
        if violation := _describe_violation(constraint, value, baseline_value):
            return CheckResult(violation)
    return CheckResult()


def _measure_constraint(workspace: Workspace, constraint: Constraint, variant: Variant) -> float:
    """Return the constraint's value on `variant`. A number that the metric prints is read from its last run."""
    command, metric = constraint.command, workspace.spec.metric
    with workspace.prepare_variant(variant) as runner:
        is_printed_by_metric = metric is not None and metric.command == command.command
        if metric and is_printed_by_metric and (result := runner.latest_results.get((metric.name, variant.name))):
            return runner.read_measurement(command, result).value
        return runner.measure_command(command, variant.name).value


def _describe_violation(constraint: Constraint, value: float, baseline_value: float) -> str | None:
    lower_bound, upper_bound = constraint.compute_bounds(baseline_value)
    measured = f"{constraint.command.name} is {format_number(value)}"
    if value < lower_bound:
        return f"{measured}, below its limit of {format_number(lower_bound)}"
    if value > upper_bound:
        return f"{measured}, above its limit of {format_number(upper_bound)}"
    return None
