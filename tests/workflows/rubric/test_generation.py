"""The compliance, clean-room and run commands, in real processes."""

import pytest
from rubric_support import build_target_text
from support import list_running_pids, wait_until

COMPLIANCE_COMMAND = 'grep -q BREAK "$KEEPLOOP_FILE" && exit 1; grep -c RUDE "$KEEPLOOP_FILE" || true'
WRITER_SCRIPT = """\
test -e "$KEEPLOOP_PROJECT/../outage" && { echo "daemon not running" >&2; exit 1; }
grep -q SLOW instructions/P*.md && { echo $$ >> "$KEEPLOOP_PROJECT/../pids"; sleep 60; }
echo left by the writer > out.txt
cp instructions/P*.md "$KEEPLOOP_ROOM/guide"
grep -o 'quality [0-9]*' guide | cut -d' ' -f2 > answer.txt
grep -q FLAKY guide && grep -q 'ask 3' TASK.md && echo 0 > answer.txt
true
"""
CLEAN_ROOM = {
    "writes": "answer.txt",
    "command": 'bash "$KEEPLOOP_PROJECT/write.sh"',
    "run": "grep -qx 0 answer.txt || cp answer.txt out.txt",  # quality 0 produces no output
    "outputs": ["out.txt"],
}


@pytest.fixture
def campaign(create_campaign):
    """An unstarted campaign that has all three commands."""
    files = {"write.sh": WRITER_SCRIPT}
    return create_campaign({"P1": 2, "P2": 4}, files, compliance=COMPLIANCE_COMMAND, clean_room=CLEAN_ROOM)


def test_noncompliant_edit_is_discarded_without_judging(campaign):
    campaign.judge_baseline()
    result = campaign.try_edit({"P1.md": build_target_text(5, "RUDE")})
    assert (result["status"], result["reason"], result["target"]) == ("discard", "guard_failed", "P1")
    assert campaign.read_log_columns("compliance", "status")[2:] == [("0", "discard")]


def test_compliance_crash_ends_the_visit_of_its_target(campaign):
    campaign.judge_baseline()
    result = campaign.try_edit({"P1.md": build_target_text(5, "BREAK")})
    assert (result["status"], result["target"]) == ("crash", "P2")
    assert "compliance" in result["detail"]
    assert campaign.read_log_columns("compliance", "status")[2:] == [("-", "error")]


def test_missing_output_of_candidate_is_a_crash_that_does_not_stop(campaign):
    campaign.judge_baseline()
    result = campaign.try_edit({"P1.md": build_target_text(0)})
    assert (result["status"], result["stop"]) == ("crash", None)
    assert "out.txt" in result["detail"]
    assert campaign.read_log_columns("compliance", "status")[2:] == [("-", "error")]


def test_writer_outage_stops_the_campaign_until_it_is_resumed(campaign, tmp_path):
    campaign.judge_baseline()
    (tmp_path / "outage").touch()
    result = campaign.try_edit({"P1.md": build_target_text(5)})
    assert (result["status"], result["stop"]) == ("crash", "evaluation_failed")
    assert "daemon not running" in result["next"]
    assert campaign.read_log_columns("compliance", "status")[2:] == [("-", "error")]
    assert campaign.repository.run_git("status", "--short") == ""
    assert campaign.start_or_resume()["needs"] == "edit"


def test_writer_outage_at_baseline_starts_nothing(campaign, tmp_path):
    original_state = campaign.repository.capture_state()
    (tmp_path / "outage").touch()
    arguments = ("autoresearch", "t", "--rubric", "rubric.json")
    assert "daemon not running" in campaign.repository.run_failing(*arguments, error_code="baseline_failed")
    assert campaign.repository.capture_state() == original_state


def test_one_failure_in_three_is_tolerated_but_loses_its_pair(campaign):
    campaign.judge_baseline(pattern="P1")
    result = campaign.run_judged_trial("P1", build_target_text(3, "FLAKY"))
    assert (result["status"], result["reason"], result["value"]) == ("discard", "inconclusive", 0.3)
    assert "Worst fault with the edit: One run left no result: out.txt" in campaign.get_status()["text"]


@pytest.mark.parametrize("signal_method", ["kill", "terminate"])
def test_killed_trial_is_void_and_leaves_no_writer_running(campaign, pid_file, signal_method):
    repository = campaign.repository
    campaign.judge_baseline(pattern="P1")
    repository.write_files({"P1.md": build_target_text(5, "SLOW")})
    process = repository.spawn_command("try", "slow")
    wait_until(lambda: pid_file.exists() and pid_file.read_text())

    getattr(process, signal_method)()
    process.communicate(timeout=20)

    status = repository.get_status()
    assert (status["iterations"], status["needs"]) == (0, "edit")
    assert repository.read_file("P1.md") == build_target_text(2)
    wait_until(lambda: not list_running_pids(pid_file), timeout_seconds=5)
