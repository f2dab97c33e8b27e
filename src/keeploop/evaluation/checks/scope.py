"""Checks that an edit changes only files that a keep may commit."""

import os
from collections.abc import Callable
from pathlib import Path

from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.git.encoding import SYMLINK_MODE
from keeploop.git.paths import MAX_NEW_FILE_BYTES, is_credential_file, is_large_file
from keeploop.model.scope import is_in_submodule


def check_scope(context: EvaluationContext) -> CheckResult:
    """Reject changes to protected files and to files outside the target."""
    problems = []
    state, protected = context.state, context.changes.protected
    uncommittable = [path for path in protected if path in state.base.ignored_paths or is_in_submodule(state, path)]
    if uncommittable:
        listing = format_truncated_list(uncommittable)
        problems.append(f"Ignored by git or in a submodule, so no commit could hold the change: {listing}.")
    if other_paths := [path for path in protected if path not in uncommittable]:
        problems.append(f"Protected, so rolled back: {format_truncated_list(other_paths)}.")
    if outside := context.changes.outside:
        problems.append(f"Outside the target, so left as found: {format_truncated_list(outside)}.")
    return CheckResult(" ".join(problems) or None)


def check_credentials(context: EvaluationContext) -> CheckResult:
    """Reject an untracked credential file, unless it is itself a target."""
    if paths := _find_untracked_paths(context, is_credential_file):
        return CheckResult(
            f"Untracked, and its name or its permissions suggest keys, so rolled back and never committed: "
            f"{format_truncated_list(paths)}."
        )
    return CheckResult()


def check_large_files(context: EvaluationContext) -> CheckResult:
    """Reject a large untracked file, unless it is itself a target, and any change to one that `start` found."""
    unstored_paths = [path for path in context.changes.target if path in context.state.base.unstored_entries]
    if paths := _find_untracked_paths(context, is_large_file) or unstored_paths:
        return CheckResult(
            f"An untracked file that holds keys or exceeds {MAX_NEW_FILE_BYTES // 10**6} MB is committed only if it is "
            f"itself a target: {format_truncated_list(paths)}."
        )
    return CheckResult()


def check_external_symlinks(context: EvaluationContext) -> CheckResult:
    """Reject a symlink that resolves outside the repository."""
    root = context.checkout.root
    for path, change in context.edit.items():
        is_symlink = change.after is not None and change.after.startswith(SYMLINK_MODE)
        if is_symlink and not Path(os.path.realpath(root / path)).is_relative_to(root):
            return CheckResult(f"{path} links to a path outside the repository, which no commit would hold.")
    return CheckResult()


def _find_untracked_paths(context: EvaluationContext, is_match: Callable[[Path, str], bool]) -> list[str]:
    """Return the edit's files that satisfy `is_match`, are not committed, and are not themselves targets."""
    checkout = context.checkout
    paths = [
        path
        for path, change in context.changes.target.items()
        if change.after and path not in context.spec.targets and is_match(checkout.root, path)
    ]
    committed_entries = checkout.git.read_tree_entries(context.state.incumbent.commit, paths)
    return [path for path, entry in committed_entries.items() if not entry]
