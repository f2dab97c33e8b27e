"""Tests of token counts, costs and the token budget."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from profile_support import build_source

from keeploop.workflows.profiles import token_accounting


def build_usage_event(output_tokens, cost_usd):
    counts = {"input": 1, "output": output_tokens, "cache_read": 999, "cache_write": 0}
    return {"event": "usage", **counts, "cost_usd": cost_usd}


def format_transcript_row(message_id, timestamp):
    usage = {"input_tokens": 100, "output_tokens": 500, "cache_read_input_tokens": 9000}
    message = {"id": message_id, "usage": usage}
    return json.dumps({"type": "assistant", "timestamp": timestamp, "message": message}) + "\n"


@pytest.fixture
def driven_state():
    """The events of two trials and a final turn under `campaign run`."""
    events = [
        build_usage_event(9, 0.5),
        {"event": "parked"},
        build_usage_event(19, 0.25),
        {"event": "verdict"},
        build_usage_event(29, 0),
        {"event": "verdict"},
        {"event": "stopped"},
        build_usage_event(39, 0.25),
    ]
    return SimpleNamespace(events=events)


def test_tokens_are_split_by_phase(driven_state):
    assert token_accounting.count_tokens_by_phase(driven_state) == {"improve": 40, "evaluate": 20, "report": 40}


def test_tokens_are_split_by_iteration(driven_state):
    assert token_accounting.count_iteration_tokens(driven_state, 1) == {"improve": 10, "evaluate": 20}


def test_cost_is_the_sum_of_the_events(driven_state):
    assert token_accounting.compute_cost_usd(driven_state) == 1


def test_cost_is_unknown_if_an_event_has_none(driven_state):
    driven_state.events.append(build_usage_event(1, None))

    assert token_accounting.compute_cost_usd(driven_state) is None


def test_transcript_tokens_stop_the_campaign_until_the_budget_is_renewed(project, tmp_path):
    transcript = tmp_path / "host/projects/p/s1.jsonl"
    subagent_transcript = transcript.parent / "s1/subagents/agent-1.jsonl"
    subagent_transcript.parent.mkdir(parents=True)
    environment = {"CLAUDE_CONFIG_DIR": str(tmp_path / "host"), "CLAUDE_CODE_SESSION_ID": "s1"}
    transcript.write_text(format_transcript_row("before", "2020-01-01T00:00:00.000Z"))
    assert project.start_profile("--token-budget", 1000, env=environment)["tokens"] == 0

    now = datetime.now(UTC).isoformat()
    malformed_rows = '{"usage": 1}\n{"usage": tor'
    transcript.write_text(transcript.read_text() + format_transcript_row("a", now) * 3 + malformed_rows)
    subagent_transcript.write_text(format_transcript_row("b", now))
    project.write_files(build_source(10))
    result = project.run_json("try", "an idea", env=environment)

    assert (result["tokens"], result["stop"]) == (1200, "token_budget")
    assert "--token-budget" in project.run_failing("autoresearch", "--resume", error_code="budget_exhausted")
    assert project.run_json("autoresearch", "--resume", "--token-budget", 50)["stop"] is None
    output = project.run_command("finish", env=environment)
    assert "Token usage: 1,200 (improve: 1,200" in output
    assert "Cost: not available" in output
