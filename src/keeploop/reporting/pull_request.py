"""A short Markdown summary for the description of a pull request."""

from keeploop.formatting import truncate_text
from keeploop.model.state import CampaignState
from keeploop.reporting.blocks import Block, Code, Facts, ScoreDescription, Table
from keeploop.reporting.console import append_file_changes
from keeploop.reporting.headline import build_headline
from keeploop.reporting.markdown import escape_text, render_markdown
from keeploop.reporting.review import build_check_summaries, build_warnings_section
from keeploop.reporting.trial_labels import format_effect

MAX_KEEP_COUNT = 15
MAX_WARNING_COUNT = 5
MAX_WARNING_BYTES = 300


def render_pull_request(state: CampaignState, score: ScoreDescription, chart_link: str) -> str:
    """Return the result, the chart at `chart_link`, the largest keeps and the first warnings, as Markdown."""
    headline = build_headline(state, score)
    lead = " ".join([headline.certainty, headline.detail, score.caveat])
    checks = Facts({check.name: check.result for check in build_check_summaries(state, score)})
    details = _build_keep_blocks(state)
    if warnings_section := build_warnings_section(state, score, MAX_WARNING_COUNT, MAX_WARNING_BYTES):
        details.append(warnings_section)
    if state.spec.metric:
        details += ["Measured with:", Code(state.spec.metric.command, "sh")]
    parts = [
        f"## {escape_text(state.spec.name)}: {escape_text(headline.title)}",
        render_markdown([lead, checks]),
        f"![Every trial, and the best so far]({chart_link})",
        render_markdown(details, heading_level=3),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _build_keep_blocks(state: CampaignState) -> list[Block]:
    """Return a table of the MAX_KEEP_COUNT keeps with the largest effects, oldest first, and the count of the rest."""
    largest_first = sorted(state.kept_trials, key=lambda trial: -abs(trial.delta_pct or 0))
    rows = []
    for trial in sorted(largest_first[:MAX_KEEP_COUNT], key=lambda trial: trial.iteration):
        effect = "simpler" if trial.is_simplification else format_effect(state, trial)
        change = append_file_changes(truncate_text(trial.description, 200), trial.edit)
        rows.append([trial.commit[:7], change, effect])
    blocks: list[Block] = [Table(["Commit", "Change", "Effect in its trial"], rows)] if rows else []
    if omitted_count := len(largest_first) - len(rows):
        blocks.append(f"And {omitted_count} smaller ones, each a commit.")
    return blocks
