"""Compares the working tree with the incumbent, and writes files to it without losing any content."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from keeploop.checkout.privacy import find_private_paths
from keeploop.formatting import format_restore_hint, format_truncated_list
from keeploop.git.change_detector import ChangeDetector
from keeploop.git.client import GitClient, Head
from keeploop.git.object_store import ObjectStore
from keeploop.git.working_tree import WorkingTreeWriter
from keeploop.journal.journal import Journal
from keeploop.model.edit import Edit, FileEntries, build_additions, diff_entries, get_entries_before, select_paths
from keeploop.model.events.checkout import FilesBackedUpEvent
from keeploop.model.intent import FileWrite
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import MANIFESTS_BY_LOCK_FILE, PathCategory, is_in_submodule
from keeploop.model.state import CampaignPhase, CampaignState
from keeploop.model.trial import SnapshotRef

SCAN_DIRECTORY_NAME = "scan"
STORE_DIRECTORY_NAME = "backups"
_LOG_SUFFIXES = (".log", "nohup.out")

type PathClassifier = Callable[[CampaignState, str], PathCategory]


class Changes(NamedTuple):
    """How the working tree differs from the incumbent, by path category."""

    target: Edit
    protected: Edit
    outside: Edit
    ignored: Edit  # files that git ignores: build output if a command rewrites them, and otherwise protected

    @property
    def all(self) -> Edit:
        """Every change to source."""
        return self.target | self.protected | self.outside

    @property
    def pending(self) -> Edit:
        """The changes that a trial would roll back."""
        return self.target | self.protected


class Checkout:
    """The repository at `root`, as seen by the campaign of `journal`.

    Attributes:
        notices: Side effects of this command, such as a backup, for the command to print.
        new_session_logs: The logs that a scan found and omitted from the changes, and that `start` did not find.
    """

    def __init__(self, root: Path, journal: Journal, classify_path: PathClassifier) -> None:
        self.root = root
        self.journal = journal
        self.state = journal.state
        self.git = GitClient(root)
        self.store = ObjectStore(self.git, len(self.state.incumbent.commit), journal.directory / STORE_DIRECTORY_NAME)
        self.writer = WorkingTreeWriter(
            self.store, journal.directory, self._get_original_permissions, self.state.base.ignored_paths
        )
        self.notices: list[str] = []
        self.new_session_logs: set[str] = set()
        self._classify_path = classify_path

    @cached_property
    def head(self) -> Head:
        """HEAD when this command first read it, or last moved it."""
        return self.git.read_head()

    @cached_property
    def detector(self) -> ChangeDetector:
        """The private index of the base snapshot."""
        return ChangeDetector(self.store, self.journal.directory / SCAN_DIRECTORY_NAME)

    def classify_path(self, path: str) -> PathCategory:
        """Return the category of `path` under the workflow's policy. A lock file is as editable as its manifests."""
        category = self._classify_path(self.state, path)
        is_lock_file = category is PathCategory.PROTECTED and path.rpartition("/")[2] in MANIFESTS_BY_LOCK_FILE
        return PathCategory.TARGET if is_lock_file and path in self.editable_lock_paths else category

    @cached_property
    def editable_lock_paths(self) -> set[str]:
        """The dependency lock files, existing or not, that lock an editable manifest and are not read-only."""
        from keeploop.checkout.lock_files import find_editable_lock_paths

        state = self.state
        lock_paths = find_editable_lock_paths(
            [*self.detector.list_indexed_paths(), *state.incumbent.overlay],
            lambda path: self._classify_path(state, path) is PathCategory.TARGET,
        )
        return {path for path in lock_paths if not match_path(path, state.spec.readonly_patterns)}

    def detect_changes(self) -> Changes:
        """Scan the working tree once, and return how it differs from the incumbent."""
        edit = self.detector.detect_changes(
            self.state.incumbent.overlay, lambda path: self.classify_path(path) is PathCategory.IGNORED
        )
        edits_by_category: dict[PathCategory, Edit] = {category: {} for category in PathCategory}
        ignored_edit = select_paths(edit, self.state.base.ignored_paths.intersection(edit))
        for path, change in edit.items():
            category = self.classify_path(path)
            if self._is_session_log(path, category, is_new=change.before is None):
                if change.before is None:
                    self.new_session_logs.add(path)
            elif path not in ignored_edit:
                edits_by_category[category][path] = change
        return Changes(
            target=edits_by_category[PathCategory.TARGET],
            protected=edits_by_category[PathCategory.PROTECTED],
            outside=edits_by_category[PathCategory.OUTSIDE],
            ignored=ignored_edit,
        )

    def store_changes(self, changes: Edit) -> Edit:
        """Store the working tree's side of `changes`, and return them without those that cannot be rolled back."""
        entries_before = get_entries_before(changes)
        unstored_entries = self.state.base.unstored_entries
        restorable_paths = [
            path
            for path, entry in entries_before.items()
            if not (path in unstored_entries or is_in_submodule(self.state, path)) or self.store.has_entry(entry)
        ]
        edit = diff_entries(entries_before, self.store.store_files(restorable_paths))
        self.store.prefetch_blobs(entry for change in edit.values() for entry in change)  # for checks and the snapshot
        return edit

    def generate_snapshot_ref(self, label: str) -> str:
        """Return an unused ref name for a snapshot. `campaign clean` reads `label` to see whose content it holds."""
        return f"{self.state.ref_prefix}/{label}-{os.urandom(3).hex()}"

    def create_snapshot(self, label: str, edit: Edit, message: str) -> SnapshotRef:
        """Protect both sides of `edit` from `git gc` under a new ref."""
        return self.write_snapshot(self.generate_snapshot_ref(label), edit, message)

    def write_snapshot(self, ref: str, edit: Edit, message: str) -> SnapshotRef:
        """Protect both sides of `edit` under `ref`. Its private files go under a tag of the private repository."""
        private_paths = find_private_paths(
            self.store, self.state, edit, lambda path: self.classify_path(path) is PathCategory.TARGET
        )
        if private_paths:
            private_edit = select_paths(edit, private_paths)
            self.store.create_snapshot(f"refs/tags/{_get_tag_name(ref)}", private_edit, message, is_private=True)
        public_edit = select_paths(edit, edit.keys() - private_paths)
        return SnapshotRef(ref, self.store.create_snapshot(ref, public_edit, message))

    def create_index_snapshot(self, edit: Edit, message: str) -> None:
        """Protect both sides of an `edit` of the user's index, and put their content in the user's database."""
        self.store.create_snapshot(self.generate_snapshot_ref("index"), edit, message)

    def format_restore_hint(self, snapshot: SnapshotRef) -> str:
        """Return the commands that restore a file from `snapshot`."""
        hint, tag = format_restore_hint(snapshot.commit), _get_tag_name(snapshot.ref)
        if self.store.private_git.try_command("rev-parse", "--verify", "--quiet", f"refs/tags/{tag}") is None:
            return hint
        git_directory = self.store.private_git_directory.relative_to(self.root).as_posix()
        return f"{hint} `git --git-dir={git_directory} restore --source {tag} -- PATH` restores a private one."

    def write_source_tree(self, entries: FileEntries | None = None) -> str:
        """Store the incumbent's raw source with `entries` replaced, for a workspace, and return the tree's ID."""
        from keeploop.git.commits import write_tree

        base = self.state.base
        generated_paths = base.ignored_paths.intersection(self.state.outputs)
        omitted_entries = dict.fromkeys([*base.unstored_entries, *generated_paths])
        all_entries = self.state.incumbent.overlay | omitted_entries | (entries or {})
        return write_tree(self.store, base.tree, all_entries, self.journal.directory)

    def write_files(self, entries: FileEntries, known_versions: list[FileEntries]) -> None:
        """Write `entries` to the working tree. Content that is in none of `known_versions` is backed up first."""
        self.writer.write_files(entries, known_versions, self._back_up_unknown_files)

    def filter_unmodified_files(self, write: FileWrite) -> FileEntries:
        """Return the entries of `write` whose paths hold one of its known versions, and so nobody else's content."""
        return {
            path: entry
            for path, entry in write.entries.items()
            if self.store.hash_file(path) in [version[path] for version in write.known_versions if path in version]
        }

    def _back_up_unknown_files(self, paths: list[str]) -> None:
        existing_entries = {path: entry for path, entry in self.store.store_files(paths).items() if entry}
        if not existing_entries:
            return
        snapshot = self.create_snapshot("rescued", build_additions(existing_entries), "Backed up before an overwrite")
        self.journal.append_event(
            FilesBackedUpEvent(event="rescued", paths=list(existing_entries), pin=snapshot.ref, commit=snapshot.commit)
        )
        self.notices.append(
            f"Backed up {format_truncated_list(existing_entries)}. {self.format_restore_hint(snapshot)}"
        )

    def _is_session_log(self, path: str, category: PathCategory, is_new: bool) -> bool:
        """Return whether `path` is a log of the user's session, as from `campaign run | tee night.log`.

        While the baseline is measured a log is a change like any other, so that it is recorded as an output.
        """
        if not path.endswith(_LOG_SUFFIXES) or self.state.phase is CampaignPhase.STARTING:
            return False
        is_top_level = (os.path.dirname(path) or ".") in (".", self.state.spec.working_directory)
        return category is PathCategory.OUTSIDE or (is_new and is_top_level)

    def _get_original_permissions(self, path: str) -> int | None:
        return self.detector.get_original_permissions(path)


def _get_tag_name(snapshot_ref: str) -> str:
    return snapshot_ref.rpartition("/")[2]
