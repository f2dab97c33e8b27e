"""Tests of the check summaries, the warnings and the reviewer's commands."""

import html
import re
import subprocess
from copy import replace
from pathlib import Path

from keeploop.journal.journal import load_journal
from keeploop.model.final_result import GuardStatus, HoldoutResult
from keeploop.model.gain import GainEstimate
from keeploop.model.trial import DiscardReason
from keeploop.reporting.blocks import CheckSummary, ScoreDescription
from keeploop.reporting.review import build_check_summaries, build_warnings_section, format_retry_command


def test_check_summaries_mark_failed_guard_and_holdout(state, score):
    holdout = HoldoutResult(GainEstimate(10, 10, 0.0, [0.0, 0.0], {}), is_confirmed=False)
    state.final_result = state.final_result._replace(guard=GuardStatus.FAILED, holdout=holdout)

    assert build_check_summaries(state, score)[:3] == [
        CheckSummary("Guard", "Failed", is_success=False),
        CheckSummary("Clean build", "Passed", is_success=True),
        CheckSummary("Holdout", "No change. Does not carry over", is_success=False),
    ]


def test_missing_guard_adds_warning(state, render_html):
    state.spec = replace(state.spec, guard=None)

    assert "no guard" in render_html()


def test_workflow_guard_replaces_missing_guard_warning(state, render_html):
    state.spec = replace(state.spec, guard=None)

    page = render_html(ScoreDescription("Composite", checks=[CheckSummary("Guard", "Every keep complied", True)]))

    assert "no guard" not in page
    assert page.count("<dt>Guard") == 1 and "Every keep complied" in page


def test_warnings_section_applies_count_and_size_limits(state, score):
    state.trials = []
    state.final_result = state.final_result._replace(flags=["a" * 20, "b", "c", "d"])

    (bullets,) = build_warnings_section(state, score, max_count=2, max_bytes=8).blocks

    assert bullets.items == ["aaaaa...", "b", "And 2 more, in the full report."]


def test_warnings_section_is_omitted_without_warnings(state, score):
    state.trials = []

    assert build_warnings_section(state, score) is None


def test_inconclusive_trial_shows_retry_command(state, render_html):
    state.trials[1] = replace(state.trials[1], reason=DiscardReason.INCONCLUSIVE)

    assert "campaign retry --name t 2<" in render_html()


def test_retry_command_runs_after_finish(started_campaign):
    started_campaign.run_trial({"src/value.txt": "101\n"})
    started_campaign.run_command("finish")
    state = load_journal(started_campaign.path / ".keeploop/t").state

    commands = format_retry_command(state, state.trials).split(" && ")
    outputs = [started_campaign.run_command(*command.split()[1:]) for command in commands]

    assert "retry 1" in outputs[-1]


def test_merge_command_preserves_uncommitted_work(repository):
    repository.commit_files({"src/other.txt": "a\nb\nc\nd\ne\n"})
    repository.write_files({"src/other.txt": "mine\nb\nc\nd\ne\n"})
    repository.start_campaign()
    repository.run_trial({"src/value.txt": "80\n", "src/other.txt": "mine\nb\nc\nd\nkept\n"})
    page = Path(repository.run_json("finish")["html"]).read_text()
    merge_command = html.unescape(re.search(r"Merge</dt><dd><code[^>]*>(.*?)</code>", page)[1])

    subprocess.run(merge_command, shell=True, cwd=repository.path, check=True)

    assert repository.run_git("branch", "--show-current") == "main"
    assert repository.run_git("show", "main:src/value.txt") == "80"
    assert repository.read_file("src/other.txt") == "mine\nb\nc\nd\nkept\n"
