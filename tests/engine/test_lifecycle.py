"""`campaign stop`, `resume` and `abort`, and the user's work between them."""

import pytest
from support import list_running_pids

LINES = "".join(f"line {number}\n" for number in range(20))


def test_resume_requires_new_time_budget_after_deadline(repository):
    repository.start_campaign("--minutes", "0.0001")
    assert repository.get_status()["stop"] == "time_exhausted"

    assert "--minutes" in repository.run_failing("resume", error_code="budget_exhausted")
    repository.run_command("resume", "--minutes", 5, "--iterations", 1, "--hint", "think small")

    assert "think small" in repository.run_command("status")
    assert repository.run_trial({"src/value.txt": "1\n"})["stop"] == "budget_exhausted"


def test_resume_rejects_minutes_above_maximum(started_campaign):
    assert "480" in started_campaign.run_failing("resume", "--minutes", 500, error_code="schema_violation")


def test_resume_rejects_protected_file_changed_after_stop(started_campaign):
    started_campaign.run_command("stop")
    started_campaign.write_files({"tests/data.txt": "user\n"})

    assert "tests/data.txt" in started_campaign.run_failing("resume", error_code="protected_path")

    started_campaign.write_files({"tests/data.txt": "x\n"})
    started_campaign.run_command("resume")


def test_user_edit_made_after_stop_survives_discard_and_abort(repository):
    repository.commit_files({"src/other.txt": LINES})
    repository.start_campaign()
    repository.run_trial({"src/value.txt": "90\n", "src/other.txt": LINES + "kept\n"})
    repository.write_files({"src/value.txt": "200\n"})  # the agent's untried edit
    repository.run_command("stop")
    repository.write_files({"src/other.txt": f"user\n{LINES}kept\n"})

    assert "src/other.txt" in repository.run_command("resume")
    assert repository.run_json("try", "worse")["reason"] == "worse"

    assert repository.read_file("src/value.txt") == "90\n"
    assert repository.read_file("src/other.txt") == f"user\n{LINES}kept\n"
    repository.run_command("abort")
    assert repository.run_git("status", "-s") == " M src/other.txt"
    assert repository.read_file("src/other.txt") == f"user\n{LINES}"


def test_user_commit_blocks_trials_until_resume(started_campaign):
    started_campaign.run_trial({"src/other.txt": "kept\n", "src/value.txt": "90\n"})
    started_campaign.commit_files({"notes.txt": "user\n", "src/user.txt": "user\n"})
    started_campaign.write_files({"src/value.txt": "45\n"})

    started_campaign.run_failing("try", "lower", error_code="head_moved")

    started_campaign.run_command("resume")
    assert started_campaign.run_json("try", "lower")["status"] == "keep"


def test_user_commit_that_overlaps_kept_edit_is_not_counted_as_gain(started_campaign):
    started_campaign.run_trial({"src/value.txt": "45\n"})
    started_campaign.commit_files({"src/value.txt": "1\n"})

    assert "src/value.txt" in started_campaign.run_failing("resume", error_code="merge_conflict")

    assert started_campaign.run_json("finish")["after"] == 45
    assert started_campaign.read_file("src/value.txt") == "1\n"


def test_branch_switch_blocks_try_and_finish_until_resume(started_campaign):
    started_campaign.run_trial({"src/value.txt": "90\n"})
    started_campaign.run_git("switch", "-q", "main")
    expected_state = started_campaign.capture_state()

    started_campaign.run_failing("try", "x", error_code="wrong_branch")
    started_campaign.run_failing("finish", error_code="wrong_branch")

    assert started_campaign.capture_state() == expected_state
    started_campaign.run_command("resume")
    assert started_campaign.run_trial({"src/value.txt": "80\n"})["status"] == "keep"


def test_resume_does_not_overwrite_ignored_file(started_campaign):
    started_campaign.run_trial({"src/value.txt": "90\n", "src/new.txt": "kept\n"})
    started_campaign.run_git("switch", "-q", "main")
    started_campaign.write_files({".git/info/exclude": "new.txt\n", "src/new.txt": "user\n"})

    assert "src/new.txt" in started_campaign.run_failing("resume", error_code="git_failed")
    assert started_campaign.read_file("src/new.txt") == "user\n"


def test_resume_gives_command_that_recreates_deleted_branch(started_campaign):
    started_campaign.run_git("switch", "-q", "main")
    started_campaign.run_git("branch", "-D", "experiment/t")

    assert "git branch experiment/t" in started_campaign.run_failing("resume", error_code="branch_not_found")


def test_resume_by_name_reopens_finished_campaign_after_another_finishes(started_campaign):
    started_campaign.run_trial({"src/value.txt": "90\n"})
    started_campaign.run_command("finish")
    started_campaign.run_git("switch", "-q", "main")
    started_campaign.start_campaign("--name", "second")
    started_campaign.run_trial({"src/value.txt": "70\n"})
    assert "second" in started_campaign.run_failing("resume", "--name", "t", error_code="campaign_active")
    started_campaign.run_command("finish")

    started_campaign.run_command("resume", "--name", "t")

    assert started_campaign.run_trial({"src/value.txt": "80\n"})["against"] == 90
    assert started_campaign.run_json("finish")["gain_pct"] == 20
    assert started_campaign.run_json("status", "--name", "second")["best"] == 70


def test_abort_restores_branch_index_and_files(repository):
    repository.write_files({"src/other.txt": "staged\n", "src/user.txt": "untracked\n"})
    repository.run_git("add", "src/other.txt")
    repository.write_files({"src/other.txt": "unstaged\n"})
    expected_state = repository.capture_state()
    repository.start_campaign()
    repository.run_trial(
        {"src/value.txt": "1\n", "src/other.txt": "kept\n", "src/user.txt": "kept\n", "src/new": "kept"}
    )
    repository.write_files({"src/value.txt": "untried\n"})
    finish_lines = repository.run_command("finish").splitlines()
    assert any("src/user.txt" in line and "campaign abort" in line for line in finish_lines)

    assert "git restore" in repository.run_command("abort")

    assert repository.capture_state() == expected_state
    assert repository.run_git("show", "experiment/t:src/value.txt") == "1"


def test_abort_after_finish_preserves_later_work_and_detaches_from_branch_in_use(started_campaign, tmp_path):
    started_campaign.run_git("worktree", "add", "-q", tmp_path / "worktree", "main")
    started_campaign.run_trial({"src/value.txt": "90\n"})
    started_campaign.run_command("finish")
    started_campaign.write_files({"src/other.txt": "user\n", "tests/user.txt": "user\n"})

    started_campaign.run_command("abort")

    status_lines = started_campaign.run_git("status", "-sb").splitlines()
    assert status_lines == ["## HEAD (no branch)", " M src/other.txt", "?? tests/user.txt"]


@pytest.mark.parametrize("command", ["finish", "abort"])
def test_ending_campaign_kills_server_started_by_build(repository, pid_file, command):
    repository.start_campaign("--build", f"sleep 20 & echo $! >> {pid_file}")

    repository.run_command(command)

    assert list_running_pids(pid_file) == []


def test_failed_start_kills_server_started_by_build(repository, pid_file):
    result = repository.start_campaign(
        "--build", f"sleep 20 & echo $! >> {pid_file}", metric="false", expected_exit_code=1
    )

    assert result["error_code"] == "baseline_failed"
    assert list_running_pids(pid_file) == []
