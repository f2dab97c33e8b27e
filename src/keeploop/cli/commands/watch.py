"""`campaign watch`: a live view that only reads, and never takes the lock, so that no trial waits for it."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from keeploop.cli.options import name_option
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.progress import format_progress, read_progress
from keeploop.cli.session import build_status_result
from keeploop.engine.campaign import Campaign
from keeploop.engine.policy import NextAction
from keeploop.engine.repository import CampaignRepository
from keeploop.journal.file import JOURNAL_FILE_NAME
from keeploop.workflows.registry import create_presenter, open_repository

if TYPE_CHECKING:
    from keeploop.cli.terminal import Frame

_IDLE_MESSAGES = {
    NextAction.EDIT: "Waiting for the next edit.",
    NextAction.JUDGE: "Waiting for a judge.",
    NextAction.SUBMIT: "Waiting for `campaign tell`.",
    NextAction.AGENT_TASK: "Waiting for the agent.",
    NextAction.USER_DECISION: "At a checkpoint, waiting for you.",
    NextAction.FINISH: "Waiting for `campaign finish`.",
    NextAction.NONE: "",
}


@click.command("watch")
@name_option
@print_result
def watch_campaign(name: str | None) -> CommandResult:
    """Follow a campaign live from a second terminal."""
    repository = open_repository()
    if not sys.stdout.isatty() or click.get_current_context().params["as_json"]:
        return build_status_result(repository.load_campaign(name))
    from keeploop.cli.terminal import display_frames

    with suppress(KeyboardInterrupt):
        display_frames(_CampaignWatcher(repository, name).render_frame)
    return CommandResult({}, ["`campaign report` writes the full report."])


class _CampaignWatcher:
    def __init__(self, repository: CampaignRepository, name: str | None) -> None:
        self._repository = repository
        self._name = name
        self._cache: dict[tuple[Path, int], Campaign] = {}  # by directory and journal size; at most one entry

    def render_frame(self, height: int) -> Frame:
        """Render the campaign's current state in `height` lines."""
        from keeploop.cli.terminal import Frame, render_lines, render_overview

        repository, progress = self._repository, self._describe_live_progress()
        if repository.starting_directory.exists() and (progress or not repository.read_current_name()):
            return Frame(render_lines(["Measuring the baseline.", progress]), is_last=False)
        campaign = self._load_campaign()
        state, next_action = campaign.state, campaign.policy.get_next_action(campaign.state)
        activity_lines = [progress or _IDLE_MESSAGES[next_action]]
        if attempt := state.attempt:
            status = _IDLE_MESSAGES[next_action] if state.is_awaiting_judge else progress or "No verdict yet."
            activity_lines = [f"Trial {attempt.iteration}: {attempt.description}", status]
        overview = render_overview(state, create_presenter(campaign).describe_score(), activity_lines, height)
        return Frame(overview, is_last=next_action is NextAction.NONE)

    def _load_campaign(self) -> Campaign:
        directory = self._repository.find_directory(self._name)
        key = (directory, (directory / JOURNAL_FILE_NAME).stat().st_size)
        if key not in self._cache:
            self._cache = {key: self._repository.load_directory(directory)}
        return self._cache[key]

    def _describe_live_progress(self) -> str:
        import psutil

        record = read_progress(self._repository.directory)
        # A command that was killed leaves its last progress behind.
        return format_progress(record) if record and psutil.pid_exists(record["pid"]) else ""
