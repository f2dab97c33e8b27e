"""`ablation --jobs`."""

import pytest
from batch_support import create_sum_repository


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A `SumRepository` with no campaign."""
    with create_sum_repository(tmp_path / "repo", monkeypatch) as repository:
        yield repository


def run_campaign(project):
    """Run and finish a campaign in `project` whose keeps gain 10, 30 and 60."""
    project.start_sum_campaign()
    for name, value in (("a", 90), ("b", 70), ("c", 40)):
        assert project.run_trial({f"src/{name}": f"{value}\n"})["status"] == "keep"
    project.run_json("finish")


def test_variants_run_only_in_equivalent_slots(project):
    run_campaign(project)
    project.set_metric_hook("if [ $KEEPLOOP_SLOT = 2 ]; then total=$((total + 1)); fi")

    result = project.run_json("--jobs", "3", program="ablation")

    assert [row["loss"] for row in result["ranked"]] == [60, 30, 10]
    assert "2 of 3 slots" in result["notices"][0]
    assert {run.slot for run in project.read_metric_runs() if run.total in (210, 230, 260)} == {"0", "1"}
    assert not project.list_worktrees()


@pytest.mark.slow
def test_each_round_of_noisy_metric_stays_in_one_slot(project):
    noise_hook = "total=$((total * 1000 + RANDOM % 500))"
    project.set_metric_hook(noise_hook)
    run_campaign(project)
    project.set_metric_hook(f'{noise_hook}; echo $KEEPLOOP_SEED $KEEPLOOP_SLOT >> "$EXTERNAL_DIRECTORY/seeds"')

    result = project.run_json("--jobs", "2", "--rounds", "9", program="ablation")

    assert [round(row["loss"], -3) for row in result["ranked"]] == [60_000, 30_000, 10_000]
    runs = [tuple(line.split()) for line in (project.external_directory / "seeds").read_text().splitlines()]
    rounds = {(seed, slot) for seed, slot in runs if runs.count((seed, slot)) == 5 and seed != "0"}  # five variants
    assert len(rounds) == 9 + 2  # each slot has one warm-up round
    assert {slot for _, slot in rounds} == {"0", "1"}
    assert not project.list_worktrees()
