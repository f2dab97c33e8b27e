"""A round: writers fill clean rooms, their scripts run, and a judge scores the results.

Each step is recorded in the journal, so that a later process can continue it.
"""

import os
from itertools import batched
from pathlib import PurePosixPath
from typing import NamedTuple

from keeploop.checkout.checkout import Checkout
from keeploop.measurement.runner import CommandRunner
from keeploop.model.edit import GitEntry
from keeploop.model.events.rubric import CaseRecord, FactorsBySide, RoundStartedEvent, ScoresBySide
from keeploop.model.samples import Side
from keeploop.model.state import CampaignState
from keeploop.model.trial import Attempt
from keeploop.workflows import judging
from keeploop.workflows.rubric import prompts
from keeploop.workflows.rubric.errors import GenerationFailedError
from keeploop.workflows.rubric.generation import CleanRooms, GenerationStep, RoomFailure, find_command
from keeploop.workflows.rubric.records import JudgedItem, PacketFacts, get_judged_items, get_packet_facts, get_rubric
from keeploop.workflows.rubric.scoring import compute_score
from keeploop.workflows.rubric.state import PROMPTS_PER_ROUND, TargetState

_MAX_FAILURES_PER_SIDE = 1  # in each PROMPTS_PER_ROUND cases


class TargetPlan(NamedTuple):
    """One target's part of a round."""

    target: TargetState
    prompts: list[str]
    entries_by_side: dict[Side, GitEntry | None]
    factors_by_side: FactorsBySide


def find_round(state: CampaignState, topic: str) -> RoundStartedEvent | None:
    """Return the round of `topic`, if it has started."""
    return next((event for event in state.events if event["event"] == "round" and event["topic"] == topic), None)


def format_attempt_topic(attempt: Attempt, round_index: int) -> str:
    """Return the topic of round `round_index` of `attempt`."""
    return f"{attempt.snapshot.ref} {round_index}"


def list_attempt_rounds(state: CampaignState, attempt: Attempt) -> list[RoundStartedEvent]:
    """Return the rounds of `attempt`, oldest first."""
    rounds: list[RoundStartedEvent] = []
    while round_event := find_round(state, format_attempt_topic(attempt, len(rounds))):
        rounds.append(round_event)
    return rounds


def start_round(checkout: Checkout, topic: str, plans: list[TargetPlan]) -> RoundStartedEvent:
    """Prepare a clean room for each prompt and side of `plans`, and record and return the round."""
    rooms = CleanRooms(checkout)
    cases: list[CaseRecord] = []
    for plan in plans:
        file_name = PurePosixPath(plan.target.file).name
        contents_by_side = {side: checkout.store.read_blob(entry) for side, entry in plan.entries_by_side.items()}
        for prompt in plan.prompts:
            room_ids: dict[str, str] = {side: os.urandom(4).hex() for side in contents_by_side}
            # In the order of the random ids, so that file times do not reveal the sides.
            for room_id, side in sorted((room_ids[side], side) for side in contents_by_side):
                rooms.prepare_room(room_id, prompt, file_name, contents_by_side[side])
            cases.append(CaseRecord(target=plan.target.name, prompt=prompt, rooms=room_ids))
    factors = {plan.target.name: plan.factors_by_side for plan in plans}
    event = RoundStartedEvent(event="round", topic=topic, cases=cases, factors=factors)
    checkout.journal.append_event(event)
    return event


def list_unsubmitted_rooms(state: CampaignState, round_event: RoundStartedEvent) -> list[str]:
    """Return the ids of the rooms that wait for a writer. There are none if a command does the writing."""
    if find_command(state.spec, GenerationStep.WRITE):
        return []
    submitted_ids = {room_id for event in state.events if event["event"] == "written" for room_id in event["rooms"]}
    return [room_id for room_id in _list_room_ids(round_event) if room_id not in submitted_ids]


