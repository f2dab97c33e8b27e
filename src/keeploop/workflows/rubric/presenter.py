"""The output of a rubric campaign. `campaign try` imports this module, so it loads `report` lazily."""

from typing import TYPE_CHECKING, TypedDict, override

from keeploop.engine.policy import NextAction
from keeploop.formatting import truncate_text
from keeploop.model.state import StopReason
from keeploop.model.trial import Trial
from keeploop.reporting.presenter import Presenter
from keeploop.workflows.rubric import console
from keeploop.workflows.rubric.state import RubricState
from keeploop.workflows.rubric.tasks import format_round_next_step, list_model_tasks

if TYPE_CHECKING:
    from keeploop.reporting.blocks import Block, ScoreDescription, Section
    from keeploop.reporting.document import ReportOutline


class RubricJsonFields(TypedDict):
    """The workflow's keys in `--json` output."""

    baseline: float | None  # None until the baseline is judged, as is `best`
    best: float | None
    targets: dict[str, float]  # the composite, by name
    target: str | None  # the one to edit next
    pruning: bool
    tasks: list[str]


class RubricPresenter(Presenter):
    """Formats a rubric campaign."""

    @override
    def format_start(self) -> list[str]:
        """Return the goal, and how trials are judged."""
        return console.format_start(RubricState(self.state))

    @override
    def format_trial(self, trial: Trial) -> list[str]:
        """Return the verdict on `trial`, and periodically the progress table."""
        rubric_state = RubricState(self.state)
        return console.format_verdict(rubric_state, trial) + console.format_periodic_lines(rubric_state, trial)

    @override
    def format_status(self) -> list[str]:
        """Return the progress table and, if an edit is next, its instructions."""
        return console.format_status(RubricState(self.state), self.campaign.root)

    @override
    def format_finish(self) -> list[str]:
        """Return the final result and the progress table."""
        progress_table = console.format_progress_table(RubricState(self.state))
        return [*super().format_finish(), *progress_table, "Every score is model-judged."]

    @override
    def format_next_step(self) -> str:
        """Return the open round's tasks, the target to edit, or the options after a stop."""
        state, rubric_state = self.state, RubricState(self.state)
        match self.campaign.policy.get_next_action(state):
            case NextAction.JUDGE | NextAction.SUBMIT:
                return format_round_next_step(self.campaign.checkout)
            case NextAction.FINISH if rubric_state.evaluation_failure:
                cause = truncate_text(rubric_state.evaluation_failure, 300)
                return f"Stopped: {cause}\nNext: fix that, then campaign resume; or campaign finish"
            case NextAction.FINISH if state.stop_reason is StopReason.GOAL_REACHED and not state.trials:
                return console.format_goal_reached_at_baseline(rubric_state)
            case NextAction.FINISH:
                return f"Stopped: {state.stop_reason}. Next: campaign finish"
            case NextAction.EDIT if not state.unresolved_paths:
                verb = "prune" if rubric_state.is_pruning else "edit"
                path = rubric_state.select_next_target().file
                return f'Next: {verb} {path} as `campaign status` says, then campaign try "hypothesis"'
        return super().format_next_step()

    @override
    def build_json_fields(self) -> RubricJsonFields:
        """Return the targets' composites, the next target and the open round's tasks."""
        rubric_state = RubricState(self.state)
        scored_targets = rubric_state.scored_targets
        is_edit_next = self.campaign.policy.get_next_action(self.state) is NextAction.EDIT
        return RubricJsonFields(
            baseline=rubric_state.compute_baseline_composite() if scored_targets else None,
            best=rubric_state.compute_mean_composite() if scored_targets else None,
            targets={target.name: target.composite for target in scored_targets},
            target=rubric_state.select_next_target().name if is_edit_next else None,
            pruning=is_edit_next and rubric_state.is_pruning,
            tasks=list_model_tasks(self.campaign.checkout),
        )

    @override
    def describe_score(self) -> ScoreDescription:
        """Return the description of the mean composite."""
        from keeploop.workflows.rubric import report

        return report.describe_score(RubricState(self.state))

    @override
    def build_report_sections(self) -> list[Section]:
        """Return the sections on the targets and on the holdout evaluations."""
        from keeploop.workflows.rubric import report

        return report.build_target_sections(self.campaign.checkout)

    @override
    def build_trial_evidence(self, trial: Trial) -> list[Block]:
        """Return the scores, issues and images of `trial`."""
        from keeploop.workflows.rubric import report

        return report.build_trial_evidence(self.campaign.checkout, trial)

    @override
    def build_markdown_outline(self) -> ReportOutline:
        """Return the content of the Markdown report."""
        from keeploop.workflows.rubric import report

        return report.build_outline(self.campaign.checkout, self.read_cumulative_diff())
