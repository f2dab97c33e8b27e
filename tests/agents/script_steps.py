"""Reusable steps of the stand-in's scripts. Each generator returns the last tool result, unless it says otherwise."""

import json
import re
import shlex
from pathlib import Path

from agents.stand_in import ToolCall, extract_text, get_messages

START_COMMAND = 'campaign start src/ src/value.txt --metric "cat src/value.txt" --minimize --name t --detach-after 90'
PROFILE_COMMAND = (
    'campaign autoresearch src src/value.txt --command size="cat src/value.txt" --reads size=lower --iterations 1'
)
# What a research cycle submits: its plan, its findings and its hypotheses.
RESEARCH_SUBMISSIONS = (
    "summary: One number.\nquestions: [Why that one?]\n",
    "Guess: it could be lower.\n",
    json.dumps([{"description": "Halve the number", "expected_impact": "down 50%", "rationale": "a guess"}]),
)


def get_latest_prompt(environment):
    """Return all the text in the latest request to the model of `environment`."""
    return extract_text(get_messages(environment.model.requests[-1]))


def run_in_claude(command, expected_text="", **call_options):
    """Run `command` with Claude Code's Bash tool, and assert that its result contains `expected_text`."""
    result = yield ToolCall("Bash", {"command": command}, **call_options)
    assert expected_text in result, result
    return result


def run_in_codex(command, expected_text=""):
    """Run `command` with Codex's shell tool, and assert that its result contains `expected_text`."""
    result = yield ToolCall("exec_command", {"cmd": command, "yield_time_ms": 30_000})
    assert expected_text in result, result
    return result


def write_in_claude(path, content):
    """Write `content` to `path` with Claude Code's Write tool, which requires an existing file to be read first."""
    if path.exists():
        yield ToolCall("Read", {"file_path": str(path)})
    return (yield ToolCall("Write", {"file_path": str(path), "content": content}))


def write_in_codex(path, content):
    """Write `content` to `path` with Codex's shell tool."""
    return (yield from run_in_codex(f"printf %s {shlex.quote(content)} > {shlex.quote(str(path))}", "code 0"))


def try_value(repository, value, expected_text="keep", **call_options):
    """In Claude Code, write `value` to src/value.txt and run `campaign try`."""
    yield from write_in_claude(repository.path / "src/value.txt", f"{value}\n")
    command = 'campaign try "a smaller number, which should help"'
    return (yield from run_in_claude(command, expected_text, **call_options))


def read_reference(environment, name):
    """In Claude Code, read the reference `name` through its link relative to the loaded skill."""
    skill_directory = re.search(r"Base directory for this skill: (.*)", get_latest_prompt(environment))[1]
    assert "# " in (yield ToolCall("Read", {"file_path": f"{skill_directory}/../../references/{name}"}))


def score_packet(task):
    """In Claude Code, give every item in the packet of `task` its example scores. Return the answer's path."""
    brief_path, answer_path = map(Path, re.search(r"Read (\S+) and score .* answer to (\S+), then", task).groups())
    assert "Judge this packet" in (yield ToolCall("Read", {"file_path": str(brief_path)}))
    answer = json.loads(brief_path.read_text().splitlines()[-1])
    labels = (path.relative_to(brief_path.parent).as_posix() for path in brief_path.parent.glob("*/[A-H]"))
    answer["items"] = dict.fromkeys(labels, *answer["items"].values())
    yield from write_in_claude(answer_path, json.dumps(answer))
    return answer_path
