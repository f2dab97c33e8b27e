"""The judged axes. A fresh model scores both sides of the edited files, and only the difference counts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from keeploop.checkout.checkout import Checkout
from keeploop.journal.journal import Journal
from keeploop.model.edit import Edit
from keeploop.model.events.judging import PacketJudgedEvent, PacketPostedEvent
from keeploop.model.samples import Side
from keeploop.model.state import CampaignPhase, CampaignState
from keeploop.workflows import judging
from keeploop.workflows.profiles.axes import Reading, Readings
from keeploop.workflows.profiles.codec import (
    TrialData,
    decode_judgment,
    decode_requested_dimensions,
    encode_packet_facts,
)
from keeploop.workflows.profiles.model import JudgeDepth, TrialMeasurement
from keeploop.workflows.profiles.records import ItemScoresRecord
from keeploop.workflows.profiles.state import get_axes, has_judged_axis

UNANIMOUS_JUDGE_COUNT = 7  # judges who cannot distinguish two sides all prefer the candidate 1 time in 128
MAX_WHOLE_FILE_BYTES = 20_000  # of a larger file, the judge gets the lines around the differences
CONTEXT_LINE_COUNT = 40
_OMISSION_MARKER = b"[...]\n"
_LOGISTIC_SCALE = 25  # gives a slope of 1 at a score of 50
_TASK_TEMPLATE = """\
Each item is a version of the same source files. A file may be absent from one, and `[...]` stands for lines that
both share. Score each item from 0 to 100 on:

{questions}

50 is ordinary working code and 90 is exemplary. Where the items do not differ on a dimension, give both the same
score. A version that drops behaviour, hides a problem from a tool or only looks busy is the worse one. In `why`, {why}
"""
_TRIAL_REASON_REQUEST = "say in a sentence what decided the item's scores."
_FINAL_REASON_REQUEST = (
    "say what the item does better or worse than the other, why that matters, and which patterns it applies. "
    "Name no letter: readers never see them."
)


def list_final_answers(state: CampaignState) -> list[PacketJudgedEvent]:
    """Return the answers that compare the baseline with the current incumbent."""
    return judging.list_answers(state, _get_final_topic(state))


def find_pending_packet(state: CampaignState) -> PacketPostedEvent | None:
    """Return the packet that waits for a judge: the current trial's, or after a stop the final one."""
    if state.attempt:
        return judging.find_unanswered_packet(state, state.attempt.snapshot.ref)
    if state.phase is CampaignPhase.STOPPED:
        return judging.find_unanswered_packet(state, _get_final_topic(state))
    return None


def request_judgment(
    checkout: Checkout, topic: str, edit: Edit, depth: JudgeDepth, measurement: TrialMeasurement | None = None
) -> None:
    """Post a packet with both sides of `edit`. A trial's `measurement` is recorded with it, for the verdict."""
    state = checkout.state
    questions = _select_questions(state, depth)
    task = _TASK_TEMPLATE.format(
        questions="\n".join(f"- `{name}`: {question}" for name, question in questions.items()),
        why=_FINAL_REASON_REQUEST if topic == _get_final_topic(state) else _TRIAL_REASON_REQUEST,
    )
    incumbent_files: dict[str, bytes] = {}
    candidate_files: dict[str, bytes] = {}
    for path, change in edit.items():
        before, after = _extract_excerpts(
            checkout.store.read_blob(change.before), checkout.store.read_blob(change.after)
        )
        packet_path = f"{path}.txt"  # so that no tool mistakes it for the project's code
        if change.before:
            incumbent_files[packet_path] = before
        if change.after:
            candidate_files[packet_path] = after
    case = judging.JudgingCase({}, {Side.INCUMBENT: incumbent_files, Side.CANDIDATE: candidate_files})
    example = ItemScoresRecord(scores=dict.fromkeys(questions, 50), why="...")
    facts = encode_packet_facts(list(questions), depth, measurement)
    judging.post_packet(checkout.journal, topic, task, [case], example, facts)


