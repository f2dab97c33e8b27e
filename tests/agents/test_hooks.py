"""Tests of the hooks, run by the command lines in the plugin's manifest."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import PROJECT_ROOT, create_number_repository, wait_until

HOOKS = json.loads((PROJECT_ROOT / ".claude-plugin/plugin.json").read_bytes())["hooks"]
OWNER_ENV = {"CLAUDE_CODE_SESSION_ID": "owner"}


def run_hook(repository, event_name, session_id="owner", cwd=".", env=None, **fields):
    """Run the hook of `event_name` with `fields` in its input, and return its response or None."""
    hook_input = {"hook_event_name": event_name, "session_id": session_id, "cwd": str(repository.path / cwd), **fields}
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        ["sh", "-c", HOOKS[event_name][0]["hooks"][0]["command"]],
        input=json.dumps(hook_input).encode(),
        cwd=hook_input["cwd"],
        env=os.environ | {"CLAUDE_PLUGIN_ROOT": str(PROJECT_ROOT), "PATH": search_path} | (env or {}),
        capture_output=True,
    )
    assert (process.returncode, process.stderr) == (0, b"")
    if not process.stdout:
        return None
    response = json.loads(process.stdout)
    return response.get("hookSpecificOutput", response)


def run_write_hook(repository, path):
    """Run the PreToolUse hook for a write to the relative `path`."""
    return run_hook(repository, "PreToolUse", tool_name="Write", tool_input={"file_path": str(repository.path / path)})


def try_value(repository, value, env=OWNER_ENV):
    """Run a trial with `value` in src/value.txt, in the session of `env`."""
    repository.write_files({"src/value.txt": f"{value}\n"})
    repository.run_command("try", "a smaller number", env=env)


def test_stop_hook_blocks_only_idle_owner(repository):
    repository.start_campaign(env=OWNER_ENV)

    assert run_hook(repository, "Stop", session_id="another") is None
    assert run_hook(repository, "Stop", background_tasks=[{"id": "1"}]) is None
    assert run_hook(repository, "Stop", cwd="src")["decision"] == "block"


def test_stop_hook_blocks_once_per_step(repository):
    repository.start_campaign(env=OWNER_ENV)
    assert run_hook(repository, "Stop")["decision"] == "block"
    assert run_hook(repository, "Stop") is None

    try_value(repository, 99)

    assert "19 trials" in run_hook(repository, "Stop", stop_hook_active=True)["reason"]


def test_stop_hook_follows_session_of_latest_trial(repository):
    repository.start_campaign(env=OWNER_ENV)

    try_value(repository, 98, env={"CLAUDE_CODE_SESSION_ID": "another"})

    assert run_hook(repository, "Stop") is None
    assert run_hook(repository, "Stop", session_id="another")["decision"] == "block"


@pytest.mark.parametrize("flags", [("--iterations", 1), ("--checkpoint", 1), ("--goal", 99)])
def test_stop_hook_allows_stop_at_limit_or_checkpoint(repository, flags):
    repository.start_campaign(*flags, env=OWNER_ENV)
    try_value(repository, 99)

    assert run_hook(repository, "Stop") is None


def test_stop_hook_allows_stop_after_unrecorded_deadline(repository):
    repository.start_campaign("--minutes", 0.02, env=OWNER_ENV)
    time.sleep(1.2)

    assert run_hook(repository, "Stop") is None


def test_hooks_defer_to_running_trial(repository, tmp_path):
    block_path = tmp_path / "block"
    metric = f"while [ -e {block_path} ]; do touch {block_path}.seen; sleep 0.02; done; cat src/value.txt"
    repository.start_campaign(metric=metric, env=OWNER_ENV)
    block_path.touch()
    repository.write_files({"src/value.txt": "99\n"})
    trial_process = repository.spawn_command("try", "slow", env=OWNER_ENV)
    wait_until(block_path.with_suffix(".seen").exists)

    assert run_hook(repository, "Stop") is None
    assert run_hook(repository, "SessionStart", source="compact")["additionalContext"].endswith("campaign wait")

    block_path.unlink()
    trial_process.communicate()
    assert run_hook(repository, "Stop")["decision"] == "block"


def test_session_start_hook_gives_status_only_to_owner(repository):
    repository.start_campaign(env=OWNER_ENV)
    try_value(repository, 101)

    assert "[worse] a smaller number" in run_hook(repository, "SessionStart", source="compact")["additionalContext"]
    assert run_hook(repository, "SessionStart", session_id="another", source="resume") is None
    assert run_hook(repository, "SessionStart", source="compact", env={"KEEPLOOP_ROLE": "judge"}) is None


def test_write_hook_denies_only_protected_paths(repository):
    repository.commit_files({".gitignore": "build/\n"})
    (repository.path / "src/link").symlink_to("../tests")
    repository.start_campaign(env=OWNER_ENV)

    for path in ("tests/data.txt", "src/../conftest.py", "src/link/data.txt"):
        assert run_write_hook(repository, path)["permissionDecision"] == "deny"
    for path in ("src/value.txt", "../test_scratch.py", ".keeploop/t/inbox/test_x.json", "build/bench.py"):
        assert run_write_hook(repository, path) is None


def test_write_hook_allows_protected_path_from_stop_until_resume(started_campaign):
    started_campaign.run_command("stop")
    assert run_write_hook(started_campaign, "tests/data.txt") is None

    started_campaign.run_command("finish")
    started_campaign.run_command("resume")
    assert "tests/data.txt" in run_write_hook(started_campaign, "tests/data.txt")["permissionDecisionReason"]


def test_hook_failure_never_fails_host(started_campaign):
    assert run_hook(started_campaign, "PreToolUse", tool_input=None) is None
    assert run_hook(started_campaign, "Stop", env={"CLAUDE_PLUGIN_ROOT": "/nowhere"}) is None
    started_campaign.write_files({".keeploop/t/journal.jsonl": "damaged\n"})
    assert run_write_hook(started_campaign, "tests/data.txt") is None


@pytest.mark.parametrize("directory_name", ["back\\slash", 'a "quote"', "é"])
def test_hook_entry_decodes_escaped_working_directory(tmp_path, directory_name):
    repository = create_number_repository(tmp_path / directory_name)
    repository.start_campaign(env=OWNER_ENV)

    assert run_hook(repository, "Stop")["decision"] == "block"


def test_hook_entry_imports_nothing_slow_without_open_campaign(started_campaign):
    started_campaign.run_command("finish")
    command = [sys.executable, "-I", "-S", "-X", "importtime", PROJECT_ROOT / "bin/keeploop-hook"]
    hook_input = json.dumps({"hook_event_name": "Stop", "cwd": str(started_campaign.path)})

    process = subprocess.run(command, input=hook_input, capture_output=True, text=True, check=True)

    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert process.stdout == ""
    assert "keeploop.agents.hook_entry" in imported_modules
    assert imported_modules.isdisjoint({"json", "re", "typing", "pathlib"})
