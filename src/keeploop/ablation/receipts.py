"""Validates an ablation's receipts, which another tool may have written, and ranks its variants.

This shows that the numbers are those of the retained outputs. It cannot show that the commands were really run.
"""

import json
import math
from pathlib import Path
from statistics import median_low
from typing import NoReturn

from keeploop.ablation.errors import InvalidReceiptError
from keeploop.ablation.records import (
    METRIC_DIRECTIONS,
    SIGNS,
    FileReference,
    RankedRecord,
    ReadingRecord,
    Receipt,
    ReceiptsHeader,
    ReceiptsRecord,
    ReferenceRecord,
    SamplesRecord,
    SummaryRecord,
)
from keeploop.ablation.snapshot import load_snapshot_config
from keeploop.errors import OutputParseError, PathNotFoundError
from keeploop.git.fingerprint import compute_file_sha256
from keeploop.parsers.metric import MAX_OUTPUT_BYTES, parse_metric
from keeploop.stats.losses import LossEstimate, estimate_loss
from keeploop.system.processes import read_file_tail
from keeploop.system.schemas import load_validated_file


def summarize_receipts(run_directory: Path, receipts_path: Path) -> SummaryRecord:
    """Validate `receipts_path` against the outputs in `run_directory`, and rank its variants by loss.

    Raises:
        InvalidReceiptError: With the name of the first inconsistent field.
    """
    if not run_directory.is_dir():
        raise PathNotFoundError(f"--run-dir {run_directory} is not a directory. Give that of the retained outputs.")
    receipts = load_validated_file(receipts_path, "ablation-input", ReceiptsRecord)
    validator = _ReceiptValidator(run_directory.resolve(), receipts_path, receipts)
    validator.validate_config()
    reference = receipts["reference"]
    reference_values = validator.validate_reference(reference)
    assert reference["metric"] is not None
    summary = SummaryRecord(
        metric_direction=receipts["metric_direction"],
        reference=ReferenceRecord(name=reference["name"], metric=reference["metric"]),
        ranked=[],
        excluded=[],
        failed=[],
    )
    for index, variant in enumerate(receipts["variants"]):
        loss = validator.validate_variant(variant, f"variants[{index}]", reference_values)
        if loss is None:
            summary["failed"].append(variant["name"])
        elif variant["guard_exit_code"]:
            summary["excluded"].append(variant["name"])
        else:
            row = RankedRecord(name=variant["name"], metric=variant["metric"], loss=loss.value)
            if len(reference_values) > 1:
                row["against"] = variant["against"]
                row["interval"] = [loss.lower_bound, loss.upper_bound]
            summary["ranked"].append(row)
    summary["ranked"].sort(key=lambda row: -row["loss"])
    return summary


def parse_retained_metric(output_path: Path, header: ReceiptsHeader) -> float:
    """Return the metric in `output_path`, parsed as a campaign parses it with the key and unit of `header`."""
    text = read_file_tail(output_path, MAX_OUTPUT_BYTES)
    return parse_metric(text, "", header.get("metric_key"), header.get("metric_unit", "")).value


