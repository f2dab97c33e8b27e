"""Converts the workflow's values to and from the records in `records.py`. No other module reads their keys."""

from dataclasses import replace
from typing import cast

from keeploop.journal.codec import decode_samples, encode_samples
from keeploop.model.baseline import Baseline
from keeploop.model.events.judging import PacketJudgedEvent, PacketPostedEvent
from keeploop.model.events.records import SamplesRecord
from keeploop.model.final_result import FinalResult
from keeploop.model.samples import Samples, Side
from keeploop.model.spec import CampaignSpec
from keeploop.model.state import StopReason
from keeploop.model.trial import Verdict
from keeploop.workflows.profiles.axes import Axis, AxisKind, MeanType, Reading, Readings
from keeploop.workflows.profiles.model import (
    EditMode,
    ItemScores,
    JudgeDepth,
    Judgment,
    ProfileOptions,
    ReadingPair,
    ScoringConfig,
    TrialMeasurement,
)
from keeploop.workflows.profiles.records import (
    AxisRecord,
    BaselineDataRecord,
    FinalDataRecord,
    ItemScoresRecord,
    JudgmentRecord,
    MeasurementNotesRecord,
    OptionsRecord,
    PacketFactsRecord,
    ReadingPairRecord,
    ReadingRecord,
    ReadingsRecord,
    ScoringRecord,
    TrialDataRecord,
)

# Options


def encode_scoring(scoring: ScoringConfig) -> ScoringRecord:
    """Return the record of `scoring`."""
    return ScoringRecord(
        method=scoring.initial_mean,
        phaseTransitionMethod=scoring.late_mean,
        phaseTransitionPct=scoring.transition_fraction,
        phaseTransitionScoreThreshold=scoring.transition_score,
    )


def decode_scoring(record: ScoringRecord) -> ScoringConfig:
    """Return the settings that `record` holds."""
    return ScoringConfig(
        initial_mean=MeanType(record["method"]),
        late_mean=MeanType(record["phaseTransitionMethod"]),
        transition_fraction=record["phaseTransitionPct"],
        transition_score=record["phaseTransitionScoreThreshold"],
    )


def encode_options(options: ProfileOptions) -> OptionsRecord:
    """Return the record of `options`."""
    return OptionsRecord(
        edits=options.edit_mode,
        scoring=encode_scoring(options.scoring),
        time_box=options.time_box_seconds,
        profile=options.profile_name,
        scope=options.scope,
        languages=options.file_counts_by_language,
        changes=options.axis_adjustments,
        axes=[_encode_axis(axis) for axis in options.axes],
        judge=options.allows_judge,
        token_budget=options.token_budget,
    )


def decode_options(spec: CampaignSpec) -> ProfileOptions:
    """Return the workflow's options in `spec`."""
    record = cast(OptionsRecord, spec.workflow_options)
    return ProfileOptions(
        profile_name=record["profile"],
        edit_mode=EditMode(record["edits"]),
        scope=record["scope"],
        file_counts_by_language=record["languages"],
        axes=[_decode_axis(axis) for axis in record["axes"]],
        axis_adjustments=record["changes"],
        scoring=decode_scoring(record["scoring"]),
        time_box_seconds=record["time_box"],
        allows_judge=record["judge"],
        token_budget=record["token_budget"],
    )


# Baseline


def encode_baseline_data(axes: list[Axis], readings: Readings, axis_adjustments: list[str]) -> BaselineDataRecord:
    """Return the record that `BaselineData` reads."""
    return BaselineDataRecord(
        axes=[_encode_axis(axis) for axis in axes], readings=_encode_readings(readings), changes=axis_adjustments
    )


class BaselineData:
    """The workflow's part of `baseline`, decoded on access."""

    def __init__(self, baseline: Baseline) -> None:
        self._record = cast(BaselineDataRecord, baseline.workflow_data)

    @property
    def axes(self) -> list[Axis]:
        """The calibrated axes."""
        return [_decode_axis(axis) for axis in self._record["axes"]]

    @property
    def readings(self) -> Readings:
        """The readings of the unedited code."""
        return _decode_readings(self._record["readings"])

    @property
    def axis_adjustments(self) -> list[str]:
        """How the axes differ from the profile's, and why."""
        return self._record["changes"]


