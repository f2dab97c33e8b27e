"""Recovery from kills and interrupts."""

import json
import re
import signal

import kills
import pytest
from support import Repository, list_running_pids, wait_until


def test_next_command_rolls_back_killed_trial(repository, blocked_trial, pid_file):
    blocked_trial.kill()
    blocked_trial.wait()
    assert list_running_pids(pid_file)

    status = repository.get_status()

    assert status["iterations"] == 0
    assert list_running_pids(pid_file) == []
    assert repository.run_git("status", "-s") == ""
    snapshot_commit = re.search(r"--source (\w+)", status["notices"][0])[1]
    assert repository.run_git("show", f"{snapshot_commit}:src/new.txt") == "new"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_trial_is_rolled_back_before_exit(repository, blocked_trial, pid_file, signal_number):
    blocked_trial.send_signal(signal_number)

    result = json.loads(blocked_trial.communicate()[0])

    assert (blocked_trial.returncode, result["error_code"]) == (1, "interrupted")
    assert "git restore" in result["notices"][0]
    assert list_running_pids(pid_file) == []
    assert repository.run_git("status", "-s") == ""


def test_killed_start_leaves_no_campaign_process_or_ref(tmp_path, pid_file):
    repository = Repository(tmp_path / "repo", {"a": "1"})
    process = repository.spawn_command("start", "a", "--time", f"echo $$ > {pid_file}; sleep 60")
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    process.kill()
    process.communicate()

    repository.run_failing("status", error_code="campaign_not_found")

    assert list_running_pids(pid_file) == []
    assert repository.run_git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_kill_benchmark_sample_finds_no_fault(tmp_path):
    kill_counts, faults = kills.run_kills(len(kills.CASES), seed=1, scratch_directory=tmp_path.resolve())

    assert kill_counts.total() == len(kills.CASES)
    assert faults == []
