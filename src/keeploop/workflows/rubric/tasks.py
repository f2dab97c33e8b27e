"""Finds the round that is in progress, and the tasks that it has for writers and the judge."""

import shlex

from keeploop.checkout.checkout import Checkout
from keeploop.model.events.judging import PacketPostedEvent
from keeploop.model.events.rubric import RoundStartedEvent
from keeploop.model.state import CampaignState
from keeploop.workflows import judging
from keeploop.workflows.rubric import rounds
from keeploop.workflows.rubric.generation import CleanRooms
from keeploop.workflows.rubric.prompts import TASK_FILE_NAME
from keeploop.workflows.rubric.scheduled_evaluations import format_evaluation_topic
from keeploop.workflows.rubric.state import RubricState


def find_open_round(state: CampaignState) -> RoundStartedEvent | None:
    """Return the round that has started and has no outcome yet, if there is one."""
    if state.attempt:
        attempt_rounds = rounds.list_attempt_rounds(state, state.attempt)
        return attempt_rounds[-1] if attempt_rounds else None
    rubric_state = RubricState(state)
    due = rubric_state.get_due_evaluation()
    return rounds.find_round(state, format_evaluation_topic(rubric_state, due)) if due else None


def find_open_packet(state: CampaignState) -> PacketPostedEvent | None:
    """Return the open round's packet, if it waits for a judge."""
    round_event = find_open_round(state)
    return judging.find_unanswered_packet(state, round_event["topic"]) if round_event else None


def list_model_tasks(checkout: Checkout) -> list[str]:
    """Return what the open round needs, as one instruction for each model."""
    state, rooms = checkout.state, CleanRooms(checkout)
    if packet := find_open_packet(state):
        return [judging.format_judge_instruction(checkout.journal, packet)]
    round_event = find_open_round(state)
    unsubmitted_ids = rounds.list_unsubmitted_rooms(state, round_event) if round_event else []
    room_ids = [room_id for room_id in unsubmitted_ids if not rooms.is_written(room_id)]
    # `campaign run` submits only after an agent's turn, so a file that a killed agent left is written again.
    if not room_ids and any(event["event"] == "turn" for event in state.events):
        room_ids = unsubmitted_ids
    return [f"Read {rooms.get_directory(room_id) / TASK_FILE_NAME} and do it." for room_id in room_ids]


def format_round_next_step(checkout: Checkout) -> str:
    """Return the next step while a round is open or due."""
    submit_command = f"campaign tell {shlex.quote(str(judging.get_inbox_directory(checkout.journal)))}"
    tasks = list_model_tasks(checkout)
    if not tasks:
        is_open = find_open_round(checkout.state) is not None
        summary = "Every writer has left its file" if is_open else "A round of judging is due"
        return f"{summary}. Next: {submit_command}"
    lines = [
        "Next: each task below needs a fresh model of its own, one that has done nothing else here. "
        "If you were started just for this, do only the first, hand it in and stop.",
        *(f"- {task}" for task in tasks),
    ]
    if not find_open_packet(checkout.state):  # a judge's task includes its own command
        lines.append(f"To hand in: {submit_command}")
    return "\n".join(lines)
