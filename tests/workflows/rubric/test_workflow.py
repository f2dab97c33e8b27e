"""Complete campaigns, with scripted writers and a scripted judge."""

import shlex
import sys
from pathlib import Path

import pytest
from rubric_support import build_target_text, create_rubric_repository, parse_task_path
from support import PROJECT_ROOT


def list_requests(result):
    """Return the prompt of each writer's task in `result`, sorted."""
    return sorted(parse_task_path(task).read_text().splitlines()[-1] for task in result["tasks"])


def test_baseline_has_no_value_until_it_is_judged(create_campaign):
    campaign = create_campaign({"P1": 5, "P2": 3})
    result = campaign.start_or_resume()
    assert (result["baseline"], result["value"], result["needs"]) == (None, None, "judge")
    assert result["branch"] == "autoresearch/t"
    assert list_requests(result) == [f"{name} ask {index}" for name in ("P1", "P2") for index in range(3)]
    assert campaign.try_edit({})["error_code"] == "awaiting_judge"

    result = campaign.complete_model_tasks(result)
    assert (result["target"], result["baseline"]) == ("P2", 0.4)


def test_trial_rolls_back_its_edit_while_it_awaits_the_judge(create_campaign):
    campaign = create_campaign({"P1": 3})
    campaign.judge_baseline()
    result = campaign.try_edit({"P1.md": build_target_text(2)})
    assert result["status"] == "awaiting_judge"
    assert campaign.repository.read_file("P1.md") == build_target_text(3)
    assert "+++ b/P1.md" in campaign.repository.run_command("show", result["iteration"])
    assert list_requests(result) == [f"P1 ask {index}" for index in (3, 3, 4, 4, 5, 5)]


def test_campaign_runs_through_trials_patrol_and_final_comparison(create_campaign):
    campaign = create_campaign({"P1": 5, "P2": 3})
    repository = campaign.repository
    campaign.judge_baseline()

    result = campaign.run_judged_trial("P2", build_target_text(2))
    assert (result["status"], result["reason"], result["runs"]) == ("discard", "worse", 6)
    result = campaign.run_judged_trial("P2", build_target_text(7))
    assert (result["status"], result["runs"], result["target"], result["best"]) == ("keep", 12, "P1", 0.6)
    result = campaign.run_judged_trial("P1", build_target_text(9))
    assert (result["stop"], result["needs"]) == ("goal_reached", "finish")

    assert campaign.read_log_columns("experiment", "pattern", "composite", "status", "consecutive_discards") == [
        ("0", "P1", "0.5", "baseline", "0"),
        ("0", "P2", "0.3", "baseline", "0"),
        ("1", "P2", "0.2", "discard", "1"),
        ("2", "P2", "0.7", "keep", "0"),
        ("3", "P1", "0.9", "keep", "0"),
        ("3", "P1", "0.9", "baseline", "0"),
        ("3", "P2", "0.7", "baseline", "0"),
    ]
    first_keep_commit = repository.run_git("rev-parse", "--short=7", "HEAD~")
    assert campaign.read_log_columns("commit")[2:4] == [("(reverted)",), (first_keep_commit,)]

    result = campaign.finish_campaign()
    assert (result["before"], result["after"], result["gain_pct"]) == pytest.approx((0.4, 0.8, 100))
    assert result["interval_pct"] == pytest.approx([100, 100])
    assert not result["flags"]
    report = Path(result["report"]).read_text()
    assert "model-judged" in report
    assert "| P2 | 0.20 | 0.30 | discard |" in report
    assert repository.run_git("diff", "--name-only", "main").split() == ["P1.md", "P2.md"]

    result = campaign.start_or_resume(threshold=0.8)
    assert (result["stop"], result["target"], result["iterations"]) == (None, "P2", 3)


@pytest.fixture
def overfitted_campaign(create_campaign):
    """A campaign with one keep, which gains nothing on the holdout prompts."""
    campaign = create_campaign({"P1": 2}, limits={"holdout_every": 1})
    campaign.get_score = lambda quality, request: 2 if int(request.split()[-1]) >= 7 else quality
    campaign.judge_baseline()
    assert campaign.run_judged_trial("P1", build_target_text(5))["status"] == "keep"
    return campaign


def test_status_flags_a_gain_that_the_holdout_lacks(overfitted_campaign):
    assert (
        "P1: potential rubric overfitting (+0.30 on training prompts, +0.00" in overfitted_campaign.get_status()["text"]
    )


def test_finish_after_user_stop_requests_the_final_comparison(overfitted_campaign):
    campaign = overfitted_campaign
    campaign.repository.run_command("stop")
    assert campaign.get_status()["needs"] == "finish"

    pending_result = campaign.finish_campaign()
    assert pending_result["gain_pct"] is None
    assert list_requests(pending_result) == [f"P1 ask {index}" for index in (7, 8, 9) for _ in range(4)]
    assert campaign.complete_model_tasks(pending_result)["needs"] == "finish"

    result = campaign.finish_campaign()
    assert (result["gain_pct"], result["needs"]) == (0, "nobody")
    assert "overfitting" in result["flags"][0]


def test_ablation_rejects_a_rubric_campaign(create_campaign):
    campaign = create_campaign({"P1": 2})
    campaign.judge_baseline()
    campaign.finish_campaign()
    campaign.repository.run_failing(program="ablation", error_code="unsupported_operation")


def test_campaign_run_drives_editor_writers_and_judge(tmp_path):
    repository = create_rubric_repository(tmp_path / "repo", {"P1": 2})
    agent_command = shlex.join([sys.executable, str(Path(__file__).with_name("scripted_agent.py"))])
    repository.run_command("autoresearch", "t", "--rubric", "rubric.json", "--iterations", "1")
    result = repository.run_json("run", "--agent", agent_command, env={"PYTHONPATH": str(PROJECT_ROOT / "tests")})
    assert (result["kept"], result["result"], result["gain_pct"]) == (1, "BUDGET_EXHAUSTED", pytest.approx(100))
