"""Concurrent commands in one checkout, in the foreground and detached."""

import pytest
from support import list_running_pids, wait_until

from keeploop.engine.repository import CampaignRepository
from keeploop.workflows.registry import get_workflow


def build_environment_without_flock(directory):
    """Return variables under which Python's `flock` fails, as it does on NFS without a lock daemon."""
    (directory / "sitecustomize.py").write_text(
        "import errno, fcntl\ndef fail(*args): raise OSError(errno.ENOLCK, 'No locks')\nfcntl.flock = fail\n"
    )
    return {"PYTHONPATH": str(directory)}


def test_running_trial_locks_out_other_commands_except_status(repository, blocked_trial, pid_file):
    for command in (["try", "second"], ["finish"], ["abort"], ["start", "src", "--time", "true"]):
        repository.run_failing(*command, error_code="checkout_locked")

    assert repository.get_status()["running"]
    assert list_running_pids(pid_file)


def test_only_one_of_concurrent_trials_proceeds(started_campaign):
    started_campaign.write_files({"src/value.txt": "50\n"})

    processes = [started_campaign.spawn_command("try", f"call {index}") for index in range(4)]
    for process in processes:
        process.communicate()

    assert sorted(process.returncode for process in processes) == [0, 1, 1, 1]
    assert started_campaign.run_git("rev-list", "--count", "main..") == "1"
    assert len(started_campaign.read_file(".experiment/results/t.tsv").splitlines()) == 3


def test_detached_trial_reports_running_until_wait_returns_verdict(repository, tmp_path):
    unblock_file = tmp_path / "unblock"
    unblock_file.touch()
    metric = f"until test -e {unblock_file}; do sleep 0.05; done; cat src/value.txt"
    repository.start_campaign("--detach-after", 60, metric=metric)
    unblock_file.unlink()

    assert repository.run_trial({"src/value.txt": "50\n"}, "slow", "--detach-after", 0.2)["status"] == "running"
    assert "campaign wait" in repository.run_failing("try", "too soon", error_code="checkout_locked")
    assert repository.run_json("wait", "--detach-after", 0.1)["status"] == "running"
    wait_until(lambda: repository.get_status()["running"])
    repository.run_command("stop")
    unblock_file.touch()

    result = repository.run_json("wait")
    assert (result["status"], result["stop"]) == ("keep", "user_stopped")
    assert repository.run_json("wait")["iteration"] == 1


def test_only_one_of_concurrent_detached_trials_proceeds_and_every_wait_gets_verdict(repository, tmp_path):
    block_file = tmp_path / "block"
    repository.start_campaign(metric=f"while test -e {block_file}; do sleep 0.05; done; cat src/value.txt")
    repository.write_files({"src/value.txt": "50\n"})
    block_file.touch()

    try_processes = [repository.spawn_command("try", "concurrent", "--detach-after", 0.01) for _ in range(4)]
    outputs = [process.communicate()[0] for process in try_processes]
    assert repository.get_status()["running"]
    wait_processes = [repository.spawn_command("wait", "--detach-after", 0) for _ in range(2)]
    block_file.unlink()

    assert len([output for output in outputs if output.startswith("running")]) == 1
    assert all("keep" in process.communicate()[0] for process in wait_processes)


@pytest.mark.parametrize("options", [[], ["--detach-after", 60]], ids=["foreground", "detached"])
def test_refused_first_start_leaves_lock_of_running_start(repository, options):
    campaigns = CampaignRepository(repository.path, get_workflow)

    with campaigns.lock_checkout():
        for _ in range(2):
            repository.run_failing("start", "src", "--time", "true", *options, error_code="checkout_locked")

        assert repository.run_git("status", "--short") == ""
    campaigns.remove_directory_if_unused()
    assert not campaigns.directory.exists()


@pytest.mark.parametrize("has_flock", [True, False])
def test_exactly_one_of_concurrent_first_starts_proceeds(repository, tmp_path, has_flock):
    environment = {} if has_flock else build_environment_without_flock(tmp_path)
    arguments = ["start", "src/value.txt", "--metric", "cat src/value.txt", "--minimize"]

    processes = [repository.spawn_command(*arguments, env=environment) for _ in range(3)]
    outputs = [process.communicate() for process in processes]

    assert sorted(process.returncode for process in processes) == [0, 1, 1], outputs


def test_campaign_without_flock_recovers_from_kill(repository, tmp_path):
    environment, block_file = build_environment_without_flock(tmp_path), tmp_path / "block"
    metric = f"if rm {block_file} 2>/dev/null; then sleep 300; fi; cat src/value.txt"
    repository.start_campaign(metric=metric, env=environment)
    repository.write_files({"src/value.txt": "50\n"})
    block_file.touch()
    with repository.spawn_command("try", "killed", env=environment) as process:
        wait_until(lambda: not block_file.exists())
        process.kill()

    repository.run_command("status", env=environment)
    repository.write_files({"src/value.txt": "50\n"})

    assert repository.run_json("try", "again", env=environment)["status"] == "keep"
    assert "flock" not in repository.run_command("abort", env=environment)
    assert repository.run_git("branch", "--show-current") == "main"
    assert list(repository.path.rglob("*.pid-*")) == []
