"""Tells the commands' outputs from files that a person or an agent wrote, by running the commands again."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress

from keeploop.errors import CommandFailedError
from keeploop.measurement.checkout_workspace import CheckoutWorkspace
from keeploop.measurement.workspace import Variant
from keeploop.model.edit import FileEntries, build_additions
from keeploop.model.events.checkout import IntentEvent
from keeploop.model.intent import FileWrite, Intent
from keeploop.model.path_patterns import match_path

_GENERATED_NAME_PART = r"[0-9a-fA-F_.:T-]*\d[0-9a-fA-F_.:T-]*"  # a counter, a timestamp, a hash or a UUID


def find_unwritten_paths(workspace: CheckoutWorkspace, variants: list[Variant], paths: Collection[str]) -> list[str]:
    """Return those of `paths` that no command writes or deletes, on any of `variants`."""

    def read_change_times() -> dict[str, int | None]:
        files = {path: workspace.root / path for path in paths}
        return {path: file.lstat().st_ctime_ns if os.path.lexists(file) else None for path, file in files.items()}

    times_before = read_change_times()

    def list_unwritten_paths() -> list[str]:
        return [path for path, ctime in read_change_times().items() if ctime == times_before[path]]

    _run_commands_until(workspace, variants, lambda: not list_unwritten_paths())
    return list_unwritten_paths()


def find_saved_files(workspace: CheckoutWorkspace, variants: list[Variant], new_outputs: FileEntries) -> list[str]:
    """Return the new files in the target that appeared during a measurement although no command creates them.

    They are set aside while the commands run again on `variants`. Those that do not reappear are then restored.
    """
    checkout, state = workspace.checkout, workspace.state
    known_shapes = set(map(_get_name_shape, state.outputs))
    paths = [
        path
        for path, entry in new_outputs.items()
        if entry is None and match_path(path, state.spec.targets) and _get_name_shape(path) not in known_shapes
    ]
    if not (entries := {path: entry for path, entry in checkout.store.store_files(paths).items() if entry}):
        return []

    def list_missing_paths() -> list[str]:
        # A command that names its output after the time writes a file of the same shape.
        created_shapes = {_get_name_shape(path) for path in checkout.detect_changes().all if path not in variant_paths}
        return [path for path in entries if _get_name_shape(path) not in created_shapes]

    variant_paths, absent_entries = workspace.active_files.keys(), dict.fromkeys(entries)
    previous_intent = state.pending_intent or Intent()
    write = previous_intent.files or FileWrite({}, [])
    restoration = FileWrite(write.entries | entries, [*write.known_versions, absent_entries])
    checkout.journal.append_event(IntentEvent(event="probing"), previous_intent._replace(files=restoration))
    checkout.write_files(absent_entries, [dict(entries)])
    _run_commands_until(workspace, variants, lambda: not list_missing_paths())
    saved_paths = list_missing_paths()
    checkout.write_files(
        {path: entries[path] for path in entries if not checkout.store.read_mode(path)}, [absent_entries]
    )
    checkout.journal.append_event(IntentEvent(event="probing"), previous_intent)
    if saved_paths:
        saved_files = build_additions({path: entries[path] for path in saved_paths})
        checkout.create_snapshot("changed", saved_files, "Saved during a measurement")
    return saved_paths


def _run_commands_until(workspace: CheckoutWorkspace, variants: list[Variant], is_done: Callable[[], bool]) -> None:
    """Run the campaign's commands on each of `variants` in turn, whatever their results, until `is_done`."""
    spec = workspace.spec
    other_commands = [command for command in spec.commands if command not in (spec.build, spec.metric)]
    for variant in variants:
        workspace.invalidate_build()
        for command in (None, *other_commands):
            with suppress(CommandFailedError), workspace.prepare_variant(variant) as runner:
                if command:
                    runner.run_command(command, variant.name)
            if is_done():
                return


def _get_name_shape(path: str) -> str:
    return re.sub(_GENERATED_NAME_PART, "0", path)
