"""Opens a campaign for a command, and builds the results that describe one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from keeploop.cli.output import CommandResult, register_notices
from keeploop.cli.progress import publish_progress
from keeploop.engine.campaign import Campaign
from keeploop.model.edit import list_added_paths, list_deleted_paths
from keeploop.model.spec import CampaignSpec
from keeploop.model.state import PriorTrial
from keeploop.model.stop_conditions import is_at_checkpoint
from keeploop.model.trial import Trial
from keeploop.reporting.console import format_remaining_budget
from keeploop.workflows.registry import create_presenter, open_repository

if TYPE_CHECKING:
    from keeploop.model.candidate import QueuedCandidate


@contextmanager
def open_campaign(name: str | None) -> Iterator[Campaign]:
    """Yield the campaign `name`, locked and recovered, with its progress and notices shown."""
    repository = open_repository()
    with repository.open_campaign(name) as campaign, publish_progress(repository.directory) as on_progress:
        campaign.on_progress = on_progress
        register_notices(campaign.notices)
        yield campaign


@contextmanager
def reopen_campaign(name: str | None) -> Iterator[Campaign]:
    """As `open_campaign`, for a campaign that is to continue. Unless the block raises, it becomes the current one."""
    with open_campaign(name) as campaign:
        repository = open_repository()
        repository.require_no_active_campaign(except_name=campaign.spec.name)
        yield campaign
        repository.write_current_name(campaign.spec.name)


def read_campaign(name: str | None) -> Campaign:
    """Return the campaign `name` for display, with the notices of any recovery shown."""
    campaign = open_repository().read_campaign(name)
    register_notices(campaign.notices)
    return campaign


def start_campaign(spec: CampaignSpec, prior_trials: Sequence[PriorTrial] = ()) -> CommandResult:
    """Start a campaign with `spec`, and return the result that describes its baseline."""
    from keeploop.engine import start

    repository = open_repository()
    with (
        publish_progress(repository.directory) as on_progress,
        start.start_campaign(repository, spec, prior_trials, on_progress) as campaign,
    ):
        baseline = campaign.state.baseline
        return build_campaign_result(
            campaign,
            create_presenter(campaign).format_start(),
            status="baseline",
            iteration=0,
            value=baseline.value,
            exact=campaign.state.is_exact,
            sampling=baseline.sampling,
            runs=len(baseline.samples),
        )


def build_campaign_result(campaign: Campaign, lines: Sequence[str] = (), /, **data: object) -> CommandResult:
    """Return a result whose text is `lines` and the next step, and whose JSON is the campaign's summary and `data`."""
    state, presenter = campaign.state, create_presenter(campaign)
    next_step = presenter.format_next_step()
    data = {
        "name": state.spec.name,
        "workflow": state.spec.workflow,
        "branch": state.branch,
        "baseline": state.baseline.value,
        "best": state.incumbent.value,
        "iterations": len(state.trials),
        "kept": len(state.kept_trials),
        "stop": state.stop_reason,
        "checkpoint": is_at_checkpoint(state),
        "needs": campaign.policy.get_next_action(state),
        "next": next_step,
        **presenter.build_json_fields(),
        **data,
    }
    status_events = []
    if state.spec.emits_status_events:
        from keeploop.reporting.status_events import format_status_events

        data["events"] = status_events = format_status_events(state, state.events[campaign.first_new_event_index :])
    return CommandResult(data, [*status_events, *lines, next_step])


def build_status_result(campaign: Campaign) -> CommandResult:
    """Return a result whose text is the campaign's status."""
    return build_campaign_result(campaign, create_presenter(campaign).format_status())


def build_trial_result(campaign: Campaign, trial: Trial | None) -> CommandResult:
    """Return the result of a command that may decide a trial. `trial` is None if it decided none."""
    state = campaign.state
    if trial:
        lines = create_presenter(campaign).format_trial(trial)
        if not state.stop:
            lines.append(format_remaining_budget(state))
        return build_campaign_result(campaign, lines, **build_trial_fields(trial))
    lines = ["Your edit is set aside until the verdict."] if state.is_awaiting_judge else []
    result = build_campaign_result(campaign, lines, reason=None, value=None, runs=0)
    if state.is_awaiting_judge:
        return result.add_data(iteration=len(state.trials) + 1, status="awaiting_judge")
    return result


def build_trial_fields(trial: Trial) -> dict[str, object]:
    """Return the JSON fields of `trial`."""
    return {
        "iteration": trial.iteration,
        "status": trial.status,
        "reason": trial.reason,
        "check": trial.failed_check,
        "value": trial.value,
        "against": trial.incumbent_value,
        "delta": trial.delta,
        "delta_pct": trial.delta_pct,
        "interval_pct": trial.interval_pct,
        "runs": trial.run_count,
        "detail": trial.detail,
        "flags": trial.flags,
        "commit": trial.commit,
        "simplify": trial.is_simplification,
        "description": trial.description,
        "added": list_added_paths(trial.edit),
        "deleted": list_deleted_paths(trial.edit),
    }


def build_candidate_fields(candidate: QueuedCandidate) -> dict[str, object]:
    """Return the JSON fields of a queued candidate."""
    return {
        "candidate": candidate.name,
        "description": candidate.description,
        "outcome": candidate.outcome,
        "gain_pct": candidate.gain_pct,
        "detail": candidate.detail,
        "slot": candidate.slot_name,
        "iteration": candidate.trial.iteration if candidate.trial else None,
        "added": list_added_paths(candidate.edit),
        "deleted": list_deleted_paths(candidate.edit),
    }
