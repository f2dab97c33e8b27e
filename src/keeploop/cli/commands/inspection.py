"""The commands that describe the current campaign: `status`, `show` and `wait`."""

import math
import os
import time

import click

from keeploop.cli.background import build_running_result, has_running_job, wait_for_job
from keeploop.cli.options import name_option
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.session import (
    build_campaign_result,
    build_candidate_fields,
    build_trial_fields,
    build_trial_result,
    read_campaign,
)
from keeploop.engine.campaign import Campaign
from keeploop.engine.stopping import preview_stop_if_due
from keeploop.formatting import format_interval, format_number
from keeploop.model.candidate import QueuedCandidate
from keeploop.model.samples import Samples
from keeploop.model.trial import Attempt, DiscardReason, Trial
from keeploop.reporting.console import format_file_changes
from keeploop.system.processes import read_file_tail
from keeploop.workflows.registry import create_presenter, open_repository

_GUARD_OUTPUT_BYTES = 1000
_DEFAULT_WAIT_SECONDS = 90


@click.command("status")
@name_option
@print_result
def show_status(name: str | None) -> CommandResult:
    """Say where the campaign stands, what was tried, and what is next."""
    repository = open_repository()
    is_job_running = has_running_job(repository)  # it may not have recorded anything yet
    if is_job_running and not repository.read_current_name():
        return build_running_result(repository)
    campaign = read_campaign(name)
    preview_stop_if_due(campaign)
    lines = create_presenter(campaign).format_status()
    # `read_campaign` recovers a dead command's intent, so a pending one belongs to a live command.
    is_running = is_job_running or campaign.state.pending_intent is not None
    result = build_campaign_result(campaign, lines, summary="\n".join(lines), running=is_running)
    if not is_running:
        return result
    running_result = build_running_result(repository)
    return result.add_data(next=running_result.data["next"])._replace(lines=[*lines, *running_result.lines])


@click.command("wait")
@click.option("--detach-after", type=click.FloatRange(min=0), metavar="SECONDS", help="Wait this long; 0: to the end.")
@name_option
@print_result
def wait_for_result(detach_after: float | None, name: str | None) -> CommandResult:
    """Give the result of a command that answered `running`, or its progress."""
    repository = open_repository()
    if result := wait_for_job(repository, detach_after):
        return result
    # A command that the host itself moved to the background leaves no result file, only its verdict in the journal.
    timeout_seconds = _DEFAULT_WAIT_SECONDS if detach_after is None else detach_after or math.inf
    deadline = time.monotonic() + timeout_seconds
    while repository.is_command_running():
        if time.monotonic() > deadline:
            return build_running_result(repository)
        time.sleep(0.2)
    campaign = read_campaign(name)
    state = campaign.state
    return build_trial_result(campaign, state.trials[-1] if state.trials and not state.is_awaiting_judge else None)


@click.command("show")
@click.argument("iteration", metavar="N")
@name_option
@print_result
def show_trial(iteration: str, name: str | None) -> CommandResult:
    """Print a trial's verdict, samples, patch and log directory. qN is a queued candidate."""
    from keeploop.engine.retry import find_trial_or_candidate

    campaign = read_campaign(name)
    if (attempt := campaign.state.attempt) and iteration == str(attempt.iteration):
        return _describe_attempt(campaign, attempt)
    subject = find_trial_or_candidate(campaign.state, iteration)
    if isinstance(subject, QueuedCandidate):
        return _describe_candidate(campaign, subject)
    return _describe_trial(campaign, subject)


def _describe_trial(campaign: Campaign, trial: Trial) -> CommandResult:
    log_directory, patch = campaign.get_trial_directory(trial.snapshot_ref), campaign.read_patch(trial.snapshot_ref)
    lines = [f"Iteration {trial.iteration} ({trial.reason or trial.status}): {trial.description}", trial.detail]
    lines += [format_file_changes(trial.edit), *trial.flags, *_format_samples(trial.samples)]
    if trial.interval_pct:
        lines.append(f"95% interval of the gain (positive is better): {format_interval(trial.interval_pct)}")
    guard_log = max(log_directory.glob("*-guard-candidate.out"), default=None)
    if trial.reason is DiscardReason.GUARD_FAILED and guard_log:
        lines.append(f"The guard's output ({guard_log.name} and .err) ends:")
        lines += [
            read_file_tail(log, _GUARD_OUTPUT_BYTES).strip() for log in (guard_log, guard_log.with_suffix(".err"))
        ]
    lines += [f"Logs and edit.patch: {log_directory}", patch.rstrip("\n")]
    result = build_campaign_result(campaign, [line for line in lines if line], **build_trial_fields(trial))
    return result.add_data(patch=patch, samples=trial.samples, logs=str(log_directory), ref=trial.snapshot_ref)


def _describe_attempt(campaign: Campaign, attempt: Attempt) -> CommandResult:
    ref = attempt.snapshot.ref
    log_directory, patch = campaign.get_trial_directory(ref), campaign.read_patch(ref)
    lines = [
        f"Iteration {attempt.iteration} (no verdict yet): {attempt.description}",
        f"Logs and edit.patch: {log_directory}",
        patch.rstrip("\n"),
    ]
    result = build_campaign_result(campaign, lines, iteration=attempt.iteration, description=attempt.description)
    return result.add_data(status=None, patch=patch, logs=str(log_directory), ref=ref)


def _describe_candidate(campaign: Campaign, candidate: QueuedCandidate) -> CommandResult:
    patch = campaign.read_patch(candidate.snapshot.ref)
    lines = [f"{candidate.name} ({candidate.result_label}): {candidate.description}", candidate.detail]
    lines += [format_file_changes(candidate.edit), *_format_samples(candidate.samples)]
    if candidate.slot_name:
        logs = f", with its logs under {candidate.log_directory}" if os.path.isdir(candidate.log_directory) else ""
        lines.append(f"Screened in {candidate.slot_name}{logs}")
    lines.append(patch.rstrip("\n"))
    result = build_campaign_result(campaign, [line for line in lines if line], **build_candidate_fields(candidate))
    return result.add_data(patch=patch, samples=candidate.samples, ref=candidate.snapshot.ref)


def _format_samples(samples: Samples) -> list[str]:
    return [f"{side}: {' '.join(map(format_number, values))}" for side, values in samples.items()]
