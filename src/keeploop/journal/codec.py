"""Converts edits, intents, baselines, attempts and trials to and from their records.

This module and its `*_codec` siblings are the only code that maps Python field names to the journal's keys.
"""

from typing import cast

from keeploop.model.baseline import Baseline, GuardBaseline
from keeploop.model.edit import Edit, FileChange
from keeploop.model.events.lifecycle import BaselineEvent
from keeploop.model.events.records import (
    EditRecord,
    GuardBaselineRecord,
    IntentRecord,
    SamplesRecord,
    TrialExtraRecord,
    TrialRecord,
)
from keeploop.model.events.trials import AttemptEvent, VerdictEvent
from keeploop.model.intent import BranchUpdate, FileWrite, HeadPosition, HeadSwitch, IndexUpdate, Intent
from keeploop.model.json_types import WorkflowData
from keeploop.model.samples import Samples, SamplingMode, Side
from keeploop.model.trial import Attempt, DiscardReason, LineCounts, SnapshotRef, Trial, TrialStatus, Verdict


def extract_workflow_data(record: WorkflowData, record_type: type) -> WorkflowData:
    """Return the items of `record` whose keys the TypedDict `record_type` does not declare."""
    declared_keys = record_type.__required_keys__ | record_type.__optional_keys__  # type: ignore[attr-defined]
    return {key: value for key, value in record.items() if key not in declared_keys}


def add_workflow_data[Record: WorkflowData](record: Record, workflow_data: WorkflowData) -> Record:
    """Return `record` with the workflow's own keys added."""
    return cast(Record, {**record, **workflow_data})


def encode_edit(edit: Edit) -> EditRecord:
    """Return the record of `edit`."""
    return {path: [change.before, change.after] for path, change in edit.items()}


def decode_edit(record: EditRecord) -> Edit:
    """Return the edit that `record` holds."""
    return {path: FileChange(before, after) for path, (before, after) in record.items()}


def encode_samples(samples: Samples) -> SamplesRecord:
    """Return the record of `samples`."""
    return {side.value: values for side, values in samples.items()}


def decode_samples(record: SamplesRecord) -> Samples:
    """Return the samples that `record` holds."""
    return {Side(side): values for side, values in record.items()}


def encode_intent(intent: Intent) -> IntentRecord:
    """Return the record of `intent`."""
    record = IntentRecord()
    if intent.files:
        record["files"] = intent.files.entries
        record["sides"] = intent.files.known_versions
    if intent.branch:
        record["branch"] = (intent.branch.branch, intent.branch.old_commit, intent.branch.new_commit)
    if intent.staging:
        record["index"] = encode_edit(intent.staging.edit)
        record["intended"] = intent.staging.intent_to_add_paths
    if intent.head:
        record["switch"] = (intent.head.destination.branch, intent.head.destination.commit)
        record["from"] = (intent.head.source.branch, intent.head.source.commit)
    return record


def decode_intent(record: IntentRecord) -> Intent:
    """Return the intent that `record` holds."""
    return Intent(
        files=FileWrite(record["files"], record["sides"]) if "files" in record else None,
        branch=BranchUpdate(*record["branch"]) if "branch" in record else None,
        staging=IndexUpdate(decode_edit(record["index"]), record.get("intended", [])) if "index" in record else None,
        head=HeadSwitch(HeadPosition(*record["from"]), HeadPosition(*record["switch"])) if "switch" in record else None,
    )


def encode_baseline(baseline: Baseline) -> BaselineEvent:
    """Return the event that records `baseline`."""
    guard_record = None
    if guard := baseline.guard:
        guard_record = GuardBaselineRecord(passed=guard.passed_tests, tests=guard.test_count, exit_code=guard.exit_code)
        if guard.variable_prefixes:
            guard_record["variable_prefixes"] = guard.variable_prefixes
        if guard.failed_tests:
            guard_record["failed"] = guard.failed_tests
    event = BaselineEvent(
        event="baseline",
        value=baseline.value,
        samples=baseline.samples,
        exact=baseline.is_exact,
        sampling=baseline.sampling,
        run_seconds=baseline.run_seconds,
        build_seconds=baseline.build_seconds,
        results=baseline.result_paths,
        self_reported=baseline.self_reported_paths,
        guard=guard_record,
        constraints=baseline.constraint_values,
        holdout=baseline.holdout_value,
        unseen=baseline.ignored_paths,
        untracked=baseline.untracked_targets,
        seconds=baseline.command_seconds,
        units=baseline.command_units,
        outputs=baseline.outputs,
        touched=baseline.touched_paths,
        staged=encode_edit(baseline.staged_edit),
        intended=baseline.intent_to_add_paths,
    )
    return add_workflow_data(event, baseline.workflow_data)


