"""The workspace that measures in an isolated worktree, where commands run as they do in the checkout.

Whoever opens or removes worktrees holds the checkout's lock. Each may then be used by a thread of its own. Trust no
number from one before `evaluation/checks/sensitivity.py` has shown that the commands read its files.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import override

from keeploop.checkout.checkout import Checkout
from keeploop.errors import ConcurrentModificationError, ContentUnavailableError
from keeploop.formatting import format_truncated_list
from keeploop.git import worktrees
from keeploop.git.client import GitClient
from keeploop.git.mirror import CheckoutMirror, list_unversioned_paths
from keeploop.git.object_store import ObjectStore
from keeploop.git.working_tree import WorkingTreeWriter
from keeploop.measurement.runner import CommandRunner
from keeploop.measurement.workspace import Workspace
from keeploop.model.edit import FileEntries
from keeploop.model.path_patterns import match_path
from keeploop.model.progress import ProgressCallback
from keeploop.model.scope import HOST_DIRECTORIES
from keeploop.system import redirect_imports


class WorktreeWorkspace(Workspace):
    """A worktree of `tree`. A variant replaces any of its paths, and `Variant(name, {})` is `tree` itself."""

    def __init__(self, checkout: Checkout, tree: str, runner: CommandRunner, on_progress: ProgressCallback) -> None:
        self.tree = tree
        self.git = GitClient(runner.root)
        store = ObjectStore(self.git, checkout.store.object_id_length, checkout.store.private_directory)
        super().__init__(checkout.state, store, runner, {}, on_progress)
        self._writer = WorkingTreeWriter(self.store, worktrees.get_scratch_directory(self.root))
        self._tree_entries: FileEntries = {}  # of each path that a variant has ever replaced

    @override
    def _write_files(self, files: FileEntries) -> None:
        self._tree_entries |= self.store.reader.read_tree_entries(self.tree, files.keys() - self._tree_entries.keys())
        known_versions = [self._tree_entries, self.active_files]
        self._writer.write_files(self._tree_entries | files, known_versions, self._reject_modified_files)

    def _reject_modified_files(self, paths: list[str]) -> None:
        raise ConcurrentModificationError(
            f"{format_truncated_list(paths)} changed in {self.root} during the measurement, so the numbers would "
            "describe other code. Your checkout is untouched. Use commands that do not rewrite the source."
        )


@contextmanager
def open_worktree_workspace(
    checkout: Checkout,
    tree: str,
    log_directory: Path,
    on_progress: ProgressCallback,
    environment: Mapping[str, str] | None = None,
    is_disposable: bool = False,
    is_excluded: Callable[[str], bool] = lambda _: False,
) -> Iterator[WorktreeWorkspace]:
    """Create a worktree of the raw `tree`, with the checkout's dependencies and data, and remove it afterwards.

    Its HEAD is detached at the incumbent's commit, and its commands get `environment` besides the user's. Unless
    `is_disposable`, it is left in place if it holds content that exists nowhere else. An unversioned file that
    `is_excluded` is not copied.
    """
    state, commit = checkout.state, checkout.state.incumbent.commit
    unstored_entries = {
        path: state.incumbent.overlay.get(path, entry) for path, entry in state.base.unstored_entries.items()
    }
    excluded_directories = [".keeploop", *HOST_DIRECTORIES]
    mirrored_paths = [
        path for path in list_unversioned_paths(checkout.git) if not match_path(path, excluded_directories)
    ]
    reproducible_paths = [*mirrored_paths, *unstored_entries, *state.outputs, *state.spec.artifact_patterns]
    root = worktrees.reserve_worktree(checkout.store, commit, ["."] if is_disposable else reproducible_paths)
    try:
        worktrees.add_worktree(checkout.store, root, commit, tree)
        mirror = CheckoutMirror(checkout.root, root, is_excluded)
        full_environment = _build_redirecting_environment(mirror, checkout.root, root) | dict(environment or {})
        runner = CommandRunner(root, state.spec, state.baseline, log_directory, full_environment)
        workspace = WorktreeWorkspace(checkout, tree, runner, on_progress)
        _copy_unstored_files(checkout, workspace, mirror, unstored_entries)
        for path in mirrored_paths:
            mirror.copy_path(path)
        mirror.reject_shared_symlinks(checkout.store.reader, tree)
        checkout.notices += mirror.configure_build_directories(full_environment)
        (root / state.spec.working_directory).mkdir(parents=True, exist_ok=True)
        try:
            yield workspace
        finally:
            runner.truncate_logs()
    finally:
        _remove_worktree(checkout, root)


def remove_abandoned_worktrees(checkout: Checkout) -> None:
    """Remove the worktrees that a killed command left, and kill what still runs in them."""
    for root in worktrees.list_recorded_worktrees(checkout.store):
        _remove_worktree(checkout, root)


def _remove_worktree(checkout: Checkout, root: Path) -> None:
    try:
        unique_paths = worktrees.remove_worktree(checkout.store, root)
    except OSError as error:
        checkout.notices.append(f"Left {worktrees.get_scratch_directory(root)}, which could not be removed: {error}")
        return
    if unique_paths:
        checkout.notices.append(
            f"Left the worktree {root}: it holds the only copy of {format_truncated_list(unique_paths)}."
        )


def _copy_unstored_files(
    checkout: Checkout, workspace: WorktreeWorkspace, mirror: CheckoutMirror, unstored_entries: FileEntries
) -> None:
    """Give `workspace` the files that the base snapshot only watches, with the content that they had then."""
    for path, entry in unstored_entries.items():
        if path in checkout.state.outputs or checkout.store.hash_file(path) == entry:
            mirror.copy_path(path)
        elif checkout.store.has_entry(entry):
            writer = WorkingTreeWriter(workspace.store, worktrees.get_scratch_directory(workspace.root))
            writer.write_files({path: entry})
        else:
            raise ContentUnavailableError(
                f"{path} has changed since the campaign, and was too large to store. Restore it first."
            )


def _build_redirecting_environment(mirror: CheckoutMirror, checkout_root: Path, worktree_root: Path) -> dict[str, str]:
    """Return the variables that must differ from the user's, for commands to read the worktree."""
    redirected = {name: mirror.rewrite_paths(value) for name, value in os.environ.items()}
    hook_directory = worktrees.get_scratch_directory(worktree_root) / "python"
    hook_directory.mkdir()
    shutil.copyfile(redirect_imports.__file__, hook_directory / "sitecustomize.py")
    python_path = os.pathsep.join(filter(None, [str(hook_directory), redirected.get("PYTHONPATH")]))
    return {name: value for name, value in redirected.items() if value != os.environ[name]} | {
        "PYTHONPATH": python_path,
        "KEEPLOOP_CHECKOUT": str(checkout_root.resolve()),
        "KEEPLOOP_COPY": str(worktree_root),
        "UV_NO_SYNC": "1",  # or `uv run` would point a shared environment at the worktree
    }
