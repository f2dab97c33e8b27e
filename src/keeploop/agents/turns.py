"""The steps of one agent turn that change the campaign. The caller holds the checkout's lock."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from keeploop.agents.errors import AgentFailedError
from keeploop.agents.prompts import build_prompt
from keeploop.agents.usage import TurnUsage
from keeploop.engine.campaign import Campaign
from keeploop.engine.policy import NextAction
from keeploop.engine.preconditions import MAX_DESCRIPTION_LENGTH, require_incumbent_head
from keeploop.engine.queue import enqueue_edit
from keeploop.engine.transaction import commit_transaction
from keeploop.engine.trial import run_trial
from keeploop.engine.user_changes import restore_paths
from keeploop.errors import PendingEditError
from keeploop.formatting import format_truncated_list, truncate_text
from keeploop.model.events.agents import TurnEndedEvent, TurnStartedEvent, UsageEvent
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial
from keeploop.system.files import write_text_atomically
from keeploop.workflows.judging import get_inbox_directory
from keeploop.workflows.registry import create_presenter, get_workflow

TURNS_DIRECTORY_NAME = "turns"
_SIMPLIFY_PREFIX = "--simplify"


def begin_turn(campaign: Campaign, role: NextAction, feedback_lines: Sequence[str]) -> Path:
    """Write the prompt of an agent in `role`, record the start of its turn, and return the prompt's path."""
    require_incumbent_head(campaign)
    if changes := campaign.checkout.detect_changes().all:
        raise PendingEditError(
            f"{format_truncated_list(changes)} changed, and that may be your work, so it was left as it is. Resolve "
            "it with `campaign try`, `campaign restore PATH` or `campaign adopt PATH`, then run this again."
        )
    state, presenter = campaign.state, create_presenter(campaign)
    get_inbox_directory(campaign.journal).mkdir(exist_ok=True)
    status_lines = presenter.format_status()
    next_step = (
        "Next: edit, for an idea that is not queued." if state.waiting_candidates else presenter.format_next_step()
    )
    prompt = build_prompt(role, campaign.root, campaign.directory, status_lines, feedback_lines, next_step)
    prompt_path = campaign.directory / TURNS_DIRECTORY_NAME / f"{_count_started_turns(state) + 1}-{role}.md"
    write_text_atomically(prompt_path, prompt)
    campaign.journal.append_event(TurnStartedEvent(event="turn", role=role, session=None))
    return prompt_path


def close_open_turn(campaign: Campaign) -> None:
    """Roll back what the last agent left untried, also after a kill, so that the next starts from the incumbent."""
    ended_count = sum(1 for event in campaign.state.events if event["event"] == "turn_ended")
    if _count_started_turns(campaign.state) > ended_count:
        _roll_back_agent_changes(campaign)
        campaign.journal.append_event(TurnEndedEvent(event="turn_ended"))


def record_usage(campaign: Campaign, usage: TurnUsage, role: NextAction) -> None:
    """Record the `usage` of an agent in `role`, and update the derived files."""
    event = UsageEvent(
        event="usage",
        input=usage["input"],
        output=usage["output"],
        cache_read=usage["cache_read"],
        cache_write=usage["cache_write"],
        cost_usd=usage["cost_usd"],
        role=role,
    )
    commit_transaction(campaign, event)


def submit_edit(campaign: Campaign, hypothesis_line: str, should_queue: bool) -> Trial | None:
    """Try the edit in the working tree, or queue it if `should_queue`. Return the trial if one was decided.

    A `hypothesis_line` that begins with `--simplify` is always tried, because screening would drop it as a tie.
    """
    simplify = hypothesis_line.startswith(_SIMPLIFY_PREFIX)
    hypothesis = truncate_text(hypothesis_line.removeprefix(_SIMPLIFY_PREFIX), MAX_DESCRIPTION_LENGTH)
    description = hypothesis or "The agent gave no hypothesis"
    if simplify or not should_queue:
        return run_trial(campaign, description, simplify)
    result = enqueue_edit(campaign, description)
    return result if isinstance(result, Trial) else None


def submit_newest_file(campaign: Campaign, previous_mtimes: Mapping[Path, int]) -> Trial | None:
    """Submit the newest inbox file that changed since `previous_mtimes`. Return the trial if one was decided."""
    new_mtimes = {
        path: mtime for path, mtime in read_inbox_mtimes(campaign).items() if previous_mtimes.get(path) != mtime
    }
    if not new_mtimes:
        raise AgentFailedError(f"The agent wrote nothing in {get_inbox_directory(campaign.journal)}.")
    _roll_back_agent_changes(campaign)
    newest_path = max(new_mtimes, key=lambda path: new_mtimes[path])
    return get_workflow(campaign.spec.workflow).accept_submission(campaign, newest_path)


def read_inbox_mtimes(campaign: Campaign) -> dict[Path, int]:
    """Return the modification time, in nanoseconds, of each file in the campaign's inbox."""
    paths = get_inbox_directory(campaign.journal).rglob("*")
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


def _count_started_turns(state: CampaignState) -> int:
    return sum(1 for event in state.events if event["event"] == "turn")


def _roll_back_agent_changes(campaign: Campaign) -> None:
    """Back up and undo an agent's edit and new files. A modified file outside the target may be the user's work."""
    state = campaign.state
    if state.is_aborted:
        return
    head = campaign.git.read_head()
    if (head.commit, head.branch) != (state.incumbent.commit, state.branch):
        return
    changes = campaign.checkout.detect_changes()
    new_paths = [path for path, change in changes.outside.items() if change.before is None]
    if paths := [*changes.pending, *new_paths]:
        restore_paths(campaign, paths)
