"""What a workflow consists of."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from keeploop.engine.campaign import Campaign
from keeploop.engine.policy import WorkflowPolicy
from keeploop.errors import WrongPhaseError
from keeploop.evaluation.evaluator import Evaluator
from keeploop.model.trial import Trial
from keeploop.reporting.presenter import Presenter


def reject_submission(campaign: Campaign, path: Path) -> Trial | None:
    """Raise WrongPhaseError, as `campaign tell` does for a campaign that expects no file."""
    raise WrongPhaseError("This campaign is not waiting for a submission. See `campaign status`.")


class Workflow(NamedTuple):
    """The `WORKFLOW` of a workflow package's `workflow` module.

    Attributes:
        accept_submission: Takes the file given to `campaign tell`, and returns the trial if that decided one.
    """

    policy: WorkflowPolicy
    evaluator: Evaluator
    create_presenter: Callable[[Campaign], Presenter]
    accept_submission: Callable[[Campaign, Path], Trial | None] = reject_submission
