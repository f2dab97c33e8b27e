"""One ablation, from a finished campaign to a directory of evidence. The campaign's journal is only read."""

import os
import time
from pathlib import Path

from keeploop.ablation.branches import BranchBuilder
from keeploop.ablation.bundle import SourceBundle
from keeploop.ablation.components import ComponentSet
from keeploop.ablation.documents import write_documents
from keeploop.ablation.evidence import ReceiptWriter, write_json, write_result_tables
from keeploop.ablation.options import AblationOptions
from keeploop.ablation.receipts import summarize_receipts
from keeploop.ablation.records import (
    HTML_FILE_NAME,
    METADATA_FILE_NAME,
    RECEIPTS_FILE_NAME,
    RUNS_DIRECTORY_NAME,
    CampaignRecord,
    CompleteRunRecord,
    ControlsRecord,
    FailedRunRecord,
    LifecycleRecord,
    ProvenanceRecord,
    PrunedRecord,
    ResultRecord,
    SplitRecord,
    SummaryRecord,
    VariantRecord,
)
from keeploop.ablation.redaction import redact_directory
from keeploop.ablation.study import AblationStudy
from keeploop.engine.campaign import Campaign
from keeploop.errors import (
    CampaignEndedError,
    ContentUnavailableError,
    InvalidInputError,
    KeeploopError,
    UnsupportedOperationError,
    WrongPhaseError,
)
from keeploop.evaluation.checks.plausibility import PATCH_FILE_NAME
from keeploop.evaluation.checks.sensitivity import require_portable_commands
from keeploop.git.fingerprint import compute_file_sha256
from keeploop.journal.file import JOURNAL_FILE_NAME
from keeploop.measurement.worktree_workspace import remove_abandoned_worktrees
from keeploop.model.gain import GainEstimate
from keeploop.system.redaction import PROSE_KEYS
from keeploop.system.slots import load_slots

_EXPECTED_PRUNE_COMPARISON_COUNT = 2  # against the reference, then against the baseline


def prepare_study(campaign: Campaign, options: AblationOptions) -> AblationStudy:
    """Validate all that needs no measurement, create the run directory, and return the study of `campaign`."""
    slots = load_slots(options.job_count, Path(options.slots_path) if options.slots_path else None, default_count=1)
    remove_abandoned_worktrees(campaign.checkout)
    tree, final_gain = _require_best_source(campaign)
    require_portable_commands(campaign.spec, campaign.root)
    component_set = ComponentSet(campaign, tree, Path(options.components_path) if options.components_path else None)
    if options.should_split and component_set.uses_patches:
        raise InvalidInputError(
            "--split works on kept trials, not patches. Group them with `trials`, or drop --components."
        )
    run_name = f"{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}"
    run_directory = campaign.directory / RUNS_DIRECTORY_NAME / run_name
    run_directory.mkdir(parents=True)
    bundle = SourceBundle(campaign, tree, run_directory, slots)
    study = AblationStudy(bundle, component_set, final_gain, options)
    prune_comparison_count = _EXPECTED_PRUNE_COMPARISON_COUNT if options.should_prune else 0
    split_comparison_count = len(component_set.names) if options.should_split else 0
    bundle.planned_run_count = study.estimate_run_count(prune_comparison_count + split_comparison_count)
    return study


def run_ablation(study: AblationStudy, options: AblationOptions) -> ResultRecord:
    """Measure `study`, create the branches that `options` request, write the evidence, and return the result."""
    try:
        return _measure_and_write_evidence(study, options)
    finally:  # the bundle, and the logs that no receipt refers to
        redact_directory(study.bundle.run_directory, study.bundle.redactor)


