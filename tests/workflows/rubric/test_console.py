"""The status and the next step."""

from rubric_support import build_rubric, build_target_text


def test_status_has_weakest_layer_issues_history_and_current_priorities(create_campaign):
    campaign = create_campaign({"P1": 4})
    campaign.judge_baseline()
    campaign.repository.write_files({"program.md": "Now: contrast.\n"})
    assert campaign.run_judged_trial("P1", build_target_text(3))["reason"] == "worse"
    text = campaign.get_status()["text"]
    for expected_text in ("Work on visual", "only 4", "Now: contrast.", "1 [worse] an idea"):
        assert expected_text in text


def test_status_prefers_the_heaviest_of_equally_weak_layers(create_campaign):
    layers_with_heaviest_last = dict(reversed(build_rubric()["layers"].items()))
    campaign = create_campaign({"P1": 4}, layers=layers_with_heaviest_last)
    campaign.judge_baseline()
    assert "Work on visual" in campaign.get_status()["text"]


def test_status_omits_the_penalty_of_an_absent_signature_section(create_campaign):
    campaign = create_campaign({"P1": 4}, signature={"section": "Absent"})
    campaign.judge_baseline()
    assert "Absent" not in campaign.get_status()["text"]


def test_baseline_above_threshold_suggests_a_higher_threshold(create_campaign):
    campaign = create_campaign({"P1": 7})
    assert campaign.judge_baseline()["next"].endswith("campaign autoresearch t --threshold 0.9")
    assert campaign.start_or_resume(threshold=0.9)["needs"] == "edit"
