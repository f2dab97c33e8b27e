"""Distributes an ablation's measurements over the slots that batches use."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from keeploop.ablation.bundle import SourceBundle
from keeploop.ablation.variants import MeasuredVariant, sample_rounds
from keeploop.errors import InterruptedCommandError
from keeploop.execution.local import open_local_workers
from keeploop.execution.pool import WorkerPool
from keeploop.execution.worker import ScreeningSource
from keeploop.model.progress import Progress, ProgressCallback
from keeploop.system.concurrency import ResourcePool, map_in_order
from keeploop.system.processes import build_command_tag_prefix, build_owner_tag, kill_owned_processes
from keeploop.system.slots import Slot

type SlotJob = Callable[[Slot, ProgressCallback], None]


def select_usable_slots(bundle: SourceBundle, paths: list[str]) -> list[Slot]:
    """Return the slots that do not interfere and that measure as the first does, since all share one reference.

    `paths` are all that the variants change.
    """
    campaign, slots = bundle.campaign, bundle.slots
    if len(slots) == 1:
        return slots
    source = ScreeningSource(bundle.tree, paths, bundle.output_directory / "slots")
    with open_local_workers(campaign, source, slots) as workers:
        pool = WorkerPool(campaign.state, workers, paths)
        reason = pool.reduce_concurrency() or "the others measure the same code differently"
        usable_slots = [slots[workers.index(worker)] for worker in pool.select_equivalent_workers()]
    if len(usable_slots) < len(slots):
        campaign.notices.append(f"Used {len(usable_slots)} of {len(slots)} slots: {reason}.")
    return usable_slots


def run_jobs(bundle: SourceBundle, slots: list[Slot], jobs: Sequence[SlotJob]) -> None:
    """Run each of `jobs` in the next available one of `slots`, with a progress callback that cancels it."""
    slot_pool = ResourcePool(slots)
    cancellation = threading.Event()

    def report_unless_cancelled(progress: Progress) -> None:
        if cancellation.is_set():
            raise InterruptedCommandError("The ablation was cancelled.")
        bundle.report_progress(progress)

    def cancel_jobs() -> None:
        cancellation.set()
        for root in list(bundle.worktree_roots):  # the user's commands, and not the git that is removing a worktree
            kill_owned_processes(build_command_tag_prefix(build_owner_tag(root)))

    def run_job(job: SlotJob) -> None:
        with slot_pool.acquire() as slot:
            job(slot, report_unless_cancelled)

    map_in_order(run_job, jobs, len(slots), cancel_jobs)


def sample_rounds_concurrently(
    bundle: SourceBundle, slots: list[Slot], variants: list[MeasuredVariant], round_count: int
) -> None:
    """As `sample_rounds`, with the rounds divided among `slots`. A round stays in one slot, so every pair does."""
    jobs: list[SlotJob] = []
    shards = []
    for slot_index in range(min(round_count, len(slots))):
        shard = [replace(variant, runs=[]) for variant in variants]
        shard_round_count = len(range(slot_index, round_count, len(slots)))
        shards.append(shard)
        jobs.append(partial(sample_rounds, bundle, variants=shard, round_count=shard_round_count))
    run_jobs(bundle, slots, jobs)
    for variant, *copies in zip(variants, *shards, strict=True):
        variant.runs = [run for copy in copies for run in copy.runs]
        for copy in copies:
            if copy.metric_failure:
                variant.metric_failure, variant.failed_process = copy.metric_failure, copy.failed_process
