"""Each encoder is the inverse of its decoder, and writes the records that the release wrote."""

from dataclasses import fields

import pytest
from journal_support import ARCHIVE_NAMES, ATTEMPT, EDIT, MINIMAL_SPEC, read_recorded_events, reparse_json

from keeploop.journal import codec, queue_codec, result_codec, spec_codec
from keeploop.model.baseline import Baseline, GuardBaseline
from keeploop.model.candidate import CandidateOutcome, CandidateUpdate, QueuedCandidate
from keeploop.model.final_result import FinalResult, GuardStatus, HoldoutResult
from keeploop.model.gain import GainEstimate
from keeploop.model.intent import BranchUpdate, FileWrite, HeadPosition, HeadSwitch, IndexUpdate, Intent
from keeploop.model.samples import SamplingMode, Side
from keeploop.model.spec import CommandSpec, Constraint
from keeploop.model.trial import DiscardReason, TrialStatus, Verdict

EVENT_TIME = 99.5
SAMPLES = {Side.INCUMBENT: [10, 11], Side.CANDIDATE: [8, 9]}
GAIN = GainEstimate(10, 8, 20, [15, 25], SAMPLES)
COMMAND = CommandSpec.create_locked("size", "wc", key="n", extract_command="cat", is_timed=True, ok_exit_codes=[0, 1])
CONSTRAINT = Constraint(COMMAND, minimum=0, maximum=2, max_increase_pct=3, max_decrease_pct=4)
CANDIDATE = QueuedCandidate(2, "a hypothesis", EDIT, ATTEMPT.snapshot, generation=3, samples={})
FULL_SPEC = MINIMAL_SPEC._replace(
    working_directory="app",
    description="a description",
    readonly_patterns=["*.lock"],
    artifact_patterns=["out"],
    metric=CommandSpec.create_locked("metric", "a"),
    guard=CommandSpec.create_locked("guard", "b"),
    build=CommandSpec.create_locked("build", "c"),
    holdout=CommandSpec.create_locked("holdout", "d"),
    constraints=[CONSTRAINT],
    workflow_commands=[COMMAND],
    unit="ms",
    goal=1.5,
    timeout_seconds=30,
    checkpoint_interval=4,
    min_gain_pct=2,
    sampling=SamplingMode.FRUGAL,
    hints=["a hint"],
    emits_status_events=True,
    detach_after_seconds=90,
    workflow_options={"option": 1},
)
FULL_INTENT = Intent(
    FileWrite({"a": "100644 aa", "b": None}, [{"a": None}]),
    BranchUpdate("main", "c1", "c2"),
    IndexUpdate(EDIT, ["added"]),
    HeadSwitch(HeadPosition(None, "c3"), HeadPosition("other", "c4")),
)
FULL_BASELINE = Baseline(
    value=10,
    samples=[9, 11],
    is_exact=True,
    sampling=SamplingMode.FRUGAL,
    run_seconds=1,
    build_seconds=2,
    workflow_data={"axes": {"a": 1}},
    guard=GuardBaseline(["test_a"], 2, 1),
    constraint_values={"size": 3},
    holdout_value=4,
    command_seconds={"guard": 5},
    command_units={"metric": "ms"},
    result_paths=["result"],
    self_reported_paths=["self_reported"],
    outputs={"output": None},
    touched_paths=["touched"],
    ignored_paths=["ignored"],
    untracked_targets=["untracked"],
    staged_edit=EDIT,
    intent_to_add_paths=["intent_to_add"],
    measured_at=EVENT_TIME,
)
FULL_RESULT = FinalResult(
    gain=GAIN,
    flags=["a flag"],
    guard=GuardStatus.PASSED,
    holdout=HoldoutResult(GAIN._replace(after=9), is_confirmed=True),
    outputs={"output": None},
    workflow_data={"axes": {"a": 1}},
    source_tree="t1",
    finished_at=EVENT_TIME,
)
FAILED_RESULT = FinalResult(gain=None, flags=[], workflow_data={}, finished_at=EVENT_TIME)
FULL_VERDICT = Verdict(
    status=TrialStatus.DISCARD,
    reason=DiscardReason.GUARD_FAILED,
    detail="a detail",
    value=8,
    incumbent_value=10,
    interval_pct=[15, 25],
    samples=SAMPLES,
    flags=["a flag"],
    is_simplification=True,
    failed_check="guard",
    component="a component",
    total_effect=-2,
    workflow_data={"axes": {"a": 1}},
)

for_each_archive = pytest.mark.parametrize("archive_name", ARCHIVE_NAMES)


def store_event(event):
    """Return `event` as it is read from the journal."""
    return reparse_json(event) | {"time": EVENT_TIME}


def select_recorded_events(archive_name, kind):
    return [event for event in read_recorded_events(archive_name) if event["event"] == kind]


def remove_envelope(event):
    """Return `event` without the keys that `Journal.append_event` adds."""
    return {key: value for key, value in event.items() if key not in ("time", "todo")}


def remove_empty_intended_list(record):
    return {key: value for key, value in record.items() if (key, value) != ("intended", [])}


