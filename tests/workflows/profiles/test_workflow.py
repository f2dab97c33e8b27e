"""Tests of one whole campaign, from `start` to a plateau and `finish`."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from profile_support import REPORT_PATH, STATE_FILE_PATH, ProfileRepository, build_source
from support import Repository


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """A finished campaign of one keep and three discards, with the result of each command. Do not modify it."""
    project = ProfileRepository(tmp_path_factory.mktemp("profile") / "repo")
    start = project.start_profile("--max-iterations", 5)
    project.write_files(build_source(15))
    keep_output = project.run_command("try", "halve")
    guard_failure = project.run_trial(build_source(0, "BROKEN"))
    tie = project.run_trial(build_source(15, "y = 1"))
    regression = project.run_trial(build_source(16))
    project.run_command("note", "proposal", "Tidy notes.txt")
    finish = project.run_json("finish")
    return SimpleNamespace(
        project=project,
        start=start,
        keep_output=keep_output,
        guard_failure=guard_failure,
        tie=tie,
        regression=regression,
        finish=finish,
    )


def test_start_reports_the_composite_and_normalized_weights(campaign):
    assert (campaign.start["value"], campaign.start["axes"]["lint"]["weight"]) == (75, 0.5)


def test_start_names_the_branch_by_time_and_scope(campaign):
    assert re.fullmatch(r"autoresearch/\d{8}T\d{6}-src", campaign.start["branch"])


def test_try_prints_the_progress_line(campaign):
    expected = "[autoresearch] Iteration 1/5 | Score: 83.3 (+8.3) | Method: arithmetic | Tokens: not available"

    assert expected in campaign.keep_output


def test_try_discards_a_gain_that_fails_the_tests(campaign):
    assert campaign.guard_failure["reason"] == "guard_failed"


def test_try_scores_both_sides_by_the_harmonic_mean_after_the_transition(campaign):
    tie = campaign.tie

    assert (tie["reason"], tie["value"], tie["against"]) == ("tie", pytest.approx(80), pytest.approx(80))


def test_try_discards_a_regression_in_one_run(campaign):
    assert (campaign.regression["reason"], campaign.regression["runs"]) == ("worse", 1)


def test_third_consecutive_rejection_is_a_plateau(campaign):
    assert campaign.regression["stop"] == "plateau"
    assert json.loads(campaign.project.read_file(STATE_FILE_PATH))["plateau_counter"] == 3


def test_finish_measures_the_total_by_the_initial_mean(campaign):
    assert (campaign.finish["before"], campaign.finish["after"]) == (75, pytest.approx(250 / 3))


@pytest.mark.parametrize(
    "heading", ["Iteration History", "Token Consumption", "Score Confidence", "Trajectory", "Convergence", "Learning"]
)
def test_report_has_section(campaign, heading):
    assert re.search(f"(?m)^## {heading}", campaign.project.read_file(REPORT_PATH))


@pytest.mark.parametrize("text", ["Tidy notes.txt", "harmonic from iteration 3"])
def test_report_has_proposals_and_the_transition(campaign, text):
    assert text in campaign.project.read_file(REPORT_PATH)


def test_branch_has_only_the_keep(campaign):
    assert campaign.project.run_git("log", "--format=%s", "main..") == "autoresearch: iteration 1 - halve"
    assert campaign.project.run_git("status", "--short") == ""


def test_resume_restores_the_branch_and_the_state_file(campaign, tmp_path):
    project = Repository(shutil.copytree(campaign.project.path, tmp_path / "repo", symlinks=True))
    project.write_files({STATE_FILE_PATH: "{broken"})
    project.run_git("switch", "-q", "main")

    assert project.run_json("autoresearch", "--resume")["stop"] is None
    assert project.run_git("branch", "--show-current") == campaign.start["branch"]
    assert len(json.loads(project.read_file(STATE_FILE_PATH))["iterations"]) == 4


def test_ablation_is_unsupported(campaign):
    assert "no single metric" in campaign.project.run_command(program="ablation", expected_exit_code=1)