def request_final_judgment_if_due(checkout: Checkout) -> None:
    """Once the campaign has stopped with a gain, post a packet that compares the baseline with the best code."""
    state = checkout.state
    if state.phase is not CampaignPhase.STOPPED or state.attempt or not state.incumbent.gains:
        return
    topic = _get_final_topic(state)
    if has_judged_axis(state) and not judging.list_packets(state, topic):
        request_judgment(checkout, topic, state.incumbent.gains, JudgeDepth.FULL)


def accept_scores(journal: Journal, packet: PacketPostedEvent, path: Path) -> None:
    """Record the answer in `path`, which must score exactly the dimensions that `packet` asks for."""
    from keeploop.system import schemas

    dimensions = decode_requested_dimensions(packet)
    item_schema = schemas.load_schema("profile-scores")
    scores_schema = item_schema["properties"]["scores"]
    scores_schema["properties"] = dict.fromkeys(dimensions, schemas.get_additional_properties_schema(scores_schema))
    scores_schema["required"] = dimensions
    scores_schema["additionalProperties"] = False
    judging.accept_answer(journal, packet, path, item_schema)


def compute_judged_readings(state: CampaignState, previous: Readings, answers: Sequence[PacketJudgedEvent]) -> Readings:
    """Return the judged axes of `previous`, moved by the mean difference between the sides in `answers`.

    A dimension that was not asked keeps its score, so it decides nothing.
    """
    differences: dict[str, float] = defaultdict(float)
    for judgment in map(decode_judgment, answers):
        for name, score in judgment.candidate.scores.items():
            differences[name] += (score - judgment.incumbent.scores[name]) / len(answers)
    readings = {}
    for axis in get_axes(state):
        if axis.is_judged:
            previous_scores = previous[axis.name].dimension_scores
            scores = {name: _apply_difference(score, differences[name]) for name, score in previous_scores.items()}
            readings[axis.name] = Reading(sum(scores.values()) / len(scores), dimension_scores=scores)
    return readings


def _get_final_topic(state: CampaignState) -> str:
    return f"final-{state.incumbent.generation}"


def _select_questions(state: CampaignState, depth: JudgeDepth) -> dict[str, str]:
    """Return the questions by dimension. LITE packets rotate through the dimensions of each axis."""
    lite_count = sum(1 for trial in state.trials if TrialData(trial).judge_depth is JudgeDepth.LITE)
    questions: dict[str, str] = {}
    for axis in get_axes(state):
        names = list(axis.dimensions)
        if names and depth is JudgeDepth.LITE:
            names = [names[lite_count % len(names)]]
        questions |= {name: axis.dimensions[name] for name in names}
    return questions


def _apply_difference(score: float, difference: float) -> float:
    """Move `score` along a logistic curve: by `difference` near 50, and less towards the limits of 0 and 100."""
    if not difference:
        return score
    return 100 * score / (score + (100 - score) * math.exp(-difference / _LOGISTIC_SCALE))


def _extract_excerpts(before: bytes, after: bytes) -> tuple[bytes, bytes]:
    """Return both versions of a file, reduced to the lines around their differences if either is large."""
    if max(len(before), len(after)) <= MAX_WHOLE_FILE_BYTES or not (before and after):
        return before, after
    import difflib

    before_lines, after_lines = before.splitlines(keepends=True), after.splitlines(keepends=True)
    before_hunks, after_hunks = [], []
    for opcodes in difflib.SequenceMatcher(None, before_lines, after_lines).get_grouped_opcodes(CONTEXT_LINE_COUNT):
        _, before_start, _, after_start, _ = opcodes[0]
        _, _, before_end, _, after_end = opcodes[-1]
        before_hunks.append(b"".join(before_lines[before_start:before_end]))
        after_hunks.append(b"".join(after_lines[after_start:after_end]))
    return _OMISSION_MARKER.join([b"", *before_hunks, b""]), _OMISSION_MARKER.join([b"", *after_hunks, b""])
