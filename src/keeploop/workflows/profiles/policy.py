"""The engine decisions that a profile changes: what may be edited, when to stop, and which files to derive."""

from typing import override

from keeploop.checkout.checkout import Checkout
from keeploop.engine.policy import NextAction, WorkflowPolicy
from keeploop.evaluation.checks.pipeline import Check, CheckStage
from keeploop.model import stop_conditions
from keeploop.model.events.trials import BestValueUpdatedEvent
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import PathCategory
from keeploop.model.state import CampaignState, StopReason
from keeploop.model.trial import Attempt
from keeploop.workflows.profiles.codec import TrialData, decode_options
from keeploop.workflows.profiles.judge import find_pending_packet, request_final_judgment_if_due
from keeploop.workflows.profiles.model import EditMode
from keeploop.workflows.profiles.project import is_test_path, is_tool_config_path
from keeploop.workflows.profiles.state import compute_total_score, get_incumbent_readings
from keeploop.workflows.profiles.state_file import write_state_file
from keeploop.workflows.profiles.tampering import check_profile_tampering
from keeploop.workflows.profiles.token_accounting import UsagePhase, is_token_budget_exhausted, record_host_usage


class ProfilePolicy(WorkflowPolicy):
    """The policy of a campaign that is scored by a profile."""

    checks = (Check("profile_tampering", CheckStage.BEFORE_MEASUREMENT, check_profile_tampering),)

    @override
    def classify_path(self, state: CampaignState, path: str) -> PathCategory:
        """Also protect the tools' configuration. A profile that adds tests may edit tests, and not the source."""
        spec, default_category = state.spec, super().classify_path(state, path)
        is_explicit_target = default_category is PathCategory.TARGET and path in spec.targets
        if default_category is PathCategory.IGNORED or is_explicit_target:
            return default_category
        if is_tool_config_path(path):
            return PathCategory.PROTECTED
        options = decode_options(spec)
        if options.edit_mode is not EditMode.TESTS:
            return default_category
        is_in_target = match_path(path, spec.targets)
        is_locked = path in state.base.command_paths or match_path(path, spec.readonly_patterns)
        if is_in_target and is_test_path(path) and not is_locked:
            return PathCategory.TARGET
        return PathCategory.PROTECTED if is_in_target or match_path(path, options.scope) else default_category

    @override
    def get_stop_reason(self, state: CampaignState, now: float) -> StopReason | None:
        """Also stop for the circuit breaker, for commands that always fail, and for the token budget."""
        if has_circuit_breaker_tripped(state):
            return StopReason.CIRCUIT_BREAKER
        if state.consecutive_rejections and TrialData(state.trials[-1]).stop_reason:
            return StopReason.EVALUATION_FAILED
        if reason := stop_conditions.get_budget_stop_reason(state, now):
            return reason
        if is_token_budget_exhausted(state):
            return StopReason.TOKEN_BUDGET
        return StopReason.PLATEAU if stop_conditions.is_rejection_limit_reached(state) else None

    @override
    def get_next_action(self, state: CampaignState) -> NextAction:
        """Ask for a judge while a packet is pending, and for `tell` again if its answer did not end the trial."""
        if find_pending_packet(state):
            return NextAction.JUDGE
        if state.is_awaiting_judge and not state.stop:
            return NextAction.SUBMIT
        return super().get_next_action(state)

    @override
    def format_commit_subject(self, state: CampaignState, attempt: Attempt) -> str:
        """Return the subject, with the command's name as its prefix."""
        return f"autoresearch: iteration {attempt.iteration} - {attempt.description}"

    @override
    def write_derived_files(self, checkout: Checkout) -> None:
        """Record the token usage and the incumbent's total, request the final judgment, and write state.json."""
        state, journal = checkout.state, checkout.journal
        if any(event["event"] == "baseline" or event["event"] == "finished" for event in state.unpublished_events):
            record_host_usage(journal, UsagePhase.REPORT if state.final_result else UsagePhase.IMPROVE)
        total_score = compute_total_score(state, get_incumbent_readings(state))
        if total_score != state.incumbent.value:  # a trial's own mean may not be the baseline's
            journal.append_event(BestValueUpdatedEvent(event="rebased", value=total_score))
        request_final_judgment_if_due(checkout)
        write_state_file(checkout)


def has_circuit_breaker_tripped(state: CampaignState) -> bool:
    """Return whether any trial tripped the circuit breaker. That stop is permanent: `resume` does not remove it."""
    return any(TrialData(trial).stop_reason is StopReason.CIRCUIT_BREAKER for trial in state.trials)
