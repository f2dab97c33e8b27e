"""The guard: a command that must pass on every keep, with every test that passed at the baseline."""

from itertools import pairwise
from typing import NamedTuple

from keeploop.errors import BaselineGuardError, CommandFailedError, IncumbentFailedError
from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.measurement.runner import CommandRunner
from keeploop.measurement.workspace import Variant, Workspace
from keeploop.model.baseline import GuardBaseline
from keeploop.model.spec import CommandSpec, WorkflowName
from keeploop.system.processes import SIGPIPE_EXIT_CODE, read_file_tail

_TIMEOUT_EXIT_CODE = 124  # as coreutils' `timeout` reports it
_BROKEN_PIPE_MESSAGES = ("EPIPE", "Broken pipe", "broken pipe")


class GuardRun(NamedTuple):
    """One run of a test command."""

    exit_code: int
    test_results: dict[str, bool] | None  # whether each test passed, if the runner reported that
    output_tail: str
    interruption: str | None = None  # the evidence that the runner stopped before its last test
    is_filtered: bool = False  # the command passes the runner's output through `tail`

    def list_failures(self, baseline: GuardBaseline) -> list[str]:
        """Return what has broken since `baseline`: tests, or else the exit code. Empty if the guard passes."""
        if regressions := self.list_test_regressions(baseline):
            return regressions
        # Where some tests always fail, the exit code carries no information.
        return [f"exit code {self.exit_code}"] if self.exit_code and not baseline.exit_code else []

    def list_test_regressions(self, baseline: GuardBaseline) -> list[str]:
        """Return the tests of `baseline` that fail, are skipped or are gone, by name or else by count."""
        from keeploop.parsers.test_comparison import list_regressions

        return list_regressions(baseline, self.test_results or {}, self.exit_code)


def run_test_command(runner: CommandRunner, command: CommandSpec, label: str) -> GuardRun:
    """Run `command` on the active variant, and read its per-test results."""
    from keeploop.measurement.command_analysis import list_command_words
    from keeploop.parsers.test_results import JvmReports, build_reporting_environment, parse_test_results

    words = list_command_words(command.command, runner.root / runner.spec.working_directory)
    jvm_reports = JvmReports(runner.root, words)
    report_path = runner.log_directory / f"{command.name}-report.xml"
    report_path.unlink(missing_ok=True)
    try:
        result = runner.run_command(command, label, environment=build_reporting_environment(report_path))
    except CommandFailedError as error:
        return GuardRun(_TIMEOUT_EXIT_CODE, None, str(error))
    if result.exit_code == SIGPIPE_EXIT_CODE:  # the reported tests are incomplete, so none counts as passed
        explanation = (
            f"Exit code {SIGPIPE_EXIT_CODE} (SIGPIPE): a reader such as `head` or `grep -q` closed the pipe before "
            "the command finished. Remove it, or use `tail`."
        )
        return GuardRun(SIGPIPE_EXIT_CODE, None, f"{result.read_output_tail(200)}\n{explanation}".lstrip())
    test_results, interruption = parse_test_results(
        report_path, result.stdout_path, result.stderr_path, jvm_reports.list_written_paths()
    )
    if ("|", "head") in pairwise(words):  # a runner that handles EPIPE exits with an ordinary failure code
        interruption = "`head` closes the runner's output"
    elif "|" in words and any(text in read_file_tail(result.stderr_path, 2000) for text in _BROKEN_PIPE_MESSAGES):
        interruption = "a reader closed the runner's output (EPIPE)"
    return GuardRun(result.exit_code, test_results, result.read_output_tail(400), interruption, "tail" in words)


def run_guard(workspace: Workspace, variant: Variant) -> GuardRun:
    """Run the campaign's guard once on `variant`."""
    guard = workspace.spec.guard
    assert guard
    with workspace.prepare_variant(variant) as runner:
        workspace.report_progress(guard.name, variant)
        return run_test_command(runner, guard, variant.name)


