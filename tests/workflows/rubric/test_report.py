"""The rubric workflow's part of the reports."""

from rubric_support import build_target_text

from keeploop.workflows.rubric import report


def test_images_beyond_the_size_limit_are_listed_by_path(create_campaign, monkeypatch):
    clean_room = {"writes": "answer.txt", "outputs": ["a.png"], "run": "head -c 1000 /dev/zero > a.png"}
    campaign = create_campaign({"P1": 2}, clean_room=clean_room)
    monkeypatch.setattr(report, "MAX_EMBEDDED_IMAGE_BYTES", 2500)
    campaign.judge_baseline()
    html = campaign.repository.read_file(campaign.finish_campaign()["html"])
    assert (html.count("data:image/png"), html.count("beside this report")) == (2, 1)


def test_reports_redact_secret_in_command_and_diff(create_campaign):
    campaign = create_campaign({"P1": 2}, compliance="CHECK_TOKEN=madeupvalue echo 0")
    campaign.judge_baseline()
    assert campaign.run_judged_trial("P1", build_target_text(9, "Use madeupvalue."))["status"] == "keep"

    paths = campaign.repository.run_json("report")

    for key in ("html", "report"):
        text = campaign.repository.read_file(paths[key])
        assert ("madeupvalue" in text, "Use [redacted]." in text) == (False, True), key


def test_verdict_and_report_name_deleted_target(create_campaign):
    campaign = create_campaign({"P1": 2})
    campaign.judge_baseline()

    result = campaign.try_edit({"P1.md": None})

    assert "Restored deleted P1.md." in result["text"]
    assert "(Deleted P1.md)" in campaign.repository.read_file(campaign.repository.run_json("report")["report"])