# Trials


def encode_trial_data(measurement: TrialMeasurement, mean_type: MeanType, volatility: float | None) -> TrialDataRecord:
    """Return the record of a trial that was scored without a judge."""
    return TrialDataRecord(
        incumbent=_encode_readings(measurement.readings.incumbent),
        candidate=_encode_readings(measurement.readings.candidate),
        samples=_encode_axis_samples(measurement.samples_by_axis),
        method=mean_type,
        eval=JudgeDepth.SKIP,
        volatility=volatility,
    )


def attach_judgment(verdict: Verdict, answer: PacketJudgedEvent) -> Verdict:
    """Return `verdict` with the scores and the depth of `answer` in its workflow data."""
    record = TrialDataRecord(eval=decode_judge_depth(answer), judged=cast(JudgmentRecord, answer["cases"][0]))
    return replace(verdict, workflow_data={**verdict.workflow_data, **record})


def attach_stop_reason(verdict: Verdict, reason: StopReason) -> Verdict:
    """Return `verdict`, marked as stopping the campaign for `reason`."""
    return replace(verdict, workflow_data={**verdict.workflow_data, **TrialDataRecord(stop=reason)})


class TrialData:
    """The workflow's part of `verdict`, decoded on access. A property is None if the trial did not get that far."""

    def __init__(self, verdict: Verdict) -> None:
        self._record = cast(TrialDataRecord, verdict.workflow_data)

    def get_readings(self, side: Side) -> Readings | None:
        """Return the readings of `side`."""
        record = self._record.get("candidate") if side is Side.CANDIDATE else self._record.get("incumbent")
        return None if record is None else _decode_readings(record)

    @property
    def readings(self) -> ReadingPair | None:
        """The readings of both sides."""
        incumbent, candidate = self.get_readings(Side.INCUMBENT), self.get_readings(Side.CANDIDATE)
        return ReadingPair(incumbent, candidate) if incumbent and candidate else None

    @property
    def samples_by_axis(self) -> dict[str, Samples]:
        """The samples of the axes that were compared in pairs."""
        return _decode_axis_samples(self._record.get("samples", {}))

    @property
    def mean_type(self) -> MeanType | None:
        """The mean that decided the trial."""
        return MeanType(self._record["method"]) if "method" in self._record else None

    @property
    def judge_depth(self) -> JudgeDepth | None:
        """How many dimensions a judge scored."""
        return JudgeDepth(self._record["eval"]) if "eval" in self._record else None

    @property
    def volatility(self) -> float | None:
        """The standard deviation of the deltas that preceded the trial."""
        return self._record.get("volatility")

    @property
    def judgment(self) -> Judgment | None:
        """The last judge's answer."""
        return _decode_judgment_record(self._record["judged"]) if "judged" in self._record else None

    @property
    def stop_reason(self) -> StopReason | None:
        """Why the trial stops the campaign."""
        return StopReason(self._record["stop"]) if "stop" in self._record else None


# Packets


def encode_packet_facts(
    dimensions: list[str], depth: JudgeDepth, measurement: TrialMeasurement | None
) -> PacketFactsRecord:
    """Return the facts of a packet that asks for `dimensions`. A trial's packet carries its `measurement`."""
    record = PacketFactsRecord(asked=dimensions, depth=depth)
    if measurement:
        record["notes"] = MeasurementNotesRecord(
            flags=measurement.flags,
            samples=_encode_axis_samples(measurement.samples_by_axis),
            unproven=list(measurement.unproven_axes.items()),
        )
        record["runs"] = measurement.run_count
        record["incumbent"] = _encode_readings(measurement.readings.incumbent)
        record["candidate"] = _encode_readings(measurement.readings.candidate)
    return record


def decode_requested_dimensions(packet: PacketPostedEvent) -> list[str]:
    """Return the names of the dimensions that `packet` asks for."""
    return cast(PacketFactsRecord, packet["facts"])["asked"]


def decode_judge_depth(answer: PacketJudgedEvent) -> JudgeDepth:
    """Return the depth of the packet that `answer` answers."""
    return JudgeDepth(cast(PacketFactsRecord, answer["facts"])["depth"])


