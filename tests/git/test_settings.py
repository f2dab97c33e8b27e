"""Repositories with git's less common settings."""

import os
import subprocess

import pytest
from support import Repository

from keeploop.errors import GitOperationInProgressError
from keeploop.git.client import GitClient, require_idle_repository
from keeploop.git.commits import create_edit_commit
from keeploop.git.object_store import ObjectStore
from keeploop.model.edit import FileChange

LINES = "".join(f"line {number}\n" for number in range(9))


@pytest.fixture
def split_index_repository(repository):
    """A repository with a staged file and a shared index that is old enough to expire."""
    repository.run_git("config", "core.splitIndex", "true")
    repository.run_git("config", "splitIndex.sharedIndexExpire", "now")
    repository.write_files({"staged.txt": "staged\n"})
    repository.run_git("add", "staged.txt")
    for shared_index in repository.path.glob(".git/sharedindex.*"):
        os.utime(shared_index, (1, 1))
    return repository


def test_keep_preserves_split_index_and_staged_files(split_index_repository):
    split_index_repository.start_campaign()

    result = split_index_repository.run_trial({"src/value.txt": "50\n"})

    assert result["status"] == "keep"
    assert split_index_repository.run_git("status", "--short") == "A  staged.txt"
    assert split_index_repository.run_git("rev-parse", "--shared-index-path")


def test_private_index_neither_creates_nor_expires_shared_indexes(split_index_repository, tmp_path):
    expected_files = set(split_index_repository.path.glob(".git/sharedindex.*"))
    git = GitClient(split_index_repository.path, {"GIT_INDEX_FILE": str(tmp_path / "index")})

    git.run_command("read-tree", "HEAD")

    assert expected_files
    assert set(split_index_repository.path.glob(".git/sharedindex.*")) == expected_files


def test_keep_in_partial_clone_fetches_nothing_and_commits_no_hidden_local_change(repository, tmp_path):
    repository.commit_files({"src/skipped.txt": LINES, "src/assumed.txt": LINES})
    repository.run_git("config", "uploadpack.allowFilter", "true")
    repository.run_git("clone", "--filter=blob:none", "--sparse", repository.path.as_uri(), tmp_path / "clone")
    clone = Repository(tmp_path / "clone")
    clone.run_git("sparse-checkout", "set", "src")
    clone.run_git("config", "sparse.expectFilesOutsideOfPatterns", "true")  # otherwise git clears skip-worktree
    clone.run_git("update-index", "--skip-worktree", "src/skipped.txt")
    clone.run_git("update-index", "--assume-unchanged", "src/assumed.txt")
    hidden_changes = dict.fromkeys(["src/skipped.txt", "src/assumed.txt"], "password\n" + LINES)
    clone.write_files(hidden_changes)
    clone.start_campaign()
    edit = {path: text + "more\n" for path, text in hidden_changes.items()}

    assert clone.run_trial(edit | {"src/value.txt": "50\n"})["status"] == "keep"

    assert clone.run_git("status", "-s") == ""
    assert "password" not in clone.run_git("show")
    assert clone.run_git("rev-list", "--objects", "--missing=print", "HEAD").count("?") == 1


@pytest.mark.parametrize("ref_format", ["files", "reftable"])
def test_unfinished_cherry_pick_is_detected(tmp_path, monkeypatch, ref_format):
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", ref_format)
    repository = Repository(tmp_path, {"a": "0\n"})
    if ref_format == "reftable" and not (tmp_path / ".git/reftable").exists():
        pytest.skip("needs git 2.45")
    repository.commit_files({"a": "1\n"})
    repository.commit_files({"a": "2\n"})
    require_idle_repository(GitClient(tmp_path).read_head())

    subprocess.run(["git", "cherry-pick", "HEAD~"], cwd=tmp_path, capture_output=True)

    with pytest.raises(GitOperationInProgressError, match="CHERRY_PICK_HEAD"):
        require_idle_repository(GitClient(tmp_path).read_head())


