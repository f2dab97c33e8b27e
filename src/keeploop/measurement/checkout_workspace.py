"""The workspace that measures in place, in the user's checkout."""

import time
from pathlib import Path
from typing import override

from keeploop.checkout.checkout import Checkout
from keeploop.errors import ConcurrentModificationError, LockFileUpdatedError, MeasurementInvalidatedError
from keeploop.formatting import format_truncated_list
from keeploop.measurement.runner import CommandRunner
from keeploop.measurement.workspace import Workspace
from keeploop.model.edit import FileEntries, get_entries_after, select_paths
from keeploop.model.progress import ProgressCallback
from keeploop.model.scope import MANIFEST_SUFFIXES


class CheckoutWorkspace(Workspace):
    """Every variant must have the same paths as `active_files`, which says what they hold now.

    The caller first records an intent that restores those paths, so that a kill leaves no variant behind.
    """

    def __init__(
        self, checkout: Checkout, active_files: FileEntries, log_directory: Path, on_progress: ProgressCallback
    ) -> None:
        state = checkout.state
        runner = CommandRunner(checkout.root, state.spec, state.baseline, log_directory)
        super().__init__(state, checkout.store, runner, active_files, on_progress)
        self.checkout = checkout
        self._lock_entries: FileEntries = {}
        self._began_at = time.perf_counter()

    def watch_lock_files(self) -> None:
        """If the variants differ in a manifest, raise LockFileUpdatedError once a command rewrites a lock file."""
        if not any(path.endswith(MANIFEST_SUFFIXES) for path in self.active_files):
            return
        paths = self.checkout.editable_lock_paths - self.active_files.keys() - self.state.outputs.keys()
        if paths:
            ignored_paths = self.checkout.git.try_command("--no-literal-pathspecs", "check-ignore", "--", *paths) or ""
            self._lock_entries = {path: self.store.hash_file(path) for path in paths - set(ignored_paths.split("\n"))}

    def begin_measurement(self) -> None:
        """Make the active files, which someone else wrote, look new to `make` and to Python's bytecode cache."""
        self._began_at = time.perf_counter()
        self.checkout.writer.invalidate_build_caches(self.active_files)

    def collect_new_outputs(self, expected_changes: FileEntries, force_scan: bool) -> FileEntries:
        """Verify that only the commands changed the checkout, and return the outputs that they first wrote.

        Args:
            expected_changes: How the checkout already differed from the incumbent, outside the variants' paths.
            force_scan: Scan even if the measurement was shorter than a scan, as a keep requires.

        Raises:
            MeasurementInvalidatedError: HEAD moved, or a file that is not an output changed.
        """
        self._verify_active_files()
        checkout = self.checkout
        # If the measurement took less than `last_scan_seconds`, a scan cannot tell what changed during it. Unless a
        # keep depends on the result, the next trial's scan is sufficient.
        is_longer_than_scan = time.perf_counter() - self._began_at > checkout.detector.last_scan_seconds
        if not (force_scan or self.state.outputs or self.state.base.ignored_paths or is_longer_than_scan):
            return {}
        head_query = checkout.git.start_head_query()
        all_changes = checkout.detect_changes()
        changes = {path: change for path, change in all_changes.all.items() if path not in self.active_files}
        if checkout.git.read_head(head_query) != checkout.head:
            raise MeasurementInvalidatedError("someone committed or switched branch during the measurement")

        # Such as a version file that the build rewrites every time, and that first differs after a keep.
        generated_paths = set(self.state.baseline.touched_paths) - self.state.incumbent.gains.keys()
        new_outputs = {
            path: change.before
            for path, change in changes.items()
            if (change.before is None or path in generated_paths) and path not in expected_changes
        }
        current_entries = get_entries_after(changes)
        modified_paths = [
            path
            for path in current_entries | expected_changes
            if path not in new_outputs and current_entries.get(path, "") != expected_changes.get(path, "")
        ]
        if modified_paths:
            modifications = checkout.store_changes(select_paths(changes, modified_paths))
            checkout.create_snapshot("changed", modifications, "Changed during a measurement")
            raise ConcurrentModificationError(
                f"{format_truncated_list(modified_paths)} changed during the measurement (left as found)"
            )
        # With no entry, so that `abort` leaves them: git ignores them.
        return new_outputs | dict.fromkeys(all_changes.ignored)

    @override
    def _write_files(self, files: FileEntries) -> None:
        self.checkout.write_files(files, [self.active_files])

    @override
    def _verify_active_files(self) -> None:
        if paths := [path for path, entry in self.active_files.items() if self.store.hash_file(path) != entry]:
            raise ConcurrentModificationError(f"{format_truncated_list(paths)} changed during the measurement")
        if paths := [path for path, entry in self._lock_entries.items() if self.store.hash_file(path) != entry]:
            raise LockFileUpdatedError(f"a command updated {format_truncated_list(paths)} (left as found)")
