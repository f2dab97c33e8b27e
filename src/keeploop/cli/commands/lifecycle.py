"""The commands that pause, continue or end a campaign: `stop`, `resume`, `finish` and `abort`."""

import click

from keeploop.cli.background import allow_detach
from keeploop.cli.options import name_option
from keeploop.cli.output import CommandResult, print_result
from keeploop.cli.session import build_campaign_result, build_status_result, open_campaign, reopen_campaign
from keeploop.engine.campaign import Campaign
from keeploop.engine.lifecycle import abort_campaign, resume_campaign
from keeploop.engine.stopping import STOP_REQUEST_FILE_NAME, stop_campaign
from keeploop.errors import CheckoutLockedError
from keeploop.model.state import StopReason
from keeploop.reporting.console import format_agent_warnings, format_result_name
from keeploop.workflows.registry import create_presenter, open_repository


@click.command("stop")
@name_option
@print_result
def run_stop_command(name: str | None) -> CommandResult:
    """Pause the campaign. The clock stops too."""
    try:
        with open_campaign(name) as campaign:
            stop_campaign(campaign)
            return build_campaign_result(campaign, ["Paused. To go on instead of finishing: campaign resume"])
    except CheckoutLockedError:
        (open_repository().find_directory(name) / STOP_REQUEST_FILE_NAME).touch()
        next_step = "The campaign stops when the running trial ends. Next: campaign wait"
        return CommandResult({"status": "running", "stop": StopReason.USER_STOPPED, "next": next_step}, [next_step])


@click.command("resume")
@click.option("--iterations", type=int, help="This many more trials, at most 100.")
@click.option("--minutes", type=float, help="This much more time, at most 480.")
@click.option("--hint", metavar="TEXT", multiple=True, help="More guidance for the agent.")
@name_option
@print_result
def run_resume_command(
    iterations: int | None, minutes: float | None, hint: tuple[str, ...], name: str | None
) -> CommandResult:
    """Continue after a stop, a checkpoint or a commit of your own."""
    from keeploop.workflows.config import load_common_flag_schemas, validate_flags

    flags = {"iterations": iterations, "minutes": minutes, "hint": list(hint) or None}
    validate_flags({flag: value for flag, value in flags.items() if value is not None}, load_common_flag_schemas())
    with reopen_campaign(name) as campaign:
        resume_campaign(campaign, iterations, minutes, list(hint))
        return build_status_result(campaign)


@click.command("finish")
@name_option
@print_result
@allow_detach
def run_finish_command(name: str | None) -> CommandResult:
    """Measure the total gain afresh and write the reports."""
    with open_campaign(name) as campaign:
        return finish_and_report(campaign)


@click.command("abort")
@name_option
@print_result
def run_abort_command(name: str | None) -> CommandResult:
    """Return branch, index and files to how `start` found them."""
    with open_campaign(name) as campaign:
        abort_campaign(campaign)
        head = campaign.git.read_head()
        position = head.branch or f"commit {head.commit[:10]}"
        return build_campaign_result(campaign, [f"The checkout is on {position}."])


def finish_and_report(campaign: Campaign) -> CommandResult:
    """Finish `campaign`, write its reports, and return the result of `campaign finish`."""
    from keeploop.ablation.report import write_campaign_reports
    from keeploop.engine.finish import finish_campaign
    from keeploop.journal.result_codec import encode_holdout
    from keeploop.reporting.writer import encode_report_paths, format_report_paths

    result = finish_campaign(campaign)
    state, presenter, gain = campaign.state, create_presenter(campaign), result.gain
    report_paths = write_campaign_reports(presenter)
    return build_campaign_result(
        campaign,
        [*presenter.format_finish(), *format_agent_warnings(state), *format_report_paths(state, report_paths)],
        result=format_result_name(state),
        gain_pct=gain.gain_pct if gain else None,
        interval_pct=gain.interval_pct if gain else None,
        before=gain.before if gain else None,
        after=gain.after if gain else None,
        guard=result.guard,
        clean_build=result.clean_build.status if result.clean_build else None,
        clean_build_reason=(result.clean_build.reason or None) if result.clean_build else None,
        reverted=[trial.iteration for trial in state.reverted_trials],
        holdout=encode_holdout(result.holdout) if result.holdout else None,
        flags=result.flags,
        **encode_report_paths(report_paths),
    )
