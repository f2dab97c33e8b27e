"""The responses of the hooks while a campaign is open. They use only the standard library, and never take the lock."""

import os
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from keeploop.agents.activity import count_progress_events, get_owner_session_id
from keeploop.agents.prompts import ROLE_VARIABLE
from keeploop.engine.campaign import Campaign
from keeploop.engine.policy import NextAction
from keeploop.engine.stopping import preview_stop_if_due
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import PathCategory
from keeploop.reporting.console import format_remaining_budget
from keeploop.system.files import write_text_atomically
from keeploop.workflows.registry import create_presenter, open_repository

_LAST_BLOCK_FILE_NAME = "pushed-at"  # holds the progress count at which the Stop hook last blocked


class _ToolInput(TypedDict, total=False):
    file_path: str
    notebook_path: str


class HookInput(TypedDict):
    """The fields of Claude Code's hook input that are read."""

    hook_event_name: Literal["Stop", "SessionStart", "PreToolUse"]
    session_id: str
    cwd: str
    background_tasks: NotRequired[list[object]]
    tool_input: NotRequired[_ToolInput]


class _EventOutput(TypedDict, total=False):
    hookEventName: str
    additionalContext: str
    permissionDecision: Literal["deny"]
    permissionDecisionReason: str


class HookResponse(TypedDict, total=False):
    """Claude Code's hook output."""

    decision: Literal["block"]
    reason: str
    hookSpecificOutput: _EventOutput


def handle_hook(root: str, hook_input: HookInput) -> HookResponse | None:
    """Return the response to `hook_input` for the current campaign of the repository at `root`, if there is one."""
    campaign = open_repository(Path(root)).load_campaign()
    preview_stop_if_due(campaign)
    match hook_input["hook_event_name"]:
        case "Stop":
            return _block_early_stop(campaign, hook_input)
        case "SessionStart":
            return _provide_status(campaign, hook_input)
        case "PreToolUse":
            return _deny_protected_write(campaign, hook_input)


def _block_early_stop(campaign: Campaign, hook_input: HookInput) -> HookResponse | None:
    """Tell the campaign's owner to continue, if the campaign is waiting for it."""
    state = campaign.state
    is_owner = get_owner_session_id(state) == hook_input["session_id"]
    is_busy = state.pending_intent is not None or bool(hook_input.get("background_tasks"))
    if not is_owner or is_busy:
        return None
    if campaign.policy.get_next_action(state) in (NextAction.USER_DECISION, NextAction.FINISH, NextAction.NONE):
        return None
    # Block once for each step: an agent that stops again without progress has a reason.
    last_block_path = campaign.directory / _LAST_BLOCK_FILE_NAME
    progress_count = str(count_progress_events(state))
    if last_block_path.exists() and last_block_path.read_text() == progress_count:
        return None
    write_text_atomically(last_block_path, progress_count)
    lines = [
        f"The campaign {state.spec.name} has budget left, so continue. {format_remaining_budget(state)}",
        "If the user asked you to stop, or you cannot continue, run `campaign stop` and say why.",
        create_presenter(campaign).format_next_step(),
    ]
    return HookResponse(decision="block", reason="\n".join(lines))


def _provide_status(campaign: Campaign, hook_input: HookInput) -> HookResponse | None:
    """Add the campaign's status to the context of a session that starts, resumes or was compacted."""
    state = campaign.state
    # An agent of `campaign run` has its prompt, and may be a judge that must not see the status.
    if ROLE_VARIABLE in os.environ or get_owner_session_id(state) not in (hook_input["session_id"], None):
        return None
    presenter = create_presenter(campaign)
    is_busy = state.pending_intent is not None
    lines = [
        "This checkout has an open campaign. If you were working on it, this is `campaign status`:",
        *presenter.format_status(),
        "Do not edit files yet. Next: campaign wait" if is_busy else presenter.format_next_step(),
    ]
    output = _EventOutput(hookEventName="SessionStart", additionalContext="\n".join(lines))
    return HookResponse(hookSpecificOutput=output)


def _deny_protected_write(campaign: Campaign, hook_input: HookInput) -> HookResponse | None:
    """Deny a write to a protected file in any session, because the next trial would roll it back."""
    state, tool_input = campaign.state, hook_input["tool_input"]
    absolute_path = Path(hook_input["cwd"], tool_input.get("file_path") or tool_input["notebook_path"]).resolve()
    if state.stop or not absolute_path.is_relative_to(campaign.root):
        return None
    path = absolute_path.relative_to(campaign.root).as_posix()
    if path.startswith(".keeploop/") or campaign.checkout.classify_path(path) is not PathCategory.PROTECTED:
        return None
    is_explicit = path in state.base.command_paths or match_path(path, state.spec.readonly_patterns)
    if not is_explicit and campaign.git.try_command("--no-literal-pathspecs", "check-ignore", "--", path):
        return None  # git ignores it, so no trial would detect the change
    reason = (
        f"{path} is protected while the campaign {state.spec.name} runs, because results would no longer compare. "
        "Make the gain inside the target. If this file must change, tell the user: `campaign stop` unprotects it."
    )
    output = _EventOutput(hookEventName="PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)
    return HookResponse(hookSpecificOutput=output)
