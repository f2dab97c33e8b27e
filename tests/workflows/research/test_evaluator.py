"""The baseline of a research campaign, and trials under a broken or changing setup."""

import pytest

from keeploop.engine.start import start_campaign
from keeploop.errors import BaselineFailedError
from keeploop.model.progress import ignore_progress
from keeploop.workflows.registry import open_repository
from keeploop.workflows.research import evaluator


def capture_all_state(project):
    return project.capture_state(), project.run_git("for-each-ref"), sorted(project.path.iterdir())


@pytest.mark.parametrize("metric", ["false", "cat notes.txt"])
def test_failed_baseline_leaves_repository_unchanged(project, metric):
    state_before = capture_all_state(project)

    assert project.start_research(metric=metric, expected_exit_code=1)["error_code"] == "baseline_failed"
    assert capture_all_state(project) == state_before


def test_baseline_metric_has_default_timeout(build_spec, monkeypatch):
    monkeypatch.setattr(evaluator, "BASELINE_TIMEOUT_SECONDS", 0.2)
    spec = build_spec(metric="sleep 30")

    with (
        pytest.raises(BaselineFailedError, match=r"0\.2s"),
        start_campaign(open_repository(), spec, [], ignore_progress),
    ):
        pass


def test_baseline_timeout_does_not_apply_to_build_or_guard(build_spec, monkeypatch):
    monkeypatch.setattr(evaluator, "BASELINE_TIMEOUT_SECONDS", 1)
    spec = build_spec(build="sleep 1.2", guard="sleep 1.2")

    with start_campaign(open_repository(), spec, [], ignore_progress) as campaign:
        assert campaign.state.baseline.guard.exit_code == 0


def test_start_failures_pivot_and_second_pivot_forbids_rewording(project, tmp_path):
    data_path = tmp_path / "data"
    data_path.touch()
    status = project.start_research("--yes", "--goal", 1, "--inner-iterations", 1, metric=f"cat {data_path} value.txt")
    project.advance_to_testing(status, "Subtract ten", "Halve it")
    data_path.unlink()
    for expected_text in ("Testing H2", "Decision: PIVOT"):
        project.write_files({"value.txt": "90\n"})
        assert expected_text in project.run_failing("try", "an edit", error_code="hypothesis_start_failed")
        assert project.read_file("value.txt") == "100\n"
    state_file = project.read_state_file()
    assert state_file["status"] == "pivoted"
    assert "failed to start" in state_file["cycles"][0]["hypotheses"][0]["note"]

    data_path.touch()
    status = project.run_json("reword", "Why not lower?")
    assert (status["stop"], status["iterations"]) == (None, 0)
    assert project.read_state_file()["question"] == "Why not lower?"
    project.advance_to_testing(status, "Subtract ten")  # it was never tested, so it is not a duplicate
    trial = project.try_value("no number")
    assert (trial["status"], trial["stop"], trial["needs"]) == ("crash", "pivoted", "finish")
    project.run_failing("reword", "Once more?", error_code="wrong_phase")


def test_incumbent_failure_after_first_trial_does_not_end_hypothesis(project, tmp_path):
    data_path = tmp_path / "data"
    data_path.touch()
    project.advance_to_testing(project.start_research("--yes", metric=f"cat {data_path} value.txt"), "Subtract ten")
    project.try_value(95)
    data_path.unlink()
    project.write_files({"value.txt": "90\n"})

    project.run_failing("try", "an edit", error_code="incumbent_failed")

    assert project.get_status()["hypothesis"] == "H1"


def test_total_improvement_excludes_machine_speedup(project, tmp_path):
    speed_path, script_path = tmp_path / "speed", tmp_path / "metric.sh"
    speed_path.write_text("1")
    script_path.write_text(f"echo $(( $(cat value.txt) / $(cat {speed_path}) ))")
    project.advance_to_testing(project.start_research("--yes", metric=f"bash {script_path}"), "Subtract ten")
    speed_path.write_text("2")

    assert project.try_value(90)["value"] == 45
    assert project.read_state_file()["cumulative"]["total_improvement"] == 10
