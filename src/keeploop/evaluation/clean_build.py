"""Builds, measures and tests one version of the source in a workspace that has no build output."""

import os
from typing import NamedTuple

from keeploop.checkout.checkout import Checkout
from keeploop.errors import CommandFailedError
from keeploop.evaluation.checks.guard import run_guard
from keeploop.evaluation.checks.sensitivity import measure_worktree_sensitivity
from keeploop.formatting import format_truncated_list
from keeploop.measurement.build_output import PathFilter
from keeploop.measurement.workspace import Variant
from keeploop.measurement.worktree_workspace import WorktreeWorkspace, open_worktree_workspace
from keeploop.model.edit import FileEntries
from keeploop.model.progress import ProgressCallback

_CLEAN_VARIANT = Variant("clean", {})


class CleanRun(NamedTuple):
    """The result of the commands in one clean workspace."""

    problem: str | None = None  # None: the build, the metric and the guard passed
    value: float | None = None  # the metric's
    is_sensitive: bool = False  # a command reacted when the given files were broken


def run_in_clean_workspace(
    checkout: Checkout,
    entries: FileEntries,
    is_output: PathFilter,
    on_progress: ProgressCallback,
    sensitivity_paths: list[str] | None = None,
) -> CleanRun:
    """Run the build, the metric and the guard on the incumbent with `entries` replaced.

    If they pass, `sensitivity_paths` are broken to show that the commands read this workspace.
    """
    state = checkout.state
    committed_outputs = checkout.git.read_tree_entries(state.incumbent.commit, state.outputs)
    omitted_outputs = {path: None for path, entry in committed_outputs.items() if not entry}
    tree = checkout.write_source_tree({**omitted_outputs, **entries})
    log_directory = checkout.journal.directory / "finish" / f"clean-{os.urandom(3).hex()}"
    with open_worktree_workspace(
        checkout, tree, log_directory, on_progress, is_disposable=True, is_excluded=is_output
    ) as workspace:
        workspace.runner.timeout_seconds = 60 * state.spec.max_minutes  # the baseline's build was incremental
        try:
            run = _run_commands(workspace)
        except CommandFailedError as error:
            return CleanRun(str(error))
        if run.problem or not sensitivity_paths:
            return run
        return run._replace(is_sensitive=_is_sensitive(workspace, sensitivity_paths, run.value))


def _run_commands(workspace: WorktreeWorkspace) -> CleanRun:
    with workspace.activate_variant(_CLEAN_VARIANT):
        value = workspace.measure_metric(_CLEAN_VARIANT).value if workspace.spec.metric else None
    if not (guard_baseline := workspace.state.baseline.guard):
        return CleanRun(value=value)
    for _ in range(2):  # one failure may be a flaky test
        run = run_guard(workspace, _CLEAN_VARIANT)
        if not (failures := run.list_failures(guard_baseline)):
            return CleanRun(value=value)
    return CleanRun(f"the guard fails ({format_truncated_list(failures)}).\n{run.output_tail}".rstrip(), value)


def _is_sensitive(workspace: WorktreeWorkspace, paths: list[str], value: float | None) -> bool:
    reference_values = [] if value is None else [value]
    if workspace.spec.metric and any(measure_worktree_sensitivity(workspace, paths, reference_values, False)):
        return True
    if workspace.spec.guard:
        return any(measure_worktree_sensitivity(workspace, paths, reference_values, include_guard=True))
    return False
