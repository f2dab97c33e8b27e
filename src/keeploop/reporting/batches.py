"""Formats queued candidates for the console and the reports.

`conflict_patches` maps the name of each candidate that no longer merges into the incumbent to its patch.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from keeploop.formatting import format_count, format_percent, format_truncated_list, truncate_text
from keeploop.model.candidate import CandidateOutcome, QueuedCandidate
from keeploop.reporting.blocks import Block, Code, Section, Table
from keeploop.reporting.console import append_file_changes, format_rolled_back_files

MAX_DETAILED_CONFLICTS = 3
MAX_PATCH_LENGTH = 1200  # characters, for all the patches in one command's output


def format_batch_summary(candidates: Sequence[QueuedCandidate], slot_count: int) -> str:
    """Return one line that counts `candidates` by outcome. A `slot_count` of 0 is omitted."""
    outcome_counts = Counter(map(_get_summary_label, candidates))
    counts = ", ".join(f"{count} {label}" for label, count in outcome_counts.most_common())
    slots = f" on {format_count(slot_count, 'slot')}" if slot_count else ""
    return f"Batch of {len(candidates)}{slots}: {counts}."


def format_batch_failures(candidates: Sequence[QueuedCandidate], conflict_patches: Mapping[str, str]) -> list[str]:
    """Return the conflicting and the failed `candidates`, with the patches of the best conflicting ones."""
    conflicts = [candidate for candidate in candidates if candidate.name in conflict_patches]
    conflicts.sort(key=lambda candidate: -(candidate.gain_pct or 0))
    lines = []
    remaining_length = MAX_PATCH_LENGTH
    for candidate in conflicts[:MAX_DETAILED_CONFLICTS]:
        description, patch = truncate_text(candidate.description, 50), conflict_patches[candidate.name]
        gain = "" if candidate.gain_pct is None else f" screened at {format_percent(candidate.gain_pct)}"
        lines.append(f"{candidate.name} ({description}){gain}. {candidate.detail} Make it again by hand:")
        remaining_length -= len(patch)
        lines.append(patch.rstrip("\n") if remaining_length >= 0 else f"campaign show {candidate.name}")
    failure_outcomes = (CandidateOutcome.CRASH, CandidateOutcome.TIMEOUT)
    failures = [candidate for candidate in candidates if candidate.outcome in failure_outcomes]
    for title, group in (("Nor do these apply", conflicts[MAX_DETAILED_CONFLICTS:]), ("Failed", failures)):
        if group:
            names = format_truncated_list((candidate.name for candidate in group), max_items=8)
            lines.append(f"{title} (campaign show qN): {names}")
    return lines


def format_eliminated_file_changes(candidates: Sequence[QueuedCandidate]) -> list[str]:
    """Return a line for each of `candidates` that adds or deletes a file and left the queue without a trial."""
    return [
        f"{candidate.name} ({candidate.outcome}): {line}"
        for candidate in candidates
        if candidate.is_eliminated
        for line in format_rolled_back_files(candidate.edit, candidate.snapshot.commit)
    ]


def build_batch_sections(candidates: Sequence[QueuedCandidate], conflict_patches: Mapping[str, str]) -> list[Section]:
    """Return the report section that lists `candidates`, or no section if there is none."""
    if not candidates:
        return []
    blocks: list[Block] = [
        "Screening only ranks: its gains rest on a few runs in a copy. `campaign show qN` has each patch.",
        Table(["#", "Hypothesis", "Screened gain", "Result", "Note"], [*map(_build_candidate_row, candidates)]),
    ]
    for candidate in candidates:
        if candidate.name in conflict_patches and (candidate.gain or 0) > 0:
            title = f"{candidate.name} looked better, and no longer applies"
            blocks.append(Section(title, [Code(conflict_patches[candidate.name], "diff")]))
    return [Section("Screened in batches", blocks, is_collapsed=True)]


def _get_summary_label(candidate: QueuedCandidate) -> str:
    if candidate.trial:
        return "to a verdict"
    return "waiting" if candidate.is_waiting else candidate.outcome


def _build_candidate_row(candidate: QueuedCandidate) -> list[str]:
    gain, note = format_percent(candidate.gain_pct), truncate_text(candidate.detail, 120)
    return [
        candidate.name,
        append_file_changes(candidate.description, candidate.edit),
        gain,
        candidate.result_label,
        note,
    ]