class _ReceiptValidator:
    """Checks the parts of `receipts`. A `location` is the JSON path of a part, for error messages."""

    def __init__(self, run_directory: Path, receipts_path: Path, receipts: ReceiptsRecord) -> None:
        self._run_directory = run_directory
        self._receipts_path = receipts_path
        self._receipts = receipts
        self._seen_names: set[str] = set()

    def validate_config(self) -> None:
        """Check the retained configuration, if there is one, against its digest and the metric's direction."""
        receipts = self._receipts
        if "config" not in receipts:
            return
        config_path = self._resolve_file(receipts["config"], "config")
        self._require_same_digest(receipts["frozen_config"], "frozen_config", receipts["config"]["sha256"], "config")
        direction = load_snapshot_config(config_path).get("direction")
        if METRIC_DIRECTIONS.get(str(direction)) not in (None, receipts["metric_direction"]):
            self._reject_field("metric_direction", f"contradicts the frozen configuration's direction, {direction}")

    def validate_reference(self, receipt: Receipt) -> list[float]:
        """Check the reference's `receipt`, and return its values."""
        exit_codes = {"metric_exit_code": receipt["metric_exit_code"], "guard_exit_code": receipt["guard_exit_code"]}
        for key, exit_code in exit_codes.items():
            if exit_code:
                self._reject_field(f"reference.{key}", f"is {exit_code}, and a reference that fails supports no claim")
        frozen_source = self._receipts["frozen_source"]
        self._require_same_digest(receipt["source_before"], "reference.source_before", frozen_source, "frozen_source")
        values = self._validate_measurement(receipt, "reference")
        self._require_value(receipt["metric"], "reference.metric", median_low(values), "the median of its samples is")
        return values

    def validate_variant(self, receipt: Receipt, location: str, reference_values: list[float]) -> LossEstimate | None:
        """Check a variant's `receipt`, and return its loss, or None if its metric failed."""
        values = self._validate_measurement(receipt, location)
        if not values:
            return None
        if len(values) != len(reference_values):
            problem = f"holds {len(values)} runs, which cannot pair with the reference's {len(reference_values)}"
            self._reject_field(f"{location}.samples", problem)
        loss = estimate_loss(SIGNS[self._receipts["metric_direction"]], reference_values, values)
        if len(values) > 1:
            value, reference_value = values[loss.round_index], reference_values[loss.round_index]
            in_round = f"in round {loss.round_index + 1}, the typical one,"
            self._require_value(receipt["metric"], f"{location}.metric", value, f"{in_round} it measured")
            self._require_value(
                receipt.get("against"), f"{location}.against", reference_value, f"{in_round} the reference measured"
            )
        return loss

    def _validate_measurement(self, receipt: Receipt, location: str) -> list[float]:
        """Return the samples of `receipt`, or its single value. Empty if the metric failed."""
        if receipt["name"] in self._seen_names:
            self._reject_field(f"{location}.name", f"is a duplicate: {json.dumps(receipt['name'])} must be unique")
        self._seen_names.add(receipt["name"])
        self._require_same_digest(
            receipt["source_after"], f"{location}.source_after", receipt["source_before"], f"{location}.source_before"
        )
        self._require_same_digest(
            receipt["frozen_config"], f"{location}.frozen_config", self._receipts["frozen_config"], "frozen_config"
        )
        for key in ("metric_output", "metric_stderr", "raw_output", "guard_output", "guard_stderr", "patch"):
            if key in receipt:
                self._resolve_file(receipt[key], f"{location}.{key}")
        if receipt["metric_exit_code"]:
            return []
        value = self._validate_reading(receipt, location)
        if "samples" not in receipt:
            return [value]
        samples_path = self._resolve_file(receipt["samples"], f"{location}.samples")
        samples = load_validated_file(samples_path, "ablation-samples", SamplesRecord)["samples"]
        return [self._validate_reading(sample, f"{location}.samples[{index}]") for index, sample in enumerate(samples)]

    def _validate_reading(self, reading: ReadingRecord, location: str) -> float:
        """Return the value in the output of `reading`, which must be the value that it states."""
        output_path = self._resolve_file(reading["metric_output"], f"{location}.metric_output")
        try:
            value = parse_retained_metric(output_path, self._receipts)
        except OutputParseError as error:
            self._reject_field(f"{location}.metric_output", f"holds no metric: {str(error).rstrip('.')}")
        self._require_value(reading["metric"], f"{location}.metric", value, "its metric_output holds")
        return value

    def _resolve_file(self, reference: FileReference, location: str) -> Path:
        """Return the file that `reference` names, which must be inside the run directory and have that hash."""
        try:
            path = (self._run_directory / reference["path"]).resolve(strict=True)
        except OSError, RuntimeError, ValueError:  # missing, a symlink loop, or not a valid path
            self._reject_field(f"{location}.path", f"names no file in {self._run_directory}")
        if Path(reference["path"]).is_absolute() or not path.is_relative_to(self._run_directory):
            self._reject_field(f"{location}.path", f"must be relative and inside --run-dir, but resolves to {path}")
        if not path.is_file():
            self._reject_field(f"{location}.path", "is not a regular file")
        if compute_file_sha256(path) != reference["sha256"].lower():
            self._reject_field(f"{location}.sha256", f"is not the hash of `{location}.path`, {reference['path']}")
        return path

    def _require_value(self, actual: float | None, location: str, expected: float, expected_origin: str) -> None:
        if actual is None or not math.isclose(actual, expected, rel_tol=1e-15):
            self._reject_field(location, f"is {json.dumps(actual)}, but {expected_origin} {expected}")

    def _require_same_digest(self, digest: str, location: str, other_digest: str, other_location: str) -> None:
        if digest.lower() != other_digest.lower():
            self._reject_field(location, f"differs from `{other_location}`")

    def _reject_field(self, location: str, problem: str) -> NoReturn:
        raise InvalidReceiptError(
            f"{self._receipts_path}: `{location}` {problem}. Nothing is ranked. Correct it, or measure again."
        )
