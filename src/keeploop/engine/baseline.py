"""Measures the unedited code, and observes which files the commands write."""

from keeploop.checkout.checkout import Checkout
from keeploop.engine.campaign import Campaign
from keeploop.errors import BaselineFailedError, CommandFailedError, ConcurrentModificationError
from keeploop.evaluation.checks.constraints import measure_constraint_baselines
from keeploop.evaluation.checks.guard import measure_guard_baseline
from keeploop.evaluation.context import EvaluationContext
from keeploop.formatting import format_truncated_list
from keeploop.measurement.checkout_workspace import CheckoutWorkspace
from keeploop.measurement.command_advice import suggest_correction
from keeploop.measurement.command_analysis import find_executed_scripts, find_mentioned_paths
from keeploop.measurement.output_detection import find_saved_files
from keeploop.measurement.workspace import Variant
from keeploop.model.baseline import Baseline
from keeploop.model.edit import FileEntries, get_entries_before
from keeploop.model.samples import Side
from keeploop.model.scope import PathCategory


def measure_baseline(campaign: Campaign) -> Baseline:
    """Run every command on the unedited code. Raise BaselineFailedError if one fails."""
    spec, root, checkout = campaign.spec, campaign.root, campaign.checkout
    variant = Variant(Side.INCUMBENT, {})
    workspace = CheckoutWorkspace(checkout, variant.files, campaign.directory / "baseline", campaign.on_progress)
    context = EvaluationContext(checkout, workspace, incumbent=variant, candidate=variant)
    runner, self_reported_paths = workspace.runner, []
    if metric := spec.metric:
        working_directory = root / spec.working_directory
        full_command = f"{metric.command}; {metric.extract_command or ''}"
        runner.watched_paths = find_mentioned_paths(full_command, working_directory, root)
        if not metric.is_timed:
            scripts = find_executed_scripts(metric.command, working_directory, root)
            self_reported_paths = [path for path in scripts if path in spec.targets]
    try:
        baseline = campaign.evaluator.measure_baseline(context)
        baseline = baseline._replace(
            result_paths=runner.rewritten_paths,
            guard=measure_guard_baseline(context),
            constraint_values=measure_constraint_baselines(context),
            holdout_value=workspace.measure_command(spec.holdout, variant).value if spec.holdout else None,
        )
    except CommandFailedError as error:
        raise BaselineFailedError(
            f"Before any edit, {error}\nNothing was started. {suggest_correction(spec, error)}"
        ) from None
    finally:
        runner.truncate_logs()

    command_seconds = dict(runner.latest_seconds)
    outputs, touched_paths = _detect_written_files(checkout)
    new_files = {path: entry for path, entry in outputs.items() if path not in campaign.state.base.ignored_paths}
    if saved_paths := find_saved_files(workspace, [variant], new_files):
        raise ConcurrentModificationError(
            f"{format_truncated_list(saved_paths)} appeared while the baseline was measured, and no command creates "
            "it again. Nothing was started. Start again, and edit nothing meanwhile."
        )
    if new_files:  # running the commands again may have written more
        outputs |= _detect_written_files(checkout)[0]
    index_entries = campaign.git.read_index_entries(target for target in spec.targets if (root / target).is_file())
    return baseline._replace(
        command_seconds=command_seconds,
        command_units=runner.units,
        self_reported_paths=self_reported_paths,
        outputs=outputs,
        touched_paths=touched_paths,
        ignored_paths=checkout.detector.list_unmonitored_paths(["."]),
        untracked_targets=[target for target, entry in index_entries.items() if not entry],
    )


def _detect_written_files(checkout: Checkout) -> tuple[FileEntries, list[str]]:
    """Return the commands' outputs with their snapshot entries, and the source files that they only touched."""
    targets, changes = checkout.state.spec.targets, checkout.detect_changes()
    index_entries = checkout.git.read_index_entries(changes.target)
    if source_paths := [path for path in changes.target if index_entries[path] or path in targets]:
        raise ConcurrentModificationError(
            f"{format_truncated_list(source_paths)} changed while the baseline was measured, so it cannot be told from "
            "an edit. If a command writes it, add it to --readonly. If you were editing it, start again."
        )
    # A tracked file in the target that was rewritten with the same content, as a build may do, is still source.
    touched_paths = [path for path in checkout.detector.touched_paths if path not in targets]
    editable_paths = [path for path in touched_paths if checkout.classify_path(path) is PathCategory.TARGET]
    touched_source = {path for path, entry in checkout.git.read_index_entries(editable_paths).items() if entry}
    rewritten_outputs = {path: checkout.store.hash_file(path) for path in touched_paths if path not in touched_source}
    ignored_outputs = dict.fromkeys([*changes.ignored, *checkout.state.base.ignored_paths.intersection(touched_paths)])
    return rewritten_outputs | get_entries_before(changes.all) | ignored_outputs, sorted(touched_source)
