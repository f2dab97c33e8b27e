"""Writes the measurements as receipts, and the tables that are derived from them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from keeploop.ablation.bundle import SourceBundle
from keeploop.ablation.receipts import parse_retained_metric
from keeploop.ablation.records import (
    METRIC_DIRECTIONS,
    RECEIPTS_FILE_NAME,
    SIGNS,
    Decision,
    FileReference,
    LedgerRecord,
    ReadingRecord,
    Receipt,
    ReceiptsHeader,
    ReceiptsRecord,
    SamplesRecord,
)
from keeploop.ablation.redaction import redact_file
from keeploop.ablation.variants import MeasuredVariant
from keeploop.errors import OutputParseError
from keeploop.git.commits import write_tree
from keeploop.git.fingerprint import compute_file_sha256, hash_inventory
from keeploop.measurement.runner import Measurement
from keeploop.stats.losses import compute_loss, estimate_loss
from keeploop.system.files import write_text_atomically
from keeploop.system.processes import ProcessResult
from keeploop.system.tsv import append_rows

RESULT_COLUMNS = ["Iteration", "Baseline", "After", "Delta", "Guard", "Decision"]


class ResultRow(NamedTuple):
    """One variant in the result table, in the order of `RESULT_COLUMNS`."""

    name: str
    reference_value: float | None
    value: float | None
    loss: float | None
    guard_status: str
    decision: Decision


def write_json(path: Path, record: object) -> None:
    """Write `record` to `path` as indented JSON."""
    write_text_atomically(path, json.dumps(record, indent=2) + "\n")


class ReceiptWriter:
    """Creates the receipts of variants of `bundle`, and the files that they refer to."""

    def __init__(self, bundle: SourceBundle, is_exact: bool) -> None:
        self._bundle = bundle
        self._is_exact = is_exact
        spec = bundle.campaign.spec
        assert spec.metric
        self._header = ReceiptsHeader(
            schema_version=1,
            measurement_basis="worktree",
            metric_direction=METRIC_DIRECTIONS[spec.direction],
            frozen_source=bundle.digest,
            frozen_config=bundle.config_digest,
            config=self._create_file_reference(bundle.config_path),
        )
        if spec.metric.key:
            self._header["metric_key"] = spec.metric.key
        if unit := bundle.campaign.state.baseline.command_units.get(spec.metric.name) or spec.unit:
            self._header["metric_unit"] = unit

    def write_receipts(self, reference: MeasuredVariant, variants: list[MeasuredVariant]) -> ReceiptsRecord:
        """Write the receipts file for `reference` and `variants`, and return its content."""
        receipts = ReceiptsRecord(
            **self._header,
            reference=self.create_receipt(reference),
            variants=[self.create_receipt(variant, reference) for variant in variants],
        )
        write_json(self._bundle.run_directory / RECEIPTS_FILE_NAME, self._bundle.redactor.redact_record(receipts))
        return receipts

    def create_receipt(self, variant: MeasuredVariant, reference: MeasuredVariant | None = None) -> Receipt:
        """Return the receipt of `variant`. It states the median run, or with a noisy `reference` the typical round."""
        reference_value = None
        if variant.metric_failure:
            metric_process = variant.failed_process
            reading = ReadingRecord(metric=None, metric_output=self._create_stdout_reference(metric_process))
        else:
            run = variant.median_run
            if reference and not self._is_exact:
                index = estimate_loss(self._bundle.campaign.spec.sign, reference.values, variant.values).round_index
                run, reference_value = variant.runs[index], reference.values[index]
            metric_process, reading = run.process, self._create_reading(run)

        source_digest = hash_inventory(variant.inventory)
        receipt = Receipt(
            name=variant.name,
            cwd=str(variant.working_directory),
            source_before=source_digest,
            source_after=source_digest,
            frozen_config=self._bundle.config_digest,
            patch=self._write_patch(variant),
            metric=reading["metric"],
            metric_output=reading["metric_output"],
            metric_exit_code=_derive_exit_code(metric_process, variant.metric_failure),
            guard_exit_code=_derive_exit_code(variant.guard_process, variant.check_failure),
            guard_output=self._create_stdout_reference(variant.guard_process),
        )
        if "raw_output" in reading:
            receipt["raw_output"] = reading["raw_output"]
        if reference_value is not None:
            receipt["against"] = reference_value
        if not (self._is_exact or variant.metric_failure):
            receipt["samples"] = self._write_samples(variant.runs)
        if metric_process:
            receipt["metric_stderr"] = self._create_file_reference(metric_process.stderr_path)
            if metric_process.exit_code != receipt["metric_exit_code"]:
                receipt["metric_raw_exit_code"] = metric_process.exit_code
            if variant.metric_failure:
                receipt["metric_problem"] = variant.metric_failure
        if guard_process := variant.guard_process:
            receipt["guard_stderr"] = self._create_file_reference(guard_process.stderr_path)
            if guard_process.exit_code != receipt["guard_exit_code"]:
                receipt["guard_raw_exit_code"] = guard_process.exit_code
            if variant.check_failure:
                receipt["guard_problem"] = variant.check_failure
        return receipt

    def _create_reading(self, run: Measurement) -> ReadingRecord:
        """Refer to the output that holds the value of `run`. A wall time or a number on stderr gets a new file."""
        raw_output_path = run.process.stdout_path
        output_path = (run.extract_process or run.process).stdout_path
        if not self._contains_value(output_path, run.value):
            output_path, key = raw_output_path.with_suffix(".value"), self._header.get("metric_key")
            write_text_atomically(output_path, json.dumps({key: run.value} if key else run.value) + "\n")
        reading = ReadingRecord(metric=run.value, metric_output=self._create_file_reference(output_path))
        if output_path != raw_output_path:
            reading["raw_output"] = self._create_file_reference(raw_output_path)
        return reading

    def _contains_value(self, output_path: Path, value: float) -> bool:
        redact_file(output_path, self._bundle.redactor)
        with suppress(OutputParseError):
            return parse_retained_metric(output_path, self._header) == value
        return False

    def _write_samples(self, runs: list[Measurement]) -> FileReference:
        path = runs[0].process.stdout_path.with_suffix(".samples.json")
        write_json(path, SamplesRecord(samples=[self._create_reading(run) for run in runs]))
        return self._create_file_reference(path)

    def _write_patch(self, variant: MeasuredVariant) -> FileReference:
        campaign, best_tree = self._bundle.campaign, self._bundle.tree
        private_paths = self._bundle.find_private_paths(variant.files)
        public_files = {path: entry for path, entry in variant.files.items() if path not in private_paths}
        variant_tree = write_tree(campaign.checkout.store, best_tree, public_files, campaign.directory)
        path = self._bundle.run_directory / "patches" / f"{variant.label}-{variant_tree[:8]}.patch"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(campaign.checkout.store.read_patch(best_tree, variant_tree).content)
        return self._create_file_reference(path)

    def _create_stdout_reference(self, process: ProcessResult | None) -> FileReference:
        if process:
            return self._create_file_reference(process.stdout_path)
        empty_path = self._bundle.output_directory / "not-run"  # there is no guard, or the build before it failed
        empty_path.touch()
        return self._create_file_reference(empty_path)

    def _create_file_reference(self, path: Path) -> FileReference:
        redact_file(path, self._bundle.redactor)
        relative_path = path.relative_to(self._bundle.run_directory).as_posix()
        return FileReference(path=relative_path, sha256=compute_file_sha256(path))


def build_result_rows(receipts: ReceiptsRecord) -> list[ResultRow]:
    """Return one row for each variant, in the order of `receipts`."""
    sign, rows = SIGNS[receipts["metric_direction"]], []
    for variant in receipts["variants"]:
        value, reference_value = variant["metric"], variant.get("against", receipts["reference"]["metric"])
        has_guard_passed = variant["guard_exit_code"] == 0
        if value is None or reference_value is None:
            loss, decision = None, Decision.FAILED
        else:
            loss = compute_loss(sign, reference_value, value)
            decision = Decision.RANKED if has_guard_passed else Decision.EXCLUDED
        guard_status = "pass" if has_guard_passed else "fail"
        rows.append(ResultRow(variant["name"], reference_value, value, loss, guard_status, decision))
    return rows


def write_result_tables(run_directory: Path, receipts: ReceiptsRecord) -> None:
    """Write `results.tsv` and the read-only `experiments.jsonl` for `receipts` to `run_directory`."""
    rows = build_result_rows(receipts)
    tsv_rows = [
        {column: "-" if cell is None else str(cell) for column, cell in zip(RESULT_COLUMNS, row, strict=True)}
        for row in rows
    ]
    append_rows(run_directory / "results.tsv", RESULT_COLUMNS, tsv_rows)
    ledger_path = run_directory / "experiments.jsonl"
    receipts_digest = compute_file_sha256(run_directory / RECEIPTS_FILE_NAME)
    with ledger_path.open("x", encoding="utf-8") as ledger:
        for row in rows:
            record = LedgerRecord(
                name=row.name,
                iteration=row.name,
                baseline=row.reference_value,
                after=row.value,
                delta=row.loss,
                guard=row.guard_status,
                decision=row.decision,
                input_sha256=receipts_digest,
            )
            ledger.write(json.dumps(record) + "\n")
    ledger_path.chmod(0o444)


def _derive_exit_code(process: ProcessResult | None, failure: str) -> int:
    """Return 0 if the command passed by the campaign's rules, which the process's own exit code need not show."""
    if not failure:
        return 0
    return process.exit_code if process and process.exit_code else 1
