"""Submissions and approvals, called in the test's process."""

import time

import pytest

from keeploop.engine.start import start_campaign
from keeploop.errors import InvalidFileError, PendingEditError, SchemaValidationError, WrongPhaseError
from keeploop.model.progress import ignore_progress
from keeploop.workflows.registry import open_repository
from keeploop.workflows.research import steps
from keeploop.workflows.research.errors import DuplicateHypothesisError, HypothesisNotFoundError, SubmissionChangedError
from keeploop.workflows.research.state import ResearchPhase, ResearchState

PLAN = "summary: s\nquestions: [q]\n"


def submit_file(campaign, file_name, content):
    path = campaign.root / file_name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    steps.accept_submission(campaign, path)


def format_hypotheses(*descriptions):
    return "".join(f"- {{description: {text}, expected_impact: e, rationale: r}}\n" for text in descriptions)


@pytest.fixture
def campaign(build_spec):
    """An open campaign in the phase PLAN, with a budget of 30 minutes."""
    with start_campaign(open_repository(), build_spec(minutes=30), [], ignore_progress) as campaign:
        yield campaign


@pytest.fixture
def campaign_awaiting_findings(campaign):
    submit_file(campaign, "plan.yaml", PLAN)
    steps.approve_submission(campaign)
    return campaign


@pytest.fixture
def campaign_awaiting_hypotheses(campaign_awaiting_findings):
    submit_file(campaign_awaiting_findings, "findings.md", "A guess.\n")
    return campaign_awaiting_findings


def test_approve_requires_submission(campaign):
    with pytest.raises(WrongPhaseError):
        steps.approve_submission(campaign)


def test_approve_requires_research_campaign(started_campaign):
    assert "campaign research" in started_campaign.run_failing("approve", error_code="unsupported_operation")


def test_plan_requires_questions(campaign):
    with pytest.raises(SchemaValidationError, match="questions"):
        submit_file(campaign, "plan.yaml", "summary: s\n")


def test_plan_may_have_bom_and_crlf(campaign):
    submit_file(campaign, "plan.yaml", PLAN.replace("\n", "\r\n").encode("utf-8-sig"))
    assert ResearchState(campaign.state).current_cycle.plan == {"summary": "s", "questions": ["q"]}


def test_approve_rejects_unknown_dropped_id(campaign):
    submit_file(campaign, "plan.yaml", PLAN)
    with pytest.raises(HypothesisNotFoundError, match="H1"):
        steps.approve_submission(campaign, ["H1"])


def test_approve_adds_wait_to_deadline(campaign, monkeypatch):
    submit_file(campaign, "plan.yaml", PLAN)
    approval_time = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: approval_time)

    steps.approve_submission(campaign)

    assert 29 * 60 < campaign.state.budget.deadline - approval_time < 30 * 60


@pytest.mark.parametrize(
    ("file_name", "content", "error_type", "expected_text"),
    [
        ("findings.md", " \n", InvalidFileError, "findings.md is empty"),
        ("findings.md", "Évidence".encode("utf-16"), InvalidFileError, "UTF-8"),
        ("plan.yaml", PLAN, WrongPhaseError, "Markdown"),
    ],
    ids=["blank", "utf16", "yaml"],
)
def test_findings_must_be_utf8_markdown(campaign_awaiting_findings, file_name, content, error_type, expected_text):
    with pytest.raises(error_type, match=expected_text):
        submit_file(campaign_awaiting_findings, file_name, content)


def test_findings_are_copied_to_cycle_directory(project, campaign_awaiting_findings):
    submit_file(campaign_awaiting_findings, "findings.md", "Évidence\n")
    assert project.read_file("research/why-cycle-1/synthesis.md") == "Évidence\n"


def test_hypothesis_requires_rationale(campaign_awaiting_hypotheses):
    with pytest.raises(SchemaValidationError, match="rationale"):
        submit_file(campaign_awaiting_hypotheses, "ideas.yaml", "- {description: d, expected_impact: e}")


def test_hypotheses_that_differ_in_case_punctuation_or_articles_are_duplicates(campaign_awaiting_hypotheses):
    with pytest.raises(DuplicateHypothesisError, match=r"entry 2.*entry 1"):
        submit_file(campaign_awaiting_hypotheses, "ideas.yaml", format_hypotheses("Use a set", "use set!"))


def test_hypotheses_that_differ_in_a_number_are_distinct(campaign_awaiting_hypotheses):
    content = "hypotheses:\n" + format_hypotheses("Rate 0.1", "Rate 0.01", "Rate -0.1")
    submit_file(campaign_awaiting_hypotheses, "ideas.yaml", content)
    assert len(ResearchState(campaign_awaiting_hypotheses.state).hypotheses) == 3


def test_approve_rejects_edited_file_until_it_is_resubmitted(project, campaign_awaiting_hypotheses):
    campaign = campaign_awaiting_hypotheses
    submit_file(campaign, "ideas.yaml", format_hypotheses("Use a set"))
    project.write_files({"ideas.yaml": format_hypotheses("The user's own")})
    with pytest.raises(SubmissionChangedError, match=r"ideas\.yaml"):
        steps.approve_submission(campaign)

    steps.accept_submission(campaign, project.path / "ideas.yaml")
    steps.approve_submission(campaign)

    research = ResearchState(campaign.state)
    assert (research.phase, research.current_hypothesis.label) == (ResearchPhase.TESTING, "H1: The user's own")


def test_submitted_files_are_not_changes(campaign_awaiting_hypotheses):
    submit_file(campaign_awaiting_hypotheses, "ideas.yaml", format_hypotheses("Use a set"))
    assert not campaign_awaiting_hypotheses.checkout.detect_changes().all


def test_conclude_rejects_untried_edit(project, campaign_awaiting_hypotheses):
    submit_file(campaign_awaiting_hypotheses, "ideas.yaml", format_hypotheses("Use a set"))
    steps.approve_submission(campaign_awaiting_hypotheses)
    project.write_files({"value.txt": "90\n"})

    with pytest.raises(PendingEditError, match=r"value\.txt"):
        steps.conclude_hypothesis(campaign_awaiting_hypotheses, "enough")


def test_reword_is_rejected_while_another_campaign_runs(project):
    name = project.start_research("--yes")["name"]
    project.run_command("stop")
    project.start_campaign(metric="cat value.txt", targets=["value.txt"])

    project.run_failing("reword", "Why so low?", "--name", name, error_code="campaign_active")
