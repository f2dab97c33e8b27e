"""The commands of the research workflow: `research`, `approve`, `conclude` and `reword`."""

import click

from keeploop.cli.background import allow_detach_at_start
from keeploop.cli.options import collect_flags, name_option
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.session import build_campaign_result, open_campaign, reopen_campaign, start_campaign
from keeploop.workflows.config import build_campaign_spec
from keeploop.workflows.registry import open_repository
from keeploop.workflows.research import config, steps


@click.command("research")
@click.argument("question")
@click.option("--file", required=True, metavar="PATH", help="The tracked text file to improve.")
@click.option("--metric", required=True, metavar="CMD", help="Prints the number. No shell operators but `|`.")
@click.option("--direction", required=True, metavar="lower|higher", help="Which way is better.")
@click.option("--outer-iterations", type=int, help="Cycles of research. Default 3, at most 5.")
@click.option("--inner-iterations", type=int, help="Trials for each hypothesis. Default 10, at most 20.")
@click.option("--hypotheses", type=int, help="Hypotheses in a cycle. Default 3, at most 5.")
@click.option("--yes", is_flag=True, help="Run unattended: pass both approval gates without asking.")
@click.option("--goal", type=float, help="Stop at this value. A cycle that validates nothing short of it pivots.")
@click.option("--minutes", type=float, help="Time budget, excluding waits for approval. Default and maximum: 480.")
@click.option("--patience", type=int, help="Consecutive rejections that end a hypothesis. Default 3; 0: never.")
@click.option("--key", metavar="NAME", help="As for `start`, like the options below.")
@click.option("--unit", metavar="LABEL")
@click.option("--guard", metavar="CMD")
@click.option("--no-guard", is_flag=True)
@click.option("--build", metavar="CMD")
@click.option("--holdout", metavar="CMD")
@click.option("--timeout", type=float, metavar="SECONDS")
@click.option("--sampling", metavar="auto|thorough|frugal")
@print_result
@allow_detach_at_start
def start_research(**options: object) -> CommandResult:
    """Start cycles of research, hypotheses and experiments on one file."""
    flags = collect_flags(options, config.ResearchFlags)
    return start_campaign(build_campaign_spec(config, open_repository(), flags))


@click.command("approve")
@click.option("--drop", metavar="H2,...", multiple=True, help="Leave these hypotheses out.")
@click.option("--note", metavar="TEXT", multiple=True, help="The user's guidance, for this cycle and later briefs.")
@name_option
@print_result
def run_approve_command(drop: tuple[str, ...], note: tuple[str, ...], name: str | None) -> CommandResult:
    """Give the user's approval to a research plan or its hypotheses."""
    with open_campaign(name) as campaign:
        steps.approve_submission(campaign, drop, note)
        return build_campaign_result(campaign)


@click.command("conclude")
@click.argument("reason")
@name_option
@print_result
def run_conclude_command(reason: str, name: str | None) -> CommandResult:
    """End the hypothesis under test early. Its trials decide its result."""
    with open_campaign(name) as campaign:
        steps.conclude_hypothesis(campaign, reason)
        return build_campaign_result(campaign)


@click.command("reword")
@click.argument("question")
@name_option
@print_result
def run_reword_command(question: str, name: str | None) -> CommandResult:
    """Continue after a research pivot, with a reworded question."""
    with reopen_campaign(name) as campaign:
        steps.reword_question(campaign, config.validate_question(question))
        return build_campaign_result(campaign)
