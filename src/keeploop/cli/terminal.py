"""What is drawn only on a terminal. Importing this loads rich, which honours NO_COLOR."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from keeploop.formatting import normalize_whitespace
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial
from keeploop.reporting.blocks import ScoreDescription
from keeploop.reporting.headline import build_headline, format_phase, format_value
from keeploop.reporting.trial_labels import MarkerKind, classify_trial, format_effect, format_outcome_label

_SYMBOL_AND_STYLE_BY_MARKER = {
    MarkerKind.KEPT: ("●", "blue"),
    MarkerKind.NEAR_MISS: ("◇", ""),
    MarkerKind.DISCARDED: ("○", "dim"),
    MarkerKind.FAILED: ("x", "yellow"),
}
_TABLE_OVERHEAD_ROWS = 3  # its header, the blank line above it, and the cursor's line


class Frame(NamedTuple):
    """One screen of `campaign watch`."""

    content: RenderableType
    is_last: bool


def create_status_line(get_text: Callable[[], str]) -> Live:
    """Return a transient line on stderr. It redraws rarely, because a timing may be in progress."""
    return Live(
        console=Console(stderr=True),
        get_renderable=lambda: _render_line(get_text(), "dim"),
        refresh_per_second=1,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # a pipe must receive what is printed meanwhile
    )


def render_overview(
    state: CampaignState, score: ScoreDescription, activity_lines: Sequence[str], height: int
) -> RenderableType:
    """Render a campaign's summary, with as many of its latest trials as fit in `height` lines."""
    headline = build_headline(state, score)
    counts = f"{len(state.kept_trials)} kept of {len(state.trials)}"
    if not (state.stop or state.is_aborted):
        remaining_minutes = max(0, state.budget.deadline - time.time()) / 60
        remaining_trials = state.budget.iteration_limit - len(state.trials)
        counts += f". Budget left: {remaining_trials} trials, {remaining_minutes:.0f} min"
    header = [_render_line(f"{state.spec.name} · {format_phase(state)}", "dim"), _render_line(headline.title, "bold")]
    header += [_render_line(text) for text in (headline.certainty, headline.detail, score.caveat, f"{counts}.") if text]
    footer = [Text(), *map(_render_line, activity_lines)] if any(activity_lines) else []
    if not state.trials:
        return Group(*header, *footer)
    row_count = max(1, height - len(header) - len(footer) - _TABLE_OVERHEAD_ROWS)
    return Group(*header, Text(), _render_trial_table(state, state.trials[-row_count:]), *footer)


def render_lines(lines: Sequence[str]) -> RenderableType:
    """Render `lines` as plain text."""
    return Group(*map(_render_line, lines))


def display_frames(render_frame: Callable[[int], Frame]) -> None:
    """Draw `render_frame(height)` every second, until it returns the last frame or the user presses Ctrl-C."""
    with Live(auto_refresh=False) as live:
        while True:
            frame = render_frame(live.console.height)
            live.update(frame.content, refresh=True)
            if frame.is_last:
                return
            time.sleep(1)


def _render_trial_table(state: CampaignState, trials: Sequence[Trial]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim", expand=True)
    table.add_column("Trial", justify="right", no_wrap=True)
    table.add_column("Verdict", no_wrap=True)
    table.add_column("Value", justify="right", no_wrap=True)
    table.add_column("Change", justify="right", no_wrap=True)
    table.add_column("Hypothesis", no_wrap=True, ratio=1)
    for trial in trials:
        symbol, style = _SYMBOL_AND_STYLE_BY_MARKER[classify_trial(trial)]
        value = "" if trial.value is None else format_value(state, trial.value)
        verdict = _render_line(f"{symbol} {format_outcome_label(trial)}", style)
        cells = map(_render_line, (value, format_effect(state, trial), trial.description))
        table.add_row(str(trial.iteration), verdict, *cells, style="bold" if trial.is_kept else "")
    return table


def _render_line(text: str, style: str = "") -> Text:
    """Render `text` on one row, and never as markup or an escape sequence."""
    return Text(normalize_whitespace(text), style, no_wrap=True, overflow="ellipsis")
