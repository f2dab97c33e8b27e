"""Applies events to a `CampaignState`. No other module modifies one."""

from dataclasses import replace
from typing import TYPE_CHECKING

from keeploop.journal.codec import decode_attempt, decode_baseline, decode_edit, decode_intent, decode_trial
from keeploop.journal.migration import migrate_opened_event
from keeploop.journal.spec_codec import decode_spec
from keeploop.model.edit import combine_edits, get_entries_after
from keeploop.model.intent import HeadPosition
from keeploop.model.state import BaseSnapshot, Budget, CampaignState, PriorTrial, Stop, StopReason
from keeploop.model.trial import DiscardReason, Trial, TrialStatus

if TYPE_CHECKING:
    from keeploop.model.events.batch import BatchEvent
    from keeploop.model.events.checkout import AdoptedEvent
    from keeploop.model.events.trials import KeepsRevertedEvent, VerdictEvent
    from keeploop.model.events.union import JournalEvent


def replay_events(events: list[JournalEvent]) -> CampaignState:
    """Return the state after `events`, of which the first opens the campaign."""
    assert events[0]["event"] == "opened"
    opened = migrate_opened_event(events[0])
    state = CampaignState(
        spec=decode_spec(opened["spec"]),
        campaign_id=opened["id"],
        started_at=opened["time"],
        origin=HeadPosition(opened["origin"]["branch"], opened["origin"]["commit"]),
        branch=opened["branch"],
        base=BaseSnapshot(
            tree=opened["base"],
            unstored_entries=opened["unstored"],
            command_paths=opened["named"],
            ignored_paths=frozenset(opened["ignored"]),
            filtered_paths=frozenset(opened["filtered"]),
            submodules=opened["submodules"],
        ),
        prior_trials=[PriorTrial(row["status"], row["description"]) for row in opened["prior"]],
        format_version=opened["format"],
    )
    for event in events:
        apply_event(state, event)
    return state


def replay_for_remote_worker(events: list[JournalEvent], commit: str) -> CampaignState:
    """Return the state after `events` for a repository that holds only the incumbent, as `commit`."""
    state = replay_events(events)
    state.incumbent = state.incumbent._replace(commit=commit)
    state.base = state.base._replace(unstored_entries={})
    return state


def apply_event(state: CampaignState, event: JournalEvent) -> None:
    """Apply `event` to `state`. A workflow's own event is only added to `state.events`."""
    state.events.append(event)
    if "todo" in event:
        state.pending_intent = decode_intent(event["todo"])
    match event["event"]:
        case "done":
            state.pending_intent = None
            state.published_event_count = len(state.events)
        case "attempt":
            state.attempt = decode_attempt(event)
            state.is_awaiting_judge = False
        case "verdict":
            _apply_verdict(state, event)
        case "baseline":
            state.baseline = decode_baseline(event)
            state.is_exact = state.baseline.is_exact
            state.incumbent = state.incumbent._replace(value=state.baseline.value)
            state.outputs |= state.baseline.outputs
        case "parked":
            state.is_awaiting_judge = True
            state.outputs |= event["outputs"]
        case "void":
            _end_attempt(state)
        case "noisy":
            state.is_exact = False
        case "rebased":
            state.incumbent = state.incumbent._replace(value=event["value"])
            if "baseline" in event:
                state.baseline = state.baseline._replace(value=event["baseline"])
        case "adopted":
            _apply_adoption(state, event)
        case "reverted":
            _apply_revert(state, event)
        case "restored":
            state.unresolved_paths = [path for path in state.unresolved_paths if path not in event["paths"]]
        case "stopped":
            state.stop = Stop(StopReason(event["reason"]), event["time"])
        case "resumed":
            state.stop = state.final_result = None
            state.consecutive_rejections = 0
            state.budget = Budget(event["iteration_limit"], event["deadline"])
            state.hints += event["hints"]
        case "finished":
            from keeploop.journal.result_codec import decode_final_result

            state.final_result = decode_final_result(event)
            state.outputs |= event.get("outputs", {})
        case "aborted":
            state.is_aborted = True
            _end_attempt(state)
        case "queued" | "screened" | "confirming" | "missed":
            _apply_batch_event(state, event)


