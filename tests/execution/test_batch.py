"""`campaign queue` and `campaign batch`: the queue, the confirmation of winners, and recovery after a kill."""

import signal
from pathlib import Path

import pytest
from support import Repository, wait_until

from keeploop.cli.progress import read_progress


def queue_each_outcome(project):
    """Queue six edits: two winners, then one that conflicts, is worse, crashes and ties."""
    edits = ({"b": 95}, {"a": 80}, {"a": 90}, {"c": 150}, {"c": "oops"}, {"b": 110, "c": 90})
    return [project.queue_edit(**contents) for contents in edits]


def test_queue_records_edit_and_restores_files(project):
    project.start_sum_campaign()
    initial_state = project.capture_state()

    results = queue_each_outcome(project)

    assert [result["status"] for result in results] == ["queued"] * 6
    assert project.capture_state() == initial_state
    assert "Queued: q6" in project.run_command("status")


def test_queue_applies_trial_checks_without_running_metric(project):
    project.start_sum_campaign()
    project.set_metric_hook("")
    project.write_files({"tests/metric.sh": "echo 1\n"})

    assert project.queue_edit(a=1)["status"] == "constraint_violation"
    assert project.queue_edit(a="")["status"] == "constraint_violation"
    assert not project.read_metric_runs()


def test_queue_rejects_duplicate_edit(project):
    project.start_sum_campaign()
    project.set_metric_hook("")
    project.queue_edit(a=1)
    project.write_files({"src/a": "1\n"})

    assert "q1" in project.run_failing("queue", "duplicate", error_code="duplicate_edit")
    assert not project.read_metric_runs()


def test_queue_drop_removes_candidate_from_next_batch(project):
    project.start_sum_campaign()
    project.set_metric_hook("")
    project.queue_edit(a=1)

    assert project.run_json("queue", "--drop", "q1")["queued"] == 0

    project.run_failing("batch", error_code="empty_queue")
    assert not project.read_metric_runs()


def test_batch_rejects_unqueued_edit(project):
    project.start_sum_campaign()
    project.set_metric_hook("")
    project.queue_edit(a=1)
    project.write_files({"src/a": "1\n"})

    assert "src/a" in project.run_failing("batch", error_code="pending_edit")
    assert not project.read_metric_runs()


def test_batch_confirms_winners_in_order_of_gain(project):
    project.start_sum_campaign("--iterations", "3")
    project.set_metric_hook('if [ "${KEEPLOOP_SLOT:-}" ]; then echo $$ > untracked-output; fi')
    queue_each_outcome(project)

    result = project.run_batch("--jobs", "3")

    assert result["outcomes"] == ["confirmed", "confirmed", "conflict", "worse", "crash", "tie"]
    assert [(trial["description"], trial["value"]) for trial in result["trials"]] == [("a=80", 280), ("b=95", 275)]
    assert (result["slots"], result["iterations"], result["stop"]) == (3, 2, None)
    assert "+90" in result["candidates"][2]["patch"]
    assert not project.list_worktrees()
    assert not project.run_git("status", "--porcelain")


def test_eliminated_candidate_can_be_shown_and_retried_after_git_gc(project):
    project.start_sum_campaign()
    project.queue_edit(a=80)
    project.queue_edit(c=150)
    project.run_batch("--jobs", "1")

    project.run_git("gc", "-q", "--prune=now")

    assert "q2 [worse] c=150" in project.run_command("status")
    assert "+150" in project.run_command("show", "q2")
    assert project.run_json("retry", "q2")["value"] == 330


def test_reports_list_eliminated_candidates(project):
    project.start_sum_campaign()
    for contents in ({"a": 80}, {"a": 90}, {"c": "oops"}):
        project.queue_edit(**contents)
    project.run_batch("--jobs", "1")

    result = project.run_json("finish")

    for key in ("report", "html"):
        report = Path(result[key]).read_text()
        assert "c=oops" in report
        assert "q2 looked better" in report


def test_batch_merges_winners_on_adjacent_lines(tmp_path):
    repository = Repository(tmp_path, {"src/terms": "4\n5\n6\n"})
    repository.start_campaign(metric="awk '{s += $1} END {print s}' src/terms", targets=["src/terms"])
    for description, content in (("first line", "1\n5\n6\n"), ("second line", "4\n3\n6\n")):
        repository.write_files({"src/terms": content})
        repository.run_json("queue", description)

    result = repository.run_json("batch", "--jobs", "1")

    assert [(trial["status"], trial["value"]) for trial in result["trials"]] == [("keep", 12), ("keep", 10)]
    assert repository.read_file("src/terms") == "1\n3\n6\n"


