"""The commands that decide a trial: `try`, `retry` and `tell`."""

import os
from pathlib import Path

import click

from keeploop.cli.background import allow_detach
from keeploop.cli.options import PATH_TYPE, name_option
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.session import build_trial_result, open_campaign
from keeploop.engine.trial import run_trial
from keeploop.workflows.registry import get_workflow


@click.command("try")
@click.argument("hypothesis")
@click.option("--simplify", is_flag=True, help="Keep an edit that removes code if it is shown to be no worse.")
@name_option
@print_result
@allow_detach
def try_edit(hypothesis: str, simplify: bool, name: str | None) -> CommandResult:
    """Measure the edit in the tree, then keep it or roll it back."""
    with open_campaign(name) as campaign:
        return build_trial_result(campaign, run_trial(campaign, hypothesis, simplify))


@click.command("retry")
@click.argument("iterations", nargs=-1, required=True, metavar="N...")
@name_option
@print_result
@allow_detach
def retry_trials(iterations: tuple[str, ...], name: str | None) -> CommandResult:
    """Try earlier edits again, together, on the current best."""
    from keeploop.engine.retry import retry_edits

    with open_campaign(name) as campaign:
        return build_trial_result(campaign, retry_edits(campaign, list(iterations)))


def _enter_checkout_of_inbox(context: click.Context, parameter: click.Parameter, path: Path) -> Path:
    """Change to the checkout whose inbox holds `path`. A judge may start anywhere, and is told only that path."""
    if path.is_absolute() and path.match(".keeploop/*/inbox/*") and path.exists():
        os.chdir(path.parents[3])
    return path


@click.command("tell")
@click.argument("file", type=PATH_TYPE, callback=_enter_checkout_of_inbox)
@name_option
@print_result
@allow_detach
def submit_file(file: Path, name: str | None) -> CommandResult:
    """Hand in what the campaign is waiting for, such as a judge's scores."""
    with open_campaign(name) as campaign:
        trial = get_workflow(campaign.spec.workflow).accept_submission(campaign, file)
        return build_trial_result(campaign, trial).prepend_lines(["Handed in."])
