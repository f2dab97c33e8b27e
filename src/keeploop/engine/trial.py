"""One iteration: take the edit, check it, measure it, then keep it or roll it back."""

import time
from dataclasses import replace

from keeploop.checkout.checkout import Changes
from keeploop.engine.campaign import Campaign, get_host_session_id
from keeploop.engine.generated_files import (
    collect_trial_outputs,
    find_edited_ignored_files,
    reject_ignored_edit,
    restore_ignored_edit,
)
from keeploop.engine.preconditions import (
    reject_duplicate_edit,
    require_incumbent_head,
    validate_description,
    validate_trial_preconditions,
)
from keeploop.engine.recovery import recover_campaign
from keeploop.engine.stopping import record_stop_if_due
from keeploop.engine.transaction import commit_transaction
from keeploop.engine.verdict import record_verdict
from keeploop.errors import (
    CommandFailedError,
    IncumbentFailedError,
    InvalidInputError,
    LockFileUpdatedError,
    MeasurementInvalidatedError,
    NoEditError,
    PendingEditError,
    WrongPhaseError,
)
from keeploop.evaluation.checks.pipeline import CheckStage, collect_flags, run_checks, select_checks
from keeploop.evaluation.checks.plausibility import PATCH_FILE_NAME
from keeploop.evaluation.context import EvaluationContext
from keeploop.evaluation.evaluator import PendingJudgment
from keeploop.formatting import format_truncated_list
from keeploop.journal.codec import encode_attempt
from keeploop.measurement.checkout_workspace import CheckoutWorkspace
from keeploop.measurement.workspace import Variant
from keeploop.model.edit import Edit, get_entries_after, get_entries_before
from keeploop.model.events.trials import AwaitingJudgeEvent
from keeploop.model.intent import build_rollback_intent
from keeploop.model.samples import Side
from keeploop.model.trial import Attempt, LineCounts, Trial, Verdict, get_failure_status

type TrialContext = EvaluationContext[CheckoutWorkspace]


def run_trial(campaign: Campaign, description: str, simplify: bool = False, is_retry: bool = False) -> Trial | None:
    """Evaluate the edit in the working tree, and commit it or roll it back.

    Args:
        simplify: Keep an edit that removes lines if it is shown to be no worse.
        is_retry: Allow an edit that was tried before.

    Returns:
        The recorded trial, or None if it waits for a judge.
    """
    description = campaign.journal.redactor.redact_text(validate_description(description, "HYPOTHESIS"))
    changes = validate_trial_preconditions(campaign)
    if not changes.all:  # so no build of an edit has changed the ignored files
        changes = changes._replace(protected=changes.ignored, ignored={})
    if not changes.all:
        targets = format_truncated_list(campaign.spec.targets)
        raise NoEditError(f"There is no edit to try, and no budget was spent. Edit {targets} first.")
    edit = campaign.checkout.store_changes(changes.pending)
    if not (is_retry or changes.protected or changes.outside or changes.ignored):
        reject_duplicate_edit(campaign, edit, simplify)

    snapshot_ref = campaign.checkout.generate_snapshot_ref(f"trial-{len(campaign.state.trials) + 1}")
    context = build_trial_context(campaign, edit, snapshot_ref, changes)
    # Before the attempt is recorded, because a workflow's check may raise instead, at no cost in budget.
    violation = run_stage_checks(campaign, context, CheckStage.BEFORE_MEASUREMENT)
    attempt = _begin_attempt(campaign, context, description, snapshot_ref, simplify)
    if violation is None:
        context.workspace.watch_lock_files()
        try:
            return _decide_attempt(campaign, context, attempt)
        except LockFileUpdatedError:
            if campaign.state.stop:
                raise
            _reapply_voided_edit(campaign, edit)
            return run_trial(campaign, description, simplify, is_retry)
    if edit:
        hint = campaign.checkout.format_restore_hint(attempt.snapshot)
        violation = replace(violation, detail=f"{violation.detail} {hint}")
    unresolved_paths = [path for path in changes.all if path not in edit]
    return record_verdict(campaign, attempt, violation, run_count=0, unresolved_paths=unresolved_paths)


def resume_judged_trial(campaign: Campaign) -> Trial | None:
    """Continue the trial that waits for a judge. The evaluator decides again, with the answers recorded since."""
    attempt = campaign.state.attempt
    if not attempt:
        raise WrongPhaseError("No trial is waiting for a judge. `campaign status` says what is next.")
    require_incumbent_head(campaign)
    if changed_paths := campaign.checkout.detect_changes().all:
        listing = format_truncated_list(changed_paths)
        raise PendingEditError(f"{listing} changed while the trial waited. Run `campaign restore` on them first.")
    campaign.journal.append_event(encode_attempt(attempt), build_rollback_intent(attempt.edit))
    return _decide_attempt(campaign, build_trial_context(campaign, attempt.edit, attempt.snapshot.ref), attempt)


