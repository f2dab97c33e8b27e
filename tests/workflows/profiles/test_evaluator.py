"""Tests of the verdicts that commands decide."""

import re

import pytest
from profile_support import REPORT_PATH, build_source


def test_circuit_breaker_ignores_a_fall_that_does_not_repeat(project, tmp_path):
    marker = tmp_path / "marker"
    project.start_profile("--command", f"size=if rm {marker} 2>/dev/null; then echo 10; else echo 90; fi")
    marker.touch()

    result = project.run_trial(build_source(29))

    assert (result["status"], result["stop"]) == ("keep", None)


def test_circuit_breaker_stops_the_campaign_permanently(project):
    project.start_profile()

    result = project.run_trial(build_source(45))

    assert (result["status"], result["stop"]) == ("discard", "circuit_breaker")
    assert "lint" in result["detail"]
    project.run_failing("autoresearch", "--resume", error_code="campaign_ended")


def test_failing_commands_score_zero_without_tripping_the_circuit_breaker(project, tmp_path):
    outage_marker = tmp_path / "outage"
    condition = f"test ! -e {outage_marker} && ! grep -rq"
    lint_command, size_command = f"{condition} CRASH src && echo 5", f"{condition} -e OOPS -e CRASH src && echo 50"
    project.start_profile(
        "--drop", "tests", "--command", f"lint={lint_command}", "--command", f"size={size_command}", "--patience", 0
    )

    partial_failure = project.run_trial(build_source(1, "OOPS"))
    assert (partial_failure["reason"], partial_failure["stop"]) == ("worse", None)
    assert "Scored 0: the size" in partial_failure["detail"]

    total_failure = project.run_trial(build_source(1, "CRASH"))
    assert (total_failure["status"], total_failure["stop"]) == ("crash", None)

    outage_marker.touch()
    assert project.run_trial(build_source(2))["stop"] == "evaluation_failed"


def test_conflicting_commands_are_run_again_serially(project, tmp_path):
    command = f"mkdir {tmp_path}/lock && sleep 0.1 && rmdir {tmp_path}/lock && echo 50"
    project.start_profile(
        "--command", f"a={command}", "--command", f"b={command} ", "--reads", "a=findings", "--reads", "b=findings"
    )

    assert project.run_trial(build_source(20))["status"] == "keep"


def test_keep_runs_the_tests_once_on_each_side(project, tmp_path):
    run_log = tmp_path / "runs"
    project.start_profile("--command", f"tests=echo run >> {run_log}")
    run_log.write_text("")

    assert project.run_trial(build_source(20))["status"] == "keep"
    assert run_log.read_text().split() == ["run", "run"]


def test_sigpipe_is_accepted_for_a_number(project):
    result = project.start_profile("--command", "size=echo 40; exit 141")

    assert result["axes"]["size"]["value"] == 40


def test_sigpipe_is_a_failure_for_a_list_of_findings(project):
    options = ["--drop", "types,tests", "--command", "lint=echo 'src/app.py:1: BAD'; exit 141"]

    assert "141" in project.run_failing("autoresearch", *options, error_code="baseline_failed")


def test_noisy_axis_keeps_only_a_real_gain(project):
    # Both runs of a pair share the seed, so the noise is the same on both sides and the result is deterministic.
    noisy_command = "size=echo $(( $(cat src/*.txt) + KEEPLOOP_SEED % 7 ))"
    project.start_profile("--command", noisy_command, "--reads", "size=lower", "--readonly", "notes.txt")

    assert project.run_trial(build_source(30, "y = 1"))["status"] == "discard"
    assert project.run_trial({"src/size.txt": "50\n"})["status"] == "keep"
    lower_bound, upper_bound = project.run_json("finish")["interval_pct"]
    assert 0 < lower_bound <= upper_bound
    assert "fresh runs of each side" in project.read_file(REPORT_PATH)


def test_effects_sum_to_the_total_across_the_change_of_mean(project):
    project.start_profile("--max-iterations", 2)
    project.run_trial(build_source(15))
    project.write_files(build_source(10))

    assert "Score: 87.5 (+4.2) | Method: harmonic (85.7, +5.7)" in project.run_command("try", "fewer")
    result = project.run_json("finish")
    assert "| 2 | 87.5 | +4.2 | keep | harmonic (85.7, +5.7) |" in project.read_file(REPORT_PATH)
    effects = re.findall(r"(?m)([\d.]+) \|$", project.read_file(result["pull_request"]))
    assert sum(map(float, effects)) == pytest.approx(result["after"] - result["before"], abs=0.01)
