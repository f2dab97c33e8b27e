"""The decisions of a research campaign: when it accepts a trial, when it stops, and which files it derives."""

from typing import override

from keeploop.checkout.checkout import Checkout
from keeploop.engine.policy import NextAction, WorkflowPolicy
from keeploop.errors import WrongPhaseError
from keeploop.git.excludes import add_exclude_patterns
from keeploop.model.scope import PathCategory
from keeploop.model.state import CampaignState, StopReason
from keeploop.model.stop_conditions import get_budget_stop_reason
from keeploop.model.trial import Attempt
from keeploop.system.files import write_text_atomically
from keeploop.workflows.judging import get_inbox_directory
from keeploop.workflows.research import paths
from keeploop.workflows.research.next_step import format_next_step
from keeploop.workflows.research.state import APPROVAL_PHASES, Decision, ResearchPhase, ResearchState, list_submissions


class ResearchPolicy(WorkflowPolicy):
    """Accepts trials only for an approved hypothesis, and stops when a cycle converges or pivots."""

    @override
    def classify_path(self, state: CampaignState, path: str) -> PathCategory:
        """Return the category of `path`. A submitted file is not part of an edit, wherever the agent wrote it."""
        category = super().classify_path(state, path)
        if category is PathCategory.OUTSIDE and any(event["file"] == path for event in list_submissions(state)):
            return PathCategory.IGNORED
        return category

    @override
    def validate_trial(self, checkout: Checkout) -> None:
        """Raise WrongPhaseError unless a hypothesis is under test."""
        research = ResearchState(checkout.state)
        if research.phase is not ResearchPhase.TESTING:
            raise WrongPhaseError(
                "No approved hypothesis is under test, so nothing was measured. Any edit is still in the tree.\n"
                + format_next_step(checkout, research)
            )

    @override
    def get_batch_restriction(self, state: CampaignState) -> str | None:
        """Return why a research campaign has no batches."""
        return "The research protocol tests one hypothesis at a time"

    @override
    def get_stop_reason(self, state: CampaignState, now: float) -> StopReason | None:
        """Return why the campaign stops at Unix time `now`. No budget expires during a wait for approval."""
        research = ResearchState(state)
        if research.is_goal_reached:
            return StopReason.GOAL_REACHED
        if research.phase is ResearchPhase.DECIDED:
            return StopReason.PIVOTED if research.current_cycle.decision is Decision.PIVOT else StopReason.CONVERGED
        return None if research.phase in APPROVAL_PHASES else get_budget_stop_reason(state, now)

    @override
    def get_next_action(self, state: CampaignState) -> NextAction:
        """Return what the current phase needs."""
        research, default_action = ResearchState(state), super().get_next_action(state)
        if research.phase is ResearchPhase.DECIDED and not state.has_ended:
            return NextAction.USER_DECISION if research.is_awaiting_rewording else NextAction.FINISH
        if default_action is not NextAction.EDIT or research.phase is ResearchPhase.TESTING:
            return default_action
        return NextAction.USER_DECISION if research.phase in APPROVAL_PHASES else NextAction.AGENT_TASK

    @override
    def format_commit_subject(self, state: CampaignState, attempt: Attempt) -> str:
        """Return a subject that names the hypothesis under test."""
        hypothesis_id = ResearchState(state).current_hypothesis.id
        return f"research: {hypothesis_id} iteration {attempt.iteration} - {attempt.description}"

    @override
    def write_derived_files(self, checkout: Checkout) -> None:
        """Write the state file, the summary of each decided cycle, and the brief of a cycle that is not yet testing."""
        state, research = checkout.state, ResearchState(checkout.state)
        state_path = paths.get_state_file_path(checkout)
        if state_path.exists() and all(event["time"] != research.updated_at for event in state.unpublished_events):
            return  # most trials change none of these files, and so avoid the import of ruamel.yaml
        from keeploop.reporting.redacted_campaign import build_redacted_journal
        from keeploop.workflows.research.report import render_brief, render_cycle_summary
        from keeploop.workflows.research.state_file import render_state_file

        state = build_redacted_journal(checkout.journal, checkout.journal.redactor).state
        research = ResearchState(state)
        get_inbox_directory(checkout.journal).mkdir(exist_ok=True)
        add_exclude_patterns(checkout.head.common_directory, state.spec.artifact_patterns)
        for temporary_path in state_path.parent.glob(f"{state_path.name}.*.tmp"):  # left by a killed write
            temporary_path.unlink()
        write_text_atomically(state_path, render_state_file(state, research))
        for cycle in research.cycles:
            if cycle.decision:
                summary_path = paths.get_cycle_directory(checkout, cycle.number) / paths.SUMMARY_FILE_NAME
                write_text_atomically(summary_path, render_cycle_summary(research, cycle))
        if research.phase not in (ResearchPhase.TESTING, ResearchPhase.DECIDED):
            brief_path = paths.get_cycle_directory(checkout, research.current_cycle.number) / paths.BRIEF_FILE_NAME
            write_text_atomically(brief_path, render_brief(state, research))
