"""`--prune` and `--split`."""

import pytest
from ablation_support import GUARD_COMMAND, METRIC_COMMAND, create_shell_repository, get_losses


def test_split_creates_one_measured_branch_per_independent_change(ablatable_campaign, split_result):
    parts = {part["name"]: part for part in split_result["split"]}

    assert {name: part["metric"] for name, part in parts.items()} == {"trial-1+trial-3": 85, "trial-2": 75}
    branch = parts["trial-2"]["branch"]
    assert ablatable_campaign.run_git("show", f"{branch}:src/cost.sh") == "a=50\nb=5\nc=20"
    log = ablatable_campaign.run_git("log", "--format=%s", "--name-only", f"main..{branch}")
    assert log.endswith("step 2\n\nsrc/cost.sh")


def test_prune_keeps_one_of_two_redundant_changes(tmp_path):
    # Once w is set, either x or y is sufficient, and c has no effect.
    metric_script = "echo $(( 100 + (w ? (x || y ? 0 : 50) : 80 - 10 * x - 10 * y + c) ))"
    repository = create_shell_repository(tmp_path / "repo", metric_script, "true", "x=0\ny=0\nc=30\nw=0\n")
    repository.run_campaign(("x=0", "x=1"), ("y=0", "y=1"), ("c=30", "c=20"), ("w=0", "w=1"))

    result = repository.run_ablation("--prune")

    assert get_losses(result) == {"trial-4": 80, "trial-1": 0, "trial-2": 0, "trial-3": 0}
    pruned = result["pruned"]
    assert (pruned["removed"], pruned["needed"], pruned["metric"]) == (["trial-1", "trial-3"], ["trial-2"], 100)
    assert repository.run_git("show", f"{pruned['branch']}:src/cost.sh") == "x=0\ny=1\nc=30\nw=1"
    assert repository.run_git("rev-list", "--count", f"main..{pruned['branch']}") == "2"


@pytest.mark.slow
def test_branches_keep_commit_that_user_made_during_campaign(tmp_path):
    repository = create_shell_repository(tmp_path / "repo", "echo $((b ? a + b : 7))")
    repository.start_campaign("--guard", GUARD_COMMAND, metric=METRIC_COMMAND, targets=["src/cost.sh"])
    repository.run_trial({"src/cost.sh": "a=40\nb=30\nc=20\n"})
    repository.commit_files({"src/cost.sh": "a=40\nb=30\nc=user\n"}, "The user's commit")
    repository.run_json("resume")
    repository.run_trial({"src/cost.sh": "a=40\nb=0\nc=user\n"})
    repository.run_json("finish")

    result = repository.run_ablation("--prune", "--split")

    for record in (result["pruned"], *result["split"]):
        assert repository.run_git("show", f"{record['branch']}:src/cost.sh") == "a=50\nb=0\nc=user"
