"""Converts a `FinalResult` to and from its event."""

from keeploop.journal.codec import add_workflow_data, decode_samples, encode_samples, extract_workflow_data
from keeploop.model.events.lifecycle import FinishedEvent
from keeploop.model.events.records import CleanBuildRecord, HoldoutRecord
from keeploop.model.final_result import CleanBuildResult, CleanBuildStatus, FinalResult, GuardStatus, HoldoutResult
from keeploop.model.gain import GainEstimate


def encode_holdout(holdout: HoldoutResult) -> HoldoutRecord:
    """Return the record of `holdout`."""
    gain = holdout.gain
    return HoldoutRecord(
        before=gain.before,
        after=gain.after,
        gain_pct=gain.gain_pct,
        interval_pct=gain.interval_pct,
        samples=encode_samples(gain.samples),
        carries_over=holdout.is_confirmed,
    )


def encode_final_result(result: FinalResult) -> FinishedEvent:
    """Return the event that records `result`."""
    gain = result.gain
    event = FinishedEvent(
        event="finished",
        before=gain.before if gain else None,
        after=gain.after if gain else None,
        gain_pct=gain.gain_pct if gain else None,
        interval_pct=gain.interval_pct if gain else None,
        samples=encode_samples(gain.samples) if gain else {},
        guard=result.guard,
        holdout=encode_holdout(result.holdout) if result.holdout else None,
        failed=gain is None,
        flags=result.flags,
        source=result.source_tree,
    )
    if result.outputs is not None:
        event["outputs"] = result.outputs
    if result.clean_build:
        event["clean_build"] = CleanBuildRecord(status=result.clean_build.status, reason=result.clean_build.reason)
    return add_workflow_data(event, result.workflow_data or {})


def decode_final_result(event: FinishedEvent) -> FinalResult:
    """Return the result that `event` records."""
    holdout = None
    if (record := event["holdout"]) and (holdout_gain := _decode_gain(record)):
        holdout = HoldoutResult(holdout_gain, record["carries_over"])
    clean_build = event.get("clean_build")
    return FinalResult(
        gain=_decode_gain(event),
        flags=event["flags"],
        guard=GuardStatus(event["guard"]) if event["guard"] else None,
        holdout=holdout,
        outputs=event.get("outputs"),
        workflow_data=extract_workflow_data(event, FinishedEvent),
        clean_build=CleanBuildResult(CleanBuildStatus(clean_build["status"]), clean_build["reason"])
        if clean_build
        else None,
        source_tree=event["source"],
        finished_at=event["time"],
    )


def _decode_gain(record: FinishedEvent | HoldoutRecord) -> GainEstimate | None:
    before, after = record["before"], record["after"]
    if before is None or after is None:
        return None
    return GainEstimate(before, after, record["gain_pct"], record["interval_pct"], decode_samples(record["samples"]))
