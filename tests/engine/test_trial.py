"""`campaign try`: verdicts, their output, and the results that a campaign records."""

import pytest

RESULTS_PATH = ".experiment/results/t.tsv"
REPORT_PATH = ".experiment/results/t-report.md"


def test_campaign_commits_gain_and_rolls_back_other_edits(repository):
    main_commit = repository.run_git("rev-parse", "main")
    assert repository.start_campaign()["baseline"] == 100

    keep = repository.run_trial({"src/value.txt": "80\n", "src/new.txt": "new\n"}, "lower")
    worse = repository.run_trial({"src/value.txt": "90\n", "src/deep/er.txt": "x", "src/other.txt": None}, "higher")
    tie = repository.run_trial({"src/other.txt": "b\n"}, "nothing")
    crash = repository.run_trial({"src/value.txt": "oops\n"}, "broken")

    assert (keep["status"], keep["value"], keep["runs"]) == ("keep", 80, 3)
    assert (worse["status"], worse["reason"], worse["runs"]) == ("discard", "worse", 1)
    assert (tie["reason"], crash["status"], crash["value"]) == ("tie", "crash", None)
    assert [trial["check"] for trial in (keep, worse, tie, crash)] == [None] * 4
    assert repository.run_git("status", "--porcelain") == ""
    assert not (repository.path / "src/deep").exists()
    assert repository.run_git("log", "--format=%s", "main..") == "experiment: t iteration 1 - lower"

    result = repository.run_json("finish")

    assert (result["result"], result["gain_pct"], result["interval_pct"]) == ("USER_STOPPED", 20, [20, 20])
    assert result["branch"] == "experiment/t"
    assert repository.run_git("rev-parse", "main") == main_commit
    rows = [line.split("\t") for line in repository.read_file(RESULTS_PATH).splitlines()]
    assert [row[2:7] for row in rows] == [
        ["metric_value", "delta", "delta_pct", "status", "description"],
        ["100", "-", "-", "baseline", "initial measurement"],
        ["80", "-20", "-20.0%", "keep", "lower"],
        ["90", "+10", "+12.5%", "discard", "higher"],
        ["80", "+0", "+0.0%", "discard", "nothing"],
        ["-", "-", "-", "crash", "broken"],
    ]
    report = repository.read_file(REPORT_PATH)
    assert "Iterations: 4 (1 kept, 2 discarded, 1 crashed)" in report
    assert "\n+80\n" in report


def test_try_rejects_missing_edit_without_counting_an_iteration(started_campaign):
    started_campaign.run_failing("try", "nothing", error_code="no_edit")

    assert started_campaign.get_status()["iterations"] == 0


def test_try_rejects_duplicate_edit_without_counting_an_iteration(started_campaign):
    started_campaign.run_trial({"src/value.txt": "120\n"})
    started_campaign.write_files({"src/value.txt": "120\n"})

    message = started_campaign.run_failing("try", "duplicate", error_code="duplicate_edit")

    assert "campaign retry 1" in message
    assert started_campaign.get_status()["iterations"] == 1
    assert started_campaign.read_file("src/value.txt") == "100\n"


def test_try_keeps_trivial_gain_only_if_edit_is_small(started_campaign):
    large_edit = {"src/value.txt": "99.95\n", "src/large.txt": "x\n" * 21}

    assert started_campaign.run_trial(large_edit)["reason"] == "too_complex"
    assert started_campaign.run_trial({"src/value.txt": "99.95\n"})["status"] == "keep"


def test_simplify_rejects_edit_that_adds_lines(started_campaign):
    started_campaign.write_files({"src/other.txt": "a\nb\n"})

    assert "--simplify" in started_campaign.run_failing("try", "longer", "--simplify", error_code="invalid_input")
    assert started_campaign.read_file("src/other.txt") == "a\nb\n"


def test_simplify_keeps_removal_that_is_no_worse_and_reports_it_separately(started_campaign):
    assert started_campaign.run_trial({"src/other.txt": None}, "drop it", "--simplify")["simplify"]

    assert started_campaign.run_json("finish")["gain_pct"] == 0
    assert "no worse:**\n\n- drop it" in started_campaign.read_file(REPORT_PATH)


