"""The decisions that the engine leaves to a workflow."""

from collections.abc import Sequence
from enum import StrEnum

from keeploop.checkout.checkout import Checkout
from keeploop.evaluation.checks.pipeline import Check
from keeploop.model import scope, stop_conditions
from keeploop.model.scope import PathCategory
from keeploop.model.state import CampaignPhase, CampaignState, StopReason
from keeploop.model.trial import Attempt


class NextAction(StrEnum):
    """What a campaign needs next. The values are `needs` in JSON output."""

    EDIT = "edit"
    JUDGE = "judge"
    SUBMIT = "tell"  # `campaign tell` on the inbox, which needs no model
    AGENT_TASK = "agent"  # other work, which the next step describes
    USER_DECISION = "user"
    FINISH = "finish"
    NONE = "nobody"


class WorkflowPolicy:
    """The policy of a campaign with one metric. Other workflows override what differs. It runs no command.

    Attributes:
        checks: The workflow's own checks, which run after the engine's of the same stage.
    """

    checks: Sequence[Check] = ()

    def classify_path(self, state: CampaignState, path: str) -> PathCategory:
        """Return how a trial treats a change to `path`."""
        return scope.classify_path(state, path)

    def validate_trial(self, checkout: Checkout) -> None:
        """Raise a KeeploopError if the workflow accepts no trial at its current step."""

    def get_batch_restriction(self, state: CampaignState) -> str | None:
        """Return why candidates cannot be screened concurrently, or None if they can."""
        return None if state.spec.metric else "This campaign has no single metric to rank candidates by"

    def get_stop_reason(self, state: CampaignState, now: float) -> StopReason | None:
        """Return why the campaign stops at Unix time `now`, or None if it continues."""
        if stop_conditions.is_goal_reached(state):
            return StopReason.GOAL_REACHED
        if reason := stop_conditions.get_budget_stop_reason(state, now):
            return reason
        return StopReason.STUCK if stop_conditions.is_rejection_limit_exceeded(state) else None

    def get_next_action(self, state: CampaignState) -> NextAction:
        """Return what the campaign needs next."""
        match state.phase:
            case CampaignPhase.FINISHED | CampaignPhase.ABORTED:
                return NextAction.NONE
            case CampaignPhase.STOPPED:
                return NextAction.FINISH
            case CampaignPhase.AWAITING_JUDGE:
                return NextAction.JUDGE
        return NextAction.USER_DECISION if stop_conditions.is_at_checkpoint(state) else NextAction.EDIT

    def format_commit_subject(self, state: CampaignState, attempt: Attempt) -> str:
        """Return the first line of a keep's commit message."""
        return f"{state.spec.workflow}: {state.spec.name} iteration {attempt.iteration} - {attempt.description}"

    def write_derived_files(self, checkout: Checkout) -> None:
        """Update the files that are derived from the journal. This must be idempotent: recovery runs it again."""
