"""The conditions under which a campaign stops, pauses or should change its strategy."""

from keeploop.model.state import CampaignState, StopReason


def is_goal_reached(state: CampaignState) -> bool:
    """Return whether the incumbent's value is at least as good as the spec's goal."""
    goal, sign = state.spec.goal, state.spec.sign
    return goal is not None and sign * state.incumbent.value >= sign * goal


def get_budget_stop_reason(state: CampaignState, now: float) -> StopReason | None:
    """Return which budget is exhausted at Unix time `now`, if any."""
    if len(state.trials) >= state.budget.iteration_limit:
        return StopReason.BUDGET_EXHAUSTED
    return StopReason.TIME_EXHAUSTED if now >= state.budget.deadline else None


def is_rejection_limit_reached(state: CampaignState) -> bool:
    """Return whether the last `max_consecutive_rejections` trials were all rejected."""
    return 0 < state.spec.max_consecutive_rejections <= state.consecutive_rejections


def is_rejection_limit_exceeded(state: CampaignState) -> bool:
    """Return whether the one further trial that a new strategy gets was rejected too."""
    return 0 < state.spec.max_consecutive_rejections < state.consecutive_rejections


def is_at_checkpoint(state: CampaignState) -> bool:
    """Return whether the last trial completed a checkpoint interval, and the user has not resumed since."""
    interval, trial_count = state.spec.checkpoint_interval, len(state.trials)
    if state.stop or not interval or not trial_count or trial_count % interval:
        return False
    resume_times = (event["time"] for event in state.events if event["event"] == "resumed")
    return all(resumed_at < state.trials[-1].ended_at for resumed_at in resume_times)
