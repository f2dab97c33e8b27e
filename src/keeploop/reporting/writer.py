"""Writes every report of a campaign. It only reads the campaign, so it needs no lock."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from keeploop.engine.campaign import Campaign
from keeploop.model.edit import get_entries_after
from keeploop.model.state import CampaignState
from keeploop.reporting.blocks import Section
from keeploop.reporting.document import render_report
from keeploop.reporting.html import HtmlReport, render_campaign_page, render_progress_svg
from keeploop.reporting.presenter import Presenter
from keeploop.reporting.pull_request import render_pull_request
from keeploop.reporting.redacted_campaign import build_redacted_campaign, read_stored_patch
from keeploop.system.files import write_text_atomically


class ReportPaths(NamedTuple):
    """The files that `write_reports` wrote."""

    markdown: Path
    html: Path
    pull_request: Path
    chart: Path


class ReportPathsRecord(TypedDict):
    """A `ReportPaths` in `--json` output."""

    report: str
    html: str
    pull_request: str
    chart: str


def write_reports(presenter: Presenter, extra_sections: Sequence[Section] = ()) -> ReportPaths:
    """Write the redacted reports of `presenter.campaign`, and return their paths. Only HTML has `extra_sections`."""
    presenter = type(presenter)(build_redacted_campaign(presenter.campaign))
    report = build_html_report(presenter, extra_sections)
    directory = presenter.campaign.directory
    paths = ReportPaths(
        markdown=presenter.get_report_path(),
        html=directory / "report.html",
        pull_request=directory / "pull-request.md",
        chart=directory / "progress.svg",
    )
    contents = {
        paths.markdown: render_report(presenter.build_markdown_outline(), report.state, report.score),
        paths.html: render_campaign_page(report),
        paths.pull_request: render_pull_request(report.state, report.score, paths.chart.name),
        paths.chart: render_progress_svg(report),
    }
    for path, content in contents.items():
        write_text_atomically(path, presenter.redact_text(content))  # for text that is in no event, such as a path
    return paths


def encode_report_paths(paths: ReportPaths) -> ReportPathsRecord:
    """Return `paths` by their keys in `--json` output."""
    return ReportPathsRecord(
        report=str(paths.markdown), html=str(paths.html), pull_request=str(paths.pull_request), chart=str(paths.chart)
    )


def format_report_paths(state: CampaignState, paths: ReportPaths) -> list[str]:
    """Return the output lines that name `paths`. The pull request is named only if a trial was kept."""
    lines = [f"Report: {paths.html}", f"As Markdown: {paths.markdown}"]
    if state.kept_trials:
        lines.append(f"For a pull request: {paths.pull_request}, with {paths.chart.name} beside it")
    return lines


def build_html_report(presenter: Presenter, extra_sections: Sequence[Section] = ()) -> HtmlReport:
    """Read the content of the HTML report. `extra_sections` precede the workflow's own."""
    campaign, trials = presenter.campaign, presenter.state.trials
    return HtmlReport(
        state=presenter.state,
        score=presenter.describe_score(),
        chart_values=presenter.get_chart_values(),
        trial_patches=[presenter.redact_text(read_stored_patch(campaign, trial.snapshot_ref)) for trial in trials],
        trial_evidence=[presenter.build_trial_evidence(trial) for trial in trials],
        cumulative_patch=presenter.read_cumulative_diff(),
        sections=[*extra_sections, *presenter.build_report_sections()],
        has_uncommitted_work=_has_uncommitted_work(campaign),
    )


def _has_uncommitted_work(campaign: Campaign) -> bool:
    """Return whether a kept file differs from its committed version, or was untracked before its keep."""
    incumbent = campaign.state.incumbent
    if campaign.git.read_tree_entries(incumbent.commit, incumbent.gains) != get_entries_after(incumbent.gains):
        return True
    return any(trial.newly_tracked_paths for trial in campaign.state.trials)
