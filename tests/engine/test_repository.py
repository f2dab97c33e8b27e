"""Campaigns in checkouts with an uncommon layout or state."""

import os
import shutil

from support import Repository


def assert_campaign_keeps_gain(repository, **start_options):
    repository.start_campaign(**start_options)
    assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "keep"


def test_campaign_on_detached_head_returns_to_it_on_abort(repository):
    repository.run_git("switch", "-q", "--detach")
    expected_state = repository.capture_state()

    assert_campaign_keeps_gain(repository)
    repository.run_command("abort")

    assert repository.capture_state() == expected_state


def test_campaign_in_linked_worktree_leaves_main_worktree_unchanged(repository, tmp_path):
    repository.run_git("worktree", "add", "-q", tmp_path / "linked")
    expected_state = repository.capture_state()

    assert_campaign_keeps_gain(Repository(tmp_path / "linked"))

    assert repository.capture_state() == expected_state


def test_campaign_starts_in_subdirectory(repository):
    assert_campaign_keeps_gain(repository, cwd="src", metric="cat value.txt", targets=["value.txt"])


def test_campaign_starts_when_branch_prefix_is_an_existing_branch(repository):
    repository.run_git("branch", "experiment")

    assert_campaign_keeps_gain(repository)


def test_campaign_supports_sha256_object_format(empty_repository):
    shutil.rmtree(empty_repository.path / ".git")
    empty_repository.run_git("init", "-q", "--object-format=sha256")
    empty_repository.commit_files({"src/value.txt": "100\n"})

    assert_campaign_keeps_gain(empty_repository)


def test_target_may_contain_submodule_but_not_be_inside_one(repository, tmp_path):
    library = Repository(tmp_path / "library", {"value.txt": "1\n"})
    repository.run_git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "src/library")
    repository.run_git("commit", "-qm", "add a submodule")

    message = repository.run_failing("start", "src/library/value.txt", "--time", "true", error_code="invalid_target")

    assert "submodule" in message
    assert_campaign_keeps_gain(repository)
    assert repository.run_git("status", "-s") == ""


def test_index_lock_blocks_trial_until_it_is_removed(started_campaign):
    started_campaign.write_files({".git/index.lock": "", "src/value.txt": "50\n"})

    assert "index.lock" in started_campaign.run_failing("try", "lower", error_code="git_locked")

    started_campaign.write_files({".git/index.lock": None})
    assert started_campaign.run_json("try", "lower")["status"] == "keep"


def test_sparse_checkout_supports_symlink_ignored_non_utf8_and_intent_to_add_paths(tmp_path):
    non_utf8_path = os.fsdecode(b"src/caf\xe9.txt")
    files = {"src/value.txt": "100\n", "src/a.log": "a\n", "src/lib/x": "x\n", "excluded/y": "y\n"}
    repository = Repository(tmp_path, files)
    (tmp_path / "src/link").symlink_to("lib")
    repository.commit_files({".gitignore": "*.log\n", non_utf8_path: "a\n"})
    repository.run_git("add", "src/link")
    repository.run_git("commit", "-qm", "add a symlink to a directory")
    repository.run_git("sparse-checkout", "set", "--sparse-index", "src")
    repository.write_files({"src/intended.txt": "a\n"})
    repository.run_git("add", "-N", "src/intended.txt")
    (tmp_path / "src/a.log").chmod(0o444)
    expected_state = repository.capture_state()
    expected_git_status = repository.run_git("status", "-s")
    edited_paths = [non_utf8_path, "src/link/x", "src/intended.txt", "src/a.log", "src/value.txt"]
    repository.start_campaign()

    for value, expected_status in (("200\n", "discard"), ("50\n", "keep")):
        repository.write_files({"src/link": None, "src/a.log": None})
        repository.write_files(dict.fromkeys(edited_paths, value))
        (tmp_path / "src/a.log").chmod(0o444)
        assert repository.run_json("try", "every kind of path")["status"] == expected_status

    assert repository.run_git("status", "-s") == ""
    assert repository.run_git("show", "HEAD:excluded/y") == "y"
    assert repository.run_json("finish")["gain_pct"] == 50
    repository.run_command("abort")
    assert repository.capture_state() == expected_state
    assert repository.run_git("status", "-s") == expected_git_status
