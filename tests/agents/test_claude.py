"""Tests of the plugin in a test copy of Claude Code."""

import json
import re

import pytest
from agents.script_steps import (
    PROFILE_COMMAND,
    RESEARCH_SUBMISSIONS,
    START_COMMAND,
    get_latest_prompt,
    read_reference,
    run_in_claude,
    score_packet,
    try_value,
    write_in_claude,
)
from agents.stand_in import ToolCall

pytestmark = pytest.mark.slow


def allow_doctor_rules(environment, repository):
    """Allow the rules that `campaign doctor` prints. A skill's own grants end at the user's next message."""
    rules = environment.run_campaign(repository, "doctor", "src")["rules"]
    repository.write_files({".claude/settings.local.json": json.dumps({"permissions": {"allow": rules}})})


def run_experiment_script(environment, repository):
    """Run an experiment from start to report, with a denied write and an early stop."""
    assert "# Experiment" in get_latest_prompt(environment)
    yield from read_reference(environment, "results.md")
    yield from run_in_claude("campaign doctor", "Bash(campaign *)")
    yield from run_in_claude(f"{START_COMMAND} --iterations 2", "Baseline: 100")
    assert "is protected" in (yield from write_in_claude(repository.path / "tests/data.txt", "easier\n"))
    yield from try_value(repository, 90)
    assert "has budget left" in (yield "That is enough for now.")
    yield from try_value(repository, 95, "campaign finish")
    yield from run_in_claude('campaign note recommendation "nothing is left"')
    yield from run_in_claude("campaign finish", "+10.0%")


@pytest.mark.parametrize("manifest", ["plugin.json", "marketplace.json"])
def test_manifest_passes_host_validator(host_environment, project_clone, manifest):
    manifest_path = project_clone / ".claude-plugin" / manifest
    host_environment.run_command("claude", "plugin", "validate", "--strict", manifest_path)


def test_experiment_skill_runs_from_marketplace(plugin_environment, repository):
    script = run_experiment_script(plugin_environment, repository)

    plugin_environment.run_claude(repository, "/experiment make it smaller", script, expected_denials=["Write"])

    assert repository.read_file("tests/data.txt") == "x\n"
    assert (repository.path / ".experiment/results/t-report.md").exists()


@pytest.mark.parametrize("scope_flags", [(), ("--project",)])
def test_experiment_skill_runs_after_campaign_install(host_environment, repository, scope_flags):
    config = {"projects": {str(repository.path): {"hasTrustDialogAccepted": True}}}  # as after the first session
    (host_environment.home_directory / ".claude").mkdir()
    (host_environment.home_directory / ".claude/.claude.json").write_text(json.dumps(config))
    host_environment.run_campaign(repository, "install", "--host", "claude", *scope_flags)
    script = run_experiment_script(host_environment, repository)

    host_environment.run_claude(repository, "/experiment make it smaller", script, expected_denials=["Write"])


def test_stop_hook_allows_repeated_stop_and_ignores_other_sessions(plugin_environment, repository):
    def stop_twice():
        yield from run_in_claude(START_COMMAND)
        assert "has budget left" in (yield "I am done.")
        return "I really am."

    def answer_unrelated_question():
        yield from ()
        return "It is four."

    def resume_and_stop_campaign():
        assert "Baseline 100" in get_latest_prompt(plugin_environment).rpartition("I really am.")[2]
        yield from try_value(repository, 90)
        yield from run_in_claude("campaign stop", "user_stopped")

    session_id = plugin_environment.run_claude(repository, "/experiment", stop_twice())["session_id"]
    plugin_environment.run_claude(repository, "What is two and two?", answer_unrelated_question())
    allow_doctor_rules(plugin_environment, repository)
    script = resume_and_stop_campaign()
    plugin_environment.run_claude(repository, "One more, then stop.", script, "--resume", session_id)


def test_compaction_preserves_status_and_permissions(plugin_environment, repository):
    def run_script():
        yield from run_in_claude(f"{START_COMMAND} --iterations 2")
        yield from try_value(repository, 110, expected_text="", input_tokens=990_000)
        prompt = get_latest_prompt(plugin_environment)
        assert "Some work was done." in prompt, prompt
        assert "Dead ends: 1 [worse]" in prompt, prompt
        yield from try_value(repository, 90)

    plugin_environment.run_claude(repository, "/experiment", run_script())


