"""Reads and validates the files given to `campaign tell`: a plan, findings or hypotheses."""

import re
from pathlib import Path
from typing import TypedDict

from keeploop.errors import InvalidFileError, LimitExceededError, PathNotFoundError, WrongPhaseError
from keeploop.formatting import normalize_whitespace
from keeploop.model.events.research import HypothesisRecord, PlanRecord
from keeploop.system import schemas
from keeploop.system.files import write_text_atomically
from keeploop.workflows.research.errors import DuplicateHypothesisError
from keeploop.workflows.research.state import ResearchPhase, ResearchState

MAX_FINDINGS_BYTES = schemas.MAX_JSON_BYTES
_DATA_FILE_SUFFIXES = (".json", ".yaml", ".yml")
_TOKEN_PATTERN = r"(?<!\w)-?\d+(?:\.\d+)?|[^\W_]+|[<>=+*/]"  # a number, a word or an operator
_ARTICLES = ("a", "an", "the")


class _HypothesesDocument(TypedDict):
    hypotheses: list[HypothesisRecord]


def read_plan(path: Path) -> PlanRecord:
    """Return the validated plan in `path`, with each text as one line."""
    plan = schemas.load_validated_file(path, "research-plan", PlanRecord)
    questions = [normalize_whitespace(question) for question in plan["questions"]]
    return PlanRecord(summary=normalize_whitespace(plan["summary"]), questions=questions)


def read_hypotheses(path: Path) -> list[HypothesisRecord]:
    """Return the validated hypotheses in `path`, with each text as one line. The file may hold the bare list."""
    data = schemas.load_data_file(path)
    if isinstance(data, list):
        data = {"hypotheses": data}
    document = schemas.parse_data(data, "research-hypotheses", path, _HypothesesDocument)
    return [
        HypothesisRecord(
            description=normalize_whitespace(record["description"]),
            expected_impact=normalize_whitespace(record["expected_impact"]),
            rationale=normalize_whitespace(record["rationale"]),
        )
        for record in document["hypotheses"]
    ]


def store_findings(source_path: Path, destination_path: Path) -> None:
    """Add the findings in `source_path` to `destination_path`, after any that a host's research skill wrote there."""
    _validate_findings_file(source_path)
    try:
        findings = source_path.read_text("utf-8-sig")
        existing_text = destination_path.read_text("utf-8-sig") if destination_path.exists() else ""
    except UnicodeError:
        raise InvalidFileError(
            f"The findings are not UTF-8 text. Save {source_path} and any {destination_path.name} as UTF-8."
        ) from None
    if findings not in existing_text:
        merged_text = findings if existing_text in findings else f"{existing_text}\n{findings}"
        write_text_atomically(destination_path, merged_text)


def validate_hypotheses(research: ResearchState, records: list[HypothesisRecord], path: Path) -> None:
    """Raise if `records`, read from `path`, are too many for a cycle or repeat a hypothesis.

    At the approval gate the list is the user's, so it may be longer and may include one that they dropped earlier.
    """
    is_from_user = research.phase is ResearchPhase.HYPOTHESES_APPROVAL
    max_count = research.options.max_hypotheses_per_cycle
    if len(records) > max_count and not is_from_user:
        raise LimitExceededError(
            f"{path} has {len(records)} hypotheses; the maximum for a cycle is {max_count}. Keep the most promising."
        )
    labels_by_tokens = {
        _tokenize_description(earlier.description): f"{earlier.id} ({earlier.result} in cycle {earlier.cycle_number})"
        for earlier in research.hypotheses
        if earlier.trials or (earlier.is_dropped and not is_from_user)
    }
    for entry_number, record in enumerate(records, 1):
        tokens = _tokenize_description(record["description"])
        if original_label := labels_by_tokens.get(tokens):
            raise DuplicateHypothesisError(
                f"{path}: entry {entry_number} repeats {original_label}: {record['description']}\n"
                "Nothing was recorded. Replace or remove it, and submit the file again."
            )
        labels_by_tokens[tokens] = f"entry {entry_number}"


def _validate_findings_file(path: Path) -> None:
    if not path.is_file():
        raise PathNotFoundError(f"{path} is not a file. Write the findings there first.")
    if path.stat().st_size > MAX_FINDINGS_BYTES:
        raise LimitExceededError(f"{path} is over the limit of {MAX_FINDINGS_BYTES >> 20} MB. Shorten the findings.")
    if not path.read_bytes().strip():
        raise InvalidFileError(f"{path} is empty. Write the findings there first.")
    if path.suffix.lower() in _DATA_FILE_SUFFIXES:
        raise WrongPhaseError(
            f"The research comes before the hypotheses. Submit its findings as Markdown, not {path.name}: "
            "`campaign status`."
        )


def _tokenize_description(description: str) -> tuple[str, ...]:
    """Return the tokens of `description` without case, punctuation or articles. Numbers and order are significant."""
    return tuple(token for token in re.findall(_TOKEN_PATTERN, description.casefold()) if token not in _ARTICLES)