def test_keep_respects_case_insensitive_ignore_patterns(repository):
    repository.run_git("config", "core.ignoreCase", "true")
    repository.commit_files({".gitignore": "*.log\n"})
    repository.start_campaign()

    repository.run_trial({"src/value.txt": "50\n", "src/RUN.LOG": "x\n"})

    assert "RUN.LOG" not in repository.run_git("ls-files")


def test_keep_runs_no_hook_and_needs_no_identity_or_signing_key(repository):
    for hook in ("pre-commit", "commit-msg", "reference-transaction", "post-index-change", "post-checkout"):
        repository.write_files({f".git/hooks/{hook}": "#!/bin/sh\ntouch hook-ran; exit 1\n"})
        (repository.path / ".git/hooks" / hook).chmod(0o755)
    repository.run_git("config", "user.useConfigOnly", "true")
    repository.run_git("config", "commit.gpgSign", "true")
    env_without_identity = {"GIT_CONFIG_GLOBAL": os.devnull}
    repository.start_campaign(env=env_without_identity)
    repository.write_files({"src/value.txt": "50\n"})

    assert repository.run_json("try", "lower", env=env_without_identity)["status"] == "keep"

    assert repository.run_git("log", "-1", "--format=%an") == "keeploop"
    assert not (repository.path / "hook-ran").exists()


def test_keep_applies_line_ending_attributes(repository):
    repository.commit_files({".gitattributes": "*.txt text eol=crlf\n"})
    repository.write_files({"src/other.txt": "a\r\n"})
    repository.start_campaign()

    assert repository.run_trial({"src/value.txt": "50\r\n", "src/other.txt": "b\r\n"})["flags"] == []

    assert repository.run_git("cat-file", "-s", "HEAD:src/other.txt") == "2"
    assert repository.run_git("status", "-s") == ""
    assert (repository.path / "src/other.txt").read_bytes() == b"b\r\n"


@pytest.mark.parametrize("autocrlf", ["false", "true"])
def test_edit_commit_applies_same_conversions_as_git_add(empty_repository, tmp_path, autocrlf):
    attributes = "*.f filter=f\n*.i ident\n*.u working-tree-encoding=UTF-16LE\n*.t text\n*.b -text\n"
    files = {"a.f": b"b\n", "a.i": b"$Id: x $\n", "a.u": b"a\0", "a.t": b"a\r\n", "a.b": b"a\r\n"}
    files |= {"lf": b"a\n", "crlf": b"a\r\n"}
    empty_repository.commit_files({".gitattributes": attributes})
    empty_repository.run_git("config", "filter.f.clean", "tr b a")
    empty_repository.run_git("config", "core.autocrlf", autocrlf)
    empty_repository.write_files(files)
    store = ObjectStore(GitClient(empty_repository.path), 40, empty_repository.path / ".git" / "backups")
    edit = {path: FileChange(None, entry) for path, entry in store.store_files(files).items()}

    commit = create_edit_commit(store, "HEAD", edit, "message", tmp_path)

    empty_repository.run_git("add", ".")
    expected_tree = empty_repository.run_git("write-tree")
    assert empty_repository.run_git("rev-parse", f"{commit.commit_id}^{{tree}}") == expected_tree


@pytest.mark.slow
def test_hooks_in_config_never_run(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.environ.get("KEEPLOOP_TEST_GIT_DIRECTORY", "") + os.pathsep + os.environ["PATH"])
    log_path = tmp_path / "hooks.log"
    repository.run_git("config", "hook.log.command", f"echo >> {log_path}")
    for event in ("reference-transaction", "post-index-change", "post-checkout"):
        repository.run_git("config", "--add", "hook.log.event", event)
    repository.run_git("switch", "-c", "other")
    if not log_path.exists():
        pytest.skip("This git has no hooks in its config.")
    log_path.unlink()

    repository.start_campaign()
    repository.run_trial({"src/value.txt": "50\n"})
    GitClient(repository.path).run_command("switch", "main")
    repository.run_command("resume")
    repository.run_command("abort")

    assert not log_path.exists()
