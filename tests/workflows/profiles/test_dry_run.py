"""Tests of `campaign autoresearch --dry-run`."""

import json
import re

import pytest
from profile_support import LINT_COMMAND, TESTS_COMMAND
from support import Repository

DRY_RUN_ARGS = ("autoresearch", "--dry-run", "--command", LINT_COMMAND, "--command", TESTS_COMMAND, "--deny", "types")


@pytest.fixture(scope="module")
def node_output(tmp_path_factory):
    """The output for a JavaScript project with generated files and nested package scripts."""
    scripts = {"test": "npm run -s unit", "unit": "true", "posttest": "echo audit", "other": "false"}
    files = {"index.js": "", "coverage/a.js": "", "package.json": json.dumps({"scripts": scripts})}
    repository = Repository(tmp_path_factory.mktemp("node") / "repo", files)
    repository.write_files({"out/report.js": ""})
    return repository.run_command(
        "autoresearch", "--dry-run", "--drop", "tests,types", "--command", "lint=echo 3 # npm test"
    )


def test_dry_run_lists_axes_commands_and_permissions(project):
    output = project.run_command(*DRY_RUN_ARGS)

    assert "(for eval-lint)" in output
    assert "Bash(campaign *)" in output
    assert "types: denied, so a judge" in output
    assert "- types: 50.0/100, weight 0.11, model-judged" in output


def test_dry_run_changes_nothing(project):
    state_before = project.capture_state()

    project.run_command(*DRY_RUN_ARGS)

    assert project.capture_state() == state_before
    assert not (project.path / ".keeploop").exists()


def test_default_scope_is_the_tracked_source(node_output):
    assert node_output.startswith("Profile quality for index.js (")


def test_checklist_shows_the_package_scripts_that_a_command_runs(node_output):
    assert re.findall(r"which runs (\w+)", node_output) == ["test", "posttest", "unit"]
