"""Converts queued candidates and their updates to and from events."""

from keeploop.journal.codec import decode_edit, decode_samples, encode_edit, encode_samples
from keeploop.model.candidate import CandidateOutcome, CandidateUpdate, QueuedCandidate
from keeploop.model.events.batch import CandidateRecord, CandidateUpdatedEvent, CandidateUpdateRecord
from keeploop.model.trial import SnapshotRef


def encode_candidate(candidate: QueuedCandidate) -> CandidateRecord:
    """Return the record with which `candidate` enters the queue."""
    return CandidateRecord(
        number=candidate.number,
        description=candidate.description,
        edit=encode_edit(candidate.edit),
        generation=candidate.generation,
        pin=candidate.snapshot.ref,
        commit=candidate.snapshot.commit,
    )


def decode_candidate(record: CandidateRecord) -> QueuedCandidate:
    """Return the newly queued candidate that `record` holds."""
    return QueuedCandidate(
        number=record["number"],
        description=record["description"],
        edit=decode_edit(record["edit"]),
        snapshot=SnapshotRef(record["pin"], record["commit"]),
        generation=record["generation"],
        samples={},
    )


def encode_candidate_update(candidate_number: int, update: CandidateUpdate) -> CandidateUpdatedEvent:
    """Return the event that applies `update` to the candidate `candidate_number`."""
    record = CandidateUpdateRecord(outcome=update.outcome)
    if update.detail is not None:
        record["detail"] = update.detail
    if update.gain is not None:
        record["gain"] = update.gain
        record["gain_pct"] = update.gain_pct
    if update.samples is not None:
        record["samples"] = encode_samples(update.samples)
    if update.slot_name is not None:
        record["slot"] = update.slot_name
    if update.log_directory is not None:
        record["logs"] = update.log_directory
    return CandidateUpdatedEvent(event="screened", number=candidate_number, found=record)


def decode_updated_candidate(candidate: QueuedCandidate, record: CandidateUpdateRecord) -> QueuedCandidate:
    """Return `candidate` with the fields that `record` holds replaced."""
    return candidate._replace(
        outcome=CandidateOutcome(record["outcome"]),
        detail=record.get("detail", candidate.detail),
        gain=record.get("gain", candidate.gain),
        gain_pct=record.get("gain_pct", candidate.gain_pct),
        samples=decode_samples(record["samples"]) if "samples" in record else candidate.samples,
        slot_name=record.get("slot", candidate.slot_name),
        log_directory=record.get("logs", candidate.log_directory),
    )
