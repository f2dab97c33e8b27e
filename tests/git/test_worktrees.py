"""Removal of worktrees and campaign directories that contain read-only directories."""

import os
import shutil
import subprocess

import pytest
from support import build_program_command

from keeploop.git import worktrees
from keeploop.measurement.worktree_workspace import remove_abandoned_worktrees
from keeploop.workflows.registry import open_repository


def run_with_enforced_permissions(repository, *args):
    """Run `campaign args` without root's capability to ignore permissions, and return its output."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("Root ignores permissions, and setpriv is not installed.")
    command = [*prefix, *build_program_command(), *args]
    return subprocess.check_output(command, cwd=repository.path, stderr=subprocess.STDOUT, text=True)


@pytest.fixture
def checkout(started_campaign, monkeypatch):
    monkeypatch.chdir(started_campaign.path)
    started_campaign.run_command("abort")
    return open_repository().load_campaign().checkout


@pytest.fixture
def worktree_root(checkout):
    commit = checkout.state.incumbent.commit
    root = worktrees.reserve_worktree(checkout.store, commit, ["."])
    worktrees.add_worktree(checkout.store, root, commit, checkout.state.base.tree)
    return root


def test_clean_removes_read_only_directories_without_following_symlinks(
    started_campaign, checkout, worktree_root, tmp_path
):
    external_directory = tmp_path / "external"
    external_directory.mkdir(mode=0o500)
    for directory in (worktree_root, checkout.journal.directory):
        (directory / "cache/module").mkdir(parents=True)
        (directory / "cache/module/link").symlink_to(external_directory)
        (directory / "cache/module").chmod(0o000)
        (directory / "cache").chmod(0o555)
    worktree_root.chmod(0o555)

    run_with_enforced_permissions(started_campaign, "clean", "t", "--force", "--yes")

    assert not worktrees.get_scratch_directory(worktree_root).exists()
    assert list(started_campaign.path.glob(".keeploop/**/cache")) == []
    assert len(started_campaign.run_git("worktree", "list").splitlines()) == 1
    assert external_directory.stat().st_mode & 0o777 == 0o500


def test_worktree_that_cannot_be_removed_is_reported_and_retried(checkout, worktree_root, monkeypatch):
    def deny_removal(path, **_):
        raise PermissionError(path)

    scratch_directory = worktrees.get_scratch_directory(worktree_root)
    with monkeypatch.context() as patch:
        patch.setattr(os, "rmdir", deny_removal)
        remove_abandoned_worktrees(checkout)
    assert f"Left {scratch_directory}" in checkout.notices[0]

    remove_abandoned_worktrees(checkout)
    assert not scratch_directory.exists()
