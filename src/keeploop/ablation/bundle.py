"""Freezes a campaign's best source as evidence, and rebuilds it in worktrees that must have the same digest."""

import hashlib
import itertools
import json
import tarfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from keeploop.ablation.records import FrozenConfigRecord, ManifestRecord
from keeploop.ablation.snapshot import SnapshotConfig, resolve_coverage
from keeploop.ablation.worktree import ReusableWorktree
from keeploop.engine.campaign import Campaign
from keeploop.errors import ConcurrentModificationError
from keeploop.formatting import format_truncated_list
from keeploop.git.encoding import encode_paths
from keeploop.git.fingerprint import ABSENT, Inventory, InventoryReader, build_inventory, hash_inventory
from keeploop.git.index import open_temporary_index, read_staged_changes, replace_index_entries
from keeploop.git.mirror import list_unversioned_paths
from keeploop.git.paths import has_credential_name, is_credential_file, is_large_file
from keeploop.journal.spec_codec import encode_spec
from keeploop.measurement.worktree_workspace import WorktreeWorkspace, open_worktree_workspace
from keeploop.model.edit import FileEntries, get_entries_after
from keeploop.model.path_patterns import match_path
from keeploop.model.progress import Progress
from keeploop.reporting.redacted_campaign import create_campaign_redactor
from keeploop.system.processes import build_command_tag_prefix, kill_owned_processes
from keeploop.system.slots import Slot

_DIFF_ARGUMENTS = ("diff-index", "--patch", "--binary", "--no-ext-diff")  # `git diff` would rewrite the user's index
_REBUILD_PERIOD = "while the source was rebuilt"


class _CheckoutState(NamedTuple):
    source_digest: str
    head_commit: str
    index_entries: bytes


