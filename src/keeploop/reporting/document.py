"""The outline that every workflow's Markdown report fills in, and its renderer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from keeploop.model.state import CampaignState
from keeploop.reporting.blocks import Block, Bullets, Code, Facts, ScoreDescription, Section
from keeploop.reporting.markdown import render_markdown
from keeploop.reporting.review import build_warnings_section

MAX_DIFF_LENGTH = 200_000  # characters


class CumulativeDiff(NamedTuple):
    """The patch from the baseline to the incumbent, and the title of its section."""

    title: str
    patch: str


@dataclass(frozen=True, kw_only=True)
class ReportOutline:
    """The content of a Markdown report, in the order of the fields.

    The renderer inserts the warnings section between `headline` and `sections`.
    """

    title: str
    description: str = ""
    facts: Facts
    headline: Sequence[Block] = ()  # the result
    sections: Sequence[Section] = ()
    diff: CumulativeDiff | None = None
    closing_sections: Sequence[Section] = ()  # notes, analysis and appendices
    heading_level: int = 1  # of the title


def render_report(outline: ReportOutline, state: CampaignState, score: ScoreDescription) -> str:
    """Return `outline` as Markdown, with the warnings for `state` and `score`, ending in one newline."""
    blocks: list[Block] = [outline.description, outline.facts, *outline.headline]
    if warnings_section := build_warnings_section(state, score):
        blocks.append(warnings_section)
    blocks += outline.sections
    if outline.diff:
        blocks.append(_build_diff_section(outline.diff, state.branch))
    blocks += outline.closing_sections
    return render_document(outline.title, blocks, outline.heading_level)


def render_document(title: str, blocks: Sequence[Block], heading_level: int = 1) -> str:
    """Return a Markdown file of `blocks` under the heading `title`, ending in one newline."""
    return render_markdown([Section(title, blocks)], heading_level).rstrip("\n") + "\n"


def build_notes_sections(state: CampaignState) -> list[Section]:
    """Return a section that lists every `campaign note` with its kind, or no section if there is none."""
    notes = [f"{event['kind'].capitalize()}: {event['text']}" for event in state.events if event["event"] == "note"]
    return [Section("Notes", [Bullets(notes)])] if notes else []


def _build_diff_section(diff: CumulativeDiff, branch: str) -> Section:
    if not diff.patch:
        return Section(diff.title, ["None."])
    blocks: list[Block] = [Code(diff.patch[:MAX_DIFF_LENGTH], "diff")]
    if len(diff.patch) > MAX_DIFF_LENGTH:
        blocks.append(f"The diff is truncated here. All of it is on {branch}.")
    return Section(diff.title, blocks)