@pytest.mark.parametrize(("detach_after", "expected_text"), [(1, "running:"), (0, "background")])
def test_trial_outlasts_host_tool_timeout(plugin_environment, repository, detach_after, expected_text):
    """`try` answers `running` in time. Without --detach-after, the host moves it to the background."""
    slow_metric = "grep -q 100 src/value.txt || sleep 3; cat src/value.txt"

    def run_script():
        yield from run_in_claude(f'{START_COMMAND} --metric "{slow_metric}" --iterations 1 --detach-after 0')
        yield from write_in_claude(repository.path / "src/value.txt", "90\n")
        command = f'campaign try "slow" --detach-after {detach_after}'
        result = yield ToolCall("Bash", {"command": command, "timeout": 4000})
        assert expected_text in result, result
        yield from run_in_claude("campaign wait --detach-after 0", "keep")
        yield from run_in_claude("campaign finish", "+10.0%")

    plugin_environment.run_claude(repository, "/experiment", run_script())


def test_research_protocol_skill_waits_at_approval_gates(plugin_environment, repository):
    plan, findings, hypotheses = RESEARCH_SUBMISSIONS

    def submit_content(previous_output, content):
        path = re.search(r"Next: write (\S+),", previous_output)[1]
        yield from write_in_claude(repository.path / path, content)
        return (yield from run_in_claude(f"campaign tell {path}"))

    def run_to_first_gate():
        yield from read_reference(plugin_environment, "research-method.md")
        flags = '--file src/value.txt --metric "cat src/value.txt" --direction lower --goal 50 --detach-after 90'
        output = yield from run_in_claude(f'campaign research "Why so high?" {flags}')
        assert "show this to the user" in (yield from submit_content(output, plan))

    def run_to_second_gate():
        output = yield from run_in_claude("campaign approve")
        output = yield from submit_content(output, findings)
        assert "show this to the user" in (yield from submit_content(output, hypotheses))

    def run_to_report():
        yield from run_in_claude("campaign approve")
        yield from try_value(repository, 50)
        yield from run_in_claude("campaign finish", "Report:")

    allow_doctor_rules(plugin_environment, repository)
    result = plugin_environment.run_claude(repository, "/research-protocol Why so high?", run_to_first_gate())
    for script in (run_to_second_gate(), run_to_report()):
        plugin_environment.run_claude(repository, "Yes, go on.", script, "--resume", result["session_id"])


def test_ablation_skill_writes_report(plugin_environment, started_campaign):
    started_campaign.run_trial({"src/value.txt": "90\n"})
    started_campaign.run_command("finish")

    def run_script():
        yield from read_reference(plugin_environment, "ablation-evidence.md")
        yield from run_in_claude("ablation --detach-after 90", "Report")

    plugin_environment.run_claude(started_campaign, "/ablation", run_script())


def test_autoresearch_skill_uses_subagents_as_judges(plugin_environment, repository):
    def run_script():
        yield from read_reference(plugin_environment, "profiles.md")
        yield from run_in_claude(f"{PROFILE_COMMAND} --dry-run --detach-after 90", "Bash(campaign *)")
        yield from run_in_claude(f"{PROFILE_COMMAND} --detach-after 90", "Baseline")
        output = yield from try_value(repository, 50, "Awaiting a judge")
        while task := re.search(r"Read \S+ and score.*", output):
            subagent_input = {"description": "Judge", "prompt": task[0], "run_in_background": False}
            subagent_prompt = yield ToolCall("Agent", subagent_input)
            assert "# Autoresearch" not in get_latest_prompt(plugin_environment)
            answer_path = yield from score_packet(subagent_prompt)
            yield from run_in_claude(f"campaign tell {answer_path}")
            yield "Scored."
            output = yield from run_in_claude("campaign status")
        yield from run_in_claude("campaign finish", "Report:")

    plugin_environment.run_claude(repository, "/autoresearch src", run_script())

    assert "a smaller number" in repository.run_git("log", "-1")