class SourceBundle:
    """The best source `tree` of `campaign`, with its configuration, frozen in `run_directory`.

    Each slot has one worktree, which `open_workspace` reuses. Call that only inside `manage_worktrees`.

    Attributes:
        inventory: The frozen source. Empty until the first worktree is opened.
        worktree_roots: Of every worktree that was opened.
        planned_run_count: How often the metric is expected to run in all worktrees, for progress reports.
    """

    def __init__(self, campaign: Campaign, tree: str, run_directory: Path, slots: list[Slot]) -> None:
        self.campaign = campaign
        self.tree = tree
        self.run_directory = run_directory
        self.output_directory = run_directory / "outputs"
        self.slots = slots
        self.inventory: Inventory = {}
        self.worktree_roots: list[Path] = []
        self.planned_run_count = 0
        self._run_count = 0
        self._workspace_numbers = itertools.count()
        self._worktrees: dict[int, ReusableWorktree] = {}  # by slot index
        self._exit_stacks = {slot.index: ExitStack() for slot in slots}
        self._output_paths: set[str] = set()

        self.redactor = create_campaign_redactor(campaign)
        config = _build_frozen_config(campaign)
        canonical_json = json.dumps(self.redactor.redact_record(config), sort_keys=True, separators=(",", ":")).encode()
        self.config_path = run_directory / "frozen-config.json"
        self.config_path.write_bytes(canonical_json)
        self.config_digest = hashlib.sha256(canonical_json).hexdigest()
        coverage_config = SnapshotConfig(
            targets=config["targets"],
            readonly=config["readonly"],
            named=config["named"],
            artefacts=config["artefacts"],
            outputs=config["outputs"],
            credentials=config["credentials"],
        )
        self._coverage = resolve_coverage(coverage_config, campaign.root, campaign.root)
        self._initial_checkout = self._read_checkout_state()
        self._index_patch = _read_index_patch(campaign)

    @property
    def digest(self) -> str:
        """The fingerprint of the frozen source."""
        return hash_inventory(self.inventory)

    def has_checkout_diverged(self) -> bool:
        """Return whether the checkout's source or HEAD differed from the best source when the run began."""
        checkout = self._initial_checkout
        return checkout.source_digest != self.digest or checkout.head_commit != self.campaign.state.incumbent.commit

    def is_checkout_unchanged(self) -> bool:
        """Return whether the checkout's source, HEAD and index are as they were when the run began."""
        return self._read_checkout_state() == self._initial_checkout

    def read_variant_inventory(self, workspace: WorktreeWorkspace) -> Inventory:
        """Return the inventory of the active variant. Raise if a file that it does not replace is not as frozen."""
        inventory = self._read_inventory(workspace)
        retained_paths = (self.inventory.keys() & inventory.keys()) - workspace.active_files.keys()
        expected = inventory | {path: self.inventory[path] for path in retained_paths}
        _require_same_inventory(expected, inventory, _REBUILD_PERIOD)
        return inventory

    @contextmanager
    def manage_worktrees(self) -> Iterator[None]:
        """Remove every slot's worktree after the block."""
        with ExitStack() as stack:
            for slot_stack in self._exit_stacks.values():
                stack.enter_context(slot_stack)
            yield

    @contextmanager
    def open_workspace(
        self, label: str, slot: Slot | None = None, files: FileEntries | None = None
    ) -> Iterator[WorktreeWorkspace]:
        """Yield the worktree of `slot` with the best source, and without any file or process of its earlier use.

        Args:
            label: Names the logs.
            files: The variant that will be measured. The build output of the files that it deletes is removed.
        """
        log_directory = self.output_directory / f"{next(self._workspace_numbers):02}-{label}"
        slot = slot or self.slots[0]
        with slot.pin_current_thread():
            worktree = self._worktrees.get(slot.index)
            if not (worktree and worktree.reset()):
                worktree = self._replace_worktree(slot, log_directory)
            worktree.remove_orphaned_outputs(_list_deleted_paths(files or {}))
            workspace = worktree.create_workspace(log_directory, self.report_progress)
            try:
                yield workspace
            finally:
                workspace.runner.truncate_logs()
            if workspace.spec.build:  # only it may leave a server running
                kill_owned_processes(build_command_tag_prefix(workspace.runner.owner_tag))

    def verify_worktrees(self) -> None:
        """Hash every worktree's source in full, and raise if a change escaped the comparisons of file status."""
        for worktree in self._worktrees.values():
            _require_same_inventory(worktree.reader.read_inventory(), self._hash_source(worktree.root), "at some time")

    def report_progress(self, progress: Progress) -> None:
        """Pass one worktree's `progress` to the campaign, with the run counts of all worktrees."""
        if progress.command_name == "metric":
            self._run_count += 1
        self.campaign.on_progress(
            progress._replace(run_count=self._run_count, planned_run_count=self.planned_run_count)
        )

    def require_inventory(self, workspace: WorktreeWorkspace, expected: Inventory, period: str) -> None:
        """Raise ConcurrentModificationError, naming `period`, unless the source in `workspace` is `expected`."""
        _require_same_inventory(expected, self._read_inventory(workspace), period)

    def find_private_paths(self, paths: Collection[str]) -> set[str]:
        """Return those of `paths` whose content stays out of the evidence, which may be shared."""
        git, state = self.campaign.git, self.campaign.state
        untracked_paths = [
            path for path, entry in git.read_tree_entries(state.incumbent.commit, paths).items() if not entry
        ]
        private_paths = git.find_paths_with_attributes(paths, "filter") | state.base.ignored_paths.intersection(paths)
        for path in set(untracked_paths).difference(state.spec.targets):
            if is_credential_file(git.root, path) or is_large_file(git.root, path):
                private_paths.add(path)
        # A tracked one may have uncommitted values, and the base commit has the rest.
        return private_paths | set(filter(has_credential_name, paths)).difference(state.spec.targets)

    def _replace_worktree(self, slot: Slot, log_directory: Path) -> ReusableWorktree:
        """Remove any worktree of `slot`, and create one. The source of the first is what is frozen."""
        checkout, stack = self.campaign.checkout, self._exit_stacks[slot.index]
        stack.close()
        workspace = stack.enter_context(
            open_worktree_workspace(checkout, self.tree, log_directory, self.report_progress, slot.env)
        )
        self.worktree_roots.append(workspace.root)
        if self._index_patch:
            workspace.git.run_command("apply", "--cached", "--binary", "--whitespace=nowarn", stdin=self._index_patch)
        reader = InventoryReader(workspace.root, self._coverage.scope, self._coverage.excluded_paths)
        inventory = reader.read_inventory()
        if not self.inventory:
            self.inventory = inventory
            self._archive_source(workspace)
        _require_same_inventory(self.inventory, inventory, _REBUILD_PERIOD)
        self._worktrees[slot.index] = ReusableWorktree(checkout, workspace, reader, self._output_paths)
        return self._worktrees[slot.index]

    def _read_inventory(self, workspace: WorktreeWorkspace) -> Inventory:
        (worktree,) = (worktree for worktree in list(self._worktrees.values()) if worktree.root == workspace.root)
        inventory = worktree.reader.read_inventory()
        worktree.wait_for_timestamp_tick()
        return inventory

    def _hash_source(self, root: Path) -> Inventory:
        return build_inventory(root, self._coverage.scope, self._coverage.excluded_paths)

    def _read_checkout_state(self) -> _CheckoutState:
        git = self.campaign.git
        source_digest = hash_inventory(self._hash_source(git.root))
        return _CheckoutState(source_digest, git.read_head().commit, git.read_output("ls-files", "-sz"))

    def _write_patches(self, workspace: WorktreeWorkspace, directory: Path) -> None:
        """Write the staged and the uncommitted changes of `workspace` to `directory`, except those of private files."""
        store, commit = workspace.store, self.campaign.state.incumbent.commit
        staged_entries = get_entries_after(read_staged_changes(store.git, commit).edit)
        paths = {*store.git.read_fields("ls-files", "-z"), *staged_entries}
        committed_entries = store.git.read_tree_entries(commit, self.find_private_paths(paths))
        committed_paths = [path for path, entry in committed_entries.items() if entry]
        with open_temporary_index(store, store.git, self.campaign.directory, commit) as git:
            replace_index_entries(git, staged_entries | committed_entries, store.object_id_length)
            git.run_command("update-index", "--assume-unchanged", "-z", "--stdin", stdin=encode_paths(committed_paths))
            (directory / "index.patch").write_bytes(git.read_output(*_DIFF_ARGUMENTS, "--cached", "HEAD", "--"))
            (directory / "worktree.patch").write_bytes(git.read_output(*_DIFF_ARGUMENTS, "HEAD", "--"))

    def _archive_source(self, workspace: WorktreeWorkspace) -> None:
        directory = self.run_directory / "bundle"
        directory.mkdir()
        self._write_patches(workspace, directory)
        manifest = ManifestRecord(head=self.campaign.state.incumbent.commit, digest=self.digest, files=self.inventory)
        (directory / "inventory.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        private_paths = self.find_private_paths(self.inventory)
        # An archive, so that no test runner or linter treats these files as part of the project.
        with tarfile.open(directory / "source.tar", "x") as archive:
            for path, fingerprint in self.inventory.items():
                if fingerprint != ABSENT and path not in private_paths:
                    archive.add(workspace.root / path, path, recursive=False)


def _list_deleted_paths(files: FileEntries) -> list[str]:
    """Return the paths that the variant `files` deletes."""
    return [path for path, entry in files.items() if entry is None]


def _require_same_inventory(expected: Inventory, actual: Inventory, period: str) -> None:
    if expected == actual:
        return
    changed_paths = [path for path in expected | actual if expected.get(path, ABSENT) != actual.get(path, ABSENT)]
    if changed_paths:
        raise ConcurrentModificationError(
            f"{format_truncated_list(changed_paths)} changed in the worktree {period}, so its numbers would "
            "describe other code. Use commands that do not write the source, or have git ignore what they write."
        )


def _build_frozen_config(campaign: Campaign) -> FrozenConfigRecord:
    # An ignored file that a command names, such as .env, must not be in evidence that may be shared.
    unversioned_paths = list_unversioned_paths(campaign.git)
    command_paths = [path for path in campaign.state.base.command_paths if not match_path(path, unversioned_paths)]
    # Even a hash would let a reader test guesses of a short password.
    source_paths = {*campaign.git.list_unignored_files(), *campaign.state.base.unstored_entries}
    credential_paths = {
        path
        for path in source_paths
        if has_credential_name(path)
        or (path in campaign.state.base.unstored_entries and is_credential_file(campaign.root, path))
    }
    return FrozenConfigRecord(
        **encode_spec(campaign.spec),
        named=command_paths,
        outputs=sorted(campaign.state.outputs),
        credentials=sorted(credential_paths.difference(campaign.spec.targets, campaign.state.incumbent.gains)),
    )


def _read_index_patch(campaign: Campaign) -> bytes:
    """Return the staged changes. `finish` retains only files, so the index is known only while HEAD has not moved."""
    has_head_moved = campaign.checkout.head.commit != campaign.state.incumbent.commit
    if has_head_moved or campaign.git.run_command("ls-files", "--unmerged"):
        return b""
    return campaign.git.read_output(*_DIFF_ARGUMENTS, "--cached", "HEAD", "--")
