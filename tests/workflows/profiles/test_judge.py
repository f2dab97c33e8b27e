"""Tests of the judged axes, with a scripted judge."""

import re
import sys

from profile_support import REPORT_PATH, build_source

AGENT_SCRIPT = """
import json, os, pathlib, re, sys
prompt = sys.stdin.read()
if os.environ["KEEPLOOP_ROLE"] == "edit":
    pathlib.Path("src/app.py").write_text("x = 0\\n")
    sys.exit(print("Remove the bad lines"))
brief_path, answer_path = map(pathlib.Path, re.search(r"Read (\\S+README.md) .*? to (\\S+.json)", prompt).groups())
item = {"scores": dict.fromkeys(re.findall(r"(?m)^- `(\\w+)`", brief_path.read_text()), 60)}
answer_path.write_text(json.dumps({"packet": brief_path.parent.name, "items": {"1/A": item, "1/B": item}}))
"""


def test_packet_reveals_neither_side_nor_description(project):
    project.start_profile(uses_judge=True)

    result = project.run_trial(build_source(29, "clearer = 1"), "SECRET idea")

    assert (result["status"], result["needs"]) == ("awaiting_judge", "judge")
    assert len(project.read_dimensions(result)) == 4
    packet_files = [path for path in (project.path / ".keeploop/q/packets").rglob("*") if path.is_file()]
    assert not any(re.search("SECRET|incumbent|candidate", path.name + path.read_text()) for path in packet_files)


def test_invalid_scores_leave_the_packet_open(project):
    project.start_profile(uses_judge=True)
    pending = project.run_trial(build_source(29, "clearer = 1"))
    invalid_answer_path = project.write_scores(pending, "clearer", score_difference=90)

    assert "100" in project.run_failing("tell", invalid_answer_path, error_code="schema_violation")
    assert project.submit_scores(pending, "clearer")["status"] == "keep"


def test_judged_keep_runs_no_tests_after_the_answer(project, tmp_path):
    run_log = tmp_path / "runs"
    project.start_profile("--command", f"tests=echo run >> {run_log}", uses_judge=True)
    pending = project.run_trial(build_source(29, "clearer = 1"))
    run_log.unlink()

    assert project.submit_scores(pending, "clearer")["status"] == "keep"
    assert not run_log.exists()


def test_judge_decides_trials_and_the_final_gain(project):
    project.start_profile("--max-iterations", 2, uses_judge=True)
    pending = project.run_trial(build_source(29, "clearer = 1"))
    assert project.submit_scores(pending, "clearer", cwd="..")["status"] == "keep"  # from outside the repository

    pending = project.run_trial(build_source(28, "clearer = 1", "muddled = 1"))
    last_trial = project.submit_scores(pending, "muddled", score_difference=-20)
    assert (last_trial["reason"], last_trial["stop"], last_trial["needs"]) == ("worse", "budget_exhausted", "judge")

    assert project.submit_scores(last_trial, "clearer")["needs"] == "finish"
    result = project.run_json("finish")
    assert result["gain_pct"] > 0
    assert result["interval_pct"] is None
    assert re.search(r"Best\W+has marker: True", project.read_file(REPORT_PATH))


def test_unmeasured_gain_is_inconclusive_if_one_judge_disagrees(project):
    project.start_profile(uses_judge=True)
    result = project.run_trial(build_source(30, "lucky = 1"))

    for score_difference in (10, -1):
        result = project.submit_scores(result, "lucky", score_difference)

    assert (result["status"], result["reason"]) == ("discard", "inconclusive")


def test_unmeasured_gain_is_kept_after_seven_judges_agree(project):
    project.start_profile(uses_judge=True)
    result = project.run_trial(build_source(30, "clearer = 1"))

    for _ in range(7):
        assert result["status"] == "awaiting_judge"
        result = project.submit_scores(result, "clearer")

    assert result["status"] == "keep"
    assert "7 judges" in result["flags"][0]


def test_campaign_run_provides_judges_and_finishes(project, tmp_path):
    agent_path = tmp_path / "agent.py"
    agent_path.write_text(AGENT_SCRIPT)
    project.start_profile("--max-iterations", 1, uses_judge=True)

    result = project.run_json("run", "--agent", f"{sys.executable} {agent_path}")

    assert (result["kept"], result["needs"]) == (1, "nobody")
    assert result["gain_pct"] > 0
    assert "A judge compared the baseline with the best" in project.read_file(REPORT_PATH)