def advance_round(checkout: Checkout, runner: CommandRunner, round_event: RoundStartedEvent) -> bool:
    """Run the steps of the round that need no model, and return whether it has been judged.

    Raises:
        GenerationFailedError: Too many of its clean rooms have no result.
    """
    state, topic = checkout.state, round_event["topic"]
    if list_unsubmitted_rooms(state, round_event):
        return False
    if judging.list_answers(state, topic):
        return True
    if not judging.find_unanswered_packet(state, topic):
        failures = CleanRooms(checkout).generate_results(runner, _list_room_ids(round_event))
        _require_enough_results(round_event, failures)
        _post_round_packet(checkout, round_event, failures)
    return False


def compute_round_scores(state: CampaignState, rounds: list[RoundStartedEvent]) -> dict[str, ScoresBySide]:
    """Return each target's scores over all of the judged `rounds`."""
    items_by_target_and_side: dict[tuple[str, str], list[JudgedItem | None]] = {}
    failure_messages: dict[tuple[str, str], str] = {}
    for round_event in rounds:
        answer = judging.list_answers(state, round_event["topic"])[-1]
        failures = get_packet_facts(answer)["failed"]
        for case, items_by_side in zip(round_event["cases"], get_judged_items(answer), strict=True):
            for side, room_id in case["rooms"].items():
                items_by_target_and_side.setdefault((case["target"], side), []).append(items_by_side.get(side))
                if room_id in failures:
                    _step, _status, message = failures[room_id]
                    failure_messages[case["target"], side] = message

    scores: dict[str, ScoresBySide] = {}
    for (target_name, side), items in items_by_target_and_side.items():
        score = compute_score(get_rubric(state.spec), items, rounds[0]["factors"][target_name][side])
        if failure_message := failure_messages.get((target_name, side)):  # the worst issue, which no judge saw
            score["issues"].insert(0, f"One run left no result: {failure_message.splitlines()[-1]}")
        scores.setdefault(target_name, {})[side] = score
    return scores


def _list_room_ids(round_event: RoundStartedEvent) -> list[str]:
    return sorted(room_id for case in round_event["cases"] for room_id in case["rooms"].values())


def _require_enough_results(round_event: RoundStartedEvent, failures: dict[str, RoomFailure]) -> None:
    failures_by_side = {}
    for cases in batched(round_event["cases"], PROMPTS_PER_ROUND, strict=False):
        for side in cases[0]["rooms"]:
            room_ids = [case["rooms"][side] for case in cases]
            side_failures = [failures[room_id] for room_id in room_ids if room_id in failures]
            if len(side_failures) > _MAX_FAILURES_PER_SIDE:
                failures_by_side[side] = side_failures
    if not failures_by_side:
        return
    side, side_failures = next(iter(failures_by_side.items()))
    is_script_failure = all(failure.step is GenerationStep.RUN for failure in side_failures)
    responsible_side = side if is_script_failure and len(failures_by_side) == 1 else None
    raise GenerationFailedError(side_failures[0].message, side_failures[0].status, responsible_side)


def _post_round_packet(checkout: Checkout, round_event: RoundStartedEvent, failures: dict[str, RoomFailure]) -> None:
    rubric, rooms = get_rubric(checkout.state.spec), CleanRooms(checkout)
    inputs = rooms.read_inputs()
    cases = []
    for case in round_event["cases"]:
        items_by_side = {
            side: {name: path.read_bytes() for name, path in rooms.get_result_paths(room_id).items()}
            for side, room_id in case["rooms"].items()
            if room_id not in failures
        }
        request = f"{case['prompt']}\n".encode()
        cases.append(judging.JudgingCase(inputs | {prompts.REQUEST_FILE_NAME: request}, items_by_side))
    facts = PacketFacts(
        failed={room_id: (failure.step, failure.status, failure.message) for room_id, failure in failures.items()}
    )
    task, example = prompts.format_judge_task(rubric), prompts.build_example_item(rubric)
    judging.post_packet(checkout.journal, round_event["topic"], task, cases, example, facts)
