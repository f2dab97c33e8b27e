"""Starting and resuming with a rubric file, flags, and an earlier run's branch and log."""

import pytest
from rubric_support import build_rubric, build_target_text

PRIOR_LOG = (
    "experiment\ttimestamp\tpattern\tcomposite\tcompliance\tconvergence\tvisual\trefinement\tadaptiveness\tstatus\t"
    "consecutive_discards\tdescription\tcommit\n"
    "0\t2026-03-18T07:14:00\tP1\t0.87\t1.0\t1.00\t0.90\t0.80\t1.00\tbaseline\t0\tfirst look\te23fae6\n"
    "4\t2026-03-18T07:48:00\tP1\t0.95\t1.0\t0.80\t0.86\t0.80\t1.00\tkeep\t0\tname the units\tf876959\n"
)


@pytest.mark.parametrize(
    ("rubric_overrides", "flags", "error_code", "expected_text"),
    [
        ({"treshold": 0.5}, {}, "schema_violation", "`threshold`"),
        ({"priorities": "gone.md"}, {}, "path_not_found", "gone.md"),
        ({"targets": {"P1": {"file": "P1.md", "prompts": ["a", "b"]}}}, {}, "schema_violation", "prompts"),
        ({"layers": {"visual": build_rubric()["layers"]["visual"]}}, {}, "invalid_input", "0.5"),
        ({"red_flags": {"x": {"text": "?", "zeroes": "nothing"}}}, {}, "invalid_input", "red_flags.x.zeroes"),
        ({"clean_room": {"writes": "../x"}}, {}, "schema_violation", "writes"),
        ({"clean_room": {"writes": "x", "context": ["P1.md"]}}, {}, "invalid_input", "P1.md"),
        ({}, {"threshold": 60}, "schema_violation", "--threshold"),
        ({}, {"pattern": "P9"}, "invalid_input", "P1"),
        ({}, {"tag": "../up"}, "schema_violation", "TAG"),
        ({}, {"resume": True}, "campaign_not_found", "--resume"),
    ],
)
def test_invalid_setup_changes_nothing(create_campaign, rubric_overrides, flags, error_code, expected_text):
    campaign = create_campaign({"P1": 2}, **rubric_overrides)
    original_state = campaign.repository.capture_state()
    result = campaign.start_or_resume(**flags)
    assert result["error_code"] == error_code
    assert expected_text in result["error"]
    assert campaign.repository.capture_state() == original_state


def test_start_rejects_a_results_file_with_other_columns(create_campaign):
    result = create_campaign({"P1": 2}, {"results.tsv": "commit\tval_bpb\na1\t0.9\n"}).start_or_resume()
    assert result["error_code"] == "invalid_file"
    assert "results.tsv" in result["error"]


def test_start_continues_an_existing_branch_and_log(create_campaign):
    campaign = create_campaign({"P1": 2})
    repository = campaign.repository
    repository.run_git("switch", "-qc", "autoresearch/t")
    repository.commit_files({"P1.md": build_target_text(4)})
    repository.run_git("switch", "-q", "main")
    repository.write_files({"results.tsv": PRIOR_LOG})

    assert campaign.judge_baseline()["targets"] == {"P1": 0.4}
    assert "[keep] name the units" in campaign.get_status()["text"]
    campaign.run_judged_trial("P1", build_target_text(3))
    assert repository.read_file("results.tsv").startswith(PRIOR_LOG)
    assert campaign.read_log_columns("experiment", "convergence", "visual")[2:] == [
        ("4", "-", "0.4"),
        ("5", "-", "0.3"),
    ]


def test_pattern_selects_one_target_and_can_change_on_resume(create_campaign):
    campaign = create_campaign({"P1": 2, "P2": 4})
    assert campaign.judge_baseline(pattern="p2")["targets"] == {"P2": 0.4}
    assert campaign.run_judged_trial("P2", build_target_text(3))["reason"] == "worse"
    result = campaign.start_or_resume(pattern="P1")
    assert result["needs"] == "tell"
    assert campaign.complete_model_tasks(result)["target"] == "P1"


def test_resume_rejects_an_edited_rubric(create_campaign):
    campaign = create_campaign({"P1": 2})
    campaign.start_or_resume()
    campaign.repository.write_files({"rubric.json": campaign.repository.read_file("rubric.json") + "\n"})
    assert campaign.start_or_resume()["error_code"] == "rubric_changed"
