"""The base class of each workflow's output. `campaign try` imports it, so it loads the report modules lazily."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial
from keeploop.reporting import console

if TYPE_CHECKING:
    from keeploop.engine.campaign import Campaign
    from keeploop.reporting.blocks import Block, ScoreDescription, Section
    from keeploop.reporting.document import ReportOutline


class Presenter:
    """Formats one campaign. The defaults serve an experiment.

    Methods only read the campaign, and may be called while another process runs a trial.
    """

    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign

    @property
    def state(self) -> CampaignState:
        """The campaign's current state."""
        return self.campaign.state

    # Console output

    def format_start(self) -> list[str]:
        """Return the output lines of `campaign start`."""
        return console.format_start(self.state)

    def format_trial(self, trial: Trial) -> list[str]:
        """Return the output lines for the verdict on `trial`."""
        return console.format_trial(self.state, trial)

    def format_status(self) -> list[str]:
        """Return the output lines of `campaign status`."""
        return console.format_status(self.state)

    def format_finish(self) -> list[str]:
        """Return the output lines of `campaign finish`."""
        return console.format_finish(self.state)

    def format_next_step(self) -> str:
        """Return the last line of every command's output, from which an agent without context can continue."""
        return console.format_next_step(self.state)

    def build_json_fields(self) -> Mapping[str, object]:
        """Return the keys that the workflow adds to `--json` output."""
        return {}

    # Reports

    def redact_text(self, text: str) -> str:
        """Return `text` without the campaign's secrets. A report needs this for text that is not from `state`."""
        return self.campaign.journal.redactor.redact_text(text)

    def describe_score(self) -> ScoreDescription:
        """Return what the campaign's values measure. Override it for composite or model-judged values."""
        from keeploop.reporting.blocks import ScoreDescription

        metric = self.state.spec.metric
        if metric is None:
            return ScoreDescription("Score")
        return ScoreDescription("Wall time" if metric.is_timed else metric.key or "Metric")

    def get_chart_values(self) -> list[float | None]:
        """Return each trial's value on the baseline's scale, for the progress chart."""
        return [trial.value for trial in self.state.trials]

    def build_report_sections(self) -> list[Section]:
        """Return the workflow's own sections of the HTML report."""
        return []

    def build_trial_evidence(self, trial: Trial) -> list[Block]:
        """Return what the HTML report shows for `trial` besides its verdict, samples and diff."""
        return []

    def get_report_path(self) -> Path:
        """Return the path of the Markdown report."""
        return self.campaign.directory / "report.md"

    def build_markdown_outline(self) -> ReportOutline:
        """Return the content of the Markdown report. The default ends with `build_report_sections()`."""
        from keeploop.reporting.experiment_report import build_experiment_outline

        return build_experiment_outline(self.state, self.read_cumulative_diff(), self.build_report_sections())

    def read_cumulative_diff(self) -> str:
        """Return the redacted patch from the commit at `start` to the incumbent's commit."""
        patch = self.campaign.git.read_output("diff-tree", "-p", self.state.origin.commit, self.state.incumbent.commit)
        return self.redact_text(patch.decode(errors="replace"))
