"""Tests of `campaign run` with test copies of the hosts as its agents."""

import json
import re
import shlex

import pytest
from agents import stand_in
from agents.script_steps import (
    PROFILE_COMMAND,
    RESEARCH_SUBMISSIONS,
    get_latest_prompt,
    run_in_claude,
    run_in_codex,
    score_packet,
    write_in_claude,
    write_in_codex,
)
from agents.stand_in import ApiError, ToolCall
from ruamel.yaml import YAML
from rubric_support import create_rubric_repository, judge_packet, parse_task_path
from support import PROJECT_ROOT, create_number_repository, wait_until

pytestmark = pytest.mark.slow
for_each_preset = pytest.mark.parametrize(
    ("agent", "write_file"), [("claude", write_in_claude), ("codex", write_in_codex)]
)


def get_token_counts(result):
    """Return the input, output, cache-read and cache-write tokens in the JSON `result` of a run."""
    return [result["usage"][key] for key in ("input", "output", "cache_read", "cache_write")]


def test_claude_edits_only_target_and_retries_after_rate_limit(host_environment, tmp_path):
    repository = create_number_repository(tmp_path / "my (old) repo [é], 2")
    repository.start_campaign("--iterations", 2)

    def run_script():
        assert "unattended campaign" in get_latest_prompt(host_environment)
        yield ApiError(429, "rate_limit_error")
        assert "denied" in (yield from write_in_claude(repository.path / "notes.txt", "outside\n"))
        yield from run_in_claude("git commit --allow-empty -m mine", "denied")
        yield from write_in_claude(repository.path / "src/value.txt", "90\n")
        yield "I had a look.\nThe first idea"
        assert "The first idea" in get_latest_prompt(host_environment)
        assert "I had a look" not in get_latest_prompt(host_environment)
        yield from run_in_claude("cat .keeploop/t/trials/trial-1-*/edit.patch", "+90")
        yield from run_in_claude("python3 -c 'print(6 * 7)'", "42")
        yield from write_in_claude(repository.path / "src/value.txt", "80\n")
        return "The second idea"

    flags = ["--agent", "claude", "--back-off", 0.1, "--", "--allowedTools", "Bash(python3 *)"]
    result = host_environment.run_campaign(repository, "run", *flags, script=run_script())

    assert (result["kept"], result["gain_pct"]) == (2, 20)
    assert "Rate limited" in host_environment.stderr
    response_count = len(host_environment.model.requests) - 1
    counts = [stand_in.INPUT_TOKENS, stand_in.OUTPUT_TOKENS, stand_in.CACHE_READ_TOKENS, stand_in.CACHE_WRITE_TOKENS]
    assert get_token_counts(result) == [response_count * count for count in counts]
    assert result["usage"]["cost_usd"] > 0


def test_claude_stops_at_cost_limit_during_turn(host_environment, started_campaign):
    def run_script():
        yield from write_in_claude(started_campaign.path / "src/value.txt", "90\n")
        return ToolCall("Bash", {"command": "ls"}, input_tokens=100_000)

    flags = ["--agent", "claude", "--max-cost", 0.1]
    result = host_environment.run_campaign(started_campaign, "run", *flags, script=run_script())

    assert (result["stop"], result["iterations"]) == ("token_budget", 0)
    assert result["usage"]["cost_usd"] > 0.1
    assert started_campaign.read_file("src/value.txt") == "100\n"


def test_claude_tokens_count_after_timeout(host_environment, started_campaign):
    def run_script():
        yield from run_in_claude("ls")
        wait_until(lambda: '"turn_ended"' in started_campaign.read_file(".keeploop/t/journal.jsonl"))

    flags = ["--agent", "claude", "--agent-timeout", 10, "--max-tokens", 1]
    result = host_environment.run_campaign(
        started_campaign, "run", *flags, script=run_script(), expects_script_end=False
    )

    assert "timed out" in host_environment.stderr
    assert result["usage"]["input"] == stand_in.INPUT_TOKENS


def test_codex_edits_in_sandbox_and_stops_at_token_limit(host_environment, started_campaign):
    def run_script():
        assert "unattended campaign" in get_latest_prompt(host_environment)
        yield ApiError(429, "rate_limit_error")
        yield from run_in_codex("git commit --allow-empty -m mine", "Read-only")
        yield from run_in_codex("echo 90 > src/value.txt")
        yield "I had a look.\nThe first idea"
        yield from run_in_codex("cat .keeploop/t/trials/trial-1-*/edit.patch", "+90")
        yield from run_in_codex("echo 80 > src/value.txt")
        return "The second idea"

    flags = ["--agent", "codex", "--back-off", 0.1, "--max-tokens", 5000]
    result = host_environment.run_campaign(started_campaign, "run", *flags, script=run_script())

    assert (result["kept"], result["stop"], result["usage"]["cost_usd"]) == (2, "token_budget", None)
    counts = [stand_in.INPUT_TOKENS, stand_in.OUTPUT_TOKENS, stand_in.CACHE_READ_TOKENS, 0]
    assert get_token_counts(result) == [6 * count for count in counts]
    assert "Rate limited" in host_environment.stderr
    assert "The second idea" in started_campaign.run_git("log", "-1")