def decode_trial_measurement(answer: PacketJudgedEvent) -> TrialMeasurement:
    """Return the measurement that was recorded with the trial's packet that `answer` answers."""
    record = cast(PacketFactsRecord, answer["facts"])
    return TrialMeasurement(
        readings=ReadingPair(_decode_readings(record["incumbent"]), _decode_readings(record["candidate"])),
        flags=record["notes"]["flags"],
        samples_by_axis=_decode_axis_samples(record["notes"]["samples"]),
        unproven_axes=dict(record["notes"]["unproven"]),
        run_count=record["runs"],
    )


def decode_judgment(answer: PacketJudgedEvent) -> Judgment:
    """Return the scores in `answer`, whose packet has one case."""
    return _decode_judgment_record(cast(JudgmentRecord, answer["cases"][0]))


# Final result


def encode_final_data(readings: ReadingPair, samples_by_axis: dict[str, Samples]) -> FinalDataRecord:
    """Return the record that `FinalData` reads."""
    return FinalDataRecord(
        readings=ReadingPairRecord(
            incumbent=_encode_readings(readings.incumbent), candidate=_encode_readings(readings.candidate)
        ),
        axis_samples=_encode_axis_samples(samples_by_axis),
    )


class FinalData:
    """The workflow's part of `result`, decoded on access. It is empty unless `finish` has measured a gain."""

    def __init__(self, result: FinalResult | None) -> None:
        workflow_data = result.workflow_data if result else None
        self._record = cast(FinalDataRecord, workflow_data or {})

    @property
    def readings(self) -> ReadingPair | None:
        """The fresh readings of the baseline (the incumbent) and of the best code (the candidate)."""
        if record := self._record.get("readings"):
            return ReadingPair(_decode_readings(record["incumbent"]), _decode_readings(record["candidate"]))
        return None

    @property
    def samples_by_axis(self) -> dict[str, Samples]:
        """The fresh samples of the noisy axes."""
        return _decode_axis_samples(self._record.get("axis_samples", {}))


def _encode_axis(axis: Axis) -> AxisRecord:
    return AxisRecord(
        name=axis.name,
        reads=axis.kind,
        weight=axis.weight,
        command=axis.command,
        essential=axis.is_essential,
        dimensions=axis.dimensions,
        scale=axis.scale,
        unpassed=axis.failing_tests,
        samples=axis.samples,
        seconds=axis.run_seconds,
    )


def _decode_axis(record: AxisRecord) -> Axis:
    return Axis(
        name=record["name"],
        kind=AxisKind(record["reads"]),
        weight=record["weight"],
        command=record["command"],
        is_essential=record["essential"],
        dimensions=record["dimensions"],
        scale=record["scale"],
        failing_tests=record["unpassed"],
        samples=record["samples"],
        run_seconds=record["seconds"],
    )


def _encode_readings(readings: Readings) -> ReadingsRecord:
    return {
        name: ReadingRecord(
            value=reading.value,
            problem=reading.problem,
            summary=reading.summary,
            listing=reading.listing_path,
            blind=reading.parse_error_count,
            parts=reading.dimension_scores,
        )
        for name, reading in readings.items()
    }


def _decode_readings(records: ReadingsRecord) -> Readings:
    return {
        name: Reading(
            value=record["value"],
            problem=record["problem"],
            summary=record["summary"],
            listing_path=record["listing"],
            parse_error_count=record["blind"],
            dimension_scores=record["parts"],
        )
        for name, record in records.items()
    }


def _encode_axis_samples(samples_by_axis: dict[str, Samples]) -> dict[str, SamplesRecord]:
    return {name: encode_samples(samples) for name, samples in samples_by_axis.items()}


def _decode_axis_samples(records: dict[str, SamplesRecord]) -> dict[str, Samples]:
    return {name: decode_samples(record) for name, record in records.items()}


def _decode_judgment_record(record: JudgmentRecord) -> Judgment:
    return Judgment(_decode_item_scores(record["incumbent"]), _decode_item_scores(record["candidate"]))


def _decode_item_scores(record: ItemScoresRecord) -> ItemScores:
    return ItemScores(record["scores"], record.get("why"))