def measure_guard_baseline(context: EvaluationContext) -> GuardBaseline | None:
    """Run the guard on the unedited code: twice if it fails, or if a test's name could be generated.

    Raises:
        BaselineGuardError: It fails, and either no test passes or it stops before its last test.
    """
    from keeploop.parsers.test_comparison import find_variable_prefixes, has_generated_name_candidates

    guard = context.spec.guard
    if not guard:
        return None
    run = other_run = run_guard(context.workspace, context.incumbent)
    durations = context.workspace.runner.latest_seconds
    first_seconds = durations.get(guard.name, 0.0)
    if run.exit_code:
        run = run_guard(context.workspace, context.incumbent)
    elif has_generated_name_candidates(run.test_results or {}):
        other_run = run_guard(context.workspace, context.incumbent)
    # The timeout derives from this duration, and only the first run included a build.
    durations[guard.name] = max(first_seconds, durations.get(guard.name, 0.0))

    test_results = run.test_results or {}
    passed_tests = [name for name, has_passed in test_results.items() if has_passed]
    advice = f"Fix it, {format_guard_alternatives(context.spec.workflow)}."
    if run.exit_code and not passed_tests:
        raise BaselineGuardError(f"The guard `{guard.command}` fails before any edit:\n{run.output_tail}\n{advice}")
    if run.exit_code and run.interruption:
        raise BaselineGuardError(
            f"The guard `{guard.command}` fails before any edit and stops early, so its later tests would never be "
            f"checked: {run.interruption}.\n{run.output_tail}\n{advice}"
        )
    prefixes = find_variable_prefixes(test_results, other_run.test_results or {})
    return GuardBaseline(
        passed_tests=passed_tests,
        test_count=len(test_results),
        exit_code=run.exit_code,
        variable_prefixes=["", *prefixes] if run.is_filtered else prefixes,
        failed_tests=[name for name, has_passed in test_results.items() if not has_passed],
    )


def format_guard_alternatives(workflow: WorkflowName) -> str:
    """Return the clause that names the options of `workflow` that replace or disable the guard."""
    if workflow is WorkflowName.PROFILES:
        return 'name a test command with --command tests="CMD", or go without one with --drop tests'
    return "name a test command with --guard CMD, or go without one with --no-guard"


def check_guard(context: EvaluationContext, first_run: GuardRun | None = None) -> CheckResult:
    """Reject a candidate on which the guard fails repeatedly. `first_run` is a run that the caller already has.

    Raises:
        IncumbentFailedError: Everything that fails on the candidate also fails on the incumbent.
    """
    from keeploop.parsers.test_comparison import find_variable_prefixes

    workspace, baseline = context.workspace, context.state.baseline.guard
    if not baseline:
        return CheckResult()
    first_failures = (first_run or run_guard(workspace, context.candidate)).list_failures(baseline)
    if not first_failures:
        return CheckResult()

    run = run_guard(workspace, context.candidate)
    failures = run.list_failures(baseline)
    if failures and set(first_failures).isdisjoint(failures):  # possibly two flaky tests, but a keep needs a clean run
        run = run_guard(workspace, context.candidate)
        failures = run.list_failures(baseline)
    if not failures:
        flag = f"The guard is flaky: it failed ({format_truncated_list(first_failures)}), then passed."
        return CheckResult(flags=(flag,))

    incumbent_run = run_guard(workspace, context.incumbent)
    # Some names change too slowly for the baseline's runs to differ, as a date does.
    baseline_names = [*baseline.passed_tests, *baseline.failed_tests]
    prefixes = find_variable_prefixes(baseline_names, incumbent_run.test_results or {})
    baseline = baseline._replace(variable_prefixes=[*baseline.variable_prefixes, *prefixes])
    failures = run.list_failures(baseline)
    if not failures:
        return CheckResult()
    incumbent_failures = set(incumbent_run.list_failures(baseline))
    new_failures = [name for name in failures if name not in incumbent_failures]
    if not new_failures:
        raise IncumbentFailedError(f"the guard fails without the edit too ({format_truncated_list(failures)})")
    if run.test_results and run.list_test_regressions(baseline):
        return CheckResult(f"failing, skipped or gone: {format_truncated_list(new_failures)}")
    return CheckResult(run.output_tail or f"exit code {run.exit_code}")
