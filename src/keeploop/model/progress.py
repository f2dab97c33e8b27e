"""What a running measurement reports about itself."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """The command that is about to run."""

    command_name: str
    variant_name: str
    run_count: int  # of the metric so far, this run included
    planned_run_count: int  # 0: unknown
    expected_seconds: float | None


type ProgressCallback = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """Discard `progress`. This is the callback when nothing displays it."""
