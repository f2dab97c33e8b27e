"""`campaign autoresearch` with a profile: starts a campaign, previews one, or resumes one."""

from keeploop.cli import session
from keeploop.cli.output import CommandResult
from keeploop.cli.progress import publish_progress
from keeploop.engine.lifecycle import resume_campaign
from keeploop.engine.repository import CampaignRepository
from keeploop.engine.start import prepare_campaign
from keeploop.errors import BudgetExhaustedError, CampaignEndedError, CampaignNotFoundError
from keeploop.journal.codec import encode_baseline
from keeploop.model.events.profiles import TokenBudgetRenewedEvent
from keeploop.model.spec import CampaignSpec, WorkflowName
from keeploop.model.state import CampaignState
from keeploop.system.permissions import build_loop_rules
from keeploop.workflows.config import build_campaign_spec, validate_flags
from keeploop.workflows.profiles import config
from keeploop.workflows.profiles.codec import BaselineData, decode_options
from keeploop.workflows.profiles.config import ProfileFlags
from keeploop.workflows.profiles.dry_run import format_dry_run, format_permission_checklist
from keeploop.workflows.profiles.policy import has_circuit_breaker_tripped
from keeploop.workflows.profiles.token_accounting import count_total_tokens, is_token_budget_exhausted
from keeploop.workflows.registry import create_presenter, open_repository

_DRY_RUN_NEXT_STEP = (
    "Nothing was started. Next: run this without --dry-run. To change it, add "
    '--command AXIS="CMD", --weight AXIS=N, --drop AXIS, --deny AXIS, --time-box or --max-iterations.'
)


def start_profile_campaign(flags: ProfileFlags) -> CommandResult:
    """Start the campaign that `flags` describes. With `--dry-run`, only measure and show its baseline."""
    repository = open_repository()
    spec = build_campaign_spec(config, repository, flags)
    return _preview_campaign(repository, spec) if flags.get("dry_run") else session.start_campaign(spec)


def resume_profile_campaign(flags: ProfileFlags) -> CommandResult:
    """Continue the latest campaign that matches `flags`, with any new budget and hints that they give."""
    validate_flags(flags, config.load_flag_schemas())
    with session.reopen_campaign(_find_latest_campaign_name(open_repository(), flags)) as campaign:
        state = campaign.state
        if has_circuit_breaker_tripped(state):
            raise CampaignEndedError(
                "The circuit breaker ended this run permanently. Run `campaign finish`, then start a new one."
            )
        if "token_budget" in flags:
            limit = (count_total_tokens(state) or 0) + flags["token_budget"]
            campaign.journal.append_event(TokenBudgetRenewedEvent(event="token_budget", limit=limit))
        elif is_token_budget_exhausted(state):
            raise BudgetExhaustedError("The token budget is exhausted. Give a new one: --resume --token-budget N.")
        resume_campaign(campaign, flags.get("max_iterations"), flags.get("minutes"), flags.get("hint", []))
        return session.build_status_result(campaign)


def _find_latest_campaign_name(repository: CampaignRepository, flags: ProfileFlags) -> str:
    states = [repository.load_campaign(name).state for name in repository.list_names()]
    matching_states = [state for state in states if _is_resumable_with_flags(state, flags)]
    if not matching_states:
        raise CampaignNotFoundError("There is no such run to resume in this checkout. Start one without --resume.")
    return max(matching_states, key=lambda state: state.started_at).spec.name


def _is_resumable_with_flags(state: CampaignState, flags: ProfileFlags) -> bool:
    if state.spec.workflow is not WorkflowName.PROFILES or state.is_aborted:
        return False
    profile_name = decode_options(state.spec).profile_name
    return flags.get("name") in (None, state.spec.name) and flags.get("profile") in (None, profile_name)


def _preview_campaign(repository: CampaignRepository, spec: CampaignSpec) -> CommandResult:
    with (
        publish_progress(repository.directory) as on_progress,
        prepare_campaign(repository, spec, [], on_progress) as (campaign, baseline),
    ):
        campaign.journal.preview_event(encode_baseline(baseline))  # not recorded, so nothing remains
        options, permission_rules = decode_options(spec), build_loop_rules(repository.root, spec.targets)
        data = {
            "status": "dry_run",
            "baseline": baseline.value,
            **create_presenter(campaign).build_json_fields(),
            "next": _DRY_RUN_NEXT_STEP,
            "scope": options.scope,
            "targets": spec.targets,
            "languages": options.file_counts_by_language,
            "seconds": baseline.run_seconds,
            "changes": BaselineData(baseline).axis_adjustments,
            "permissions": permission_rules,
        }
        checklist = format_permission_checklist(campaign, permission_rules)
        return CommandResult(data, [*format_dry_run(campaign.state), *checklist, _DRY_RUN_NEXT_STEP])