@pytest.mark.parametrize(
    ("encode", "decode", "value"),
    [
        pytest.param(codec.encode_edit, codec.decode_edit, EDIT, id="edit"),
        pytest.param(codec.encode_samples, codec.decode_samples, SAMPLES, id="samples"),
        pytest.param(codec.encode_intent, codec.decode_intent, Intent(), id="empty_intent"),
        pytest.param(codec.encode_intent, codec.decode_intent, FULL_INTENT, id="full_intent"),
        pytest.param(spec_codec.encode_command, spec_codec.decode_command, COMMAND, id="command"),
        pytest.param(spec_codec.encode_constraint, spec_codec.decode_constraint, CONSTRAINT, id="constraint"),
        pytest.param(spec_codec.encode_spec, spec_codec.decode_spec, MINIMAL_SPEC, id="minimal_spec"),
        pytest.param(spec_codec.encode_spec, spec_codec.decode_spec, FULL_SPEC, id="full_spec"),
        pytest.param(queue_codec.encode_candidate, queue_codec.decode_candidate, CANDIDATE, id="candidate"),
    ],
)
def test_record_round_trips(encode, decode, value):
    assert decode(reparse_json(encode(value))) == value


@pytest.mark.parametrize(
    ("encode", "decode", "value"),
    [
        pytest.param(codec.encode_attempt, codec.decode_attempt, ATTEMPT, id="attempt"),
        pytest.param(codec.encode_baseline, codec.decode_baseline, Baseline(measured_at=EVENT_TIME), id="baseline"),
        pytest.param(codec.encode_baseline, codec.decode_baseline, FULL_BASELINE, id="full_baseline"),
        pytest.param(result_codec.encode_final_result, result_codec.decode_final_result, FULL_RESULT, id="result"),
        pytest.param(result_codec.encode_final_result, result_codec.decode_final_result, FAILED_RESULT, id="failure"),
    ],
)
def test_event_round_trips(encode, decode, value):
    assert decode(store_event(encode(value))) == value


@pytest.mark.parametrize("verdict", [Verdict(TrialStatus.CRASH), FULL_VERDICT], ids=["minimal", "full"])
def test_verdict_round_trips_as_trial(verdict):
    event = codec.encode_verdict(ATTEMPT, verdict, commit="c2", generation=3, run_count=4, duration_seconds=5)

    trial = codec.decode_trial(store_event(event))

    assert Verdict(**{field.name: getattr(trial, field.name) for field in fields(Verdict)}) == verdict
    assert (trial.iteration, trial.description, trial.edit, trial.line_counts) == ATTEMPT[:4]
    assert (trial.snapshot_ref, trial.commit, trial.generation) == (ATTEMPT.snapshot.ref, "c2", 3)
    assert (trial.run_count, trial.duration_seconds, trial.ended_at) == (4, 5, EVENT_TIME)


def apply_candidate_update(candidate, update):
    event = store_event(queue_codec.encode_candidate_update(candidate.number, update))
    return queue_codec.decode_updated_candidate(candidate, event["found"])


def test_candidate_update_round_trips():
    update = CandidateUpdate(CandidateOutcome.BETTER, "a detail", 2, 20, SAMPLES, "slot 1", "logs")

    assert apply_candidate_update(CANDIDATE, update) == CANDIDATE._replace(**update._asdict())


def test_candidate_update_preserves_omitted_fields():
    candidate = CANDIDATE._replace(detail="a detail", gain=2, gain_pct=20, samples=SAMPLES, slot_name="slot 1")

    updated_candidate = apply_candidate_update(candidate, CandidateUpdate(CandidateOutcome.DROPPED))

    assert updated_candidate == candidate._replace(outcome=CandidateOutcome.DROPPED)


def test_recorded_journals_contain_each_reencoded_event_kind():
    recorded_kinds = {event["event"] for name in ARCHIVE_NAMES for event in read_recorded_events(name)}
    assert recorded_kinds >= {"opened", "baseline", "attempt", "verdict", "finished", "queued"}


@for_each_archive
def test_recorded_spec_reencodes_unchanged(archive_name):
    record = read_recorded_events(archive_name)[0]["spec"]
    assert reparse_json(spec_codec.encode_spec(spec_codec.decode_spec(record))) == record


@for_each_archive
@pytest.mark.parametrize(
    ("kind", "encode", "decode"),
    [
        pytest.param("baseline", codec.encode_baseline, codec.decode_baseline, id="baseline"),
        pytest.param("attempt", codec.encode_attempt, codec.decode_attempt, id="attempt"),
        pytest.param("finished", result_codec.encode_final_result, result_codec.decode_final_result, id="finished"),
    ],
)
def test_recorded_event_reencodes_unchanged(archive_name, kind, encode, decode):
    for event in select_recorded_events(archive_name, kind):
        assert reparse_json(encode(decode(event))) == remove_envelope(event)


@for_each_archive
def test_recorded_trial_reencodes_unchanged(archive_name):
    for event in read_recorded_events(archive_name):
        if event["event"] == "attempt":
            attempt = codec.decode_attempt(event)
        elif event["event"] == "verdict":
            trial = codec.decode_trial(event)
            encoded_event = codec.encode_verdict(
                attempt,
                trial,
                commit=trial.commit,
                generation=trial.generation,
                run_count=trial.run_count,
                duration_seconds=trial.duration_seconds,
            )
            assert reparse_json(encoded_event["trial"]) == event["trial"]


@for_each_archive
def test_recorded_intent_reencodes_unchanged(archive_name):
    records = [event["todo"] for event in read_recorded_events(archive_name) if "todo" in event]
    assert records
    for record in records:
        encoded_record = reparse_json(codec.encode_intent(codec.decode_intent(record)))
        assert remove_empty_intended_list(encoded_record) == remove_empty_intended_list(record)


@for_each_archive
def test_recorded_candidate_reencodes_unchanged(archive_name):
    for event in select_recorded_events(archive_name, "queued"):
        candidate = queue_codec.decode_candidate(event["candidate"])
        assert reparse_json(queue_codec.encode_candidate(candidate)) == event["candidate"]
