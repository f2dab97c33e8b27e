"""Screening workers on this machine: the default executor."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from keeploop.engine.campaign import Campaign
from keeploop.errors import CommandFailedError, WorkerUnavailableError
from keeploop.execution.screener import Screener
from keeploop.execution.worker import ScreenerRequest, ScreeningSource, ScreeningWorker
from keeploop.measurement.worktree_workspace import open_worktree_workspace
from keeploop.model.edit import FileEntries
from keeploop.model.progress import Progress, ignore_progress
from keeploop.system.processes import kill_owned_processes
from keeploop.system.slots import Slot


class LocalWorker:
    """A `ScreeningWorker` that runs in the calling thread."""

    def __init__(self, slot: Slot, screener: Screener) -> None:
        self.name = f"slot {slot.index}"
        self._slot = slot
        self._screener = screener
        self._is_stopped = threading.Event()
        screener.workspace.on_progress = self._raise_if_stopped

    def run_request[Result](self, request: ScreenerRequest[Result], files: FileEntries | None = None) -> Result:
        """Call `request` on the slot's CPUs. The worktree shares the checkout's objects, so it has `files`."""
        with self._slot.pin_current_thread():
            return request(self._screener)

    def restart_worker(self) -> bool:
        """Return whether the incumbent can be measured again."""
        if self._is_stopped.is_set():
            return False
        value = self.run_request(lambda screener: screener.measure_incumbent(seed=0))
        return not isinstance(value, CommandFailedError)

    def stop_worker(self) -> None:
        """Kill the running command, and let no other start."""
        self._is_stopped.set()
        kill_owned_processes(self._screener.workspace.runner.owner_tag)

    def _raise_if_stopped(self, progress: Progress) -> None:
        if self._is_stopped.is_set():
            raise WorkerUnavailableError("the batch was cancelled")


@contextmanager
def open_local_workers(
    campaign: Campaign, source: ScreeningSource, slots: list[Slot]
) -> Iterator[list[ScreeningWorker]]:
    """Yield a worker with its own worktree for each of `slots`."""
    with ExitStack() as stack:
        workers: list[ScreeningWorker] = []
        for slot in slots:
            log_directory = source.log_directory / f"slot-{slot.index}"
            worktree = open_worktree_workspace(
                campaign.checkout, source.tree, log_directory, ignore_progress, slot.env, is_disposable=True
            )
            workers.append(LocalWorker(slot, Screener(stack.enter_context(worktree), source.paths)))
        yield workers
