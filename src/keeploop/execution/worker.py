"""The interface to a `Screener`, wherever it runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from keeploop.engine.campaign import Campaign
from keeploop.execution.screener import Screener
from keeploop.model.edit import FileEntries
from keeploop.system.slots import Slot

type ScreenerRequest[Result] = Callable[[Screener], Result]  # must be picklable, for a remote worker


class ScreeningSource(NamedTuple):
    """What every worker of a batch starts from."""

    tree: str  # the incumbent
    paths: list[str]  # all that the candidates change
    log_directory: Path


class ScreeningWorker(Protocol):
    """One slot."""

    name: str

    def run_request[Result](self, request: ScreenerRequest[Result], files: FileEntries | None = None) -> Result:
        """Call `request` on the slot's screener, which then has the content of `files`.

        Raises:
            WorkerUnavailableError: The slot failed.
        """

    def restart_worker(self) -> bool:
        """After WorkerUnavailableError, return whether the slot can be used again."""

    def stop_worker(self) -> None:
        """Kill what runs in the slot, and accept no more requests."""


type Executor = Callable[[Campaign, ScreeningSource, list[Slot]], AbstractContextManager[list[ScreeningWorker]]]
