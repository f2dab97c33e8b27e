"""The definition of the profiles workflow."""

from pathlib import Path

from keeploop.engine.campaign import Campaign
from keeploop.engine.trial import resume_judged_trial
from keeploop.errors import WrongPhaseError
from keeploop.model.trial import Trial
from keeploop.workflows.definition import Workflow
from keeploop.workflows.profiles.evaluator import CompositeEvaluator
from keeploop.workflows.profiles.judge import accept_scores, find_pending_packet
from keeploop.workflows.profiles.policy import ProfilePolicy
from keeploop.workflows.profiles.presenter import ProfilePresenter


def accept_submission(campaign: Campaign, path: Path) -> Trial | None:
    """Record the judge's scores in `path`, and continue the waiting trial. Return it if that decided it."""
    state = campaign.state
    if packet := find_pending_packet(state):
        accept_scores(campaign.journal, packet, path)
    elif not state.is_awaiting_judge:
        raise WrongPhaseError("No packet is waiting for scores. `campaign status` says what is next.")
    return resume_judged_trial(campaign) if state.is_awaiting_judge else None


WORKFLOW = Workflow(ProfilePolicy(), CompositeEvaluator(), ProfilePresenter, accept_submission)
