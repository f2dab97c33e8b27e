"""The user's index at the end of a campaign."""

import os

import pytest


@pytest.mark.parametrize("command", ["finish", "abort"])
def test_ending_campaign_unstages_discarded_edit(repository, command):
    repository.write_files({"src/other.txt": "staged\n"})
    repository.run_git("add", "src")
    repository.write_files({"src/other.txt": "unstaged\n"})
    initial_state = repository.capture_state()
    repository.start_campaign()
    repository.write_files({"src/value.txt": "200\n", "src/other.txt": "agent\n", "src/new.txt": "new\n"})
    repository.run_git("add", "-A")
    assert repository.run_json("try", "worse")["status"] == "discard"
    repository.run_git("gc", "-q", "--prune=now")

    repository.run_command(command)

    final_state = repository.capture_state()
    assert (final_state.index, final_state.files) == (initial_state.index, initial_state.files)
    assert repository.run_git("show", ":src/other.txt") == "staged"


def test_discarded_rename_leaves_index_and_empty_directory_unchanged(repository):
    (repository.path / "src/cache/empty").mkdir(parents=True)
    repository.start_campaign()
    repository.run_git("mv", "src/other.txt", "src/cache/empty/moved.txt")

    result = repository.run_trial({"src/cache/empty/moved.txt": "and edited\n", "src/cache/new/a": "a"})
    repository.run_command("finish")

    assert result["reason"] == "tie"
    assert repository.run_git("status", "-s") == ""
    assert os.listdir(repository.path / "src/cache") == ["empty"]


def test_abort_after_user_commit_restores_staged_changes(repository):
    repository.write_files({"notes.txt": "staged\n"})
    repository.run_git("add", "notes.txt")
    expected_state = repository.capture_state()
    repository.start_campaign()
    repository.run_trial({"src/value.txt": "90\n"})
    repository.commit_files({"src/other.txt": "user\n"})

    repository.run_command("abort")

    assert repository.capture_state() == expected_state
    assert repository.run_git("show", "experiment/t:src/other.txt") == "user"
