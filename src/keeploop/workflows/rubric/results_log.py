"""`results.tsv`: a row for each trial, and for each target of a baseline or a patrol."""

import glob
from pathlib import Path

from keeploop.checkout.checkout import Checkout
from keeploop.errors import InvalidFileError
from keeploop.formatting import format_number, format_timestamp, format_truncated_list, truncate_text
from keeploop.git.excludes import add_exclude_patterns
from keeploop.model.state import CampaignState
from keeploop.system import tsv
from keeploop.workflows.rubric.records import PriorLogRecord, PriorRowRecord, Rubric, get_options
from keeploop.workflows.rubric.state import EntryStatus, HistoryEntry, RubricState

RESULTS_FILE_NAME = "results.tsv"
MAX_PRIOR_ROWS = 200


def list_columns(rubric: Rubric) -> list[str]:
    """Return the log's columns, which include one for each layer of `rubric`."""
    score_columns = _list_score_columns(rubric)
    return [
        *("experiment", "timestamp", "pattern"),
        *score_columns,
        *("status", "consecutive_discards", "description", "commit"),
    ]


def read_prior_log(path: Path, rubric: Rubric) -> PriorLogRecord:
    """Return the last experiment number and the trials of the log at `path`, which need not exist.

    Its scores are ignored: another judge gave them, possibly by a rubric with a `convergence` layer.
    """
    columns = list_columns(rubric)
    header, rows = tsv.read_header(path, columns), tsv.read_rows(path, columns)
    if missing_columns := [column for column in columns if column not in header]:
        raise InvalidFileError(
            f"{path} has no column {format_truncated_list(missing_columns)}, so it is another kind of log. "
            "Move it away first."
        )
    records = [
        PriorRowRecord(
            pattern=row["pattern"], status=row["status"].lower(), description=truncate_text(row["description"], 80)
        )
        for row in rows
    ]
    trials = [record for record in records if record["description"] and EntryStatus.BASELINE not in record["status"]]
    numbers = [row["experiment"].partition(".")[0] for row in rows]  # a spreadsheet may have saved 4 as 4.0
    last_number = max((int(number) for number in numbers if number.isdecimal()), default=0)
    return PriorLogRecord(last=last_number, tried=trials[-MAX_PRIOR_ROWS:])


def write_results_log(checkout: Checkout) -> None:
    """Append the rows of the unpublished events, or every row if the log does not exist."""
    state, options = checkout.state, get_options(checkout.state.spec)
    path = checkout.root / options["log"]
    first_event_index = state.published_event_count
    if not path.exists():  # git's view of a log that already exists is the user's choice
        add_exclude_patterns(checkout.head.common_directory, [glob.escape(options["log"])])
        first_event_index = 0
    entries = [entry for entry in RubricState(state).history if entry.event_index >= first_event_index]
    if entries:
        rows = [_build_row(state, entry) for entry in entries]
        tsv.append_rows(path, list_columns(options["rubric"]), rows, idempotent=True)


def _list_score_columns(rubric: Rubric) -> list[str]:
    return ["composite", "compliance", *rubric["layers"]]


def _build_row(state: CampaignState, entry: HistoryEntry) -> dict[str, str]:
    options = get_options(state.spec)
    score_cells = dict.fromkeys(_list_score_columns(options["rubric"]), format_number(None))
    if score := entry.score:
        values = {"composite": score["composite"], "compliance": score["compliance"], **score["layers"]}
        score_cells |= {column: format_number(round(value, 4)) for column, value in values.items()}
    is_on_branch = entry.status in (EntryStatus.BASELINE, EntryStatus.KEEP)
    return {
        "experiment": str(options["earlier"]["last"] + entry.iteration),
        "timestamp": format_timestamp(state.events[entry.event_index]["time"]),
        "pattern": entry.target_name,
        **score_cells,
        "status": entry.status,
        "consecutive_discards": str(entry.consecutive_discards),
        "description": entry.description,
        "commit": entry.commit[:7] if is_on_branch else "(reverted)",
    }
