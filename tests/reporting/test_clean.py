"""Tests of `campaign clean`."""

import re

import pytest


@pytest.fixture
def unmerged_campaign(started_campaign):
    """A repository on main, with a finished campaign whose keep is not merged."""
    started_campaign.run_trial({"src/value.txt": "80\n"})
    started_campaign.run_command("finish")
    started_campaign.run_git("switch", "main")
    return started_campaign


def test_clean_retains_unmerged_campaign(unmerged_campaign):
    refs = unmerged_campaign.run_git("for-each-ref")

    assert "not merged" in unmerged_campaign.run_json("clean", "--yes")["kept"]["t"][0]
    assert unmerged_campaign.run_git("for-each-ref") == refs


def test_clean_without_yes_removes_nothing(unmerged_campaign):
    unmerged_campaign.run_git("merge", "experiment/t")
    refs = unmerged_campaign.run_git("for-each-ref")

    output = unmerged_campaign.run_command("clean")

    assert "Would remove t" in output and "branch experiment/t" in output
    assert unmerged_campaign.run_git("for-each-ref") == refs


def test_clean_removes_merged_campaign(unmerged_campaign):
    unmerged_campaign.run_git("merge", "experiment/t")
    state_before = unmerged_campaign.capture_state()

    assert unmerged_campaign.run_json("clean", "--yes")["removed"] == ["t"]
    assert unmerged_campaign.run_git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert unmerged_campaign.capture_state() == state_before
    assert unmerged_campaign.run_json("list")["campaigns"] == []


def test_clean_treats_squash_as_merged(unmerged_campaign):
    unmerged_campaign.run_git("merge", "--squash", "experiment/t")
    unmerged_campaign.run_git("commit", "-m", "squashed")

    assert unmerged_campaign.run_json("clean")["removable"] == ["t"]


def test_clean_force_requires_campaign_name(unmerged_campaign):
    unmerged_campaign.run_command("clean", "--force", "--yes", expected_exit_code=2)


def test_clean_force_retains_unmerged_branch(unmerged_campaign):
    assert unmerged_campaign.run_json("clean", "t", "--force", "--yes")["removed"] == ["t"]
    assert unmerged_campaign.run_git("show", "experiment/t:src/value.txt") == "80"


def test_clean_does_not_treat_later_campaign_branch_as_merge(started_campaign):
    started_campaign.run_trial({"src/value.txt": "80\n"})
    started_campaign.run_command("finish")
    started_campaign.start_campaign()
    started_campaign.run_command("finish")
    started_campaign.run_git("switch", "main")
    earlier, later = started_campaign.run_json("list")["campaigns"]

    assert (earlier["gain_pct"], earlier["current"], later["name"], later["current"]) == (20, False, "t", True)
    assert list(started_campaign.run_json("clean", "--yes")["kept"]) == [earlier["name"]]
    assert started_campaign.run_git("show", "experiment/t:src/value.txt") == "80"


def test_clean_force_retains_running_campaign(started_campaign):
    assert "has not ended" in started_campaign.run_json("clean", "t", "--force", "--yes")["kept"]["t"][0]


def test_clean_rejects_unknown_name(started_campaign):
    assert "unknown-name" in started_campaign.run_failing("clean", "unknown-name", error_code="campaign_not_found")


@pytest.mark.parametrize("scenario", ["restored", "overlapped", "staged"])
def test_clean_retains_only_copy_of_user_work(repository, scenario):
    user_content = "the user's content"
    if scenario != "restored":
        repository.write_files({"src/other.txt": user_content})
    if scenario == "staged":
        repository.run_git("add", "src/other.txt")
        repository.write_files({"src/other.txt": "a\n"})
    repository.start_campaign()
    if scenario == "restored":
        repository.write_files({"notes.txt": user_content})
        repository.run_command("restore", "notes.txt")
    repository.run_trial({"src/value.txt": "80\n", "src/other.txt": "kept\n"})
    repository.run_command("finish")
    repository.run_git("fetch", ".", "experiment/t:main")

    (reason,) = repository.run_json("clean", "--yes")["kept"]["t"]

    repository.run_git("gc", "--prune=now")
    assert repository.run_git("show", re.search(r"git show (\w{10})", reason)[1]) == user_content
