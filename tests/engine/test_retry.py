"""`campaign retry`: earlier edits, merged into the current incumbent."""

from support import Repository


def build_edit(*terms):
    """Return an edit that writes `terms` far enough apart for their changes to merge."""
    return {"src/terms": "\n-\n-\n-\n".join(map(str, terms)) + "\n"}


def test_retry_merges_earlier_edits_into_incumbent(tmp_path):
    repository = Repository(tmp_path, build_edit(5, 5, 5))
    repository.start_campaign("--min-gain", 10, metric="awk '{s += $1} END {print s}' src/terms", targets=["src/terms"])
    assert repository.run_trial(build_edit(4, 5, 5))["status"] == "discard"
    assert repository.run_trial(build_edit(5, 4, 5))["status"] == "discard"
    assert repository.run_trial(build_edit(5, 5, 1))["status"] == "keep"

    result = repository.run_json("retry", 1, 2)

    assert (result["status"], result["value"]) == ("keep", 9)
    repository.run_failing("retry", 1, error_code="no_edit")


def test_retry_rejects_unknown_iteration(started_campaign):
    assert "9" in started_campaign.run_failing("retry", 9, error_code="trial_not_found")
