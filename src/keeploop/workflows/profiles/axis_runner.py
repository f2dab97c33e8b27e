"""Runs the axes' commands on one side, and converts their output to readings."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from keeploop.errors import CommandFailedError, OutputParseError
from keeploop.evaluation.checks.guard import GuardRun, run_test_command
from keeploop.evaluation.context import EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.measurement.runner import build_exit_error, is_exit_code_accepted
from keeploop.model.path_patterns import match_path
from keeploop.model.samples import Side
from keeploop.model.scope import is_protected_by_default
from keeploop.model.spec import CommandSpec
from keeploop.system import processes
from keeploop.system.concurrency import map_in_order
from keeploop.system.processes import ProcessResult
from keeploop.workflows.profiles.axes import Axis, AxisKind, Reading, Readings
from keeploop.workflows.profiles.codec import decode_options

NOT_PERMITTED_EXIT_CODE = 126  # the shell's
_ERROR_OUTPUT_LENGTH = 300


class AxisRunner:
    """Reads axes in the workspace of `context`. A failed command gives a `Reading` without a value.

    Attributes:
        test_runs: The latest run of the tests on each side.
        denied_axis_names: The axes whose command was not permitted to run.
    """

    def __init__(self, context: EvaluationContext) -> None:
        self.context = context
        self.test_runs: dict[Side, GuardRun] = {}
        self.denied_axis_names: set[str] = set()
        self._workspace = context.workspace
        self._runner = context.workspace.runner
        self._scope = decode_options(context.spec).scope

    def read_axes(self, axes: Sequence[Axis], side: Side) -> Readings:
        """Read the untimed `axes` concurrently. One that fails runs again alone, in case the commands conflicted."""
        if not axes:
            return {}
        # Two concurrent runs of one test suite would share its files and ports.
        suite_axes = [axis for axis in axes if axis.kind in (AxisKind.TESTS, AxisKind.COVERAGE)]
        serial_groups = [suite_axes, *([axis] for axis in axes if axis not in suite_axes)]
        variant = self.context.get_variant(side)
        self._workspace.report_progress(format_truncated_list([axis.name for axis in axes], 6), variant)
        self._workspace.run_count += 1
        with self._workspace.activate_variant(variant):
            group_readings = map_in_order(
                lambda group: {axis.name: self._read_active_variant(axis, side, seed=0) for axis in group},
                serial_groups,
                max_workers=len(serial_groups),
                cancel=lambda: processes.kill_owned_processes(self._runner.owner_tag),
            )
        readings = {name: reading for group in group_readings for name, reading in group.items()}
        if len(axes) == 1:
            return readings
        failed_axes = [axis for axis in axes if readings[axis.name].value is None]
        return readings | {axis.name: self.read_axis(axis, side) for axis in failed_axes}

    def read_axis(self, axis: Axis, side: Side, seed: int = 0) -> Reading:
        """Run the command of `axis` on `side`, with no other command running."""
        variant = self.context.get_variant(side)
        self._workspace.report_progress(axis.name, variant)
        self._workspace.run_count += 1
        with self._workspace.activate_variant(variant):
            return self._read_active_variant(axis, side, seed)

    def sample_axis(self, axis: Axis, side: Side, seed: int) -> float:
        """Return one value of `axis` for a paired comparison. Raise CommandFailedError if there is none."""
        return self.require_value(self.read_axis(axis, side, seed), side)

    def require_value(self, reading: Reading, side: Side) -> float:
        """Return the value of `reading`, or raise its problem as a CommandFailedError of `side`."""
        if reading.value is None:
            error = CommandFailedError(reading.problem)
            error.variant_name = self.context.get_variant(side).name
            raise error
        return reading.value

    def get_latest_seconds(self, axis: Axis) -> float:
        """Return the duration of the latest run of `axis`."""
        return self._runner.latest_seconds[self._get_command(axis).name]

    def _get_command(self, axis: Axis) -> CommandSpec:
        spec = self.context.spec
        if axis.kind is AxisKind.TESTS and spec.guard:
            return spec.guard
        return next(command for command in spec.workflow_commands if command.name == axis.name)

    def _read_active_variant(self, axis: Axis, side: Side, seed: int) -> Reading:
        try:
            return self._run_tests(axis, side) if axis.kind is AxisKind.TESTS else self._run_tool(axis, side, seed)
        except CommandFailedError as error:
            return Reading(None, str(error))
        except OutputParseError as error:
            return Reading(None, f"the {axis.name} command gave no value: {error}")

    def _run_tests(self, axis: Axis, side: Side) -> Reading:
        """Return the percentage of the baseline's tests that pass, which adding or deleting a test cannot raise."""
        run = self.test_runs[side] = run_test_command(self._runner, self._get_command(axis), side)
        if run.exit_code == NOT_PERMITTED_EXIT_CODE:
            self.denied_axis_names.add(axis.name)
        test_results = run.test_results or {}
        if not any(test_results.values()):
            problem = f"the {axis.name} command exited with {run.exit_code}\n{run.output_tail}"
            return Reading(None, problem) if run.exit_code else Reading(100.0)
        test_names = axis.failing_tests if axis.scale else list(test_results)
        failing_tests = [name for name in test_names if not test_results.get(name)]
        summary = f"failing or skipped: {format_truncated_list(failing_tests, 2)}" if failing_tests else ""
        test_count = axis.scale or len(test_results)
        return Reading(100 - 100 * len(failing_tests) / test_count, summary=summary)

    def _run_tool(self, axis: Axis, side: Side, seed: int) -> Reading:
        command, log_directory = self._get_command(axis), self._runner.log_directory
        report_path = log_directory / f"{axis.name}-report"
        _remove_report(report_path)  # so that an earlier run's report is never read as this one's
        environment = {"KEEPLOOP_REPORT": str(report_path), "COVERAGE_FILE": str(log_directory / f".{axis.name}-data")}
        result = self._runner.run_command(command, side, seed, environment)
        if result.exit_code == NOT_PERMITTED_EXIT_CODE:
            self.denied_axis_names.add(axis.name)
        if not is_exit_code_accepted(command, result.exit_code, reads_number=not axis.reads_report):
            raise build_exit_error(command, result, _ERROR_OUTPUT_LENGTH)
        if axis.kind is AxisKind.FINDINGS:
            return self._parse_findings(axis, side, _consume_report(report_path, result), result)
        if axis.kind is AxisKind.COVERAGE:
            return self._parse_coverage(axis, side, _consume_report(report_path, result))
        return Reading(_validate_range(axis, self._runner.read_measurement(command, result).value))

    def _parse_findings(self, axis: Axis, side: Side, report: str, result: ProcessResult) -> Reading:
        from keeploop.parsers.diagnostics import parse_diagnostics

        if report.strip().isdecimal():  # as from `| wc -l`
            return Reading(int(report))
        findings = parse_diagnostics(report) or parse_diagnostics(
            processes.read_file_tail(result.stderr_path, processes.MAX_OUTPUT_BYTES)
        )
        if result.exit_code and not findings:
            raise build_exit_error(self._get_command(axis), result, _ERROR_OUTPUT_LENGTH)
        if '"compiler-message"' in report:  # Cargo reports a finding once for each target that it builds
            findings = list(dict.fromkeys(findings))
        rule_counts = Counter(finding.rule.rpartition("/")[2] for finding in findings if finding.rule)
        repository_paths = {path: self._to_repository_path(path) for path in {finding.path for finding in findings}}
        lines = [
            f"{repository_paths[finding.path]}:{finding.line}: {finding.rule} {' '.join(finding.message.split())}"
            for finding in findings
        ]
        return Reading(
            len(findings),
            summary=", ".join(f"{rule} x{count}" for rule, count in rule_counts.most_common(3)),
            listing_path=self._write_listing(axis, side, lines),
            parse_error_count=sum(1 for finding in findings if finding.is_parse_error),
        )

    def _parse_coverage(self, axis: Axis, side: Side, report: str) -> Reading:
        from keeploop.parsers.coverage import parse_coverage

        coverage = {self._to_repository_path(path): parts for path, parts in parse_coverage(report).items()}
        coverage = {path: parts for path, parts in coverage.items() if self._is_covered_source(path)}
        if not coverage:
            raise OutputParseError(f"its report has no file of {format_truncated_list(self._scope)}.")
        missed_lines = {
            path: [line for (line, _), is_hit in parts.items() if not is_hit] for path, parts in coverage.items()
        }
        incomplete_paths = [path for path, lines in missed_lines.items() if lines]
        incomplete_paths.sort(key=lambda path: -len(missed_lines[path]))
        listing = [f"{path}: {' '.join(map(str, sorted(set(missed_lines[path]))))}" for path in incomplete_paths]
        missed_count, total_count = sum(map(len, missed_lines.values())), sum(map(len, coverage.values()))
        return Reading(
            100 - 100 * missed_count / total_count,
            summary=f"most missed in {format_truncated_list(incomplete_paths, 2)}" if incomplete_paths else "",
            listing_path=self._write_listing(axis, side, listing),
        )

    def _is_covered_source(self, path: str) -> bool:
        """Return whether `path` counts towards coverage. Tests do not, because they cover themselves.

        Go names files by module, so they do not exist under those names. Its command has already scoped them.
        """
        if is_protected_by_default(path):
            return False
        return match_path(path, self._scope) or not (self._workspace.root / path).exists()

    def _to_repository_path(self, reported_path: str) -> str:
        root = self._workspace.root
        return Path(os.path.relpath(root / self.context.spec.working_directory / reported_path, root)).as_posix()

    def _write_listing(self, axis: Axis, side: Side, lines: list[str]) -> str:
        """Write `lines` to a log, and return its path relative to the campaign's directory. "" if there are none."""
        if not lines:
            return ""
        path = self._runner.log_directory / f"{axis.name}-{side}.txt"
        path.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")
        return path.relative_to(self.context.journal.directory).as_posix()


def _validate_range(axis: Axis, value: float) -> float:
    if value < 0:
        raise OutputParseError(f"{value:g} is below 0.")
    if axis.kind is AxisKind.SCORE and value > 100:
        raise OutputParseError(
            f"{value:g} is not a score from 0 to 100. "
            f"For a count, size or rate, add --reads {axis.name}=lower or {axis.name}=higher."
        )
    return value


def _consume_report(report_path: Path, result: ProcessResult) -> str:
    """Return and remove what the command wrote to `report_path`, a file or a directory, or else return its stdout."""
    candidate_paths = (report_path, report_path / "lcov.info", *report_path.glob("*.xml"))
    source_path = next((path for path in candidate_paths if path.is_file()), result.stdout_path)
    report = processes.read_file_tail(source_path, processes.MAX_OUTPUT_BYTES)
    _remove_report(report_path)
    return report


def _remove_report(report_path: Path) -> None:
    if report_path.is_dir():
        shutil.rmtree(report_path)
    report_path.unlink(missing_ok=True)
