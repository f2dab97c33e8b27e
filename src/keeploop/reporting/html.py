"""Renders reports as single HTML files that need no network and no script, and the progress chart as SVG."""

import base64
import functools
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from keeploop import formatting
from keeploop.model.state import CampaignState
from keeploop.model.trial import DiscardReason
from keeploop.reporting import charts, console, headline, review, trial_labels
from keeploop.reporting.blocks import Block, ScoreDescription, Section, Table
from keeploop.reporting.diffs import ParsedDiff, compute_patch_byte_limit, parse_patch

MAX_KEPT_DIFF_BYTES = 800_000  # for all keeps together
MAX_REJECTED_DIFF_BYTES = 1_200_000  # for all other trials together
MAX_SINGLE_DIFF_BYTES = 200_000
NUMERIC_CELL_PATTERN = re.compile(r"[-+\u2212$±]?\d[\d,.]*(e[-+]?\d+)? ?[%\w/]{0,6}|[-\u2013]?")
CONTROL_SEQUENCE_PATTERN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f]")


@dataclass(frozen=True, kw_only=True)
class HtmlReport:
    """The content of a campaign's page. `chart_values` and the `trial_` lists are in the order of `state.trials`."""

    state: CampaignState
    score: ScoreDescription
    chart_values: Sequence[float | None]
    trial_patches: Sequence[str]
    trial_evidence: Sequence[Sequence[Block]]
    cumulative_patch: str
    sections: Sequence[Section]
    has_uncommitted_work: bool  # a kept file also contains changes of the user's that no commit has


def render_campaign_page(report: HtmlReport) -> str:
    """Return the HTML page of `report`."""
    state = report.state
    ended_at = state.final_result.finished_at if state.final_result else state.events[-1]["time"]
    return _render_template(
        "campaign.html",
        report=report,
        state=state,
        progress_layout=charts.build_progress_layout(state, report.score, report.chart_values),
        trial_diffs=_parse_trial_patches(report),
        notes=[event for event in state.events if event["event"] == "note"],
        elapsed_seconds=ended_at - state.started_at,
    )


def render_page(title: str, lead: str, blocks: Sequence[Block]) -> str:
    """Return an HTML page of `blocks` under `title` and the paragraph `lead`, such as an ablation's report."""
    return _render_template("page.html", title=title, lead=lead, body_blocks=blocks)


def render_progress_svg(report: HtmlReport) -> str:
    """Return the progress chart of `report` as a standalone SVG file."""
    layout = charts.build_progress_layout(report.state, report.score, report.chart_values)
    return _render_template("progress.svg", layout=layout)


def _parse_trial_patches(report: HtmlReport) -> list[ParsedDiff]:
    trial_patches = list(zip(report.state.trials, report.trial_patches, strict=True))
    kept_patches = [patch for trial, patch in trial_patches if trial.is_kept]
    rejected_patches = [patch for trial, patch in trial_patches if not trial.is_kept]
    kept_limit = min(compute_patch_byte_limit(kept_patches, MAX_KEPT_DIFF_BYTES), MAX_SINGLE_DIFF_BYTES)
    rejected_limit = min(compute_patch_byte_limit(rejected_patches, MAX_REJECTED_DIFF_BYTES), MAX_SINGLE_DIFF_BYTES)
    return [parse_patch(patch, kept_limit if trial.is_kept else rejected_limit) for trial, patch in trial_patches]


def _render_template(template_name: str, **variables: object) -> str:
    content = _get_environment().get_template(template_name).render(variables)
    return CONTROL_SEQUENCE_PATTERN.sub("", content)  # XML forbids control characters, and a browser shows boxes


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "charts": charts,
        "console": console,
        "formatting": formatting,
        "headline": headline,
        "review": review,
        "trial_labels": trial_labels,
        "DiscardReason": DiscardReason,
        "find_numeric_columns": _find_numeric_columns,
    }
    environment.filters |= {
        "get_type_name": lambda block: type(block).__name__,
        "parse_patch": lambda patch: parse_patch(patch, MAX_SINGLE_DIFF_BYTES),
        "encode_base64": lambda data: base64.b64encode(data).decode(),
        "format_local_time": lambda unix_time: time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(unix_time)),
    }
    return environment


def _find_numeric_columns(table: Table) -> set[int]:
    columns = enumerate(zip(*table.rows, strict=True))
    return {index for index, cells in columns if all(NUMERIC_CELL_PATTERN.fullmatch(str(cell)) for cell in cells)}
