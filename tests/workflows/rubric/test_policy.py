"""The schedule of targets, pruning trials and patrols."""

import pytest
from rubric_support import build_target_text


def build_violating_text(guidance=""):
    """Return a target whose immutable section has changed, which is rejected without judging."""
    return build_target_text(5, guidance).replace("Fixed", "Broken")


def test_visits_rotate_until_discards_suspend_every_target(create_campaign):
    limits = {"visit": 2, "patience": 3, "prune_every": 0}
    campaign = create_campaign({"P1": 2, "P2": 3, "P3": 9}, ceiling=0.8, limits=limits)
    result, target_names = campaign.judge_baseline(), []
    while not result["stop"]:
        target_names.append(result["target"])
        result = campaign.run_judged_trial(result["target"], build_violating_text(len(target_names)))
    assert (target_names, result["stop"]) == (["P1", "P1", "P2", "P2", "P1", "P2"], "stuck")
    assert result["check"] == "immutable"
    assert campaign.read_log_columns("status", "composite")[-1] == ("discard", "-")
    assert "3 discards in a row: P1, P2" in campaign.get_status()["text"]
    assert campaign.start_or_resume()["target"] == "P1"


@pytest.fixture
def pruning_campaign(create_campaign):
    """A campaign whose next trial prunes P2, its best target."""
    campaign = create_campaign({"P1": 2, "P2": 5}, limits={"prune_every": 2})
    campaign.judge_baseline()
    result = campaign.run_judged_trial("P1", build_target_text(2, "Less."))
    assert (result["reason"], result["target"], result["pruning"]) == ("tie", "P2", True)
    return campaign


def test_pruning_trial_must_shorten_the_target(pruning_campaign):
    assert pruning_campaign.try_edit({"P2.md": build_target_text(9) + "More."})["error_code"] == "pruning_required"

    result = pruning_campaign.run_judged_trial("P2", build_target_text(5, "Less."))
    assert (result["status"], result["simplify"], result["iterations"], result["target"]) == ("keep", True, 2, "P1")


def test_edit_of_unscheduled_target_costs_no_budget(pruning_campaign):
    result = pruning_campaign.try_edit({"P1.md": "x", "P2.md": build_target_text(5, "Less.")})
    assert result["error_code"] == "wrong_target"
    assert "P2.md" in result["error"]
    assert "rolled back" not in pruning_campaign.repository.run_command("restore", "P1.md")
    assert pruning_campaign.get_status()["iterations"] == 1


def test_suspended_target_is_not_pruned(create_campaign):
    campaign = create_campaign({"P1": 2, "P2": 5}, limits={"prune_every": 1, "patience": 1})
    assert campaign.judge_baseline()["target"] == "P2"
    assert campaign.run_judged_trial("P2", build_violating_text())["target"] == "P1"


def test_target_that_scores_lower_on_patrol_is_scheduled_again(create_campaign):
    campaign = create_campaign({"P1": 2, "P2": 7})
    campaign.judge_baseline()
    campaign.get_score = lambda quality, request: 4 if "P2" in request else quality
    result = campaign.run_judged_trial("P1", build_target_text(8))
    assert (result["stop"], result["target"], result["targets"]) == (None, "P2", {"P1": 0.8, "P2": 0.4})
