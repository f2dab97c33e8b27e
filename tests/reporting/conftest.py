"""Fixtures shared by the reporting tests."""

from typing import NamedTuple

import pytest
from support import Repository

from keeploop.journal.journal import load_journal
from keeploop.reporting.blocks import ScoreDescription

MARKUP = '<script>document.title="ran"</script><img src=x> **bold** [link](x) | `tick` [red]'


class FinishedCampaign(NamedTuple):
    """A repository, and the JSON result of `campaign finish` in it."""

    repository: Repository
    result: dict


@pytest.fixture(scope="session")
def markup():
    """Text with the syntax of HTML, Markdown and rich."""
    return MARKUP


@pytest.fixture(scope="session")
def finished_campaign(tmp_path_factory, isolated_environment):
    """A finished campaign with a keep, a discard, a crash, a guard failure and a violation. Tests only read it."""
    files = {"src/value.txt": "100\n", "src/other.txt": "a\n", "tests/data.txt": "x\n"}
    repository = Repository(tmp_path_factory.mktemp("finished"), files)
    repository.start_campaign("--guard", "! grep -r broken src", "--goal", "50", "--unit", "ms")
    repository.run_trial({"src/value.txt": "80\n", "src/<b>.txt": f"</pre>{MARKUP}\n```\n{'wide' * 80}\n"}, MARKUP)
    repository.run_trial({"src/value.txt": "90\n"}, "a worse idea")
    repository.run_trial({"src/value.txt": "<i>none</i>\n"}, "a crash")
    repository.run_trial({"src/value.txt": "70\n", "src/other.txt": "broken\n"}, "faster but wrong")
    repository.run_trial({"tests/data.txt": "y\n"}, "edit the tests")
    repository.run_command("note", "learning", MARKUP)
    return FinishedCampaign(repository, repository.run_json("finish"))


@pytest.fixture
def state(finished_campaign):
    """A copy of the state of `finished_campaign`, which a test may modify."""
    return load_journal(finished_campaign.repository.path / ".keeploop/t").state


@pytest.fixture
def score():
    """The description of a plain metric."""
    return ScoreDescription("Metric")


@pytest.fixture
def render_html(state, score):
    """A function that renders `state` as HTML, with `patch` as every diff."""
    from keeploop.reporting.html import HtmlReport, render_campaign_page

    def render_state(score=score, patch=""):
        report = HtmlReport(
            state=state,
            score=score,
            chart_values=[trial.value for trial in state.trials],
            trial_patches=[patch] * len(state.trials),
            trial_evidence=[[]] * len(state.trials),
            cumulative_patch=patch,
            sections=[],
            has_uncommitted_work=False,
        )
        return render_campaign_page(report)

    return render_state
