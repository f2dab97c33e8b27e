"""Tests of `campaign run`, with shell commands as agents."""

import json
import shlex
import signal

import pytest
from support import build_program_command, list_running_pids, wait_until

IMPROVING_AGENT = 'echo $(($(cat src/value.txt) - 1)) > src/value.txt; echo thinking; echo "one less"'


def count_events(repository, event_name):
    """Return how many events named `event_name` the journal has."""
    events = map(json.loads, repository.read_file(".keeploop/t/journal.jsonl").splitlines())
    return [event["event"] for event in events].count(event_name)


def spawn_hanging_run(repository, pid_file):
    """Return a `campaign run` whose agent has edited the target and waits for the process in `pid_file`."""
    agent = f"echo 1 > src/value.txt; sleep 300 & echo $! > {pid_file}; wait"
    process = repository.spawn_command("run", "--agent", agent)
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    return process


def test_run_prompts_each_iteration_and_finishes(repository, tmp_path):
    repository.start_campaign("--iterations", 2, "--hint", "look at the cache")

    result = repository.run_json("run", "--agent", f"cat > {tmp_path}/prompt; {IMPROVING_AGENT}")

    assert (result["kept"], result["stop"], result["gain_pct"], result["usage"]) == (2, "budget_exhausted", 2, None)
    assert "one less" in repository.run_git("log", "-1", "--format=%s")
    assert "thinking" not in repository.run_git("log")
    last_prompt = (tmp_path / "prompt").read_text()
    assert "look at the cache" in last_prompt
    assert "Iteration 1: 99" in last_prompt


def test_run_accepts_agent_that_calls_try(repository):
    repository.start_campaign("--iterations", 1)

    result = repository.run_json("run", "--agent", f"{IMPROVING_AGENT}; {shlex.join(build_program_command())} try mine")

    assert result["kept"] == 1
    assert count_events(repository, "turn") == 1


def test_run_backs_up_new_file_outside_target(repository):
    repository.start_campaign("--iterations", 2)
    agent = f"grep -q constraint_violation || echo scratch > stray.txt; {IMPROVING_AGENT}"

    result = repository.run_json("run", "--agent", agent)

    assert (result["iterations"], result["kept"]) == (2, 1)
    assert not (repository.path / "stray.txt").exists()
    backup_tag = repository.run_git("-C", ".keeploop/t/backups", "tag", "--list", "put-back-*")
    assert repository.run_git("-C", ".keeploop/t/backups", "show", f"{backup_tag}:stray.txt") == "scratch"


@pytest.mark.parametrize(
    ("agent", "expected_cause"),
    [
        ("true", "no edit"),
        (f"{IMPROVING_AGENT}; echo no key >&2; exit 3", "no key"),
        (f"{IMPROVING_AGENT}; sleep 300", "timed out"),
    ],
)
def test_run_fails_after_three_turns_without_progress(started_campaign, agent, expected_cause):
    arguments = ["run", "--agent", agent, "--agent-timeout", 0.3]

    assert expected_cause in started_campaign.run_failing(*arguments, error_code="no_progress")
    assert count_events(started_campaign, "turn") == 3
    assert count_events(started_campaign, "verdict") == 0
    assert started_campaign.read_file("src/value.txt") == "100\n"


def test_run_backs_off_exponentially_on_rate_limits(repository, tmp_path):
    repository.start_campaign("--iterations", 1)
    calls_path = tmp_path / "calls"
    fail_four_times = f"echo >> {calls_path}; [ $(wc -l < {calls_path}) -gt 4 ] || {{ echo 429 >&2; exit 1; }}"

    output = repository.run_command("run", "--agent", f"{fail_four_times}; {IMPROVING_AGENT}", "--back-off", 0.01)

    assert "1 kept" in output
    assert "Waiting 0.01s" in output
    assert "Waiting 0.08s" in output


def test_run_excludes_second_run_and_rolls_back_on_sigint(started_campaign, pid_file):
    process = spawn_hanging_run(started_campaign, pid_file)
    started_campaign.run_failing("run", "--agent", "true", error_code="driver_active")

    process.send_signal(signal.SIGINT)
    output = "".join(process.communicate(timeout=30))

    assert process.returncode == 1
    assert "Interrupted" in output
    assert "git restore" in output
    assert "Traceback" not in output
    assert list_running_pids(pid_file) == []
    assert started_campaign.read_file("src/value.txt") == "100\n"


def test_run_pauses_on_stop_from_another_process(started_campaign, pid_file):
    process = spawn_hanging_run(started_campaign, pid_file)

    started_campaign.run_command("stop")

    assert "campaign resume" in process.communicate(timeout=30)[0]
    assert process.returncode == 0
    assert list_running_pids(pid_file) == []
    assert started_campaign.read_file("src/value.txt") == "100\n"


def test_run_cleans_up_after_killed_run(repository, pid_file):
    repository.start_campaign("--iterations", 1)
    process = spawn_hanging_run(repository, pid_file)
    process.kill()
    process.communicate()

    assert repository.run_json("run", "--agent", IMPROVING_AGENT)["best"] == 99
    assert list_running_pids(pid_file) == []


def test_run_leaves_user_edit_and_checkpoint_to_user(repository):
    repository.start_campaign("--checkpoint", 1)
    repository.write_files({"notes.txt": "mine\n"})

    assert "notes.txt" in repository.run_failing("run", "--agent", IMPROVING_AGENT, error_code="pending_edit")
    assert repository.read_file("notes.txt") == "mine\n"

    repository.run_command("adopt", "notes.txt")
    result = repository.run_json("run", "--agent", IMPROVING_AGENT)
    assert (result["needs"], result["iterations"]) == ("user", 1)


@pytest.mark.parametrize(
    ("option", "value", "error_code"),
    [
        ("max-cost", 5, "invalid_input"),
        ("max-tokens", 5, "invalid_input"),
        ("agent-timeout", "nan", "schema_violation"),
    ],
)
def test_run_rejects_unenforceable_limit(empty_repository, option, value, error_code):
    message = empty_repository.run_failing("run", "--agent", "true", f"--{option}", value, error_code=error_code)

    assert option in message.replace("_", "-")


def test_run_preserves_file_modified_outside_target_during_turn(started_campaign):
    agent = f"echo mine > notes.txt; {IMPROVING_AGENT}"

    assert "campaign adopt" in started_campaign.run_failing("run", "--agent", agent, error_code="pending_edit")
    assert started_campaign.read_file("notes.txt") == "mine\n"
    assert started_campaign.read_file("src/value.txt") == "100\n"
    assert count_events(started_campaign, "turn") == 1
