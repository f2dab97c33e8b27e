"""The output of a research campaign. `campaign try` imports it, so it loads the report modules lazily."""

from typing import TYPE_CHECKING, TypedDict, override

from keeploop.model.trial import Trial
from keeploop.reporting.presenter import Presenter
from keeploop.workflows.research import console, next_step, paths
from keeploop.workflows.research.state import Decision, Hypothesis, HypothesisResult, ResearchPhase, ResearchState

if TYPE_CHECKING:
    from keeploop.reporting.blocks import Section
    from keeploop.reporting.document import ReportOutline


class HypothesisFields(TypedDict):
    """A `Hypothesis` in `--json` output."""

    id: str
    cycle: int
    description: str
    expected_impact: str
    result: HypothesisResult | None
    gain: float
    note: str


class ResearchFields(TypedDict):
    """The keys that a research campaign adds to `--json` output."""

    phase: ResearchPhase
    cycle: int
    hypothesis: str | None
    hypotheses: list[HypothesisFields]
    decisions: list[Decision]
    research_dir: str
    state_file: str


class ResearchPresenter(Presenter):
    """Formats a campaign by its cycles and hypotheses."""

    @override
    def format_trial(self, trial: Trial) -> list[str]:
        """Return the verdict on `trial`, and the outcome of its hypothesis if it was that one's last."""
        lines, research = super().format_trial(trial), ResearchState(self.state)
        for hypothesis in research.hypotheses:
            if hypothesis.has_ended and hypothesis.trials and hypothesis.trials[-1] is trial:
                lines += console.format_hypothesis_end(research, hypothesis)
        return lines

    @override
    def format_status(self) -> list[str]:
        """Return the setup, the recent hypotheses and the current one."""
        return console.format_status(self.campaign.checkout, ResearchState(self.state))

    @override
    def format_finish(self) -> list[str]:
        """Return the final result and the tested hypotheses."""
        return console.format_finish(self.state, ResearchState(self.state))

    @override
    def format_next_step(self) -> str:
        """Return the instruction for the current phase."""
        return next_step.format_next_step(self.campaign.checkout, ResearchState(self.state))

    @override
    def build_json_fields(self) -> ResearchFields:
        """Return the phase, the hypotheses, the decisions and the paths of the derived files."""
        checkout, research = self.campaign.checkout, ResearchState(self.state)
        return ResearchFields(
            phase=research.phase,
            cycle=research.current_cycle.number,
            hypothesis=research.current_hypothesis.id if research.phase is ResearchPhase.TESTING else None,
            hypotheses=[_build_hypothesis_fields(hypothesis) for hypothesis in research.hypotheses],
            decisions=[cycle.decision for cycle in research.cycles if cycle.decision],
            research_dir=str(paths.get_cycle_directory(checkout, research.current_cycle.number)),
            state_file=str(paths.get_state_file_path(checkout)),
        )

    @override
    def build_report_sections(self) -> list[Section]:
        """Return the section with the hypothesis tree."""
        from keeploop.reporting.blocks import Section
        from keeploop.workflows.research.report import build_hypothesis_tree

        return [Section("Hypotheses", [build_hypothesis_tree(ResearchState(self.state))])]

    @override
    def build_markdown_outline(self) -> ReportOutline:
        """Return the content of the Markdown report, organized by hypothesis."""
        from keeploop.workflows.research.report import build_research_outline

        return build_research_outline(self.state, ResearchState(self.state))


def _build_hypothesis_fields(hypothesis: Hypothesis) -> HypothesisFields:
    return HypothesisFields(
        id=hypothesis.id,
        cycle=hypothesis.cycle_number,
        description=hypothesis.description,
        expected_impact=hypothesis.expected_impact,
        result=hypothesis.result,
        gain=hypothesis.gain,
        note=hypothesis.end_reason,
    )
