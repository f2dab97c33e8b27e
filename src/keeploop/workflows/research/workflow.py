"""Assembles the research workflow."""

from pathlib import Path

from keeploop.engine.campaign import Campaign
from keeploop.workflows.definition import Workflow
from keeploop.workflows.research.evaluator import ResearchEvaluator
from keeploop.workflows.research.policy import ResearchPolicy
from keeploop.workflows.research.presenter import ResearchPresenter


def _accept_submission(campaign: Campaign, path: Path) -> None:
    """Call `steps.accept_submission`, whose imports `campaign try` does not need."""
    from keeploop.workflows.research import steps

    steps.accept_submission(campaign, path)


WORKFLOW = Workflow(ResearchPolicy(), ResearchEvaluator(), ResearchPresenter, _accept_submission)
