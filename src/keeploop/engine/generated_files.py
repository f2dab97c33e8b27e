"""Separates what a trial's commands wrote from what the agent or the user wrote."""

from keeploop.engine.campaign import Campaign
from keeploop.errors import ConcurrentModificationError
from keeploop.evaluation.context import EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.measurement.checkout_workspace import CheckoutWorkspace
from keeploop.model.edit import Edit, FileEntries, select_paths
from keeploop.model.trial import TrialStatus, Verdict


def find_edited_ignored_files(context: EvaluationContext[CheckoutWorkspace]) -> Edit:
    """Return the changes to ignored files that are no build output: the commands do not rewrite them on either side."""
    ignored_changes = context.changes.ignored
    if not ignored_changes:
        return {}
    from keeploop.measurement.output_detection import find_unwritten_paths

    variants = [context.incumbent, context.candidate]
    return select_paths(ignored_changes, find_unwritten_paths(context.workspace, variants, ignored_changes))


def reject_ignored_edit(ignored_edit: Edit) -> Verdict | None:
    """Return the violation for `ignored_edit`, or None if it is empty."""
    if not ignored_edit:
        return None
    detail = f"Ignored by git, so no commit could hold the change: {format_truncated_list(ignored_edit)}."
    return Verdict(TrialStatus.CONSTRAINT_VIOLATION, detail=detail, failed_check="ignored_files")


def restore_ignored_edit(campaign: Campaign, ignored_edit: Edit) -> None:
    """Back up and roll back the part of `ignored_edit` whose original content is stored."""
    from keeploop.engine.user_changes import restore_changes

    if restorable_edit := campaign.checkout.store_changes(ignored_edit):
        restore_changes(campaign, restorable_edit)


def collect_trial_outputs(
    context: EvaluationContext[CheckoutWorkspace], ignored_edit: Edit, force_scan: bool
) -> FileEntries:
    """Return the files that the commands first wrote in this trial.

    Raises:
        ConcurrentModificationError: Someone else changed a file, or saved a new one in the target.
    """
    workspace, ignored_paths = context.workspace, context.state.base.ignored_paths
    outputs = workspace.collect_new_outputs({}, force_scan)
    if new_files := {path: entry for path, entry in outputs.items() if path not in ignored_paths}:
        from keeploop.measurement.output_detection import find_saved_files

        if saved_paths := find_saved_files(workspace, [context.candidate, context.incumbent], new_files):
            listing = format_truncated_list(saved_paths)
            raise ConcurrentModificationError(f"{listing} was saved during the measurement (left as found)")
        outputs = workspace.collect_new_outputs({}, force_scan=True)
    # The incumbent's build may have returned an output to its original content.
    rebuilt_outputs = dict.fromkeys(context.changes.ignored)
    return {path: entry for path, entry in (outputs | rebuilt_outputs).items() if path not in ignored_edit}
