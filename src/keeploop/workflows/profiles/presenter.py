"""The output of a profile's campaign. `campaign try` imports this, so it loads the report modules lazily."""

from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, override

from keeploop.model.samples import Side
from keeploop.model.trial import Trial
from keeploop.reporting.presenter import Presenter
from keeploop.workflows import judging
from keeploop.workflows.profiles import console
from keeploop.workflows.profiles.codec import FinalData, TrialData, decode_options
from keeploop.workflows.profiles.judge import UNANIMOUS_JUDGE_COUNT, find_pending_packet
from keeploop.workflows.profiles.paths import REPORT_PATH
from keeploop.workflows.profiles.state import compute_total_score, get_axes, get_incumbent_readings, select_mean_type
from keeploop.workflows.profiles.token_accounting import count_total_tokens

if TYPE_CHECKING:
    from keeploop.reporting.blocks import Block, ScoreDescription, Section
    from keeploop.reporting.document import ReportOutline


class AxisJson(TypedDict):
    """An axis of the incumbent in `--json` output."""

    weight: float
    score: float
    value: float | None
    command: str


class ProfileJsonFields(TypedDict):
    """The keys that the workflow adds to `--json` output."""

    profile: str
    axes: dict[str, AxisJson]
    method: str
    tokens: int | None


class ProfilePresenter(Presenter):
    """Formats a campaign whose values are composite scores."""

    @override
    def format_start(self) -> list[str]:
        """Return the baseline of each axis, and what the agent may edit."""
        return console.format_start(self.campaign)

    @override
    def format_trial(self, trial: Trial) -> list[str]:
        """Return the progress line, and the verdict on `trial` with the axes that changed."""
        return console.format_trial(self.campaign, trial)

    @override
    def format_status(self) -> list[str]:
        """Return the incumbent's axes, the budgets and the trial history."""
        return console.format_status(self.campaign)

    @override
    def format_finish(self) -> list[str]:
        """Return the campaign's summary and its warnings."""
        from keeploop.workflows.profiles.summary import format_finish

        return format_finish(self.state)

    @override
    def format_next_step(self) -> str:
        """Return the judge's instruction while a packet is pending, and otherwise the default next step."""
        state = self.state
        packet = find_pending_packet(state)
        if packet is None:
            if state.is_awaiting_judge and not state.stop:
                return (
                    "The judge's scores are in. Next: campaign restore any changed file, then campaign tell FILE again"
                )
            return super().format_next_step()
        instruction = judging.format_judge_instruction(self.campaign.journal, packet)
        task = f"Give this to a fresh model that has not seen your work: {instruction}"
        if not state.attempt:
            return f"Stopped: {state.stop_reason}. Next, the final judgement, then `campaign finish`. {task}"
        judge = "a judge"
        if answers := judging.list_answers(state, state.attempt.snapshot.ref):
            judge = f"judge {len(answers) + 1} of up to {UNANIMOUS_JUDGE_COUNT}, as no command saw a gain"
        return f"Awaiting {judge}. Edit nothing. {task}"

    @override
    def build_json_fields(self) -> ProfileJsonFields:
        """Return the profile's name, the incumbent's axes, the next trial's mean and the tokens used."""
        state = self.state
        readings = get_incumbent_readings(state)
        axes = {
            axis.name: AxisJson(
                weight=axis.weight,
                score=axis.score_readings(readings),
                value=readings[axis.name].value,
                command=axis.command,
            )
            for axis in get_axes(state)
        }
        return ProfileJsonFields(
            profile=decode_options(state.spec).profile_name,
            axes=axes,
            method=select_mean_type(state),
            tokens=count_total_tokens(state),
        )

    @override
    def describe_score(self) -> ScoreDescription:
        """Return the axes of the composite, and how much of its weight is model-judged."""
        from keeploop.reporting.blocks import ScoreDescription

        axes = get_axes(self.state)
        freshness = ", measured afresh" if FinalData(self.state.final_result).readings else ""
        caveat = f"A weighted mean of {', '.join(axis.name for axis in axes)}{freshness}."
        if judged_weight := sum(axis.weight for axis in axes if axis.is_judged):
            caveat += f" {judged_weight:.0%} of the weight is model-judged."
        return ScoreDescription("Composite score", caveat)

    @override
    def get_chart_values(self) -> list[float | None]:
        """Return each candidate's total score, or None if it was not scored."""
        candidate_readings = (TrialData(trial).get_readings(Side.CANDIDATE) for trial in self.state.trials)
        return [compute_total_score(self.state, readings) if readings else None for readings in candidate_readings]

    @override
    def build_report_sections(self) -> list[Section]:
        """Return the HTML report's sections on the axes, the final judgment and the analysis."""
        from keeploop.workflows.profiles.report import build_html_sections

        return build_html_sections(self.state)

    @override
    def build_trial_evidence(self, trial: Trial) -> list[Block]:
        """Return the axes of both sides of `trial`, and the judge's scores."""
        from keeploop.workflows.profiles.report import build_trial_evidence

        return build_trial_evidence(self.state, trial)

    @override
    def get_report_path(self) -> Path:
        """Return the path of .autoresearch/report.md."""
        return self.campaign.root / REPORT_PATH

    @override
    def build_markdown_outline(self) -> ReportOutline:
        """Return the content of .autoresearch/report.md."""
        from keeploop.workflows.profiles.report import build_markdown_outline

        return build_markdown_outline(self.state)
