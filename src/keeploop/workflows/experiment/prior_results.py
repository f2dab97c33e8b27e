"""Reads earlier results, so that a new campaign does not repeat their rejected ideas."""

from pathlib import Path

from keeploop.errors import InvalidFileError, PathNotFoundError
from keeploop.formatting import truncate_text
from keeploop.model.state import PriorTrial
from keeploop.system import tsv

MAX_ROW_COUNT = 200
MAX_DESCRIPTION_BYTES = 300
_MAX_STATUS_BYTES = 30
_COLUMNS = ("status", "description")
_STATUS_SYNONYMS = {"kept": "keep", "discarded": "discard", "reverted": "discard", "crashed": "crash", "error": "crash"}


def read_prior_trials(path: Path) -> list[PriorTrial]:
    """Return the latest trials of the results log at `path`."""
    if not path.is_file():
        raise PathNotFoundError(f"--prior {path} is not a file. Name a results log.")
    header = tsv.read_header(path, _COLUMNS)
    if missing_columns := [column for column in _COLUMNS if column not in header]:
        raise InvalidFileError(f"{path} has no {missing_columns[0]} column. Give one of its columns that name.")
    trials = []
    for row in tsv.read_rows(path, _COLUMNS):
        status, description = row["status"].lower(), row["description"]
        # Some logs record the baseline as a keep, and concatenated logs repeat their header.
        if status and description and {status, description.lower()}.isdisjoint({"baseline", "description"}):
            trials.append(PriorTrial(_STATUS_SYNONYMS.get(status, status), description))
    return [
        PriorTrial(truncate_text(status, _MAX_STATUS_BYTES), truncate_text(description, MAX_DESCRIPTION_BYTES))
        for status, description in trials[-MAX_ROW_COUNT:]
    ]
