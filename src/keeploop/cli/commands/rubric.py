"""`campaign autoresearch TAG --rubric FILE`: starts a rubric campaign, or resumes the one named TAG."""

import time

from keeploop.cli import session
from keeploop.cli.output import CommandResult
from keeploop.engine.campaign import Campaign
from keeploop.engine.lifecycle import resume_campaign
from keeploop.engine.repository import CampaignRepository
from keeploop.errors import AwaitingJudgeError, CampaignNotFoundError, KeeploopError
from keeploop.git.client import GitClient
from keeploop.model.events.rubric import GoalChangedEvent
from keeploop.model.spec import CampaignSpec, WorkflowName
from keeploop.workflows.config import build_campaign_spec, validate_flags
from keeploop.workflows.registry import open_repository
from keeploop.workflows.rubric import config
from keeploop.workflows.rubric.config import RubricFlags
from keeploop.workflows.rubric.state import RubricState


def start_or_resume_rubric_campaign(flags: RubricFlags) -> CommandResult:
    """Resume the rubric campaign that `flags` names, or else start one, on its tag's branch if that exists."""
    repository = open_repository()
    current_name = repository.read_current_name() if "resume" in flags else None
    tag = flags.get("tag") or current_name or config.DEFAULT_TAG
    config.validate_tag(tag)
    existing_state = repository.load_campaign(tag).state if tag in repository.list_names() else None
    if existing_state and existing_state.spec.workflow is WorkflowName.RUBRIC and not existing_state.is_aborted:
        return _resume_rubric_campaign(tag, flags)

    flags = {**flags, "tag": tag}
    git, spec = GitClient(repository.root), build_campaign_spec(config, repository, flags)
    # A branch without a journal is from an earlier run, on another machine or without keeploop.
    has_prior_branch = existing_state is None and git.resolve_branch(spec.requested_branch) is not None
    if "resume" in flags and not has_prior_branch:
        raise CampaignNotFoundError(
            f"There is no rubric run named {tag} to resume in this checkout. Start one without --resume."
        )
    if has_prior_branch and git.read_head().branch != spec.requested_branch:
        return _start_on_prior_branch(repository, spec.requested_branch, flags)
    return _start_rubric_campaign(spec)


def _start_rubric_campaign(spec: CampaignSpec) -> CommandResult:
    return session.start_campaign(spec).add_data(value=None)  # the baseline has no value until it is judged


def _start_on_prior_branch(repository: CampaignRepository, branch: str, flags: RubricFlags) -> CommandResult:
    """Switch to `branch`, and start with the rubric and the log as they are there."""
    with repository.lock_checkout():
        repository.require_no_active_campaign()
        # Git refuses to overwrite anything.
        GitClient(repository.root).run_command("switch", "--no-guess", "--no-overwrite-ignore", branch)
    try:
        return _start_rubric_campaign(build_campaign_spec(config, repository, flags))
    except KeeploopError as error:
        raise type(error)(f"{error}\nThe checkout is now on {branch}; `git switch -` returns.") from None


def _resume_rubric_campaign(tag: str, flags: RubricFlags) -> CommandResult:
    """Resume the campaign `tag`. Naming it again is a request to continue, so an exhausted budget is renewed."""
    validate_flags(flags, config.load_flag_schemas())
    with session.reopen_campaign(tag) as campaign:
        state, spec = campaign.state, campaign.spec
        config.require_unchanged_rubric(campaign, flags.get("rubric"))
        _record_goal_change(campaign, flags)
        are_trials_exhausted = len(state.trials) >= state.budget.iteration_limit
        is_time_exhausted = state.budget.deadline <= (state.stop.time if state.stop else time.time())
        iterations = flags.get("max_iterations", spec.max_iterations if are_trials_exhausted else None)
        minutes = flags.get("minutes", spec.max_minutes if is_time_exhausted else None)
        resume_campaign(campaign, iterations, minutes, hints=[])
        return session.build_status_result(campaign)


def _record_goal_change(campaign: Campaign, flags: RubricFlags) -> None:
    """Record the --threshold and --pattern of `flags`, if they differ from the campaign's."""
    rubric_state = RubricState(campaign.state)
    threshold = flags.get("threshold", rubric_state.threshold)
    selected_name = rubric_state.selected_name
    if "pattern" in flags:
        selected_name = config.resolve_target_name(rubric_state.rubric, flags["pattern"])
    if (threshold, selected_name) == (rubric_state.threshold, rubric_state.selected_name):
        return
    if campaign.state.attempt:
        raise AwaitingJudgeError(
            "--threshold and --pattern cannot change while a trial is waiting. `campaign status` says what it needs."
        )
    campaign.journal.append_event(GoalChangedEvent(event="refocused", threshold=threshold, only=selected_name))
