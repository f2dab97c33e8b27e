"""Tests of profiles, flags and their validation."""

import json

import pytest
from profile_support import REPORT_PATH


@pytest.fixture
def project_with_profile(project):
    """`project`, with an untracked profile named "mine" whose axis `slow` takes half a second."""
    axes = {"size": {"command": "echo 40", "weight": 3}, "slow": {"command": "sleep 0.5; echo 3", "reads": "findings"}}
    project.write_files({".autoresearch/profiles/mine.json": json.dumps({"axes": axes})})
    project.commit_files({".autoresearch/.gitignore": "*.bak\n"})
    return project


def test_start_does_not_overwrite_another_tools_report(project):
    project.write_files({REPORT_PATH: "mine"})

    assert REPORT_PATH in project.run_failing("autoresearch", error_code="artifact_conflict")


def test_start_rejects_commands_that_exceed_the_time_box(project_with_profile):
    message = project_with_profile.run_failing(
        "autoresearch", "--profile", "mine", "--time-box", 1.2, error_code="time_box_exceeded"
    )

    assert "40%" in message


def test_project_profile_is_found_by_name_and_stays_visible_to_git(project_with_profile):
    result = project_with_profile.run_json("autoresearch", "--profile", "Mine", "--drop", "slow")

    assert (result["value"], list(result["axes"])) == (40, ["size"])
    assert project_with_profile.run_git("status", "--short", "-uall") == "?? .autoresearch/profiles/mine.json"


@pytest.mark.parametrize(
    ("args", "error_code", "expected_text"),
    [
        (["--profile", "speed"], "profile_not_found", "coverage, performance, quality"),
        (["--profile", "performance", "--drop", "lint,tests"], "missing_dependency", '--command benchmark="CMD"'),
        (["--profile", "coverage"], "invalid_target", "coverage"),
        (["--max-iterations", 101], "schema_violation", "--max-iterations"),
        (["--weight", "lint=heavy"], "schema_violation", "axes.lint.weight"),
        (["--drop", "lnit"], "invalid_input", "the axes are lint"),
        (["--drop", "lint,types,tests", "--command", "size=echo 400"], "baseline_failed", "--reads size=lower"),
        (["--drop", "types,tests", "--command", "lint=exit 1"], "baseline_failed", "exited with 1"),
        (["nowhere"], "path_not_found", "nowhere"),
        (["--resume"], "campaign_not_found", "--resume"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(project, args, error_code, expected_text):
    assert expected_text in project.run_failing("autoresearch", *args, error_code=error_code)
    assert project.run_git("branch", "--show-current") == "main"


def test_profile_requires_option_if_tests_cannot_run(empty_repository):
    empty_repository.commit_files({"src/calc.js": "", "test/calc.test.js": ""})
    arguments = ("autoresearch", "--no-judge", "--command", "size=echo 40", "--drop", "lint", "--drop", "types")

    message = empty_repository.run_failing(*arguments, error_code="test_suite_unavailable")

    assert "--drop tests" in message
    assert list(empty_repository.run_json(*arguments, "--drop", "tests")["axes"]) == ["size"]


def test_profile_without_tests_axis_runs_the_test_suite(empty_repository):
    empty_repository.commit_files(
        {
            "src/calc.py": "SIZE = 40\n",
            "test_calc.py": "from src import calc\ndef test_size(): assert calc.SIZE < 60\n",
            "mine.json": json.dumps({"axes": {"size": {"command": "cat src/*.py | tr -dc 0-9"}}}),
        }
    )
    assert empty_repository.run_json("autoresearch", "src", "--profile", "mine.json")["value"] == 40

    assert empty_repository.run_trial({"src/calc.py": "SIZE = 70\n"})["reason"] == "guard_failed"
    assert empty_repository.run_trial({"src/calc.py": "SIZE = 50\n"})["status"] == "keep"
