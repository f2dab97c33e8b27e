"""The loop of `campaign run`: a new agent process for each step, until the campaign ends or needs the user.

The checkout is locked only between agent processes, so `status`, `stop` and `abort` work while one runs.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from keeploop.agents import turns
from keeploop.agents.activity import count_progress_events
from keeploop.agents.adapters import AgentAdapter, AgentReply, AgentTask
from keeploop.agents.errors import AgentFailedError, DriverActiveError, NoProgressError
from keeploop.agents.process import CANCELLATION_POLL_SECONDS, kill_agent_processes, run_agent
from keeploop.agents.usage import UsageTracker
from keeploop.engine.campaign import HOST_SESSION_VARIABLE, Campaign
from keeploop.engine.policy import NextAction
from keeploop.engine.queue import require_batch_support
from keeploop.engine.stopping import record_stop_if_due, stop_campaign
from keeploop.errors import CheckoutLockedError, InterruptedCommandError, KeeploopError, LockTimeoutError
from keeploop.formatting import format_duration, format_truncated_list, truncate_text
from keeploop.model.state import CampaignState, StopReason
from keeploop.system.files import acquire_lock
from keeploop.system.schemas import validate_data
from keeploop.workflows.judging import get_inbox_directory
from keeploop.workflows.registry import create_presenter, get_workflow, open_repository

MAX_TURNS_WITHOUT_PROGRESS = 3
MAX_BACKOFF_SECONDS = 900

_MAX_BACKOFF_EXPONENT = 20
_LOCK_POLL_SECONDS = 0.2
_MAX_DENIAL_BYTES = 300
_MAX_ERROR_BYTES = 400


class DriverOutcome(Enum):
    """Why the driver starts no more agents."""

    PAUSED = auto()  # by `campaign stop`
    READY_TO_FINISH = auto()
    NO_AGENT_NEEDED = auto()  # the campaign needs the user, or was aborted
    USAGE_LIMIT_REACHED = auto()  # and the next step needs an agent


class BatchSettings(NamedTuple):
    """How many edits to queue, and the function that runs them as a batch and returns its verdict lines."""

    size: int
    run_batch: Callable[[Campaign], Sequence[str]]


class DriverSettings(NamedTuple):
    """The options of `campaign run`. None is no limit, or no batches."""

    agent_timeout_seconds: float
    initial_backoff_seconds: float
    max_cost_usd: float | None = None
    max_tokens: int | None = None
    batch: BatchSettings | None = None


class DriverCallbacks[Result](NamedTuple):
    """What the driver leaves to the command line.

    Attributes:
        open_campaign: Locks and yields the campaign of the given name, or raises CheckoutLockedError.
        print_lines: Shows verdicts and problems as they occur.
        build_result: Ends the run while the checkout is still locked. It finishes a campaign that is ready to.
    """

    open_campaign: Callable[[str], AbstractContextManager[Campaign]]
    print_lines: Callable[[Sequence[str]], None]
    build_result: Callable[[Campaign, DriverOutcome], Result]


class _Turn(NamedTuple):
    """A turn that has begun, with the progress count and the inbox from before its agent ran."""

    task: AgentTask
    prompt_path: Path
    progress_count: int
    inbox_mtimes: dict[Path, int]


class Driver[Result]:
    """Drives the campaign `name`, or the current one, with the agent of `adapter`.

    Attributes:
        usage: The tokens and the cost so far.
    """

    def __init__(
        self, name: str | None, adapter: AgentAdapter, settings: DriverSettings, callbacks: DriverCallbacks[Result]
    ) -> None:
        self.usage = UsageTracker(settings.max_cost_usd, settings.max_tokens)
        self._adapter = adapter
        self._settings = settings
        self._callbacks = callbacks
        self._repository = open_repository()
        self._campaign_directory = self._repository.find_directory(name)
        self._started_at = time.time()
        self._turns_without_progress = 0
        self._consecutive_rate_limits = 0
        self._role: NextAction | None = None  # of the latest turn
        self._problem_lines: list[str] = []  # of the latest turn, for the next agent in the same role
        self._verdict_lines: list[str] = []  # for editors only: they would tell a judge what was changed

    @contextmanager
    def acquire_run_lock(self) -> Iterator[None]:
        """Hold the lock that allows one driver in a checkout. Raise DriverActiveError if another holds it."""
        with ExitStack() as stack:
            try:
                stack.enter_context(acquire_lock(self._repository.directory / ".run"))
            except LockTimeoutError:
                raise DriverActiveError(
                    "Another `campaign run` is driving this checkout. `campaign stop` ends it."
                ) from None
            yield

    def run_campaign(self) -> Result:
        """Run agent turns until none is needed, and return what `build_result` does. The caller holds the run lock."""
        os.environ.pop(HOST_SESSION_VARIABLE, None)  # no host session owns these trials
        kill_agent_processes(self._repository.root)  # left by a run that was killed
        try:
            while True:
                with self._wait_for_campaign() as campaign:
                    step = self._prepare_step(campaign)
                    if isinstance(step, DriverOutcome):
                        return self._callbacks.build_result(campaign, step)
                if step:
                    self._run_turn(step)
        except KeyboardInterrupt:
            with self._wait_for_campaign() as campaign:
                turns.close_open_turn(campaign)
            raise InterruptedCommandError(
                "Interrupted. Nothing is lost. Run this again to continue, or `campaign stop` to pause the clock."
            ) from None

    def _prepare_step(self, campaign: Campaign) -> _Turn | DriverOutcome | None:
        """Begin the next turn, or return why there is none. Return None after a step that needed no agent."""
        turns.close_open_turn(campaign)
        record_stop_if_due(campaign)
        if self._run_batch_if_due(campaign):
            return None
        if self.usage.is_limit_reached():
            stop_campaign(campaign, StopReason.TOKEN_BUDGET)
        state = campaign.state
        action = campaign.policy.get_next_action(state)
        was_already_paused = state.stop_reason is StopReason.USER_STOPPED and action is NextAction.FINISH
        if was_already_paused or self._was_stopped_during_run(state):
            return DriverOutcome.PAUSED
        if action is NextAction.FINISH or (action is NextAction.NONE and not state.is_aborted):
            return DriverOutcome.READY_TO_FINISH
        if action in (NextAction.USER_DECISION, NextAction.NONE):
            return DriverOutcome.NO_AGENT_NEEDED
        if action is NextAction.SUBMIT:
            get_workflow(state.spec.workflow).accept_submission(campaign, get_inbox_directory(campaign.journal))
            return None
        if self.usage.is_limit_reached():  # a workflow may need judges even to finish
            return DriverOutcome.USAGE_LIMIT_REACHED
        if self._turns_without_progress >= MAX_TURNS_WITHOUT_PROGRESS:
            raise NoProgressError(
                f"{self._turns_without_progress} consecutive agent turns made no progress. "
                f"The last: {' '.join(self._problem_lines)}\nTheir prompts and output are in "
                f"{self._campaign_directory / turns.TURNS_DIRECTORY_NAME}. Fix that, then run this again."
            )
        return self._begin_turn(campaign, action)

    def _run_batch_if_due(self, campaign: Campaign) -> bool:
        """Run a batch if the queue is full, or if no more edits will come. Return whether one ran."""
        batch = self._settings.batch
        if not batch:
            return False
        require_batch_support(campaign)
        waiting_count = len(campaign.state.waiting_candidates)
        if not waiting_count or campaign.policy.get_next_action(campaign.state) is not NextAction.EDIT:
            return False
        is_last_batch = self.usage.is_limit_reached() or self._turns_without_progress >= MAX_TURNS_WITHOUT_PROGRESS
        if waiting_count < batch.size and not is_last_batch:
            return False
        self._show_verdict(batch.run_batch(campaign))
        return True

    def _begin_turn(self, campaign: Campaign, role: NextAction) -> _Turn:
        feedback_lines = list(self._verdict_lines) if role is NextAction.EDIT else []
        if role is self._role:
            feedback_lines += self._problem_lines
        prompt_path = turns.begin_turn(campaign, role, feedback_lines)
        self._role = role
        remaining_cost = self.usage.compute_remaining_cost()
        task = AgentTask(role, campaign.root, campaign.directory, campaign.spec.targets, remaining_cost)
        return _Turn(task, prompt_path, count_progress_events(campaign.state), turns.read_inbox_mtimes(campaign))

    def _run_turn(self, turn: _Turn) -> None:
        """Run the agent without the checkout's lock, then process its reply with it."""
        timeout_seconds = self._settings.agent_timeout_seconds
        reply = run_agent(self._adapter, turn.task, turn.prompt_path, timeout_seconds, self._is_turn_cancelled)
        with self._wait_for_campaign() as campaign:
            self._end_turn(campaign, turn, reply)
        self._consecutive_rate_limits = self._consecutive_rate_limits + 1 if reply.is_rate_limited else 0
        if reply.is_rate_limited:
            self._wait_after_rate_limit()

    def _end_turn(self, campaign: Campaign, turn: _Turn, reply: AgentReply) -> None:
        """Record the usage in `reply`, submit the agent's work, and roll back whatever remains."""
        state = campaign.state
        if reply.usage:
            validate_data(reply.usage, "agent-usage", self._adapter.program)
            self.usage.turns.append(reply.usage)
            turns.record_usage(campaign, reply.usage, turn.task.role)
        self.usage.has_host_reached_limit = reply.has_reached_cost_limit
        record_stop_if_due(campaign)

        self._problem_lines = []
        if reply.denied_calls:
            denied_calls = truncate_text(format_truncated_list(reply.denied_calls), _MAX_DENIAL_BYTES)
            self._problem_lines.append(f"The host denied: {denied_calls}")
        if self._should_submit(campaign, turn):
            try:
                self._submit_work(campaign, turn, reply)
            except KeeploopError as error:
                self._problem_lines += [*campaign.notices, str(error)]  # the cause of a void trial is a notice
                campaign.notices.clear()
        self._callbacks.print_lines(self._problem_lines)
        turns.close_open_turn(campaign)

        is_worth_retrying = reply.is_rate_limited and time.time() < state.budget.deadline
        if count_progress_events(state) > turn.progress_count:
            self._turns_without_progress = 0
        elif not is_worth_retrying:
            self._turns_without_progress += 1

    def _should_submit(self, campaign: Campaign, turn: _Turn) -> bool:
        """Return whether the campaign still accepts the work of `turn`, and the agent has not submitted it itself."""
        state = campaign.state
        is_edit_too_late = state.stop is not None and turn.task.role is NextAction.EDIT
        if state.is_aborted or is_edit_too_late or self._was_stopped_during_run(state):
            return False
        has_agent_submitted = count_progress_events(state) > turn.progress_count
        return not has_agent_submitted or bool(campaign.checkout.detect_changes().target)

    def _submit_work(self, campaign: Campaign, turn: _Turn, reply: AgentReply) -> None:
        """Try or queue the agent's edit, or submit the file that it wrote."""
        if reply.error:
            raise AgentFailedError(f"The agent failed: {truncate_text(reply.error, _MAX_ERROR_BYTES)}")
        if turn.task.role is NextAction.EDIT:
            trial = turns.submit_edit(campaign, reply.last_line, should_queue=self._settings.batch is not None)
        else:
            trial = turns.submit_newest_file(campaign, turn.inbox_mtimes)
        if trial:
            self._show_verdict(create_presenter(campaign).format_trial(trial))

    def _show_verdict(self, lines: Sequence[str]) -> None:
        """Print `lines`, and keep them for the next editor's prompt."""
        self._verdict_lines = list(lines)
        self._callbacks.print_lines(lines)

    def _wait_after_rate_limit(self) -> None:
        """Sleep for a time that doubles with each consecutive rate limit, or until the turn is cancelled."""
        exponent = min(self._consecutive_rate_limits - 1, _MAX_BACKOFF_EXPONENT)
        wait_seconds = min(self._settings.initial_backoff_seconds * 2**exponent, MAX_BACKOFF_SECONDS)
        self._callbacks.print_lines([f"Rate limited. Waiting {format_duration(wait_seconds)}."])
        deadline = time.monotonic() + wait_seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0 and not self._is_turn_cancelled():
            time.sleep(min(remaining_seconds, CANCELLATION_POLL_SECONDS))

    def _is_turn_cancelled(self) -> bool:
        """Return whether the user has stopped or aborted the campaign, or an edit would come after the deadline."""
        campaign = self._repository.load_directory(self._campaign_directory)
        state = campaign.state
        if state.pending_intent is not None:
            return False
        if state.is_aborted or self._was_stopped_during_run(state):
            return True
        is_editing = self._role is NextAction.EDIT
        return is_editing and campaign.policy.get_stop_reason(state, time.time()) is StopReason.TIME_EXHAUSTED

    def _was_stopped_during_run(self, state: CampaignState) -> bool:
        """Return whether the user has stopped the campaign since this run began, and not finished it."""
        if state.stop is None or state.final_result:
            return False
        return state.stop.reason is StopReason.USER_STOPPED and state.stop.time > self._started_at

    @contextmanager
    def _wait_for_campaign(self) -> Iterator[Campaign]:
        """Yield the locked campaign, as soon as no other command holds the checkout's lock."""
        with ExitStack() as stack:
            while True:
                try:
                    campaign = stack.enter_context(self._callbacks.open_campaign(self._campaign_directory.name))
                    break
                except CheckoutLockedError:
                    time.sleep(_LOCK_POLL_SECONDS)
            yield campaign