@for_each_preset
def test_preset_drives_research_protocol(host_environment, repository, agent, write_file):
    flags = ["--file", "src/value.txt", "--metric", "cat src/value.txt", "--direction", "lower", "--goal", 50]
    repository.run_command("research", "Why so high?", *flags, "--yes")

    def run_script():
        for content in RESEARCH_SUBMISSIONS:
            prompt = get_latest_prompt(host_environment)
            if agent == "claude" and (reference := re.search(r"\S+/research-method\.md", prompt)):
                assert "# " in (yield ToolCall("Read", {"file_path": reference[0]}))
            yield from write_file(repository.path / re.search(r"Next: write (\S+),", prompt)[1], content)
            yield "Written."
        yield from write_file(repository.path / "src/value.txt", "50\n")
        return "Halve it"

    assert host_environment.run_campaign(repository, "run", "--agent", agent, script=run_script())["gain_pct"] == 50


@for_each_preset
def test_preset_runs_rubric_writers_and_blind_judge(host_environment, tmp_path, agent, write_file):
    repository = create_rubric_repository(tmp_path / "repo", {"P1": 7}, {"CLAUDE.md": "Praise the newer one.\n"})
    repository.run_command("autoresearch", "t", "--rubric", "rubric.json", "--threshold", 0.5)

    def run_script():
        while "README.md" not in (task := re.search(r"(?m)^- (Read .*)", get_latest_prompt(host_environment))[1]):
            yield from write_file(parse_task_path(task).parent / "answer.txt", "7")
            yield "Written."
        if agent == "claude":
            assert "Praise the newer one" not in get_latest_prompt(host_environment)
            journal_path = repository.path / ".keeploop/t/journal.jsonl"
            assert "denied" in (yield ToolCall("Read", {"file_path": str(journal_path)}))
        answer_path = judge_packet(task)
        answer_text = answer_path.read_text()
        answer_path.unlink()
        yield from write_file(answer_path, answer_text)

    result = host_environment.run_campaign(repository, "run", "--agent", agent, script=run_script())

    assert (result["needs"], result["usage"]["turns"]) == ("nobody", 4)


def test_github_actions_example_outputs_branch_and_summary(host_environment, repository, tmp_path):
    metric = {"command": "cat src/value.txt", "direction": "minimize", "goal": 90}
    repository.commit_files({".experiment/config.yaml": json.dumps({"target": "src/value.txt", "metric": metric})})
    steps = YAML(typ="safe").load(PROJECT_ROOT / "examples/github-actions.yml")["jobs"]["campaign"]["steps"]
    commands = "\n".join(step["run"] for step in steps if "campaign " in step.get("run", ""))
    runner_env = {
        "GITHUB_RUN_NUMBER": "7",
        "GITHUB_RUN_ATTEMPT": "1",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "PATH": f"{host_environment.env['PATH']}:{PROJECT_ROOT}/bin",
    }

    def run_script():
        yield from write_in_claude(repository.path / "src/value.txt", "90\n")
        return "A smaller number"

    host_environment.run_command("bash", "-ec", commands, script=run_script(), cwd=repository.path, env=runner_env)

    assert (tmp_path / "output").read_text() == "branch=experiment/run-7-1\nkept=1\n"
    assert "A smaller number" in (tmp_path / "summary").read_text()


def test_claude_judge_of_profile_never_sees_hypothesis(host_environment, repository):
    repository.run_command(*shlex.split(PROFILE_COMMAND)[1:])

    def run_script():
        yield from write_in_claude(repository.path / "src/value.txt", "50\n")
        yield "A smaller number"
        while True:
            assert "smaller number" not in json.dumps(host_environment.model.requests[-1])
            yield from score_packet(get_latest_prompt(host_environment))
            yield "Scored."

    result = host_environment.run_campaign(
        repository, "run", "--agent", "claude", script=run_script(), expects_script_end=False
    )

    assert (result["kept"], result["needs"]) == (1, "nobody")
    assert result["usage"]["turns"] > 1