def build_trial_context(
    campaign: Campaign, edit: Edit, snapshot_ref: str, changes: Changes | None = None
) -> TrialContext:
    """Return the context that compares the two sides of `edit` in the checkout.

    With `changes`, which `edit` was taken from, the candidate is on disk. Without, the incumbent is.
    """
    incumbent = Variant(Side.INCUMBENT, get_entries_before(edit))
    candidate = Variant(Side.CANDIDATE, get_entries_after(edit))
    active_variant = candidate if changes else incumbent
    log_directory = campaign.get_trial_directory(snapshot_ref)
    workspace = CheckoutWorkspace(campaign.checkout, active_variant.files, log_directory, campaign.on_progress)
    return EvaluationContext(campaign.checkout, workspace, incumbent, candidate, edit, changes)


def run_stage_checks(
    campaign: Campaign, context: TrialContext, stage: CheckStage, verdict: Verdict | None = None
) -> Verdict | None:
    """Run the engine's and the workflow's checks of `stage`. Return the first rejection, or None."""
    return run_checks(select_checks(stage, campaign.policy.checks), context, verdict)


def _reapply_voided_edit(campaign: Campaign, edit: Edit) -> None:
    """Write `edit` again, next to the lock file that a command updated for it, and replace the notice of the void."""
    campaign.checkout.write_files(get_entries_after(edit), [get_entries_before(edit)])
    campaign.notices[:] = [notice for notice in campaign.notices if not notice.startswith("The trial is void")]
    campaign.notices.append("A command updated a lock file, so it became part of the edit.")


def _begin_attempt(
    campaign: Campaign, context: TrialContext, description: str, snapshot_ref: str, simplify: bool
) -> Attempt:
    """Snapshot the edit, and record that it is to be rolled back unless a verdict keeps it."""
    checkout, edit = campaign.checkout, context.edit
    snapshot = checkout.write_snapshot(snapshot_ref, edit, description)
    patch = checkout.store.read_patch(snapshot.commit)
    if simplify and patch.added_lines >= patch.removed_lines:
        raise InvalidInputError(
            f"--simplify is for an edit that removes more lines than it adds, and this one adds {patch.added_lines} "
            f"and removes {patch.removed_lines}. It is still in the tree."
        )
    (context.workspace.runner.log_directory / PATCH_FILE_NAME).write_bytes(patch.content)
    campaign.journal.record_patch_secrets(snapshot_ref, patch.content.decode(errors="replace"))
    attempt = Attempt(
        iteration=len(campaign.state.trials) + 1,
        description=description,
        edit=edit,
        line_counts=LineCounts(patch.added_lines, patch.removed_lines),
        simplify=simplify,
        snapshot=snapshot,
        started_at=time.time(),
        host_session_id=get_host_session_id(),
    )
    campaign.journal.append_event(encode_attempt(attempt), build_rollback_intent(edit))
    return attempt


def _decide_attempt(campaign: Campaign, context: TrialContext, attempt: Attempt) -> Trial | None:
    """Measure and check the candidate, then record the outcome. An interrupted or invalidated attempt is void."""
    workspace = context.workspace
    try:
        workspace.begin_measurement()
        ignored_edit = find_edited_ignored_files(context)
        verdict = reject_ignored_edit(ignored_edit) or _evaluate_candidate(campaign, context, attempt)
        is_kept = isinstance(verdict, Verdict) and verdict.is_kept
        new_outputs = collect_trial_outputs(context, ignored_edit, force_scan=is_kept)
        if isinstance(verdict, PendingJudgment):
            event = AwaitingJudgeEvent(event="parked", detail="", extra={}, outputs=new_outputs)
            commit_transaction(campaign, event, build_rollback_intent(attempt.edit))
            return None
        if is_kept:
            context.new_output_paths = list(new_outputs)
            verdict = run_stage_checks(campaign, context, CheckStage.BEFORE_COMMIT) or verdict
        if verdict.is_kept:
            workspace.write_variant(context.candidate)
    except MeasurementInvalidatedError as error:
        recover_campaign(campaign, cause=str(error))
        record_stop_if_due(campaign)
        raise type(error)(f"There is no verdict. {error.get_advice()}") from None
    except BaseException:  # Ctrl-C or a full disk. If this fails too, the next command recovers.
        recover_campaign(campaign)
        raise
    finally:
        workspace.runner.truncate_logs()
    verdict = replace(verdict, flags=verdict.flags + collect_flags(context))
    trial = record_verdict(campaign, attempt, verdict, workspace.run_count, new_outputs=new_outputs)
    if ignored_edit:
        restore_ignored_edit(campaign, ignored_edit)
    return trial


def _evaluate_candidate(campaign: Campaign, context: TrialContext, attempt: Attempt) -> Verdict | PendingJudgment:
    """Ask the workflow's evaluator, and run the correctness checks on a would-be keep."""
    try:
        verdict = campaign.evaluator.evaluate_candidate(context, attempt)
        if isinstance(verdict, Verdict) and verdict.is_kept:
            return run_stage_checks(campaign, context, CheckStage.CORRECTNESS, verdict) or verdict
        return verdict
    except CommandFailedError as error:
        if error.variant_name != context.candidate.name:  # that says nothing about the edit
            raise IncumbentFailedError(f"without the edit, {error}") from None
        return Verdict(get_failure_status(error), detail=str(error))
