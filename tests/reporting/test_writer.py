"""Tests of the files that `campaign finish` and `campaign report` write."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from filelock import FileLock
from markdown_it import MarkdownIt
from support import wait_until


def test_html_report_has_result_and_every_trial(finished_campaign):
    page = Path(finished_campaign.result["html"]).read_text()

    assert "<h1>20.0% lower</h1>" in page and "From 100 ms to 80 ms, measured afresh." in page
    assert all(f'id="trial-{iteration}"' in page for iteration in range(1, 6))


def test_html_report_escapes_user_text(finished_campaign):
    page = Path(finished_campaign.result["html"]).read_text()

    assert not any(tag in page for tag in ("<script", "<img", "<b>", "<i>"))


@pytest.mark.parametrize("json_key", ["report", "pull_request"])
def test_markdown_file_escapes_user_text(finished_campaign, markup, json_key):
    text = Path(finished_campaign.result[json_key]).read_text()

    block_tokens = MarkdownIt("commonmark").enable("table").parse(text)

    inline_groups = [token.children for token in block_tokens if token.children]
    assert f"{markup} (Added src/<b>.txt)" in ["".join(token.content for token in group) for group in inline_groups]
    token_types = {token.type for group in (block_tokens, *inline_groups) for token in group}
    assert token_types.isdisjoint({"html_block", "html_inline", "link_open"})


def test_pull_request_links_to_chart_in_same_directory(finished_campaign):
    pull_request_path = Path(finished_campaign.result["pull_request"])
    chart_path = Path(finished_campaign.result["chart"])

    assert f"]({chart_path.name})" in pull_request_path.read_text()
    assert chart_path.parent == pull_request_path.parent


def test_chart_is_static_svg_with_goal_and_outcomes(finished_campaign):
    root = ElementTree.parse(finished_campaign.result["chart"]).getroot()

    tags = {element.tag.rpartition("}")[2] for element in root.iter()}
    assert tags <= {"svg", "title", "style", "rect", "text", "line", "path", "circle", "g"}
    text = " ".join(root.itertext())
    assert "Goal 50 ms" in text and "2. Worse" in text and "3. Crashed" in text


def test_keep_commit_message_has_description_and_effect(finished_campaign, markup):
    message = finished_campaign.repository.run_git("log", "-1", "--format=%B")

    assert markup in message and "100 ms to 80 ms (-20.0%)" in message


def test_report_and_watch_do_not_affect_running_trial(repository, tmp_path):
    block_path, blocked_path = tmp_path / "block", tmp_path / "blocked"
    metric = f"while test -e {block_path}; do touch {blocked_path}; sleep 0.02; done; cat src/value.txt"
    repository.start_campaign(metric=metric)
    block_path.touch()
    repository.write_files({"src/value.txt": "80\n"})
    trial_process = repository.spawn_command("try", "an idea")
    try:
        wait_until(blocked_path.exists)
        assert "No gain yet" in Path(repository.run_json("report")["html"]).read_text()
        assert repository.run_json("watch")["iterations"] == 0
    finally:
        block_path.unlink()

    assert "keep" in trial_process.communicate()[0]


def test_report_shows_provisional_gain_while_checkout_is_locked(started_campaign):
    started_campaign.run_trial({"src/value.txt": "80\n"})

    with FileLock(started_campaign.path / ".keeploop" / ".lock"):
        page = Path(started_campaign.run_json("report")["html"]).read_text()

    assert "20.0% lower so far" in page and "not measured afresh" in page
    assert "git merge" not in page


def test_try_imports_no_rendering_library(started_campaign):
    started_campaign.write_files({"src/value.txt": "80\n"})

    import_log = started_campaign.run_command("try", "an idea", env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert "keeploop.cli.progress" in import_log
    assert " rich" not in import_log and "jinja2" not in import_log
    assert "keeploop.reporting.blocks" not in import_log
