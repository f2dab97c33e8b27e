"""Tests that indexing, detection, writing and worktrees agree on a checkout's raw content."""

import tempfile

import pytest

from keeploop.git import worktrees
from keeploop.git.change_detector import ChangeDetector
from keeploop.git.client import GitClient
from keeploop.git.index import read_staged_changes, stage_entries
from keeploop.git.object_store import ObjectStore
from keeploop.git.working_tree import WorkingTreeWriter
from keeploop.model.edit import get_entries_before


@pytest.fixture
def store(empty_repository):
    empty_repository.commit_files({"modified": "a\n", "directory/deleted": "b\n"})
    return ObjectStore(GitClient(empty_repository.path), 40, empty_repository.path / ".git" / "backups")


def test_writer_reverts_detected_changes(empty_repository, store, tmp_path):
    detector = ChangeDetector(store, tmp_path / "scan")
    detector.create_git_directory()
    detector.add_paths(set(store.git.list_unignored_files()))
    empty_repository.write_files({"modified": "A\n", "directory/deleted": None, "new/added": "c\n"})
    edit = detector.detect_changes({}, lambda path: False)
    rescued_paths = []

    WorkingTreeWriter(store, tmp_path).write_files(get_entries_before(edit), [], rescued_paths.extend)

    assert list(edit) == rescued_paths == ["directory/deleted", "modified", "new/added"]
    assert detector.detect_changes({}, lambda path: False) == {}
    assert not (empty_repository.path / "new").exists()


def test_snapshot_patch_counts_text_lines(empty_repository, store):
    empty_repository.write_files({"modified": "A\nB\n", "binary": b"\0"})
    empty_repository.run_git("add", ".")

    store.create_snapshot("refs/keeploop/test", read_staged_changes(store.git, "HEAD").edit, "message")

    patch = store.read_patch("refs/keeploop/test")
    assert (patch.added_lines, patch.removed_lines) == (2, 1)
    assert store.git.list_refs("refs/keeploop") == ["refs/keeploop/test"]


def test_stage_entries_preserves_skip_worktree_flag(empty_repository, store):
    empty_repository.run_git("update-index", "--skip-worktree", "modified")
    empty_repository.write_files({"modified": "A\n"})
    entries = store.store_files(["modified"])
    store.publish_blobs(entries.values())

    stage_entries(store, entries)

    assert empty_repository.run_git("ls-files", "-v", "modified") == "S modified"
    assert empty_repository.run_git("show", ":modified") == "A"


def test_worktree_is_removed_only_without_unique_content(store, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    commit = store.git.read_head().commit
    worktree_root = worktrees.reserve_worktree(store, commit, [])
    worktrees.add_worktree(store, worktree_root, commit, commit)
    (worktree_root / "notes").write_text("unique")

    assert (worktree_root / "directory/deleted").read_text() == "b\n"
    assert worktrees.remove_worktree(store, worktree_root) == ["notes"]
    (worktree_root / "notes").unlink()
    assert worktrees.remove_worktree(store, worktree_root) == []
    assert worktrees.list_recorded_worktrees(store) == []