def _end_attempt(state: CampaignState) -> None:
    state.attempt = None
    state.is_awaiting_judge = False


def _apply_verdict(state: CampaignState, event: VerdictEvent) -> None:
    trial = decode_trial(event)
    state.trials.append(trial)
    state.decided_trials.append(trial)
    _end_attempt(state)
    state.outputs |= event.get("outputs", {})
    state.unresolved_paths = event.get("unsettled", [])
    state.consecutive_rejections = 0 if trial.is_kept else state.consecutive_rejections + 1
    if state.queue:
        _link_confirmed_candidates(state, trial)
    if not trial.is_kept:
        return
    previous = state.incumbent
    value = previous.value
    # A noisy simplification was only shown to be no worse, so its value is no better estimate.
    if trial.value is not None and (state.is_exact or not trial.is_simplification):
        value = trial.value
    state.incumbent = previous._replace(
        commit=event["head"],
        gains=combine_edits(previous.gains, trial.edit),
        overlay=previous.overlay | get_entries_after(trial.edit),
        value=value,
        generation=previous.generation + 1,
    )


def _apply_revert(state: CampaignState, event: KeepsRevertedEvent) -> None:
    for iteration in event["iterations"]:
        state.trials[iteration - 1] = replace(
            state.trials[iteration - 1],
            status=TrialStatus.DISCARD,
            reason=DiscardReason.CLEAN_BUILD_FAILED,
            detail=event["detail"],
            failed_check="clean_build",
            is_simplification=False,
        )
    edit, previous = decode_edit(event["edit"]), state.incumbent
    value = event["value"] if state.kept_trials else None
    state.incumbent = previous._replace(
        commit=event["head"],
        gains=combine_edits(previous.gains, edit),
        overlay=previous.overlay | get_entries_after(edit),
        value=_estimate_value_from_keeps(state) if value is None else value,
        generation=previous.generation + 1,
    )


def _estimate_value_from_keeps(state: CampaignState) -> float:
    """Return the baseline's value with the recorded change of each keep."""
    effects = (trial.delta if trial.total_effect is None else trial.total_effect for trial in state.kept_trials)
    return state.baseline.value + sum(effect or 0.0 for effect in effects)


def _apply_adoption(state: CampaignState, event: AdoptedEvent) -> None:
    edit, previous = decode_edit(event["edit"]), state.incumbent
    state.adopted_edits.append(edit)
    unstored_entries = {path: edit[path].before for path in event.get("unstored", [])} | state.base.unstored_entries
    state.base = state.base._replace(unstored_entries=unstored_entries)
    state.incumbent = previous._replace(
        commit=event["head"],
        gains=decode_edit(event["gains"]),
        overlay=previous.overlay | get_entries_after(edit),
        generation=previous.generation + 1,
    )
    state.unresolved_paths = [path for path in state.unresolved_paths if path not in edit]


def _apply_batch_event(state: CampaignState, event: BatchEvent) -> None:
    from keeploop.journal.queue_codec import decode_candidate, decode_updated_candidate

    match event["event"]:
        case "queued":
            state.queue.append(decode_candidate(event["candidate"]))
        case "screened":
            index = event["number"] - 1
            state.queue[index] = decode_updated_candidate(state.queue[index], event["found"])
        case "confirming":
            index = event["number"] - 1
            expected_trial = (event["iteration"], decode_edit(event["edit"]))
            state.queue[index] = state.queue[index]._replace(expected_trial=expected_trial)
        case "missed":
            state.consecutive_rejections += 1


def _link_confirmed_candidates(state: CampaignState, trial: Trial) -> None:
    """Attach `trial` to the queued candidate that it confirms.

    The edits must match too, because after a kill the expected iteration may have gone to another edit.
    """
    from keeploop.model.candidate import CandidateOutcome

    for index, candidate in enumerate(state.queue):
        if candidate.expected_trial == (trial.iteration, trial.edit):
            state.queue[index] = candidate._replace(outcome=CandidateOutcome.CONFIRMED, trial=trial)
