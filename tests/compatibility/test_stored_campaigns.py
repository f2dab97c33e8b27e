"""Campaigns stored by the release (journal format 1) open, report and continue as they did with the release."""

from compatibility import harness, scenarios
from compatibility.contracts import find_value_differences


def test_stored_campaign_opens_with_released_values(stored_campaign_results):
    expected, actual = stored_campaign_results
    assert find_value_differences(expected["opened"], actual["opened"]) == []


def test_stored_campaign_continues_with_released_verdicts(stored_campaign_results):
    expected, actual = stored_campaign_results
    assert find_value_differences(expected["continued"], actual["continued"]) == []
    assert actual["git"] == expected["git"]


def test_stored_campaign_reports_its_trials_in_markdown_and_html(stored_campaign_results):
    expected, actual = stored_campaign_results
    assert find_value_differences(expected["reports"], actual["reports"]) == []


def test_stored_campaign_with_expired_time_budget_resumes(tmp_path):
    sandbox = harness.Sandbox(tmp_path)
    sandbox.extract_fixture("experiment-killed")  # Without shift_journal_times, as a user would have it.

    sandbox.run_json("resume", "resume", "--minutes", 60)
    output = sandbox.run_trial("try keep", {"app/src/a": "60\n"})

    assert (output["status"], output["against"], output["value"]) == ("keep", 250, 230)


def test_fixture_directory_has_no_untested_archive():
    archive_names = {path.name.removesuffix(".tar.xz") for path in harness.FIXTURE_DIRECTORY.glob("*.tar.xz")}
    assert archive_names == set(scenarios.STORED_CAMPAIGNS)
