"""The workers of one batch: how many can run at once, and what happens when one fails."""

import random
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue

from keeploop.errors import CommandFailedError, KeeploopError, ReferenceMismatchError, WorkerUnavailableError
from keeploop.execution.screener import Screener
from keeploop.execution.worker import ScreenerRequest, ScreeningWorker
from keeploop.formatting import format_number, truncate_text
from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.measurement.workspace import Variant
from keeploop.model.candidate import CandidateUpdate
from keeploop.model.state import CampaignState
from keeploop.stats.sampling import compute_median, generate_seed
from keeploop.stats.screening import has_interference
from keeploop.system.concurrency import map_concurrently

MAX_WORKERS_PER_CANDIDATE = 3
SHORT_RUN_SECONDS = 5  # a shorter run is affected by cold caches, and is cheap to repeat


class WorkerPool:
    """Dispatches requests to `workers`. `paths` are all that the candidates change.

    Attributes:
        worker_failures: The message of each WorkerUnavailableError during screening.
    """

    def __init__(self, state: CampaignState, workers: list[ScreeningWorker], paths: list[str]) -> None:
        self.workers = workers
        self.worker_failures: list[str] = []
        self._paths = paths
        self._config = build_comparison_config(state)
        is_short_and_noisy = not state.is_exact and state.baseline.run_seconds < SHORT_RUN_SECONDS
        self._sample_count, self._warm_up_count = (3, 1) if is_short_and_noisy else (1, 0)
        self._concurrent_values: dict[ScreeningWorker, list[float]] = {}  # of the incumbent, with all workers busy
        self._idle_workers: SimpleQueue[ScreeningWorker | None] = SimpleQueue()  # None: no worker is left
        self._usable_worker_count = 0
        self._usable_count_lock = threading.Lock()
        self._restart_threads: list[threading.Thread] = []

    def reduce_concurrency(self) -> str | None:
        """Halve `self.workers` until concurrent runs do not interfere or one worker remains.

        Stops the removed workers and clears the reference samples of the others.

        Returns:
            A description of the first interference detected, or None if there was none.
        """
        first_interference = None
        while len(self.workers) > 1:
            interference = self._detect_load_interference() or self._detect_shared_state()
            if not interference:
                break
            first_interference = first_interference or interference
            remaining_count = len(self.workers) // 2
            for worker in self.workers[remaining_count:]:
                worker.stop_worker()
            self.workers = self.workers[:remaining_count]
            self._run_requests(dict.fromkeys(self.workers, Screener.clear_measurements))
        return first_interference

    def select_equivalent_workers(self) -> list[ScreeningWorker]:
        """After `reduce_concurrency`, return the first worker and those that measure the incumbent as it does."""
        first_worker, *other_workers = self.workers

        def is_equivalent(worker: ScreeningWorker) -> bool:
            first_values, values = self._concurrent_values[first_worker], self._concurrent_values[worker]
            is_worse = has_interference(self._config, values, first_values)
            return not (is_worse or has_interference(self._config, first_values, values))

        return [first_worker, *filter(is_equivalent, other_workers)]

    @contextmanager
    def screen_candidates(
        self, variants: list[Variant], is_cancelled: Callable[[], bool]
    ) -> Iterator[Iterator[tuple[Variant, CandidateUpdate | None]]]:
        """Yield each variant with its outcome, in order of completion. With None it was not screened."""

        def screen_variant(variant: Variant) -> CandidateUpdate | None:
            for _ in range(MAX_WORKERS_PER_CANDIDATE):
                with suppress(WorkerUnavailableError), self._acquire_worker() as worker:
                    if worker and not is_cancelled():
                        update = worker.run_request(partial(Screener.screen_candidate, variant=variant), variant.files)
                        return update._replace(slot_name=worker.name)
            return None

        self._usable_worker_count = len(self.workers)
        for worker in self.workers:
            self._idle_workers.put(worker)
        try:
            with map_concurrently(screen_variant, variants, len(self.workers), self._stop_workers) as results:
                yield results
        finally:
            for thread in self._restart_threads:
                while thread.is_alive():
                    self._stop_workers()
                    thread.join(0.05)

    @contextmanager
    def _acquire_worker(self) -> Iterator[ScreeningWorker | None]:
        """Yield an idle worker. One that fails is restarted in the background, so that no candidate waits for it."""
        worker = self._idle_workers.get()
        is_restarting = False
        try:
            yield worker
        except WorkerUnavailableError as error:
            self.worker_failures.append(truncate_text(str(error), 300))
            thread = threading.Thread(target=self._restart_worker, args=[worker])
            self._restart_threads.append(thread)
            thread.start()
            is_restarting = True
            raise
        finally:
            if not is_restarting:
                self._idle_workers.put(worker)

    def _restart_worker(self, worker: ScreeningWorker) -> None:
        is_usable = False
        try:
            with suppress(KeeploopError):
                is_usable = worker.restart_worker()
        finally:
            with self._usable_count_lock:
                if is_usable:
                    self._idle_workers.put(worker)
                else:
                    self._usable_worker_count -= 1
                    if not self._usable_worker_count:
                        self._idle_workers.put(None)

    def _stop_workers(self) -> None:
        for worker in self.workers:
            worker.stop_worker()

    def _detect_load_interference(self) -> str | None:
        """Measure the incumbent in every slot at once, and then alone in the slot that is most suspect."""
        request = partial(Screener.measure_incumbent, seed=generate_seed(random.Random()))
        requests = dict.fromkeys(self.workers, request)
        rounds = [self._run_requests(requests) for _ in range(self._warm_up_count + self._sample_count)]
        values: dict[ScreeningWorker, list[float]] = {}
        for results in rounds[self._warm_up_count :]:
            for worker, result in results.items():
                if isinstance(result, CommandFailedError):
                    self._measure_in_isolation(worker, request)
                    return f"the metric fails during a concurrent run ({truncate_text(str(result), 120)})"
                if worker in rounds[-1]:
                    values.setdefault(worker, []).append(result)
        self._concurrent_values = values

        if self._config.is_exact:
            suspect_workers = [worker for worker in values if values[worker] != [self._config.best_value]]
        else:
            suspect_workers = sorted(values, key=lambda worker: compute_median(values[worker]))[len(values) // 2 :]
        if not suspect_workers:
            return None
        isolated_results = (self._measure_in_isolation(suspect_workers[0], request) for _ in range(self._sample_count))
        isolated_values = [value for value in isolated_results if value is not None]
        concurrent_values = values[suspect_workers[0]]
        if not (isolated_values and has_interference(self._config, concurrent_values, isolated_values)):
            return None
        concurrent, isolated = (format_number(compute_median(runs)) for runs in (concurrent_values, isolated_values))
        return f"the same code measures {concurrent} concurrently and {isolated} in isolation"

    def _detect_shared_state(self) -> str | None:
        """Break the files in every other slot: slots that share a file or a server agree until their code differs."""
        requests: dict[ScreeningWorker, ScreenerRequest[bool]] = {}
        for index, worker in enumerate(self.workers):
            is_broken_slot = index % 2 == 0
            break_files = partial(Screener.is_metric_sensitive, paths=self._paths)
            requests[worker] = break_files if is_broken_slot else Screener.is_incumbent_stable
        return None if all(self._run_requests(requests).values()) else "one slot's files affect another's result"

    def _run_requests[Result](
        self, requests: Mapping[ScreeningWorker, ScreenerRequest[Result]]
    ) -> dict[ScreeningWorker, Result]:
        """Run each worker's request at once. A worker that fails is left out, and restarted on its next candidate."""
        results: dict[ScreeningWorker, Result] = {}

        def run_request(worker: ScreeningWorker) -> None:
            with suppress(WorkerUnavailableError):
                results[worker] = worker.run_request(requests[worker])

        with map_concurrently(run_request, requests, len(requests), self._stop_workers) as completions:
            return {worker: results[worker] for worker, _ in completions if worker in results}

    def _measure_in_isolation(
        self, worker: ScreeningWorker, request: ScreenerRequest[float | CommandFailedError]
    ) -> float | None:
        result = self._run_requests({worker: request}).get(worker)
        if isinstance(result, CommandFailedError):
            raise ReferenceMismatchError(
                f"In {worker.name}, the unchanged code gives no value: {result}\n"
                "The queue is as it was. Correct the slot's environment (on Ray, with --setup), and run this again."
            )
        return result
