"""The commands for batches: `queue` and `batch`. `campaign run --batch` shares the options and the result."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import click

from keeploop.cli.background import allow_detach
from keeploop.cli.options import collect_flags, combine_options, name_option
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.session import (
    build_campaign_result,
    build_candidate_fields,
    build_trial_fields,
    build_trial_result,
    open_campaign,
)
from keeploop.engine.campaign import Campaign
from keeploop.engine.queue import drop_candidate, enqueue_edit, read_conflicting_patches
from keeploop.errors import InvalidInputError
from keeploop.model.candidate import CandidateOutcome, QueuedCandidate
from keeploop.model.edit import list_added_paths, list_deleted_paths
from keeploop.reporting.console import format_remaining_budget, format_rolled_back_files
from keeploop.workflows.registry import create_presenter

if TYPE_CHECKING:
    from keeploop.execution.batch import BatchResult
    from keeploop.execution.worker import Executor

_OPTIONS = {
    "jobs": (int, "N", "How many run at once. Default: every slot of --slots, else one for each CPU."),
    "slots": (str, "FILE", "A YAML or JSON list of slots, each with its `env` and `cpus`."),
    "executor": (str, "local|ray", "Where they run. Default: local."),
    "address": (str, "ADDRESS", "Ray: the cluster. Default: RAY_ADDRESS, else the one this machine is part of."),
    "setup": (str, "CMD", "Ray: run once in each worker's copy, to install dependencies or fetch data."),
    "cpus": (float, "N", "Ray: CPUs for each worker. Default: 1."),
    "gpus": (float, "N", "Ray: GPUs for each worker. Default: 0."),
    "wait": (float, "SECONDS", "Ray: how long to wait for room for a worker. Default: 60."),
}
_RAY_OPTION_NAMES = {"address", "setup", "cpus", "gpus", "wait"}
BATCH_OPTION_NAMES = list(_OPTIONS)
batch_options = combine_options(
    [
        click.option(f"--{name}", type=value_type, metavar=metavar, help=help_text)
        for name, (value_type, metavar, help_text) in _OPTIONS.items()
    ]
)


class BatchFlags(TypedDict, total=False):
    """The options of a batch. `schemas/batch-options.json` defines their limits and defaults."""

    jobs: int
    slots: str
    executor: str
    address: str
    setup: str
    cpus: float
    gpus: float
    wait: float


@click.command("queue")
@click.argument("hypothesis", required=False)
@click.option("--drop", metavar="qN", help="Take this candidate out of the queue instead.")
@name_option
@print_result
def queue_edit(hypothesis: str | None, drop: str | None, name: str | None) -> CommandResult:
    """Set the edit in the tree aside for `batch`, and restore the files."""
    if (hypothesis is None) == (drop is None):
        raise click.UsageError("Give a hypothesis, or --drop qN.")
    with open_campaign(name) as campaign:
        candidate = enqueue_edit(campaign, hypothesis or "") if drop is None else drop_candidate(campaign, drop)
        if not isinstance(candidate, QueuedCandidate):
            return build_trial_result(campaign, candidate)
        line = f"Dropped {candidate.name}." if drop else f"Queued as {candidate.name}. The files are back as they were."
        return build_campaign_result(
            campaign,
            [line, *format_rolled_back_files(candidate.edit, candidate.snapshot.commit)],
            status=CandidateOutcome.DROPPED if drop else CandidateOutcome.QUEUED,
            candidate=candidate.name,
            added=list_added_paths(candidate.edit),
            deleted=list_deleted_paths(candidate.edit),
            queued=len(campaign.state.waiting_candidates),
        )


@click.command("batch")
@batch_options
@name_option
@print_result
@allow_detach
def run_batch_command(name: str | None, **options: object) -> CommandResult:
    """Screen all queued edits side by side, then confirm the winners."""
    run_prepared_batch = prepare_batch_runner(collect_flags(options, BatchFlags))
    with open_campaign(name) as campaign:
        return run_prepared_batch(campaign)


def prepare_batch_runner(flags: BatchFlags) -> Callable[[Campaign], CommandResult]:
    """Validate `flags`, and return a function that runs a batch with them."""
    from keeploop.execution.batch import run_batch
    from keeploop.system import schemas
    from keeploop.system.slots import load_slots

    schema = schemas.load_schema("batch-options")
    schemas.validate_data(flags, schema, schemas.COMMAND_LINE_SOURCE)
    executor = _select_executor(flags, schemas.apply_defaults(flags, schema, BatchFlags))
    default_count = min(os.process_cpu_count() or 1, int(schema["properties"]["jobs"]["maximum"]))
    slots = load_slots(flags.get("jobs"), Path(flags["slots"]) if flags.get("slots") else None, default_count)
    return lambda campaign: _build_batch_result(campaign, run_batch(campaign, executor, slots))


def _select_executor(flags: BatchFlags, settings: BatchFlags) -> Executor:
    """Return the executor that `settings`, which are `flags` with defaults, ask for."""
    if settings["executor"] == "ray":
        if not (flags.get("jobs") or flags.get("slots")):
            raise InvalidInputError("--executor ray requires the number of workers. Add --jobs N.")
        from keeploop.execution.ray_cluster import RayCluster

        cluster = RayCluster(
            address=settings["address"],
            cpu_count=settings["cpus"],
            gpu_count=settings["gpus"],
            placement_timeout_seconds=settings["wait"],
            setup_command=settings.get("setup"),
        )
        return cluster.open_workers
    if ray_options := flags.keys() & _RAY_OPTION_NAMES:
        raise InvalidInputError(
            f"--{min(ray_options)} is for --executor ray. On this machine, --slots FILE assigns GPUs and CPUs."
        )
    from keeploop.execution.local import open_local_workers

    return open_local_workers


def _build_batch_result(campaign: Campaign, batch: BatchResult) -> CommandResult:
    from keeploop.reporting.batches import format_batch_failures, format_batch_summary, format_eliminated_file_changes

    state, presenter = campaign.state, create_presenter(campaign)
    patches = read_conflicting_patches(campaign, batch.candidates)
    trials = [candidate.trial for candidate in batch.candidates if candidate.trial]
    trials.sort(key=lambda trial: trial.iteration)
    lines = [format_batch_summary(batch.candidates, batch.slot_count), *batch.notes]
    lines += [line for trial in trials for line in presenter.format_trial(trial)]
    lines += format_eliminated_file_changes(batch.candidates)
    lines += format_batch_failures(batch.candidates, patches)
    if not state.stop:
        lines.append(format_remaining_budget(state))
    return build_campaign_result(
        campaign,
        lines,
        slots=batch.slot_count,
        notes=batch.notes,
        candidates=[
            build_candidate_fields(candidate) | {"patch": patches.get(candidate.name)} for candidate in batch.candidates
        ],
        trials=[build_trial_fields(trial) for trial in trials],
        queued=len(state.waiting_candidates),
    )
