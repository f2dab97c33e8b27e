"""Tests of `campaign doctor`."""

import json

import pytest

pytestmark = pytest.mark.usefixtures("home_directory")


def collect_problems(result):
    """Return the text of each problem in the JSON `result`, by subject."""
    return {check["subject"]: check["text"] for check in result["checks"] if check["level"] == "problem"}


def test_doctor_prints_missing_rules_until_allowed(repository):
    output = repository.run_command("doctor", "src", "--host", "claude")
    snippet = next(line for line in output.splitlines() if line.startswith("{"))
    assert {"Bash(campaign *)", f"Edit(/{repository.path}/src/**)"} <= set(json.loads(snippet)["permissions"]["allow"])

    repository.write_files({".claude/settings.local.json": snippet})

    assert "advice" not in repository.run_command("doctor", "src", "--host", "claude")


@pytest.mark.parametrize(
    ("files", "subject", "expected_text"),
    [
        ({".claude/settings.json": '{"permissions": {"ask": ["Bash(campaign:*)"]}}'}, "claude", "Bash(campaign:*)"),
        ({".claude/settings.json": '{"permissions": '}, "claude", "settings.json"),
        ({".git/index.lock": ""}, "repository", "index.lock"),
    ],
)
def test_doctor_reports_problem_with_its_cause(repository, files, subject, expected_text):
    repository.write_files(files)

    result = repository.run_json("doctor", "--host", "claude", expected_exit_code=1)

    assert expected_text in collect_problems(result)[subject]


def test_doctor_gives_codex_command_for_read_only_git_directory(repository):
    assert f"codex --add-dir {repository.path}/.git" in repository.run_command("doctor", "--host", "codex")


def test_doctor_reports_missing_git_and_bash(empty_repository):
    result = empty_repository.run_json("doctor", expected_exit_code=1, env={"PATH": ""})

    assert {"git", "bash"} <= collect_problems(result).keys()