def test_retry_merges_candidates_on_adjacent_lines(tmp_path):
    repository = Repository(tmp_path, {"src/terms": "3\n5\n7\n"})
    repository.start_campaign("--min-gain", 10, metric="awk '{s += $1} END {print s}' src/terms", targets=["src/terms"])
    assert repository.run_trial({"src/terms": "2\n5\n7\n"})["status"] == "discard"
    repository.write_files({"src/terms": "3\n4\n7\n"})
    repository.run_json("queue", "second line")

    result = repository.run_json("retry", 1, "q1")

    assert (result["status"], result["value"]) == ("keep", 13)
    assert repository.read_file("src/terms") == "2\n4\n7\n"


def test_confirmation_discards_slot_only_gain_and_guard_failure(project):
    project.start_sum_campaign("--guard", "! grep -qx 50 src/b")
    project.set_metric_hook('if [ "${KEEPLOOP_SLOT:-}" ] && [ $total = 301 ]; then total=1; fi')
    project.queue_edit(a=101)
    project.queue_edit(b=50)

    result = project.run_batch("--jobs", "2")

    assert [trial["reason"] for trial in result["trials"]] == ["worse", "guard_failed"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_killed_batch_is_cleaned_up_and_resumes(project, signal_number):
    project.start_sum_campaign()
    for value in (101, 90, 103):
        project.queue_edit(a=value)
    project.set_metric_hook("if [ $total = 303 ]; then sleep 60; fi")
    process = project.spawn_command("batch", "--jobs", "2")
    wait_until(lambda: any(run.total == 303 for run in project.read_metric_runs()))
    wait_until(lambda: (read_progress(project.path / ".keeploop") or {}).get("runs") == 3)

    process.send_signal(signal_number)
    process.communicate()

    if signal_number == signal.SIGKILL:
        assert project.list_worktrees()
        project.run_command("status")
    assert not project.list_worktrees()
    assert not project.list_unfinished_runs()
    project.set_metric_hook("")
    result = project.run_batch("--jobs", "2")
    assert (result["outcomes"], result["best"]) == (["confirmed", "worse"], 290)
    assert {run.total for run in project.read_metric_runs() if run.slot != "checkout"} == {300, 303}


@pytest.mark.slow
def test_winner_is_not_screened_again_after_killed_confirmation(project):
    project.start_sum_campaign()
    project.queue_edit(a=90)
    project.set_metric_hook('if [ -z "${KEEPLOOP_SLOT:-}" ]; then sleep 60; fi')
    process = project.spawn_command("batch")
    wait_until(lambda: any(run.slot == "checkout" for run in project.read_metric_runs()))
    process.kill()
    process.communicate()
    project.set_metric_hook("")

    result = project.run_batch("--detach-after", "60")

    assert (result["best"], result["iterations"]) == (290, 1)
    assert {run.slot for run in project.read_metric_runs()} == {"checkout"}


def test_batch_without_winner_counts_as_one_rejection(project):
    project.start_sum_campaign("--patience", "1")
    project.queue_edit(a=101)
    assert "Strategy reset" in project.run_batch()["next"]
    project.queue_edit(a=102)
    assert project.run_batch()["stop"] == "stuck"


@pytest.mark.slow
def test_winners_stay_queued_when_budget_is_exhausted(project):
    project.start_sum_campaign("--iterations", "1")
    project.queue_edit(a=90)
    project.queue_edit(b=80)

    result = project.run_batch()

    assert (result["outcomes"], result["stop"]) == (["better", "confirmed"], "budget_exhausted")
    project.run_command("resume", "--iterations", "1")
    assert project.run_batch()["best"] == 270


@pytest.mark.slow
def test_run_screens_partial_batch_when_agent_stops_editing(project):
    project.start_sum_campaign()
    edits_file = project.external_directory / "edits"
    edits_file.write_text("a 110\nb 90\nc 80\n")
    agent_command = (
        f"read file value < {edits_file} && tail -n +2 {edits_file} > {edits_file}.tmp"
        f" && mv {edits_file}.tmp {edits_file} && echo $value > src/$file && echo lower $file"
    )

    output = project.run_command("run", "--agent", agent_command, "--batch", "2", "--jobs", "2", expected_exit_code=1)

    assert "Batch of 2 on 2 slots" in output
    assert "Batch of 1 on 1 slot:" in output
    assert "made no progress" in output
    assert project.get_status()["best"] == 270


@pytest.mark.parametrize("command", [["queue", "a hypothesis"], ["batch"]], ids=["queue", "batch"])
def test_research_workflow_rejects_batch_commands(repository, command):
    metric_args = ["--file", "src/value.txt", "--metric", "cat src/value.txt", "--direction", "lower"]
    repository.run_command("research", "Why?", *metric_args)

    repository.run_failing(*command, error_code="unsupported_operation")