def test_try_pairs_noisy_metric_on_shared_seeds(repository):
    repository.start_campaign(metric="echo $(( $(cat src/value.txt) + KEEPLOOP_SEED % 7 ))")

    assert repository.run_trial({"src/other.txt": "b\n"})["status"] == "discard"
    assert repository.run_trial({"src/value.txt": "70\n"})["status"] == "keep"

    samples = repository.run_json("show", 2)["samples"]
    pairs = zip(samples["incumbent"], samples["candidate"], strict=True)
    assert {incumbent - candidate for incumbent, candidate in pairs} == {30}
    lower_bound, upper_bound = repository.run_json("finish")["interval_pct"]
    assert 27 < lower_bound <= upper_bound < 31


def test_try_prints_at_most_400_bytes_for_keep_or_discard(repository):
    repository.start_campaign("--guard", "grep -qv 7 src/value.txt || { seq 1000; false; }", "--checkpoint", 1)
    kept_value, guard_failing_value, worse_value = "00.00123456889", "00.0007", "0123456889012"

    for value in (kept_value, guard_failing_value, worse_value):
        repository.write_files({"src/value.txt": f"{value}\n"})
        assert len(repository.run_command("try", "é" * 900).encode()) <= 400


def test_description_is_escaped_in_results_and_report(started_campaign):
    started_campaign.run_trial({"src/value.txt": "50\n"}, "=SUM(1)\tx\n$(touch injected) <b>|\x1b[2J")

    rows = started_campaign.read_file(RESULTS_PATH).splitlines()
    assert len(rows) == 3
    assert rows[2].split("\t")[6] == "'=SUM(1) x $(touch injected) <b>| [2J"
    started_campaign.run_command("finish")
    assert "<b>" not in started_campaign.read_file(REPORT_PATH)
    assert not (started_campaign.path / "injected").exists()


def test_status_protocol_prints_events_with_checkpoint_and_strategy_reset(repository):
    metric_options = ("--metric", "cat src/value.txt", "--minimize", "--unit", "ms")
    loop_options = ("--status-protocol", "--checkpoint", 2, "--patience", 1)

    output = repository.run_command("start", "src/value.txt", *metric_options, *loop_options)
    for value in (101, 90, 95, 96):
        repository.write_files({"src/value.txt": f"{value}\n"})
        output += repository.run_command("try", f"to {value}")
    output += repository.run_command("finish")

    assert output.count("Strategy reset") == 2
    assert "Next: ask the user" in output
    assert [line for line in output.splitlines() if line.startswith("[")] == [
        "[EXPERIMENT_START] name=value target=src/value.txt direction=min budget_iterations=20",
        "[EXPERIMENT_BASELINE] metric=100 unit=ms goal=none",
        "[EXPERIMENT_ITERATION_DONE] iteration=1 metric=101 delta=+1 status=discard description=to 101",
        "[EXPERIMENT_ITERATION_DONE] iteration=2 metric=90 delta=-10 status=keep description=to 90",
        "[EXPERIMENT_CHECKPOINT] iteration=2 kept=1 discarded=1 best=90",
        "[EXPERIMENT_ITERATION_DONE] iteration=3 metric=95 delta=+5 status=discard description=to 95",
        "[EXPERIMENT_ITERATION_DONE] iteration=4 metric=96 delta=+6 status=discard description=to 96",
        "[EXPERIMENT_STOP] reason=stuck",
        "[EXPERIMENT_SUMMARY] result=STUCK iterations=4 kept=1 discarded=3 baseline=100 best=90 delta=-10",
    ]


@pytest.mark.parametrize(
    ("options", "values", "expected_reason"),
    [
        (["--goal", "50"], [60, 50], "goal_reached"),
        (["--iterations", "2"], [90, 95], "budget_exhausted"),
        (["--patience", "2"], [101, 102, 103], "stuck"),
    ],
)
def test_try_is_rejected_after_stop_condition(repository, options, values, expected_reason):
    repository.start_campaign(*options)
    stop_reasons = [repository.run_trial({"src/value.txt": f"{value}\n"})["stop"] for value in values]
    assert stop_reasons == [None] * (len(values) - 1) + [expected_reason]
    repository.write_files({"src/value.txt": "1\n"})

    assert expected_reason in repository.run_failing("try", "one more", error_code="campaign_stopped")

    result = repository.run_json("finish")
    assert (result["result"], result["after"]) == (expected_reason.upper(), min(100, *values))
    assert repository.read_file("src/value.txt") == "1\n"
