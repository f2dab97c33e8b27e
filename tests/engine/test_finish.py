"""`campaign finish`: the final measurement and its warnings."""

REPORT_PATH = ".experiment/results/t-report.md"


def test_finish_at_goal_requires_campaign_branch(repository):
    repository.start_campaign("--goal", 60)
    repository.run_trial({"src/value.txt": "50\n"})
    repository.run_git("switch", "-q", "main")

    assert "git switch experiment/t" in repository.run_failing("finish", error_code="wrong_branch")

    repository.run_git("switch", "-q", "experiment/t")
    repository.run_command("finish")


def test_report_is_available_after_branch_is_deleted_and_pruned(started_campaign):
    started_campaign.run_trial({"src/value.txt": "50\n"})
    started_campaign.run_command("finish")
    started_campaign.run_git("switch", "-q", "main")
    started_campaign.run_git("branch", "-D", "experiment/t")
    started_campaign.run_git("reflog", "expire", "--expire=now", "--all")
    started_campaign.run_git("gc", "-q", "--prune=now")

    started_campaign.run_command("report")

    assert "+50" in started_campaign.read_file(REPORT_PATH)


def test_finish_flags_branch_that_lost_kept_commit(started_campaign):
    started_campaign.run_trial({"src/value.txt": "50\n"})
    kept_commit = started_campaign.run_git("rev-parse", "--short=7", "HEAD")
    started_campaign.run_git("reset", "-q", "--hard", "HEAD~")
    assert "campaign finish" in started_campaign.run_failing("resume", error_code="head_moved")

    output = started_campaign.run_command("finish")

    assert any(kept_commit in line and "src/value.txt" in line for line in output.splitlines())


def test_finish_reports_gain_when_guard_fails_on_both_sides(repository, tmp_path):
    repository.start_campaign("--guard", f"test ! -e {tmp_path}/outage")
    repository.run_trial({"src/value.txt": "50\n"})
    (tmp_path / "outage").touch()

    result = repository.run_json("finish")

    assert (result["gain_pct"], result["guard"]) == (50, "failed")
    assert "without" in result["flags"][0]


def test_finish_reports_gain_that_holdout_does_not_show(repository):
    repository.start_campaign("--holdout", "cat notes.txt | wc -c")
    repository.run_trial({"src/value.txt": "50\n"})

    result = repository.run_json("finish")

    assert result["holdout"]["carries_over"] is False
    [holdout_flag] = [flag for flag in result["flags"] if "holdout" in flag]
    assert holdout_flag in repository.read_file(REPORT_PATH)


def test_finish_repeats_warning_note_in_output_and_pull_request(started_campaign):
    started_campaign.run_trial({"src/value.txt": "80\n"})
    started_campaign.run_command("note", "warning", "slow on long lists")

    assert "slow on long lists" in started_campaign.run_command("finish")
    assert "slow on long lists" in started_campaign.read_file(".keeploop/t/pull-request.md")
