"""Breaks each target in the checkout, to see whether the metric and the guard depend on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from keeploop.engine.campaign import Campaign
from keeploop.errors import (
    BaselineFailedError,
    CommandFailedError,
    InsensitiveCommandError,
    MeasurementInvalidatedError,
)
from keeploop.evaluation.checks.sensitivity import SensitivityResult, build_fault_variants, measure_sensitivity
from keeploop.formatting import format_truncated_list
from keeploop.measurement.checkout_workspace import CheckoutWorkspace
from keeploop.measurement.command_analysis import list_command_words
from keeploop.measurement.workspace import Variant
from keeploop.model.edit import is_within_directory
from keeploop.model.events.checkout import IntentAppliedEvent, IntentEvent
from keeploop.model.intent import FileWrite, Intent
from keeploop.model.samples import Side
from keeploop.model.scope import PathCategory
from keeploop.system.processes import build_owner_tag, kill_owned_processes

MAX_SEPARATE_TARGETS = 5  # more targets than this are broken together
# Any tool fails on its own broken configuration, which would say nothing about the code beside it.
_NON_CODE_SUFFIXES = {
    *("", ".md", ".rst", ".txt", ".json", ".toml", ".yaml", ".yml", ".cfg", ".ini", ".mod", ".xml", ".lock", ".sum"),
}
_COMPILED_SUFFIXES = (
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp", ".m", ".f90", ".rs", ".go", ".zig", ".swift", ".nim", ".d"),
    *(".java", ".kt", ".scala", ".cs", ".fs", ".hs", ".ml", ".ts", ".tsx", ".mts", ".pyx"),
)
# A metric that runs one of these builds for itself. Breaking its sources would only force a full rebuild.
_BUILD_TOOLS = {"make", "ninja", "cmake", "meson", "bazel", "cargo", "go", "mvn", "gradle", "gradlew", "dotnet", "tsc"}


def check_target_sensitivity(campaign: Campaign) -> dict[str, SensitivityResult]:
    """Return how the commands react to each broken target. `campaign` has not started, but has its baseline."""
    try:
        with _explain_failures():
            return {
                target: _break_paths(campaign, paths, include_guard=True)
                for target, paths in _group_editable_paths(campaign).items()
                if paths
            }
    finally:
        kill_owned_processes(build_owner_tag(campaign.root))  # such as a server that the build started


def require_compiled_sources_built(campaign: Campaign) -> None:
    """Raise InsensitiveCommandError if the target needs compiling and the metric runs what was compiled earlier."""
    spec = campaign.spec
    if spec.build or not spec.metric:
        return
    paths = _list_editable_paths(campaign)
    compiled_paths = [path for path in paths if path.lower().endswith(_COMPILED_SUFFIXES)]
    if not compiled_paths:
        return
    words = list_command_words(spec.metric.command, campaign.root / spec.working_directory)
    if _BUILD_TOOLS.intersection(map(os.path.basename, words)):
        return
    with _explain_failures():
        result = _break_paths(campaign, paths, include_guard=False)
    if not result.metric_reaction:
        raise InsensitiveCommandError(
            f"The metric `{spec.metric.command}` did not react when {format_truncated_list(compiled_paths)} was broken "
            "on purpose, so no edit would change it. Nothing was started. Add --build CMD, the command that compiles "
            "the target."
        )


@contextmanager
def _explain_failures() -> Iterator[None]:
    try:
        yield
    except MeasurementInvalidatedError as error:
        raise type(error)(
            f"The check has no result: {error}. The files are restored. Run it again, and edit nothing."
        ) from None
    except CommandFailedError as error:
        raise BaselineFailedError(f"With the files restored, {error}\nMake it repeatable.") from None


def _list_editable_paths(campaign: Campaign) -> list[str]:
    checkout, base = campaign.checkout, campaign.state.base
    return [
        path
        for path in checkout.detector.list_indexed_paths()
        if checkout.classify_path(path) is PathCategory.TARGET
        and path not in base.unstored_entries
        and path not in base.ignored_paths
        and not (campaign.root / path).is_symlink()
    ]


def _group_editable_paths(campaign: Campaign) -> dict[str, list[str]]:
    """Return the files to break for each target: its code, or if it has none, all of its files."""
    targets, editable_paths = campaign.spec.targets, _list_editable_paths(campaign)
    groups = {target: [path for path in editable_paths if is_within_directory(path, target)] for target in targets}
    if len(groups) > MAX_SEPARATE_TARGETS:
        groups = {"the targets": editable_paths}
    return {
        target: [path for path in paths if PurePosixPath(path).suffix.lower() not in _NON_CODE_SUFFIXES] or paths
        for target, paths in groups.items()
    }


def _break_paths(campaign: Campaign, paths: list[str], include_guard: bool) -> SensitivityResult:
    checkout, journal = campaign.checkout, campaign.journal
    intact = Variant(Side.INCUMBENT, checkout.store.store_files(paths))
    # Not by deletion: a file that is created anew loses its permissions.
    faults = [fault for fault in build_fault_variants(checkout.store, intact.files) if all(fault.files.values())]
    restoration = FileWrite(intact.files, [fault.files for fault in faults])
    workspace = CheckoutWorkspace(checkout, intact.files, campaign.directory / "check", campaign.on_progress)
    journal.append_event(IntentEvent(event="breaking"), Intent(files=restoration))
    try:
        result = measure_sensitivity(workspace, faults, campaign.state.baseline.samples, include_guard)
        workspace.measure_metric(intact)  # what it builds or writes must not stay as the broken files left it
    finally:
        checkout.write_files(restoration.entries, restoration.known_versions)
        journal.append_event(IntentAppliedEvent(event="done"))
        workspace.runner.truncate_logs()
    return result