def _measure_and_write_evidence(study: AblationStudy, options: AblationOptions) -> ResultRecord:
    run_directory = study.bundle.run_directory
    receipts_path, metadata_path = run_directory / RECEIPTS_FILE_NAME, run_directory / METADATA_FILE_NAME
    try:
        with study.bundle.manage_worktrees():
            study.measure_components()
            receipt_writer = ReceiptWriter(study.bundle, study.is_exact)
            receipts = receipt_writer.write_receipts(study.reference, study.variants)
            summary = summarize_receipts(run_directory, receipts_path)
            branch_builder = BranchBuilder(study, receipt_writer)
            pruned = branch_builder.create_pruned_branch(options.max_loss_pct) if options.should_prune else None
            split = branch_builder.create_split_branches() if options.should_split else None
            study.bundle.verify_worktrees()
    except KeeploopError as error:
        write_json(metadata_path, FailedRunRecord(**_build_provenance(study), status="no_claims", reason=str(error)))
        raise type(error)(f"{str(error).rstrip()}\nNo claims are made. The outputs are in {run_directory}.") from None

    result = study.bundle.redactor.redact_record(_build_result(study, summary, pruned, split), PROSE_KEYS)
    write_json(run_directory / "ablation-summary.json", summary)
    controls = ControlsRecord(
        baseline=receipt_writer.create_receipt(study.baseline), branches=branch_builder.comparisons
    )
    write_json(run_directory / "controls.json", controls)
    write_result_tables(run_directory, receipts)
    write_documents(study, result, receipts)
    lifecycle = LifecycleRecord(mode="ablation", path=RECEIPTS_FILE_NAME, sha256=compute_file_sha256(receipts_path))
    metadata = CompleteRunRecord(
        **_build_provenance(study), status="complete", optimize_lifecycle=lifecycle, result=result
    )
    write_json(metadata_path, metadata)  # last: a run without it did not complete
    return result


def _require_best_source(campaign: Campaign) -> tuple[str, GainEstimate]:
    """Return the tree of the best source, and the gain that `finish` measured on it."""
    state, name = campaign.state, campaign.spec.name
    if not campaign.spec.metric:
        raise UnsupportedOperationError(
            f"{name} has a combined score and no single metric, so a loss would have no unit. "
            "To ablate, run a campaign on the one number that matters: `campaign start`."
        )
    if state.is_aborted:
        raise CampaignEndedError(f"{name} was aborted, so it has no measured best source.")
    if not state.final_result or not state.final_result.gain:
        raise WrongPhaseError(
            f"{name} has not finished, so it has no measured best source. Run `campaign finish --name {name}` first."
        )
    tree = state.final_result.source_tree
    for object_id in (tree, state.incumbent.commit):
        if campaign.checkout.store.reader.try_command("cat-file", "-e", object_id) is None:
            raise ContentUnavailableError(
                f"The best source of {name} is unavailable: its backups or its refs under {state.ref_prefix} were "
                "deleted, and HEAD is no substitute. Restore the repository from a backup, or run a new campaign."
            )
    return tree, state.final_result.gain


def _build_result(
    study: AblationStudy, summary: SummaryRecord, pruned: PrunedRecord | None, split: list[SplitRecord] | None
) -> ResultRecord:
    bundle, component_set, gain = study.bundle, study.component_set, study.total_gain
    variants = {
        variant.name: VariantRecord(
            components=removal.members,
            trials=[trial.iteration for trial in component_set.list_trials(removal)],
            description=component_set.format_rationale(removal),
            paths=sorted(variant.files),
            problem=variant.metric_failure or variant.check_failure,
        )
        for removal, variant in study.removals
    }
    return ResultRecord(
        **summary,
        name=study.spec.name,
        branch=study.state.branch,
        unit=study.state.unit,
        exact=study.is_exact,
        rounds=None if study.is_exact else len(study.reference.runs),
        baseline=study.baseline.median_run.value,
        gain=gain.value,
        gain_interval=None if study.is_exact else [gain.lower_bound, gain.upper_bound],
        best_at_finish=study.final_gain.after,
        tolerance=study.tolerance.amount,
        variants=variants,
        unproved=study.skip_reasons,
        prunable=[removal.name for removal in study.select_prunable_removals()],
        too_noisy=study.list_inconclusive_names(),
        checkout_unchanged=bundle.is_checkout_unchanged(),
        run_dir=str(bundle.run_directory),
        html=str(bundle.run_directory / HTML_FILE_NAME),
        pruned=pruned,
        split=split,
    )


def _build_provenance(study: AblationStudy) -> ProvenanceRecord:
    """Identify the campaign and the source of this run, with the current hashes of the campaign's evidence."""
    bundle, directory = study.bundle, study.bundle.campaign.directory
    evidence_paths = [
        directory / JOURNAL_FILE_NAME,
        *directory.glob(f"trials/*/{PATCH_FILE_NAME}"),
        *directory.glob("finish/*/*"),
    ]
    hashes = {path.relative_to(directory).as_posix(): compute_file_sha256(path) for path in sorted(evidence_paths)}
    return ProvenanceRecord(
        campaign=CampaignRecord(
            name=study.spec.name, id=study.state.campaign_id, best=study.final_gain.after, evidence=hashes
        ),
        head=study.state.incumbent.commit,
        tree=bundle.tree,
        frozen_source=bundle.digest if bundle.inventory else None,
        frozen_config=bundle.config_digest,
        worktrees=[str(root) for root in bundle.worktree_roots],
        time=time.time(),
    )
