"""`campaign tell` with the writers' files and the judge's answer."""

from pathlib import Path

import pytest
from rubric_support import build_target_text, judge_packet, write_room


@pytest.fixture
def campaign(create_campaign):
    """A campaign whose first trial waits for its writers."""
    campaign = create_campaign({"P1": 3})
    campaign.judge_baseline()
    campaign.try_edit({"P1.md": build_target_text(4)})
    return campaign


@pytest.fixture
def judge_task(campaign):
    """The judge's task, after the writers of `campaign` have submitted their files."""
    for task in campaign.get_status()["tasks"]:
        write_room(task)
    [task] = campaign.submit_file("inbox")["tasks"]
    return task


def test_submission_requires_a_written_room(campaign):
    result = campaign.submit_file("inbox")
    assert result["error_code"] == "path_not_found"
    assert "answer.txt" in result["error"]


def test_tasks_list_only_unwritten_rooms(campaign):
    first_task, *other_tasks = campaign.get_status()["tasks"]
    write_room(first_task)
    assert campaign.get_status()["tasks"] == other_tasks
    assert campaign.submit_file("inbox")["tasks"] == other_tasks

    for task in other_tasks:
        write_room(task)
    status = campaign.get_status()
    assert status["tasks"] == []
    assert status["next"].startswith("Every writer has left its file. Next: campaign tell")


def test_rooms_and_packet_reveal_no_side_hypothesis_or_priority(judge_task):
    paths = [path for directory in ("packets", "inbox") for path in Path(".keeploop/t", directory).rglob("*")]
    visible_text = " ".join(f"{path} {path.read_text() if path.is_file() else ''}" for path in paths)
    assert [text for text in ("incumbent", "candidate", "an idea", "Clarity first") if text in visible_text] == []


def test_invalid_answer_records_nothing_and_repeats_the_task(campaign, judge_task, subtests):
    answer_path = judge_packet(judge_task)
    valid_answer, journal = answer_path.read_text(), campaign.repository.read_file(".keeploop/t/journal.jsonl")
    for old, new, error_code, expected_text in [
        (valid_answer, "I liked them all", "invalid_file", answer_path.name),
        ('"packet": "', '"packet": "0', "schema_violation", "`packet`"),
        ('"2/B"', '"4/B"', "schema_violation", "4/B"),
        ('"code": 3', '"code": 11', "schema_violation", "maximum of 10"),
        ('"code": 3', '"code": 2.5', "schema_violation", "integer"),
        ('"code": 3, ', "", "schema_violation", "scores.code`"),
        ('"look": 3', '"look": 10', "schema_violation", "why.look`"),
        ('"red_flags": []', '"red_flags": ["ugly"]', "schema_violation", "clipped"),
    ]:
        with subtests.test(expected_text):
            answer_path.write_text(valid_answer.replace(old, new))
            result = campaign.submit_file(answer_path)
            assert result["error_code"] == error_code
            assert expected_text in result["error"]
            assert judge_task in result["error"]
    assert campaign.repository.read_file(".keeploop/t/journal.jsonl") == journal

    answer_path.write_text(valid_answer)
    assert campaign.complete_model_tasks(campaign.submit_file(answer_path))["status"] == "keep"
