"""The experiment workflow: the engine's defaults, with a results log and a report under `.experiment/`."""

from pathlib import Path
from typing import TYPE_CHECKING, override

from keeploop.checkout.checkout import Checkout
from keeploop.engine.policy import WorkflowPolicy
from keeploop.evaluation.metric_evaluator import MetricEvaluator
from keeploop.reporting.presenter import Presenter
from keeploop.reporting.results_log import RESULTS_LOG_COLUMNS, build_baseline_row, build_trial_row
from keeploop.system import tsv
from keeploop.system.files import create_ignored_directory
from keeploop.workflows.definition import Workflow

if TYPE_CHECKING:
    from keeploop.reporting.blocks import Section

RESULTS_DIRECTORY = ".experiment/results"


def get_results_log_path(root: Path, campaign_name: str) -> Path:
    """Return the path of the TSV log that campaigns named `campaign_name` append to."""
    return root / RESULTS_DIRECTORY / f"{campaign_name}.tsv"


class ExperimentPolicy(WorkflowPolicy):
    """The default policy, with a results log."""

    @override
    def write_derived_files(self, checkout: Checkout) -> None:
        """Append the new baseline or verdict to the results log, or rewrite a log that was deleted."""
        state = checkout.state
        log_path = get_results_log_path(checkout.root, state.spec.name)
        new_event_kinds = {event["event"] for event in state.unpublished_events}
        if not log_path.parent.exists() or not any(log_path.parent.iterdir()):
            create_ignored_directory(log_path.parent)
        if "baseline" in new_event_kinds or not log_path.exists():
            rows = [build_baseline_row(state), *map(build_trial_row, state.trials)]
            tsv.append_rows(log_path, RESULTS_LOG_COLUMNS, rows, idempotent=True)
        elif "verdict" in new_event_kinds:
            tsv.append_rows(log_path, RESULTS_LOG_COLUMNS, [build_trial_row(state.trials[-1])], idempotent=True)
        elif "reverted" in new_event_kinds:  # the log is append-only, so a second row corrects each keep
            rows = [build_trial_row(trial) for trial in state.reverted_trials]
            tsv.append_rows(log_path, RESULTS_LOG_COLUMNS, rows, idempotent=True)


class ExperimentPresenter(Presenter):
    """The default presenter, with a section on batches."""

    @override
    def build_report_sections(self) -> list[Section]:
        """Return the section on queued candidates, if there are any."""
        from keeploop.engine.queue import read_conflicting_patches
        from keeploop.reporting.batches import build_batch_sections

        patches = read_conflicting_patches(self.campaign, self.state.queue)
        return build_batch_sections(self.state.queue, self.campaign.journal.redactor.redact_record(patches))

    @override
    def get_report_path(self) -> Path:
        """Return the path of the Markdown report, beside the results log."""
        return self.campaign.root / RESULTS_DIRECTORY / f"{self.state.spec.name}-report.md"


WORKFLOW = Workflow(ExperimentPolicy(), MetricEvaluator(), ExperimentPresenter)
