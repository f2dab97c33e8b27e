"""Reports what a long measurement is doing: in a file for other processes, and live if stderr is a terminal."""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypedDict

from keeploop.formatting import format_duration
from keeploop.model.progress import Progress, ProgressCallback
from keeploop.system.files import write_text_atomically

PROGRESS_FILE_NAME = ".progress"
_NOTICEABLE_SECONDS = 1.0
_INSTANT_RUN_SECONDS = 0.1


class ProgressRecord(TypedDict):
    """The content of the progress file: a `Progress`, with when and by which process it was reported."""

    probe: str
    side: str
    runs: int
    planned: int
    usual_seconds: float | None
    time: float
    pid: int


@contextmanager
def publish_progress(directory: Path) -> Iterator[ProgressCallback]:
    """Yield a thread-safe callback that writes the progress file in `directory` and draws a status line."""
    latest_record: ProgressRecord
    started_at, written_at = time.time(), 0.0
    is_status_line_pending = sys.stderr.isatty()
    lock = threading.Lock()

    def report_progress(progress: Progress) -> None:
        nonlocal latest_record, written_at, is_status_line_pending
        with lock:
            now, expected_seconds = time.time(), progress.expected_seconds or _NOTICEABLE_SECONDS
            latest_record = _encode_progress(progress, now)
            if expected_seconds > _INSTANT_RUN_SECONDS or now > max(started_at, written_at) + _NOTICEABLE_SECONDS:
                write_text_atomically(directory / PROGRESS_FILE_NAME, json.dumps(latest_record))
                written_at = now
            # Between runs, so that loading the display does not slow one of them.
            if is_status_line_pending and now - started_at + expected_seconds >= _NOTICEABLE_SECONDS:
                from keeploop.cli.terminal import create_status_line

                is_status_line_pending = False
                stack.enter_context(create_status_line(lambda: format_progress(latest_record)))

    try:
        with ExitStack() as stack:
            yield report_progress
    finally:
        if written_at:
            (directory / PROGRESS_FILE_NAME).unlink(missing_ok=True)


def read_progress(directory: Path) -> ProgressRecord | None:
    """Return the progress that a command last wrote in `directory`, if there is any."""
    try:
        record: ProgressRecord = json.loads((directory / PROGRESS_FILE_NAME).read_bytes())
    except FileNotFoundError:
        return None
    return record


def format_progress(record: ProgressRecord) -> str:
    """Return a sentence that says which command is running, and how long it may still take."""
    elapsed_seconds, expected_seconds = time.time() - record["time"], record["usual_seconds"]
    run_number, planned_count = record["runs"], record.get("planned", 0)
    is_sampling = record["probe"] == "metric" and run_number > 0
    activity = f"Running the {record['probe']} ({record['side']})"
    if is_sampling:
        activity += f", run {run_number}" + (f" of about {planned_count}" if planned_count >= run_number else "")
    elapsed = format_duration(round(elapsed_seconds))
    if not expected_seconds:
        return f"{activity}: {elapsed} so far."
    if elapsed_seconds > 1.5 * expected_seconds + 1:
        return f"{activity}: {elapsed} so far, usually {format_duration(expected_seconds)}."

    remaining_seconds, extent = max(expected_seconds - elapsed_seconds, 0), ""
    if record["probe"] == "build":
        extent = " in this step"
    elif is_sampling and planned_count < run_number:  # the test stops when it decides, so no later run is predictable
        extent = " in this run"
    elif is_sampling:
        remaining_seconds += expected_seconds * (planned_count - run_number)
    return f"{activity}: about {format_duration(max(round(remaining_seconds), 1))} left{extent}."


def _encode_progress(progress: Progress, now: float) -> ProgressRecord:
    return ProgressRecord(
        probe=progress.command_name,
        side=progress.variant_name,
        runs=progress.run_count,
        planned=progress.planned_run_count,
        usual_seconds=progress.expected_seconds,
        time=now,
        pid=os.getpid(),
    )
