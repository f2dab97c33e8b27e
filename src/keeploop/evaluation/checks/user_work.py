"""Checks that a gain does not come from removing the user's own changes."""

from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.model.edit import select_paths


def check_user_work(context: EvaluationContext) -> CheckResult:
    """Reject an edit that reverts the user's uncommitted work, or a change that was adopted during the campaign."""
    from keeploop.git.commits import find_reverted_paths
    from keeploop.git.merge import is_change_reverted

    store, edit = context.checkout.store, context.edit
    if paths := find_reverted_paths(store, context.state.incumbent.commit, edit):
        return CheckResult(
            f"The edit removes the user's uncommitted work in {format_truncated_list(paths)}. "
            "Make it again on top of that work."
        )
    for adopted_edit in context.state.adopted_edits:
        for path, adopted_change in select_paths(adopted_edit, edit).items():
            if is_change_reverted(store, edit[path].after, adopted_change):
                return CheckResult(
                    f"The edit reverts a commit or change to {path} made during the campaign, which is no gain."
                )
    return CheckResult()
