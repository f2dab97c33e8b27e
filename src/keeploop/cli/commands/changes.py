"""The commands that change a campaign without a trial: `restore`, `adopt` and `note`."""

from pathlib import Path

import click

from keeploop.cli.options import PATH_TYPE, name_option
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.session import build_campaign_result, open_campaign
from keeploop.engine.preconditions import validate_description
from keeploop.engine.transaction import commit_transaction
from keeploop.engine.user_changes import adopt_paths, restore_paths
from keeploop.formatting import format_truncated_list
from keeploop.git.paths import to_repository_path
from keeploop.model.events.lifecycle import NoteEvent
from keeploop.model.state import NoteKind
from keeploop.workflows.registry import create_presenter


@click.command("restore")
@click.argument("paths", nargs=-1, required=True, type=PATH_TYPE)
@name_option
@print_result
def restore_files(paths: tuple[Path, ...], name: str | None) -> CommandResult:
    """Undo changes to files. Their content is backed up first."""
    with open_campaign(name) as campaign:
        restored_paths = restore_paths(campaign, [to_repository_path(campaign.root, path) for path in paths])
        return build_campaign_result(campaign, paths=restored_paths)


@click.command("adopt")
@click.argument("paths", nargs=-1, required=True, type=PATH_TYPE)
@name_option
@print_result
def adopt_files(paths: tuple[Path, ...], name: str | None) -> CommandResult:
    """Make a change outside the target part of both sides."""
    with open_campaign(name) as campaign:
        adopted_paths = adopt_paths(campaign, [to_repository_path(campaign.root, path) for path in paths])
        line = f"Adopted {format_truncated_list(adopted_paths)}. It will not be committed."
        return build_campaign_result(campaign, [line], paths=adopted_paths)


@click.command("note")
@click.argument("kind", type=click.Choice([kind.value for kind in NoteKind], case_sensitive=False))
@click.argument("text")
@name_option
@print_result
def add_note(kind: str, text: str, name: str | None) -> CommandResult:
    """Add a recommendation, scope proposal, learning or warning to the report."""
    with open_campaign(name) as campaign:
        commit_transaction(campaign, NoteEvent(event="note", kind=kind, text=validate_description(text, "TEXT")))
        if campaign.state.final_result:
            from keeploop.ablation.report import write_campaign_reports

            write_campaign_reports(create_presenter(campaign))
        return build_campaign_result(campaign, ["Noted."])