def decode_baseline(event: BaselineEvent) -> Baseline:
    """Return the baseline that `event` records."""
    guard = event["guard"]
    return Baseline(
        value=event["value"],
        samples=event["samples"],
        is_exact=event["exact"],
        sampling=SamplingMode(event["sampling"]),
        run_seconds=event["run_seconds"],
        build_seconds=event["build_seconds"],
        workflow_data=extract_workflow_data(event, BaselineEvent),
        guard=_decode_guard_baseline(guard) if guard else None,
        constraint_values=event["constraints"],
        holdout_value=event["holdout"],
        command_seconds=event["seconds"],
        command_units=event["units"],
        result_paths=event["results"],
        self_reported_paths=event["self_reported"],
        outputs=event["outputs"],
        touched_paths=event["touched"],
        ignored_paths=event["unseen"],
        untracked_targets=event["untracked"],
        staged_edit=decode_edit(event["staged"]),
        intent_to_add_paths=event["intended"],
        measured_at=event["time"],
    )


def encode_attempt(attempt: Attempt) -> AttemptEvent:
    """Return the event that begins or continues `attempt`."""
    return AttemptEvent(
        event="attempt",
        iteration=attempt.iteration,
        description=attempt.description,
        edit=encode_edit(attempt.edit),
        lines=list(attempt.line_counts),
        simplify=attempt.simplify,
        pin=attempt.snapshot.ref,
        commit=attempt.snapshot.commit,
        began=attempt.started_at,
        session=attempt.host_session_id,
    )


def decode_attempt(event: AttemptEvent) -> Attempt:
    """Return the attempt that `event` records."""
    return Attempt(
        iteration=event["iteration"],
        description=event["description"],
        edit=decode_edit(event["edit"]),
        line_counts=LineCounts(*event["lines"]),
        simplify=event["simplify"],
        snapshot=SnapshotRef(event["pin"], event["commit"]),
        started_at=event["began"],
        host_session_id=event["session"],
    )


def encode_verdict(
    attempt: Attempt, verdict: Verdict, *, commit: str, generation: int, run_count: int, duration_seconds: float
) -> VerdictEvent:
    """Return the event that ends `attempt` with `verdict`. The keyword arguments are those fields of `Trial`."""
    extra = TrialExtraRecord()
    if verdict.component is not None:
        extra["component"] = verdict.component
    if verdict.total_effect is not None:
        extra["effect"] = verdict.total_effect
    record = TrialRecord(
        status=verdict.status,
        reason=verdict.reason,
        detail=verdict.detail,
        value=verdict.value,
        against=verdict.incumbent_value,
        interval_pct=verdict.interval_pct,
        samples=encode_samples(verdict.samples),
        flags=verdict.flags,
        extra=add_workflow_data(extra, verdict.workflow_data),
        iteration=attempt.iteration,
        description=attempt.description,
        edit=encode_edit(attempt.edit),
        lines=list(attempt.line_counts),
        pin=attempt.snapshot.ref,
        commit=commit,
        generation=generation,
        runs=run_count,
        seconds=duration_seconds,
        simplify=verdict.is_simplification,
    )
    event = VerdictEvent(event="verdict", trial=record)
    if verdict.failed_check:
        event["check"] = verdict.failed_check
    return event


def decode_trial(event: VerdictEvent) -> Trial:
    """Return the trial that `event` records."""
    record, extra = event["trial"], event["trial"]["extra"]
    return Trial(
        status=TrialStatus(record["status"]),
        reason=DiscardReason(record["reason"]) if record["reason"] else None,
        detail=record["detail"],
        value=record["value"],
        incumbent_value=record["against"],
        interval_pct=record["interval_pct"],
        samples=decode_samples(record["samples"]),
        flags=record["flags"],
        is_simplification=record["simplify"],
        failed_check=event.get("check"),
        component=extra.get("component"),
        total_effect=extra.get("effect"),
        workflow_data=extract_workflow_data(extra, TrialExtraRecord),
        iteration=record["iteration"],
        description=record["description"],
        edit=decode_edit(record["edit"]),
        snapshot_ref=record["pin"],
        commit=record["commit"],
        line_counts=LineCounts(*record["lines"]),
        generation=record["generation"],
        run_count=record["runs"],
        duration_seconds=record["seconds"],
        ended_at=event["time"],
        newly_tracked_paths=event.get("newly_tracked", []),
        overlapped_paths=event.get("mixed", []),
    )


def _decode_guard_baseline(record: GuardBaselineRecord) -> GuardBaseline:
    return GuardBaseline(
        passed_tests=record["passed"],
        test_count=record["tests"],
        exit_code=record["exit_code"],
        variable_prefixes=record.get("variable_prefixes", []),
        failed_tests=record.get("failed", []),
    )
