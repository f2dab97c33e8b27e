"""The measured losses, and the conditions under which an ablation makes no claim."""

from pathlib import Path

import pytest
from ablation_support import AblationRepository, create_shell_repository, get_losses, read_artifact


def test_study_recovers_contributions_and_groups_overlapping_trials(split_result):
    assert list(get_losses(split_result).items()) == [("trial-2", 25), ("trial-1+trial-3", 15), ("trial-3", 5)]
    assert (split_result["gain"], split_result["excluded"], split_result["failed"]) == (40, [], [])


@pytest.mark.slow
def test_study_finds_dependent_trial_in_another_file(tmp_path):
    metric_script = ". src/later.sh; echo $((a + b + c))"
    repository = create_shell_repository(tmp_path / "repo", metric_script, files={"src/later.sh": "\n"})
    repository.run_campaign(("a=50", "a=40; cheap=1"), ("c=20", "c=19"), {"src/later.sh": "b=${cheap:?}\n"})

    result = repository.run_ablation()

    assert get_losses(result) == {"trial-1+trial-3": 39, "trial-3": 29, "trial-2": 1}
    assert result["failed"] == ["trial-1"]


@pytest.mark.slow
def test_noisy_metric_gets_paired_intervals_that_cancel_drift(tmp_path):
    # Each round has its own offset, far from the others, which only pairing can cancel.
    score = "10000 + KEEPLOOP_SEED % 300 + $$ % 3 + 100 * (a + (a < 50 ? 0 : b))"
    repository = create_shell_repository(tmp_path / "repo", f"echo score: $(( {score} )); echo other: 1")
    repository.run_campaign(("b=30", "b=20"), ("a=50", "a=40"), flags=["--key", "score"])

    result = repository.run_ablation("--rounds", 9, "--prune")

    useful, redundant = result["ranked"]
    assert useful["name"] == "trial-2"
    assert 2998 <= useful["interval"][0] <= useful["interval"][1] <= 3002
    assert -2 <= redundant["interval"][0] <= redundant["loss"] <= redundant["interval"][1] <= 2
    assert useful["loss"] == useful["metric"] - useful["against"]
    assert (result["rounds"], result["too_noisy"]) == (9, [])
    expected_row = f"trial-2\t{useful['against']}\t{useful['metric']}\t{useful['loss']}\t"
    assert expected_row in read_artifact(result, "results.tsv")
    assert repository.run_json("ablation", "--run-dir", result["run_dir"])["ranked"] == result["ranked"]


@pytest.mark.slow
def test_wall_time_is_ablated_without_guard(tmp_path):
    repository = AblationRepository(tmp_path / "repo", {"src/wait.sh": "sleep 0.4\n"})
    repository.run_json("start", "src/wait.sh", "--time", "sh src/wait.sh", "--no-guard")
    repository.run_trial({"src/wait.sh": "sleep 0.1\n"})
    repository.run_json("finish")

    result = repository.run_ablation("--rounds", 7, "--tolerance", 200)

    assert get_losses(result)["trial-1"] == pytest.approx(0.3, abs=0.15)


@pytest.fixture
def data_dependent_campaign(tmp_path):
    """A finished campaign whose best value, 50, includes 10 from the ignored file `data`."""
    metric_script = "echo $((a + $(cat dat?)))"
    repository = create_shell_repository(tmp_path / "repo", metric_script, files={".gitignore": "data\n"})
    repository.write_files({"data": "10"})
    repository.run_campaign(("a=50", "a=40"))
    return repository


@pytest.mark.slow
def test_reference_outside_tolerance_supports_no_claim_unless_tolerance_is_raised(data_dependent_campaign):
    data_dependent_campaign.write_files({"data": "11"})

    result = data_dependent_campaign.run_ablation(expected_exit_code=1)

    assert result["error_code"] == "reference_mismatch"
    assert "--tolerance" in result["error"]
    assert "ranked" not in result
    assert not data_dependent_campaign.list_worktrees()
    assert get_losses(data_dependent_campaign.run_ablation("--tolerance", 5)) == {"trial-1": 10}


@pytest.mark.slow
def test_report_warns_of_drift_within_tolerance(data_dependent_campaign):
    data_dependent_campaign.write_files({"data": "20"})

    result = data_dependent_campaign.run_ablation("--tolerance", 30)

    assert "The same source measured 50 at" in Path(result["html"]).read_text()


@pytest.mark.parametrize(
    ("commands", "error_code", "expected_text"),
    [
        ({"guard": "sh check.sh || pre-commit run"}, "non_portable_command", "pre-commit run"),
        pytest.param({"guard": "sh staged.sh"}, "insensitive_command", "`sh staged.sh`", marks=pytest.mark.slow),
        pytest.param({"metric": "sh partial.sh"}, "insensitive_command", "baseline was 59", marks=pytest.mark.slow),
    ],
)
def test_study_rejects_commands_that_do_not_read_the_worktree(tmp_path, commands, error_code, expected_text):
    files = {
        "staged.sh": "git show :src/cost.sh | sh",
        "partial.sh": f". src/cost.sh; . {tmp_path}/repo/src/more.sh; echo $((a + m))",
        "src/more.sh": "m=9\n",
    }
    repository = create_shell_repository(tmp_path / "repo", ". src/more.sh; echo $((a + m))", files=files)
    repository.run_campaign(("a=50", "a=40"), {"src/more.sh": "m=1\n"}, **commands)

    assert expected_text in repository.run_failing_ablation(error_code=error_code)
    assert not repository.list_worktrees()
