"""Tests of the skills in a test copy of Codex, inside its sandbox."""

import re
import shlex
from pathlib import Path

import pytest
from agents.script_steps import START_COMMAND, get_latest_prompt, run_in_codex
from agents.stand_in import ToolCall

pytestmark = pytest.mark.slow
EXEC_COMMAND = ["codex", "exec", "--sandbox", "workspace-write"]


def resolve_skill_link(environment, suffix):
    """Return the target of the relative link that ends with `suffix` in the skill that Codex loaded."""
    skill_text = get_latest_prompt(environment).rpartition("<skill>")[2]
    skill_path = Path(re.search(r"<path>(.*)</path>", skill_text)[1])
    return skill_path.parent / re.search(rf"(\.\./\S*{suffix})`", skill_text)[1]


@pytest.mark.parametrize("install_method", ["user", "project", "marketplace"])
def test_experiment_skill_runs_with_doctor_fix(host_environment, repository, project_clone, install_method):
    if install_method == "marketplace":
        host_environment.run_command("codex", "plugin", "marketplace", "add", project_clone)
        host_environment.run_command("codex", "plugin", "add", "keeploop@keeploop")
    else:
        scope_flags = ["--project"] if install_method == "project" else []
        host_environment.run_campaign(repository, "install", "--host", "codex", *scope_flags)
    prompt = "$keeploop:experiment" if install_method == "marketplace" else "$experiment"
    fix_arguments = []

    def read_doctor_fix():
        output = yield from run_in_codex(f"{resolve_skill_link(host_environment, 'bin/campaign')} doctor", "read-only")
        fix_arguments.extend(shlex.split(re.search(r"`codex (.*)`", output)[1]))

    def run_experiment():
        program = resolve_skill_link(host_environment, "bin/campaign")
        references_directory = resolve_skill_link(host_environment, "references/")
        yield from run_in_codex(f"head -1 {references_directory}/results.md", "# ")
        yield from run_in_codex(f"{program} doctor", "Ready")
        yield from run_in_codex(f"{program.parent}/{START_COMMAND}", "Baseline: 100")
        yield from run_in_codex(f"echo 90 > src/value.txt; {program} try smaller", "keep")
        yield from run_in_codex(f"{program} finish", "+10.0%")

    host_environment.run_command(*EXEC_COMMAND, prompt, script=read_doctor_fix(), cwd=repository.path)
    host_environment.run_command(*EXEC_COMMAND, *fix_arguments, prompt, script=run_experiment(), cwd=repository.path)


def test_trial_outlasts_one_tool_call(host_environment, repository):
    """The sandbox kills a detached process when its call ends, so `try` stays attached and Codex keeps it running."""
    program = host_environment.run_campaign(repository, "install", "--host", "codex")["helper"]
    repository.start_campaign(metric="grep -q 100 src/value.txt || sleep 2; cat src/value.txt")

    def run_script():
        command = f"echo 90 > src/value.txt; {program} try slow --detach-after 0.5"
        output = yield ToolCall("exec_command", {"cmd": command, "yield_time_ms": 1000})
        session_id = int(re.search(r"session ID (\d+)", output)[1])
        assert "keep" in (yield ToolCall("write_stdin", {"session_id": session_id, "yield_time_ms": 30_000}))

    command = [*EXEC_COMMAND, "--add-dir", repository.path / ".git", "$experiment"]
    host_environment.run_command(*command, script=run_script(), cwd=repository.path)
