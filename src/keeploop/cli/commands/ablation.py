"""The `ablation` program: which of a finished campaign's changes matter."""

import tempfile
from pathlib import Path

import click

from keeploop.cli.background import allow_detach
from keeploop.cli.options import CONTEXT_SETTINGS
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.session import open_campaign
from keeploop.errors import KeeploopError
from keeploop.workflows.registry import create_presenter, open_repository


@click.command("ablation", context_settings=CONTEXT_SETTINGS)
@click.argument("name", required=False)
@click.option("--components", metavar="FILE", help="Named removal patches or groups of trials. Default: each keep.")
@click.option("--prune", is_flag=True, help="Make a branch without the changes that earn nothing, and measure it.")
@click.option("--split", is_flag=True, help="Make one branch per independent change, and measure each.")
@click.option("--max-loss", type=float, metavar="PCT", help="The share of the gain that --prune may give up.")
@click.option("--tolerance", type=float, metavar="PCT", help="How far the reference may be from the campaign's best.")
@click.option("--rounds", type=int, metavar="N", help="Samples of each variant of a noisy metric. Default: 7 to 31.")
@click.option("--jobs", type=int, metavar="N", help="How many run at once. Default: every slot of --slots, else 1.")
@click.option("--slots", metavar="FILE", help="Each slot's `env` and `cpus`, as for `campaign batch`.")
@print_result
@allow_detach
def run_ablation_command(
    name: str | None,
    components: str | None,
    prune: bool,
    split: bool,
    max_loss: float | None,
    tolerance: float | None,
    rounds: int | None,
    jobs: int | None,
    slots: str | None,
) -> CommandResult:
    """Remove each kept change from a finished campaign's best source, and measure what is lost.

    NAME is the campaign; by default the one that finished last. Your checkout is not touched.
    """
    from keeploop.ablation.console import format_result
    from keeploop.ablation.options import AblationOptions
    from keeploop.ablation.report import write_campaign_reports
    from keeploop.ablation.run import prepare_study, run_ablation

    options = AblationOptions(
        components_path=components,
        should_prune=prune,
        should_split=split,
        max_loss_pct=max_loss,
        tolerance_pct=tolerance,
        round_count=rounds,
        job_count=jobs,
        slots_path=slots,
    )
    with open_campaign(name or _find_latest_finished_name()) as campaign:
        study = prepare_study(campaign, options)
        click.echo(f"Measuring in detached worktrees: {Path(tempfile.gettempdir(), 'keeploop-*')}", err=True)
        result = run_ablation(study, options)
        write_campaign_reports(create_presenter(campaign))  # the HTML report now has a section on this run
    return CommandResult(result, format_result(result, options), exit_code=0 if result["checkout_unchanged"] else 1)


def _find_latest_finished_name() -> str | None:
    repository = open_repository()
    names_by_finish_time = {}
    for name in repository.list_names():
        try:
            final_result = repository.load_campaign(name).state.final_result
        except KeeploopError:  # another campaign's corrupted journal is no reason to fail
            continue
        if final_result:
            names_by_finish_time[final_result.finished_at] = name
    return names_by_finish_time[max(names_by_finish_time)] if names_by_finish_time else None
