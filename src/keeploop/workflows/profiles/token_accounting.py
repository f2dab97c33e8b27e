"""What the campaign has cost, from the host's transcripts and from `campaign run`. Nothing is estimated."""

from collections import Counter
from enum import StrEnum

from keeploop.journal.journal import Journal
from keeploop.model.events.agents import UsageEvent
from keeploop.model.state import CampaignState
from keeploop.system.token_usage import TokenCounts, read_token_counts, sum_token_counts
from keeploop.workflows.profiles.codec import decode_options


class UsagePhase(StrEnum):
    """What tokens were used for. The values are journal format 1. The baseline uses no model."""

    IMPROVE = "improve"
    EVALUATE = "evaluate"
    REPORT = "report"


def record_host_usage(journal: Journal, phase: UsagePhase) -> None:
    """Record, under `phase`, the tokens that the host's transcripts have gained since they were last read."""
    state = journal.state
    event_sessions = (event.get("session") for event in state.events if event["event"] != "usage")
    session_ids = {session_id for session_id in event_sessions if session_id and isinstance(session_id, str)}
    current_counts = read_token_counts(session_ids, state.started_at)
    if current_counts is None:
        return
    transcript_events = [event for event in _list_usage_events(state) if "phase" in event]
    recorded_counts = sum_token_counts(map(_decode_token_counts, transcript_events))
    new_counts = TokenCounts(
        *(max(0, current - recorded) for current, recorded in zip(current_counts, recorded_counts, strict=True))
    )
    if any(new_counts) or not transcript_events:
        journal.append_event(
            UsageEvent(
                event="usage",
                phase=phase,
                cost_usd=None,
                input=new_counts.input,
                output=new_counts.output,
                cache_read=new_counts.cache_read,
                cache_write=new_counts.cache_write,
            )
        )


def sum_recorded_counts(state: CampaignState) -> TokenCounts:
    """Return every recorded count, including cache reads."""
    return sum_token_counts(map(_decode_token_counts, _list_usage_events(state)))


def count_total_tokens(state: CampaignState) -> int | None:
    """Return the tokens used, without cache reads. None if no usage was recorded."""
    events = _list_usage_events(state)
    return sum(map(_count_event_tokens, events)) if events else None


def compute_cost_usd(state: CampaignState) -> float | None:
    """Return the cost in dollars, or None unless every event that has tokens has a cost."""
    events = [event for event in _list_usage_events(state) if _count_event_tokens(event) or event.get("cost_usd")]
    costs = [event.get("cost_usd") for event in events]
    return sum(cost or 0.0 for cost in costs) if costs and None not in costs else None


def get_token_budget(state: CampaignState) -> int | None:
    """Return the total at which the campaign stops, or None if there is no limit."""
    renewed_limits = [event["limit"] for event in state.events if event["event"] == "token_budget"]
    return renewed_limits[-1] if renewed_limits else decode_options(state.spec).token_budget


def is_token_budget_exhausted(state: CampaignState) -> bool:
    """Return whether the campaign has a token budget and has used it."""
    return 0 < (get_token_budget(state) or 0) <= (count_total_tokens(state) or 0)


def count_tokens_by_phase(state: CampaignState) -> dict[UsagePhase, int]:
    """Return the tokens used in each phase."""
    totals = dict.fromkeys(UsagePhase, 0)
    for (_, phase), token_count in _count_tokens_by_iteration_and_phase(state).items():
        totals[phase] += token_count
    return totals


def count_iteration_tokens(state: CampaignState, iteration: int) -> dict[UsagePhase, int]:
    """Return the tokens that `iteration` used to improve and to evaluate."""
    counts = _count_tokens_by_iteration_and_phase(state)
    return {phase: counts[iteration, phase] for phase in (UsagePhase.IMPROVE, UsagePhase.EVALUATE)}


def _count_tokens_by_iteration_and_phase(state: CampaignState) -> Counter[tuple[int, UsagePhase]]:
    counts: Counter[tuple[int, UsagePhase]] = Counter()
    iteration, phase = 1, UsagePhase.IMPROVE
    for event in state.events:
        match event["event"]:
            case "usage":
                counts[iteration, UsagePhase(event.get("phase", phase))] += _count_event_tokens(event)
            case "parked":
                phase = UsagePhase.EVALUATE
            case "verdict":
                iteration, phase = iteration + 1, UsagePhase.IMPROVE
            case "void" | "resumed":
                phase = UsagePhase.IMPROVE
            case "stopped":
                phase = UsagePhase.REPORT
    return counts


def _list_usage_events(state: CampaignState) -> list[UsageEvent]:
    return [event for event in state.events if event["event"] == "usage"]


def _decode_token_counts(event: UsageEvent) -> TokenCounts:
    """Return the counts of `event`. An agent program may not have reported every one."""
    return TokenCounts(
        input=event.get("input") or 0,
        output=event.get("output") or 0,
        cache_read=event.get("cache_read") or 0,
        cache_write=event.get("cache_write") or 0,
    )


def _count_event_tokens(event: UsageEvent) -> int:
    """Cache reads are excluded, because they count the same context again on every turn."""
    counts = _decode_token_counts(event)
    return counts.input + counts.output + counts.cache_write
