"""Screening workers on a Ray cluster. Ray places one actor for each slot, where the requested resources are free."""

import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import keeploop
from keeploop.engine.campaign import Campaign
from keeploop.errors import InvalidInputError, KeeploopError, MissingDependencyError, WorkerUnavailableError
from keeploop.execution.errors import ClusterError
from keeploop.execution.remote_screener import RemoteScreener, WorkerPayload
from keeploop.execution.worker import ScreenerRequest, ScreeningSource, ScreeningWorker
from keeploop.git.object_store import ObjectStore
from keeploop.model.edit import FileEntries
from keeploop.system.concurrency import map_concurrently
from keeploop.system.slots import Slot

_POLL_SECONDS = 0.2


@contextmanager
def _override_environment(**variables: str) -> Iterator[None]:
    """Set `variables`, then restore the whole environment: Ray changes it too, and the user's commands follow."""
    original_environment = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original_environment)


try:
    # Otherwise, under `uv run`, Ray would send the whole working directory to the cluster, with its untracked keys.
    with _override_environment(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"):
        import ray
except ImportError:
    raise MissingDependencyError(
        "--executor ray needs Ray in keeploop's Python: pip install 'keeploop[ray]'."
    ) from None


@dataclass
class RayCluster:
    """The Ray options of `campaign batch`."""

    address: str
    cpu_count: float  # for each worker
    gpu_count: float
    placement_timeout_seconds: float
    setup_command: str | None

    @contextmanager
    def open_workers(
        self, campaign: Campaign, source: ScreeningSource, slots: list[Slot]
    ) -> Iterator[list[ScreeningWorker]]:
        """Yield a worker for each of `slots` that Ray can place in time. This is an `Executor`."""
        if any(slot.cpus for slot in slots):
            raise InvalidInputError(
                "On Ray, a slot cannot name its CPUs. Remove `cpus` from the slots, and give --cpus N."
            )
        with _override_environment(RAY_USAGE_STATS_ENABLED="0"), self._connect_to_cluster():
            pack = campaign.checkout.store.reader.read_output(
                "pack-objects", "--revs", "--stdout", "-q", stdin=f"{source.tree}\n".encode()
            )
            payload = WorkerPayload(campaign.state.events, campaign.root.name, source.tree, pack, source.paths)
            payload_reference = ray.put(payload)
            workers = [RayWorker(self, slot, payload_reference, campaign.checkout.store) for slot in slots]

            def stop_workers() -> None:
                for worker in workers:
                    worker.stop_worker()

            try:
                with map_concurrently(RayWorker.restart_worker, workers, len(workers), stop_workers) as results:
                    placed_workers = {worker for worker, is_placed in results if is_placed}
                resources = f"{self.cpu_count:g} CPUs and {self.gpu_count:g} GPUs"
                if not placed_workers:
                    raise ClusterError(
                        f"Ray had no capacity for a worker ({resources}) within {self.placement_timeout_seconds:g}s. "
                        "The queue is as it was. Check `ray status`, then lower --cpus or --gpus, or raise --wait."
                    )
                if len(placed_workers) < len(workers):
                    campaign.notices.append(
                        f"Ray had capacity for {len(placed_workers)} of {len(workers)} workers with {resources}."
                    )
                yield [worker for worker in workers if worker in placed_workers]
            finally:
                stop_workers()

    @contextmanager
    def _connect_to_cluster(self) -> Iterator[None]:
        sigterm_handler = signal.getsignal(signal.SIGTERM)  # Ray replaces it
        runtime_env = {"py_modules": [str(Path(keeploop.__file__).parent)]}
        try:
            try:
                ray.init(self.address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)
            except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise ClusterError(
                    f"Could not join a Ray cluster at {self.address}: {error}\n"
                    "The queue is as it was. Start one with `ray start --head`, or name it with --address."
                ) from None
            signal.signal(signal.SIGTERM, sigterm_handler)
            with redirect_stdout(sys.stderr):  # Ray reports dead nodes on stdout, which is for the result
                yield
        finally:
            ray.shutdown()


class RayWorker:
    """A `ScreeningWorker` whose screener is a Ray actor."""

    def __init__(self, cluster: RayCluster, slot: Slot, payload_reference: object, store: ObjectStore) -> None:
        self.name = f"slot {slot.index}"
        self._cluster = cluster
        self._slot = slot
        self._payload_reference = payload_reference
        self._store = store
        self._actor: ray.actor.ActorHandle | None = None
        self._is_stopped = threading.Event()

    def run_request[Result](self, request: ScreenerRequest[Result], files: FileEntries | None = None) -> Result:
        """Send `request` to the actor, with the content of `files` alone."""
        assert self._actor
        blobs = [self._store.read_blob(entry) for entry in (files or {}).values() if entry]
        return cast(Result, self._wait_for_result(self._actor.run_request.remote(request, blobs)))

    def restart_worker(self) -> bool:
        """Ask Ray for a new actor, and set it up. Return whether that succeeded."""
        cluster = self._cluster
        self._kill_actor()
        actor_class = ray.remote(RemoteScreener).options(num_cpus=cluster.cpu_count, num_gpus=cluster.gpu_count)
        self._actor = actor = actor_class.remote()
        try:
            host_name = self._wait_for_result(actor.get_host_name.remote(), cluster.placement_timeout_seconds)
            self.name = f"slot {self._slot.index} on {host_name}"
            self._wait_for_result(
                actor.open_workspace.remote(self._payload_reference, self._slot.env, cluster.setup_command)
            )
        except WorkerUnavailableError:
            self._kill_actor()
            return False
        return True

    def stop_worker(self) -> None:
        """Kill the actor, and end any wait for it."""
        self._is_stopped.set()
        self._kill_actor()

    def _kill_actor(self) -> None:
        if self._actor:
            ray.kill(self._actor)

    def _wait_for_result(self, reference: object, timeout_seconds: float = math.inf) -> object:
        deadline = time.monotonic() + timeout_seconds
        while not self._is_stopped.is_set() and time.monotonic() < deadline:
            try:
                return ray.get(reference, timeout=_POLL_SECONDS)
            except ray.exceptions.GetTimeoutError:
                continue
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, KeeploopError) and not isinstance(error.cause, WorkerUnavailableError):
                    raise error.cause from None
                raise WorkerUnavailableError(f"In {self.name}, {error.cause}") from None
            except ray.exceptions.RuntimeEnvSetupError as error:
                raise ClusterError(f"Ray could not give its workers keeploop's code: {error}") from None
            except ray.exceptions.RayError as error:
                raise WorkerUnavailableError(f"The worker of {self.name} died ({type(error).__name__}).") from None
        raise WorkerUnavailableError(f"The worker of {self.name} did not respond.")
