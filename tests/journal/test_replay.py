"""The state that a sequence of events produces."""

import pytest
from journal_support import ATTEMPT, EDIT, MINIMAL_SPEC, read_recorded_events, reparse_json

from keeploop.journal.codec import encode_attempt, encode_baseline, encode_intent, encode_verdict
from keeploop.journal.replay import replay_events
from keeploop.journal.result_codec import encode_final_result
from keeploop.journal.spec_codec import encode_spec
from keeploop.model.baseline import Baseline
from keeploop.model.final_result import FinalResult
from keeploop.model.intent import build_rollback_intent
from keeploop.model.state import CampaignPhase
from keeploop.model.trial import TrialStatus, Verdict


def build_verdict_event(status, value):
    verdict = Verdict(status, value=value)
    return encode_verdict(ATTEMPT, verdict, commit="c2", generation=0, run_count=1, duration_seconds=1)


EVENTS = {
    "opened": {
        "event": "opened",
        "format": 1,
        "spec": encode_spec(MINIMAL_SPEC),
        "prior": [],
        "id": "id",
        "branch": "experiment/t",
        "origin": {"branch": "main", "commit": "c0"},
        "named": [],
        "base": "t0",
        "unstored": {},
    },
    "baseline": encode_baseline(Baseline(value=10)),
    "attempt": encode_attempt(ATTEMPT) | {"todo": encode_intent(build_rollback_intent(EDIT))},
    "parked": {"event": "parked", "outputs": {}},
    "keep": build_verdict_event(TrialStatus.KEEP, 8) | {"head": "c2"},
    "discard": build_verdict_event(TrialStatus.DISCARD, 12),
    "void": {"event": "void"},
    "done": {"event": "done"},
    "missed": {"event": "missed"},
    "stopped": {"event": "stopped", "reason": "user_stopped"},
    "resumed": {"event": "resumed", "iteration_limit": 30, "deadline": 9000, "hints": []},
    "finished": encode_final_result(FinalResult(gain=None, flags=[])),
    "aborted": {"event": "aborted"},
}


def replay_named_events(names):
    """Return the state after "opened" and the `EVENTS` of the space-separated `names`, one second apart."""
    events = [reparse_json(EVENTS[name]) for name in ["opened", *names.split()]]
    return replay_events([event | {"time": time} for time, event in enumerate(events, 1)])


@pytest.mark.parametrize(
    ("event_names", "expected_phase"),
    [
        ("", CampaignPhase.STARTING),
        ("baseline", CampaignPhase.RUNNING),
        ("baseline attempt", CampaignPhase.EVALUATING),
        ("baseline attempt keep", CampaignPhase.RUNNING),
        ("baseline attempt discard", CampaignPhase.RUNNING),
        ("baseline attempt void", CampaignPhase.RUNNING),
        ("baseline attempt parked", CampaignPhase.AWAITING_JUDGE),
        ("baseline attempt parked attempt", CampaignPhase.EVALUATING),
        ("baseline attempt parked stopped", CampaignPhase.STOPPED),
        ("baseline attempt parked stopped resumed", CampaignPhase.AWAITING_JUDGE),
        ("baseline stopped", CampaignPhase.STOPPED),
        ("baseline stopped resumed", CampaignPhase.RUNNING),
        ("baseline stopped finished", CampaignPhase.FINISHED),
        ("baseline stopped finished resumed", CampaignPhase.RUNNING),
        ("baseline attempt parked aborted", CampaignPhase.ABORTED),
        ("baseline stopped finished aborted", CampaignPhase.ABORTED),
    ],
)
def test_phase_follows_events(event_names, expected_phase):
    assert replay_named_events(event_names).phase is expected_phase


@pytest.mark.parametrize(
    ("archive_name", "expected_phase"),
    [
        ("experiment-running", CampaignPhase.RUNNING),
        ("experiment-queued", CampaignPhase.RUNNING),
        ("experiment-killed", CampaignPhase.EVALUATING),
        ("experiment-stopped", CampaignPhase.STOPPED),
        ("experiment-finished", CampaignPhase.FINISHED),
        ("experiment-aborted", CampaignPhase.ABORTED),
        ("profile-parked", CampaignPhase.AWAITING_JUDGE),
        ("profile-finished", CampaignPhase.FINISHED),
        ("rubric-parked", CampaignPhase.AWAITING_JUDGE),
        ("rubric-finished", CampaignPhase.FINISHED),
    ],
)
def test_recorded_journal_replays_to_expected_phase(archive_name, expected_phase):
    assert replay_events(read_recorded_events(archive_name)).phase is expected_phase


def test_keep_replaces_incumbent():
    incumbent = replay_named_events("baseline attempt keep").incumbent
    assert (incumbent.commit, incumbent.value, incumbent.generation, incumbent.gains) == ("c2", 8, 1, EDIT)


def test_discard_preserves_incumbent():
    assert replay_named_events("baseline attempt discard").incumbent == replay_named_events("baseline").incumbent


@pytest.mark.parametrize(
    ("event_names", "expected_count"),
    [
        ("attempt discard missed", 2),
        ("attempt void", 0),
        ("attempt discard attempt keep", 0),
        ("attempt discard stopped resumed", 0),
    ],
)
def test_consecutive_rejections_follow_events(event_names, expected_count):
    assert replay_named_events(f"baseline {event_names}").consecutive_rejections == expected_count


def test_intent_is_pending_until_done_event():
    assert replay_named_events("baseline attempt").pending_intent == build_rollback_intent(EDIT)
    assert replay_named_events("baseline attempt discard done").pending_intent is None
