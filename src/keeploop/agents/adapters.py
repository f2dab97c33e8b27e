"""Builds the command line of each kind of agent that `campaign run` starts, and parses its output."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, override

from keeploop.agents.usage import TurnUsage
from keeploop.engine.policy import NextAction
from keeploop.journal.file import JOURNAL_FILE_NAME
from keeploop.system.assets import ASSETS_DIRECTORY
from keeploop.system.permissions import build_edit_rules, build_inbox_rule, build_path_rule
from keeploop.system.processes import KillReason, ProcessResult, read_file_tail
from keeploop.system.token_usage import TokenCounts, parse_token_counts, sum_token_counts

_RATE_LIMIT_PATTERN = r"(?i)rate.?limit|usage limit|hit your (\w+ )?limit|too many requests|overloaded|\b[45]29\b"
_MAX_REPLY_BYTES = 1 << 16
_MAX_ERROR_OUTPUT_LENGTH = 300

type _HostObject = dict[str, Any]  # a JSON object in a host's output; an unexpected shape raises while it is read


class AgentTask(NamedTuple):
    """What one agent process is started for."""

    role: NextAction  # EDIT, JUDGE or AGENT_TASK
    root: Path
    campaign_directory: Path
    targets: list[str]
    remaining_cost_usd: float | None


class AgentReply(NamedTuple):
    """The result of one agent process."""

    text: str
    error: str | None = None
    usage: TurnUsage | None = None
    denied_calls: Sequence[str] = ()  # tool calls that the host did not permit
    has_reached_cost_limit: bool = False

    @property
    def last_line(self) -> str:
        """The last line of `text` that is not blank."""
        return self.text.strip().rpartition("\n")[2].strip()

    @property
    def is_rate_limited(self) -> bool:
        """Whether `error` reports a rate limit or an overloaded service."""
        return re.search(_RATE_LIMIT_PATTERN, self.error or "") is not None


class AgentAdapter:
    """Runs the shell command `program`, with `extra_arguments`, as an agent. Subclasses are the presets."""

    reports_tokens = False
    reports_cost = False

    def __init__(self, program: str, extra_arguments: Sequence[str]) -> None:
        self.program = program
        self.extra_arguments = extra_arguments

    def build_command(self, task: AgentTask) -> str:
        """Return the shell command that runs the agent for `task`."""
        return f"{self.program} {shlex.join([*self._build_arguments(task), *self.extra_arguments])}".rstrip()

    def read_reply(self, process: ProcessResult) -> AgentReply:
        """Return the reply in the output of `process`. Output in an unexpected format becomes its `error`."""
        try:
            return self._parse_output(process)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            return AgentReply("", f"its output in {process.stdout_path} is not in the expected format ({error!r})")

    def _build_arguments(self, task: AgentTask) -> list[str]:
        return []

    def _parse_output(self, process: ProcessResult) -> AgentReply:
        return AgentReply(read_file_tail(process.stdout_path, _MAX_REPLY_BYTES), _describe_failure(process))


class ClaudeAdapter(AgentAdapter):
    """Runs Claude Code with only the permissions that the task's role needs."""

    reports_tokens = True
    reports_cost = True

    @override
    def _build_arguments(self, task: AgentTask) -> list[str]:
        arguments = ["--print", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
        tools = ["Bash", "Edit", "Read", "Write"]
        allowed_rules = [build_inbox_rule(task.root)]
        if task.role is NextAction.EDIT:
            allowed_rules = build_edit_rules(task.root, task.targets)
        elif task.role is NextAction.JUDGE:
            # A judge gets no CLAUDE.md, no git log, and none of the files that say which side is which.
            hidden_paths = [task.campaign_directory / name for name in (JOURNAL_FILE_NAME, "trials", "turns")]
            arguments += ["--safe-mode", "--settings", '{"includeGitInstructions": false}']
            arguments += ["--disallowedTools", *(build_path_rule("Read", path) for path in hidden_paths)]
        else:
            tools.append("WebSearch")
            allowed_rules += ["WebSearch", build_path_rule("Read", ASSETS_DIRECTORY / "references")]
        arguments += ["--permission-mode", "dontAsk", "--strict-mcp-config"]
        arguments += ["--tools", ",".join(tools), "--allowedTools", *allowed_rules]
        if task.remaining_cost_usd:
            arguments += ["--max-budget-usd", f"{task.remaining_cost_usd:.6f}"]
        return arguments

    @override
    def _parse_output(self, process: ProcessResult) -> AgentReply:
        results = _read_events(process, "result")
        if not results:  # the process was killed, so only the usage of each message is known
            messages = [event["message"] for event in _read_events(process, "assistant")]
            usage_by_id = {message["id"]: message["usage"] for message in messages}
            usage = _build_turn_usage([parse_token_counts(record) for record in usage_by_id.values()])
            return AgentReply("", _describe_failure(process) or "it gave no result", usage)
        result = results[-1]
        text = result.get("result") or " ".join(result.get("errors", []))
        # Unlike `usage`, `modelUsage` includes compaction and subagents.
        counts_by_model = [_parse_claude_model_usage(record) for record in result["modelUsage"].values()]
        return AgentReply(
            text,
            error=f"{result.get('api_error_status') or result['subtype']}: {text}" if result["is_error"] else None,
            usage=_build_turn_usage(counts_by_model, result["total_cost_usd"]),
            denied_calls=[_format_denied_call(denial) for denial in result["permission_denials"]],
            has_reached_cost_limit=result["subtype"] == "error_max_budget_usd",
        )


class CodexAdapter(AgentAdapter):
    """Runs Codex in its sandbox."""

    reports_tokens = True

    @override
    def _build_arguments(self, task: AgentTask) -> list[str]:
        # The sandbox can write only under its working directory, and not in .git, which no agent needs to.
        working_directory = task.root if task.role is NextAction.EDIT else task.campaign_directory / "inbox"
        return ["exec", "--json", "--ephemeral", "--sandbox", "workspace-write", "--cd", str(working_directory)]

    @override
    def _parse_output(self, process: ProcessResult) -> AgentReply:
        items = [event["item"] for event in _read_events(process, "item.completed")]
        texts = [item["text"] for item in items if item["type"] == "agent_message"]
        errors = [event["error"]["message"] for event in _read_events(process, "turn.failed")]
        turn_events = _read_events(process, "turn.completed")
        usage = _build_turn_usage([_parse_codex_usage(event["usage"]) for event in turn_events])
        return AgentReply(texts[-1] if texts else "", errors[-1] if errors else _describe_failure(process), usage)


PRESET_ADAPTERS: dict[str, type[AgentAdapter]] = {"claude": ClaudeAdapter, "codex": CodexAdapter}


def create_adapter(agent: str, extra_arguments: Sequence[str]) -> AgentAdapter:
    """Return the adapter for `agent`, which is the name of a preset or a shell command."""
    return PRESET_ADAPTERS.get(agent, AgentAdapter)(agent, extra_arguments)


def _describe_failure(process: ProcessResult) -> str | None:
    """Return why `process` failed, or None if it succeeded."""
    if process.kill_reason:
        return "it timed out" if process.kill_reason is KillReason.TIMEOUT else "it exceeded the output limit"
    if process.exit_code:
        return f"exit {process.exit_code}: {process.read_output_tail(_MAX_ERROR_OUTPUT_LENGTH)}"
    return None


def _read_events(process: ProcessResult, event_type: str) -> list[_HostObject]:
    """Return the JSON lines in the stdout of `process` whose `type` is `event_type`."""
    events = []
    with process.stdout_path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # a warning, or a line truncated by a kill
                event = json.loads(line)
                if isinstance(event, dict) and event.get("type") == event_type:
                    events.append(event)
    return events


def _parse_claude_model_usage(record: _HostObject) -> TokenCounts:
    return TokenCounts(
        input=record.get("inputTokens") or 0,
        output=record.get("outputTokens") or 0,
        cache_read=record.get("cacheReadInputTokens") or 0,
        cache_write=record.get("cacheCreationInputTokens") or 0,
    )


def _parse_codex_usage(record: _HostObject) -> TokenCounts:
    """Return the counts in `record`. Codex includes the cached tokens in its input count, so they are subtracted."""
    cache_read = record.get("cached_input_tokens") or 0
    cache_write = record.get("cache_write_input_tokens") or 0
    uncached_input = (record.get("input_tokens") or 0) - cache_read - cache_write
    return TokenCounts(uncached_input, record.get("output_tokens") or 0, cache_read, cache_write)


def _build_turn_usage(counts: Sequence[TokenCounts], cost_usd: float | None = None) -> TurnUsage | None:
    """Return the sum of `counts` with `cost_usd`, or None if there are no counts."""
    if not counts:
        return None
    total = sum_token_counts(counts)
    return TurnUsage(
        input=total.input,
        output=total.output,
        cache_read=total.cache_read,
        cache_write=total.cache_write,
        cost_usd=cost_usd,
    )


def _format_denied_call(denial: _HostObject) -> str:
    tool_input = denial["tool_input"]
    argument = tool_input.get("command") or tool_input.get("file_path") or tool_input.get("url", "")
    return f"{denial['tool_name']}({argument})"
