"""A worktree that one slot reuses for many variants, each of which finds it as it was when it was created."""

import os
import re
import stat
import time
from collections.abc import Collection
from pathlib import Path

from keeploop.checkout.checkout import Checkout
from keeploop.errors import UnsupportedFileError
from keeploop.git.fingerprint import FileStatus, InventoryReader, get_file_status, scan_directory
from keeploop.git.mirror import DEPENDENCY_DIRECTORIES, CheckoutMirror
from keeploop.git.working_tree import WorkingTreeWriter
from keeploop.git.worktrees import get_scratch_directory
from keeploop.measurement.runner import CommandRunner
from keeploop.measurement.worktree_workspace import WorktreeWorkspace
from keeploop.model.progress import ProgressCallback

_ARCHIVE_SUFFIXES = (".a", ".lib", ".jar")  # updated in place, so they retain the object of a deleted source
_TICK_POLL_SECONDS = 0.001
_MAX_TICK_SECONDS = 2.5  # FAT's resolution is 2 s


class ReusableWorktree:
    """The worktree of the unused `workspace`.

    A change is detected by each file's status, which includes its ctime, so only changed files are read or written.

    Args:
        output_paths: The copied files that a command has rewritten. `reset` adds to it; all slots share one set.
    """

    def __init__(
        self, checkout: Checkout, workspace: WorktreeWorkspace, reader: InventoryReader, output_paths: set[str]
    ) -> None:
        self.root = workspace.root
        self.reader = reader
        self._checkout = checkout
        self._workspace = workspace
        self._output_paths = output_paths
        self._initial_statuses = scan_directory(self.root)
        self._is_used = False

    def create_workspace(self, log_directory: Path, on_progress: ProgressCallback) -> WorktreeWorkspace:
        """Return a workspace on this worktree with no history. Call `reset` first."""
        self._is_used = True
        state, environment = self._checkout.state, self._workspace.runner.environment
        runner = CommandRunner(self.root, state.spec, state.baseline, log_directory, environment)
        self.wait_for_timestamp_tick()
        return WorktreeWorkspace(self._checkout, self._workspace.tree, runner, on_progress)

    def reset(self) -> bool:
        """Delete every new file, and restore every changed one from the tree or the checkout.

        Returns:
            False if a file could not be restored, so that the worktree must be replaced.
        """
        if not self._is_used:
            return True
        statuses, initial_statuses = scan_directory(self.root), self._initial_statuses
        changed_paths = sorted({path for path, _ in statuses.items() ^ initial_statuses.items()})
        entries = self._workspace.store.reader.read_tree_entries(self._workspace.tree, changed_paths)
        source_entries = {path: entry for path, entry in entries.items() if entry}
        copied_paths = [path for path in changed_paths if path in initial_statuses and path not in source_entries]
        self._output_paths.update(path for path in copied_paths if not stat.S_ISDIR(initial_statuses[path].mode))
        try:
            for path in reversed(changed_paths):  # a directory's files precede it
                if path in statuses and (path not in source_entries or stat.S_ISDIR(statuses[path].mode)):
                    (os.rmdir if stat.S_ISDIR(statuses[path].mode) else os.unlink)(self.root / path)
            WorkingTreeWriter(self._workspace.store, get_scratch_directory(self.root)).write_files({**source_entries})
            self._copy_paths(copied_paths)
            restored_statuses = {path: get_file_status(os.lstat(self.root / path)) for path in copied_paths}
        except OSError, UnsupportedFileError:
            return False
        if not all(_is_same_copy(restored_statuses[path], initial_statuses[path]) for path in copied_paths):
            return False  # a configure command generated it, or the checkout has changed
        initial_statuses |= restored_statuses
        initial_statuses |= {path: get_file_status(os.lstat(self.root / path)) for path in source_entries}
        self._is_used = False
        return True

    def remove_orphaned_outputs(self, deleted_paths: Collection[str]) -> None:
        """Delete the copied build output of the source files `deleted_paths`, such as `dist/a.js` for `src/a.ts`.

        It is the best source's, and no build would replace it. Only a file that a command rewrote counts as output.
        """
        stems = set(map(_get_stem, deleted_paths))
        for path in self._output_paths.copy() if stems else ():
            is_derived = _get_stem(path) in stems or path.endswith(_ARCHIVE_SUFFIXES)
            is_dependency = any(name in DEPENDENCY_DIRECTORIES for name in path.split("/"))
            if is_derived and not is_dependency and not self.reader.has_path(path):
                (self.root / path).unlink(missing_ok=True)

    def wait_for_timestamp_tick(self) -> None:
        """Return once the file system's clock has advanced, so that any later write changes a file's status."""
        probe_path, deadline = get_scratch_directory(self.root) / "clock", time.monotonic() + _MAX_TICK_SECONDS
        probe_path.touch()
        start_time_ns = probe_path.stat().st_mtime_ns
        while probe_path.stat().st_mtime_ns == start_time_ns and time.monotonic() < deadline:
            time.sleep(_TICK_POLL_SECONDS)
            probe_path.touch()

    def _copy_paths(self, paths: list[str]) -> None:
        mirror = CheckoutMirror(self._checkout.root, self.root)
        for path in paths:
            if stat.S_ISDIR(self._initial_statuses[path].mode):
                (self.root / path).mkdir(exist_ok=True)
            else:
                mirror.copy_path(path)


def _is_same_copy(status: FileStatus, initial_status: FileStatus) -> bool:
    """Return whether two copies are of one version of a file. The mirror gives each version the same mtime."""
    has_same_mtime = status.mtime_ns == initial_status.mtime_ns or stat.S_ISLNK(status.mode)
    return has_same_mtime and (status.mode, status.size) == (initial_status.mode, initial_status.size)


def _get_stem(path: str) -> str:
    """Return the file name of `path` up to its first suffix, or up to the name of a Java inner class."""
    return re.split(r"(?<=.)[.$]", path.rpartition("/")[2], maxsplit=1)[0]
