"""The commands for reviewing and removing campaigns: `report`, `list` and `clean`."""

import shlex
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING, TypedDict

import click

from keeploop.cli.options import name_option
from keeploop.cli.output import CommandResult, print_result, register_notices
from keeploop.cli.session import build_campaign_result
from keeploop.engine.campaign import Campaign
from keeploop.errors import JournalCorruptedError, UnsupportedFormatError
from keeploop.formatting import format_timestamp, normalize_whitespace
from keeploop.workflows.registry import create_presenter, open_repository

if TYPE_CHECKING:
    from keeploop.engine.cleanup import CleanupPlan


class _CampaignSummary(TypedDict):
    name: str
    current: bool
    workflow: str
    branch: str
    state: str
    stop: str | None
    started: str
    iterations: int
    kept: int
    gain_pct: float | None
    headline: str


@click.command("report")
@name_option
@print_result
def write_report(name: str | None) -> CommandResult:
    """Write the reports for the current state, even during a trial."""
    from keeploop.ablation.report import write_campaign_reports
    from keeploop.reporting.writer import encode_report_paths, format_report_paths

    campaign = open_repository().load_campaign(name)  # `read_campaign` may take the lock that a trial needs
    paths = write_campaign_reports(create_presenter(campaign))
    return build_campaign_result(campaign, format_report_paths(campaign.state, paths), **encode_report_paths(paths))


@click.command("list")
@print_result
def list_campaigns() -> CommandResult:
    """List this checkout's campaigns, oldest first."""
    repository = open_repository()
    campaigns, problems = [], []
    for directory in repository.list_directories():
        try:
            campaigns.append(repository.load_directory(directory))
        except (JournalCorruptedError, UnsupportedFormatError) as error:
            problems.append(str(error))
    campaigns.sort(key=lambda campaign: campaign.state.started_at)
    current_name = repository.read_current_name()
    summaries = [_summarize_campaign(campaign, current_name) for campaign in campaigns]
    rows = [["", "Name", "State", "Kept", "Result", "Started"]] if campaigns else []
    for campaign, summary in zip(campaigns, summaries, strict=True):
        marker, name = "*" if summary["current"] else "", normalize_whitespace(summary["name"])
        kept = f"{summary['kept']} of {summary['iterations']}"
        local_start_time = time.strftime("%F %R", time.localtime(campaign.state.started_at))
        rows.append([marker, name, summary["state"], kept, summary["headline"], local_start_time])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    lines = table + problems or ["This checkout has no campaign. `campaign start` begins one."]
    return CommandResult({"campaigns": summaries, "problems": problems}, lines)


@click.command("clean")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--yes", is_flag=True, help="Remove it. Without this, only say what would be removed.")
@click.option(
    "--force", is_flag=True, help="Include what is held back, and discarded patches. An unmerged branch stays."
)
@print_result
def clean_campaigns(names: tuple[str, ...], yes: bool, force: bool) -> CommandResult:
    """Remove ended campaigns whose gains are merged."""
    from keeploop.engine.cleanup import get_discarded_prefix, plan_cleanup, remove_campaign, remove_discarded_patches
    from keeploop.git.client import GitClient

    if force and not names:
        raise click.UsageError("--force needs the names of the campaigns to remove. `campaign list` shows them.")
    repository = open_repository()
    with repository.lock_checkout() if yes and repository.directory.exists() else nullcontext():
        git = GitClient(repository.root)
        refs_by_name = {name: refs for name in names if force and (refs := git.list_refs(get_discarded_prefix(name)))}
        remaining_names = [name for name in names if name not in refs_by_name or name in repository.list_names()]
        plans = plan_cleanup(repository, remaining_names, force) if remaining_names or not names else []
        if yes and refs_by_name:
            remove_discarded_patches(repository, [ref for refs in refs_by_name.values() for ref in refs])
        removable_plans = [plan for plan in plans if not plan.blockers and (force or not plan.losses)]
        removed_plans = removable_plans if yes else []
        for plan in removed_plans:
            register_notices(remove_campaign(repository, plan))
    reasons_by_name = {plan.name: plan.blockers + plan.losses for plan in plans if plan not in removable_plans}
    verb = "Removed" if yes else "Would remove"
    lines = [f"{verb} {plan.name}: {_describe_removal(plan)}" for plan in removable_plans]
    lines += [f"{verb} the discarded patches of {name}: {len(refs)} refs." for name, refs in refs_by_name.items()]
    lines += [f"Keeping {name}: {' '.join(reasons)}" for name, reasons in reasons_by_name.items()]
    if not force and any(plan.losses and not plan.blockers for plan in plans):
        lines.append("`campaign clean NAME --force` gives up what a campaign holds, except an unmerged branch.")
    if (removable_plans or refs_by_name) and not yes:
        flags = ["--force", "--yes"] if force else ["--yes"]
        lines.append(f"Nothing was removed. Next: {shlex.join(['campaign', 'clean', *names, *flags])}")
    data = {
        "removable": [plan.name for plan in removable_plans],
        "removed": [plan.name for plan in removed_plans],
        "kept": reasons_by_name,
    }
    return CommandResult(data, lines or ["This checkout has no campaign."])


def _summarize_campaign(campaign: Campaign, current_name: str | None) -> _CampaignSummary:
    from keeploop.reporting.headline import build_headline

    state, name = campaign.state, campaign.directory.name
    gain = state.final_result.gain if state.final_result else None
    return _CampaignSummary(
        name=name,
        current=name == current_name,
        workflow=state.spec.workflow,
        branch=state.branch,
        state=state.phase if state.has_ended or state.stop else "open",
        stop=state.stop_reason,
        started=format_timestamp(state.started_at),
        iterations=len(state.trials),
        kept=len(state.kept_trials),
        gain_pct=gain.gain_pct if gain else None,
        headline=build_headline(state, create_presenter(campaign).describe_score()).title,
    )


def _describe_removal(plan: CleanupPlan) -> str:
    branch = f", and the branch {plan.branch}" if plan.branch_commit else ""
    ref_count = len(plan.refs) - len(plan.patch_refs)
    contents = f"its journal, logs and reports ({plan.size_bytes / 1e6:.1f} MB), {ref_count} refs{branch}."
    sentences = [contents, *plan.losses]
    if plan.patch_refs:
        prefix = plan.patch_refs[0].rsplit("/", 2)[0]
        sentences.append(
            f"Discarded patches stay, in case one has your work: `git log -p --glob={prefix}`. "
            f"`campaign clean {prefix.rpartition('/')[2]} --force --yes` removes them."
        )
    return " ".join(sentences)
