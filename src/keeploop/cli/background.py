"""`--detach-after`: a command that measures for longer than the host waits reports `running`, and continues.

The command runs as a job in a background process, which leaves its result in a file for whoever waits.
"""

import functools
import json
import math
import os
import time
from collections.abc import Callable
from typing import TypedDict

import click

from keeploop.cli.output import CommandResult, capture_result
from keeploop.cli.progress import format_progress, read_progress
from keeploop.engine.repository import CampaignRepository
from keeploop.errors import CampaignNotFoundError, CampaignStartingError, CheckoutLockedError, InterruptedCommandError
from keeploop.journal.file import JOURNAL_FILE_NAME
from keeploop.model.events.lifecycle import OpenedEvent
from keeploop.system.files import WAIT_FOREVER, acquire_lock, write_text_atomically
from keeploop.system.platform import CAN_FORK
from keeploop.workflows.registry import open_repository

_JOB_FILE_NAME = ".job"
_POLL_SECONDS = 0.1
_CREATE_TIME_TOLERANCE_SECONDS = 2

type ResultFunction = Callable[..., CommandResult]

_detach_option = click.option(
    "--detach-after",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Answer `running` after this long and carry on; `campaign wait` gives the result.",
)


class _JobRecord(TypedDict):
    pid: int
    time: float
    answer: str  # the name of the result file
    seconds: float


class _ResultRecord(TypedDict):
    data: dict[str, object]
    lines: list[str]
    code: int


def allow_detach(function: ResultFunction) -> ResultFunction:
    """Decorate a command on an existing campaign: add --detach-after, whose default is the campaign's own."""

    @_detach_option
    @functools.wraps(function)
    def run_command(detach_after: float | None, **options: object) -> CommandResult:
        repository, name = open_repository(), options.get("name")
        if detach_after is None:
            detach_after = _read_campaign_detach_seconds(repository, name if isinstance(name, str) else None)
        return _run_job(repository, detach_after, functools.partial(function, **options))

    return run_command


def allow_detach_at_start(function: ResultFunction) -> ResultFunction:
    """Decorate a command that starts a campaign: add --detach-after, and pass it on to be frozen in the spec."""

    @_detach_option
    @functools.wraps(function)
    def run_command(**options: object) -> CommandResult:
        seconds = options["detach_after"]
        call = functools.partial(function, **options)
        return _run_job(open_repository(), seconds if isinstance(seconds, float) else 0, call)

    return run_command


def wait_for_job(repository: CampaignRepository, timeout_seconds: float | None) -> CommandResult | None:
    """Return the detached command's result, or its progress at the timeout. None if there is no such command.

    A `timeout_seconds` of None is the job's own --detach-after, and 0 is no limit.
    """
    job = _read_job(repository)
    if not job:
        return None
    deadline = time.monotonic() + (job["seconds"] if timeout_seconds is None else timeout_seconds or math.inf)
    while _is_job_alive(job):
        if time.monotonic() > deadline:
            return build_running_result(repository)
        time.sleep(_POLL_SECONDS)
    return _collect_job_result(repository, job)


def has_running_job(repository: CampaignRepository) -> bool:
    """Return whether a detached command is still running in the checkout."""
    job = _read_job(repository)
    return job is not None and _is_job_alive(job)


def build_running_result(repository: CampaignRepository) -> CommandResult:
    """Return the result that says a command is still running, with its progress."""
    record = read_progress(repository.directory)
    progress = format_progress(record) if record else "A measurement is under way."
    next_step = "Do not edit files yet. Next: campaign wait"
    return CommandResult(
        {"status": "running", "progress": progress, "next": next_step}, [f"running: {progress}", next_step]
    )


def _read_campaign_detach_seconds(repository: CampaignRepository, name: str | None) -> float:
    """Return the campaign's own --detach-after, without the cost of replaying its journal."""
    try:
        with (repository.find_directory(name) / JOURNAL_FILE_NAME).open("rb") as journal:
            opened_event: OpenedEvent = json.loads(journal.readline())
        return float(opened_event["spec"]["detach_after"])
    except CampaignNotFoundError, CampaignStartingError, ValueError, KeyError:  # the command itself reports these
        return 0


def _run_job(repository: CampaignRepository, seconds: float, call: Callable[[], CommandResult]) -> CommandResult:
    """Run `call` in a background process, and wait `seconds` for its result. With 0, run it in this process."""
    # Codex's sandbox would kill the background process along with this one. Both hosts let a long call continue.
    if not seconds or "CODEX_THREAD_ID" in os.environ or not CAN_FORK:
        return call()
    from keeploop.system.background_process import BackgroundProcess

    directory = repository.directory
    result_path = directory / f"{_JOB_FILE_NAME}-{os.getpid()}.json"

    def write_result() -> None:
        result = capture_result(call)
        record = _ResultRecord(data=dict(result.data), lines=list(result.lines), code=result.exit_code)
        write_text_atomically(result_path, json.dumps(record))

    # Fail here, one caller at a time, so that the running command stays the one that `wait` waits for.
    with acquire_lock(directory / f"{_JOB_FILE_NAME}.lock", WAIT_FOREVER):
        if has_running_job(repository):
            raise CheckoutLockedError(
                "A command is still running in this checkout, so this one did nothing. Next: campaign wait"
            )
        with repository.lock_checkout():
            pass
        for previous_file in directory.glob(f"{_JOB_FILE_NAME}-*"):
            previous_file.unlink()
        process = BackgroundProcess(write_result, result_path.with_suffix(".log"))
        job = _JobRecord(pid=process.pid, time=time.time(), answer=result_path.name, seconds=seconds)
        write_text_atomically(directory / _JOB_FILE_NAME, json.dumps(job))
    return _collect_job_result(repository, job) if process.wait_for_exit(seconds) else build_running_result(repository)


def _read_job(repository: CampaignRepository) -> _JobRecord | None:
    try:
        job: _JobRecord = json.loads((repository.directory / _JOB_FILE_NAME).read_bytes())
    except FileNotFoundError:
        return None
    return job


def _is_job_alive(job: _JobRecord) -> bool:
    import psutil

    try:
        process = psutil.Process(job["pid"])
        is_reused_pid = process.create_time() >= job["time"] + _CREATE_TIME_TOLERANCE_SECONDS
        return process.status() != psutil.STATUS_ZOMBIE and not is_reused_pid
    except psutil.Error:
        return False


def _collect_job_result(repository: CampaignRepository, job: _JobRecord) -> CommandResult:
    """Return the ended job's result. Its file stays until the next job, since several callers may be waiting."""
    result_path = repository.directory / job["answer"]
    log_path = result_path.with_suffix(".log")
    try:
        record: _ResultRecord = json.loads(result_path.read_bytes())
        return CommandResult(record["data"], record["lines"], record["code"])
    except FileNotFoundError:
        log_tail = log_path.read_text(errors="replace")[-600:] if log_path.exists() else ""
        raise InterruptedCommandError(
            f"{log_tail}The command ended without a result. Nothing is lost. Next: campaign status"
        ) from None
    finally:
        if _read_job(repository) == job:
            (repository.directory / _JOB_FILE_NAME).unlink(missing_ok=True)
        if not (repository.list_names() or repository.starting_directory.exists()):
            result_path.unlink(missing_ok=True)
            log_path.unlink(missing_ok=True)
            repository.remove_directory_if_unused()
