"""Runs a campaign's locked commands in one directory tree, and reads their numbers."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from keeploop.errors import CommandFailedError, CommandHashMismatchError, CommandTimeoutError, OutputParseError
from keeploop.formatting import format_duration
from keeploop.model.baseline import Baseline
from keeploop.model.spec import CampaignSpec, CommandSpec, hash_command
from keeploop.parsers.metric import MAX_OUTPUT_BYTES, parse_metric
from keeploop.parsers.units import UNITS_PER_SECOND
from keeploop.system import processes
from keeploop.system.processes import KillReason, ProcessResult
from keeploop.system.redaction import Redactor, create_redactor

RETAINED_OUTPUT_BYTES = 256 << 10  # of each stream, once it has been read
_FILE_TIME_RESOLUTION_SECONDS = 0.011
_MIN_TIMEOUT_SECONDS = 60.0
_TIMEOUT_FACTOR = 10  # of the baseline's time


class Measurement(NamedTuple):
    """One run of a command that gives a number."""

    value: float
    process: ProcessResult
    extract_process: ProcessResult | None = None  # the run of its `--extract` command


def is_exit_code_accepted(command: CommandSpec, exit_code: int, reads_number: bool) -> bool:
    """Return whether `exit_code` is a success for `command`.

    SIGPIPE means that the command did not finish. It is accepted only if `reads_number` and the command is not timed,
    because the printed number is then the whole result, as with `| head -1`.
    """
    is_truncated_reading = exit_code == processes.SIGPIPE_EXIT_CODE and reads_number and not command.is_timed
    return exit_code in command.ok_exit_codes or is_truncated_reading


def build_exit_error(command: CommandSpec, result: ProcessResult, output_size: int = 600) -> CommandFailedError:
    """Return the error for a run of `command` that exited with an unaccepted code."""
    summary = f"the {command.name} command exited with {result.exit_code}"
    return CommandFailedError(summary, command.name, result.read_output_tail(output_size))


class CommandRunner:
    """Runs commands under `root`, with each run's output in `log_directory`.

    Attributes:
        timeout_seconds: The limit for one run. None derives it from the baseline.
        watched_paths: Files for which `rewritten_paths` says whether the last run of the metric wrote them.
        latest_seconds: The duration of each command's latest run, by command name.
        latest_results: The latest run by command name and label. Its output is truncated when it is replaced or the
            runner closes, so remove an entry to keep the output whole.
    """

    def __init__(
        self,
        root: Path,
        spec: CampaignSpec,
        baseline: Baseline,
        log_directory: Path,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.root = root
        self.spec = spec
        self.environment = dict(environment or {})
        self.owner_tag = processes.build_owner_tag(root)
        self.timeout_seconds = spec.timeout_seconds
        self.units = dict(baseline.command_units)
        self.watched_paths: Sequence[str] = baseline.result_paths
        self.rewritten_paths: list[str] = []
        self.latest_seconds: dict[str, float] = {}
        self.latest_results: dict[tuple[str, str], ProcessResult] = {}
        self._baseline = baseline
        self._log_directory = log_directory
        self._log_numbers: Iterator[int] = itertools.count(len(list(log_directory.glob("*.out"))) + 1)

    @cached_property
    def log_directory(self) -> Path:
        """The directory of the logs, which is created on first use."""
        self._log_directory.mkdir(parents=True, exist_ok=True)
        return self._log_directory

    @cached_property
    def redactor(self) -> Redactor:
        """The redactor for the secrets in the commands and in their environment."""
        return create_redactor(self.spec.shell_scripts, self.environment)

    def run_command(
        self, command: CommandSpec, label: str, seed: int = 0, environment: Mapping[str, str] | None = None
    ) -> ProcessResult:
        """Run `command` and return its result, whatever its exit code. `label` names its logs.

        Raises:
            CommandFailedError: It was killed for its run time or the size of its output.
        """
        if hash_command(command.command) != command.command_hash:
            raise CommandHashMismatchError(
                f"The {command.name} command does not match its locked hash. Start a new campaign to change it."
            )
        result = self._run_shell(command, command.command, label, {"KEEPLOOP_SEED": str(seed), **(environment or {})})
        self.latest_seconds[command.name] = result.duration_seconds
        return result

    def run_checked_command(
        self, command: CommandSpec, label: str, seed: int = 0, reads_number: bool = False
    ) -> ProcessResult:
        """Run `command`, and raise CommandFailedError unless its exit code is accepted."""
        result = self.run_command(command, label, seed)
        if not is_exit_code_accepted(command, result.exit_code, reads_number):
            raise build_exit_error(command, result)
        return result

    def measure_command(self, command: CommandSpec, label: str, seed: int = 0) -> Measurement:
        """Run `command` and read its number. The metric must also rewrite the baseline's `result_paths`."""
        if command != self.spec.metric:
            return self.read_measurement(command, self.run_checked_command(command, label, seed, reads_number=True))
        times_before = self._read_change_times()
        if any(time.time_ns() - ctime < 1e9 * _FILE_TIME_RESOLUTION_SECONDS for ctime in times_before.values()):
            time.sleep(_FILE_TIME_RESOLUTION_SECONDS)
        result = self.run_checked_command(command, label, seed, reads_number=True)
        times_after = self._read_change_times()
        self.rewritten_paths = [path for path, ctime in times_after.items() if ctime != times_before.get(path)]
        if stale_paths := [path for path in self._baseline.result_paths if path not in self.rewritten_paths]:
            summary = f"this run did not write {stale_paths[0]}, so its number is an earlier run's"
            raise CommandFailedError(summary, command.name, result.read_output_tail())
        return self.read_measurement(command, result)

    def read_measurement(self, command: CommandSpec, result: ProcessResult) -> Measurement:
        """Read the number of `command` from a finished run, in the unit of its first reading."""
        unit = self.units.get(command.name) or (self.spec.unit if command == self.spec.metric else "")
        if command.is_timed:
            return Measurement(result.duration_seconds * UNITS_PER_SECOND.get(unit, 1.0), result)
        extract_result = self._run_extract_command(command, result)
        source = extract_result or result
        stdout = processes.read_file_tail(source.stdout_path, MAX_OUTPUT_BYTES)
        stderr = processes.read_file_tail(source.stderr_path, MAX_OUTPUT_BYTES)
        try:
            parsed = parse_metric(stdout, stderr, command.key, unit)
        except OutputParseError as error:
            summary = f"the {command.name} command gave no value"
            detail = self._redact_parse_error(error, stdout, stderr, command.key, unit)
            raise CommandFailedError(summary, command.name, detail=detail) from None
        self.units.setdefault(command.name, parsed.unit)
        return Measurement(parsed.value, result, extract_result)

    def get_expected_seconds(self, command_name: str) -> float | None:
        """Return the duration of the command's latest run here, or else at the baseline."""
        return self.latest_seconds.get(command_name) or self._baseline.command_seconds.get(command_name)

    def truncate_logs(self) -> None:
        """Truncate the output of every run in `latest_results`. Call this when the runner is no longer needed."""
        for result in self.latest_results.values():
            result.truncate_output(RETAINED_OUTPUT_BYTES)

    def _redact_parse_error(self, error: OutputParseError, stdout: str, stderr: str, key: str | None, unit: str) -> str:
        """Return the message of `error` for the redacted output, because it may quote only a part of a secret."""
        try:
            parse_metric(self.redactor.redact_output(stdout), self.redactor.redact_output(stderr), key, unit)
        except OutputParseError as redacted_error:
            return str(redacted_error)
        return self.redactor.redact_output(str(error))

    def _run_extract_command(self, command: CommandSpec, result: ProcessResult) -> ProcessResult | None:
        if not command.extract_command:
            return None
        extract_result = self._run_shell(command, command.extract_command, "extract", {}, result.stdout_path)
        if extract_result.exit_code not in (0, processes.SIGPIPE_EXIT_CODE):
            output = f"{extract_result.read_output_tail(300)}\nIts input began: {result.read_stdout_head(200)!r}"
            summary = f"the extract command exited with {extract_result.exit_code}"
            raise CommandFailedError(summary, command.name, output)
        return extract_result

    def _run_shell(
        self, command: CommandSpec, script: str, label: str, environment: dict[str, str], stdin: Path | None = None
    ) -> ProcessResult:
        timeout = self._get_timeout(command)
        result = processes.run_shell_command(
            script,
            self.root / self.spec.working_directory,
            self.log_directory / f"{next(self._log_numbers):03}-{command.name}-{label}",
            self.owner_tag,
            timeout_seconds=timeout,
            env=self.environment | environment,
            stdin_path=stdin,
            may_leave_server=command == self.spec.build,
        )._replace(redactor=self.redactor)
        if previous_result := self.latest_results.get((command.name, label)):
            previous_result.truncate_output(RETAINED_OUTPUT_BYTES)
        self.latest_results[command.name, label] = result
        if result.kill_reason is KillReason.TIMEOUT:
            hint = " (--timeout sets the limit)" if self.spec.metric else ""
            summary = f"the {command.name} command timed out after {format_duration(timeout)}{hint}"
            raise CommandTimeoutError(summary, command.name, result.read_output_tail())
        if result.kill_reason is KillReason.OUTPUT_LIMIT:
            limit_megabytes = processes.MAX_OUTPUT_BYTES >> 20
            summary = f"the {command.name} command printed over {limit_megabytes} MB. Make it quieter, or add `| tail`"
            raise CommandFailedError(summary, command.name)
        return result

    def _get_timeout(self, command: CommandSpec) -> float:
        """Return the limit for one run. Without `--timeout`, an infinite loop still must not use the whole budget."""
        if self.timeout_seconds:
            return self.timeout_seconds
        baseline_seconds = self._baseline.command_seconds.get(command.name)
        limit = _TIMEOUT_FACTOR * baseline_seconds if baseline_seconds else 60 * self.spec.max_minutes
        return max(_MIN_TIMEOUT_SECONDS, limit)

    def _read_change_times(self) -> dict[str, int]:
        files = {path: self.root / path for path in self.watched_paths}
        return {path: file.stat().st_ctime_ns for path, file in files.items() if file.is_file()}
