"""Turns the readings of both sides, and any judges' answers, into a verdict. It runs no command."""

from collections.abc import Sequence
from dataclasses import replace

from keeploop.evaluation.evaluator import PendingJudgment
from keeploop.formatting import format_truncated_list, truncate_text
from keeploop.model.events.judging import PacketJudgedEvent
from keeploop.model.state import CampaignState
from keeploop.model.trial import Attempt, DiscardReason, TrialStatus, Verdict
from keeploop.workflows.profiles.axes import compute_composite
from keeploop.workflows.profiles.codec import attach_judgment, encode_trial_data
from keeploop.workflows.profiles.judge import UNANIMOUS_JUDGE_COUNT, compute_judged_readings
from keeploop.workflows.profiles.model import ReadingPair, TrialMeasurement
from keeploop.workflows.profiles.state import (
    ROUNDING_TOLERANCE,
    compute_total_score,
    compute_volatility,
    get_axes,
    select_mean_type,
)

MAX_UNFLAGGED_REMOVED_LINES = 50


def build_scored_discard(state: CampaignState, measurement: TrialMeasurement) -> Verdict:
    """Return a discard without a reason, with both sides of `measurement` scored by the same mean."""
    axes, mean_type, (incumbent, candidate) = get_axes(state), select_mean_type(state), measurement.readings
    return Verdict(
        TrialStatus.DISCARD,
        value=compute_composite(axes, candidate, mean_type),
        incumbent_value=compute_composite(axes, incumbent, mean_type),
        flags=list(measurement.flags),
        total_effect=compute_total_score(state, candidate) - compute_total_score(state, incumbent),
        workflow_data=encode_trial_data(measurement, mean_type, compute_volatility(state)),
    )


def decide_verdict(state: CampaignState, attempt: Attempt, measurement: TrialMeasurement) -> Verdict:
    """Keep `attempt` if `measurement` shows a higher composite, or with `--simplify` a proven equal one."""
    verdict = build_scored_discard(state, measurement)
    gain = verdict.delta or 0.0
    if gain > ROUNDING_TOLERANCE:
        return replace(verdict, status=TrialStatus.KEEP, flags=verdict.flags + _flag_removed_code(attempt))
    if gain < -ROUNDING_TOLERANCE:
        return replace(verdict, reason=DiscardReason.WORSE)
    if attempt.simplify and not measurement.unproven_axes:
        return replace(verdict, status=TrialStatus.KEEP, is_simplification=True)
    appears_better = any(measurement.unproven_axes.values())
    return replace(verdict, reason=DiscardReason.INCONCLUSIVE if appears_better else DiscardReason.TIE)


def decide_judged_verdict(
    state: CampaignState, attempt: Attempt, measurement: TrialMeasurement, answers: Sequence[PacketJudgedEvent]
) -> Verdict | PendingJudgment:
    """Decide `attempt` from `measurement` and the judges' `answers`, or return that it needs another judge.

    One judge is enough beside a measured gain. A gain that no command measured could be one judge's noise, so
    UNANIMOUS_JUDGE_COUNT judges must all see it.
    """
    incumbent, candidate = measurement.readings

    def decide_with_answers(selected_answers: Sequence[PacketJudgedEvent]) -> Verdict:
        judged_candidate = candidate | compute_judged_readings(state, incumbent, selected_answers)
        return decide_verdict(state, attempt, measurement._replace(readings=ReadingPair(incumbent, judged_candidate)))

    verdict = attach_judgment(decide_with_answers(answers), answers[-1])
    is_kept_without_judges = decide_with_answers([]).is_kept
    if is_kept_without_judges or not decide_with_answers(answers[:1]).is_kept:
        return verdict
    if not decide_with_answers(answers[-1:]).is_kept:
        detail = f"No command measured a gain, and judge {len(answers)} saw none."
        return replace(verdict, status=TrialStatus.DISCARD, reason=DiscardReason.INCONCLUSIVE, detail=detail)
    if len(answers) < UNANIMOUS_JUDGE_COUNT:
        return PendingJudgment()
    flag = f"No command measured a gain; {UNANIMOUS_JUDGE_COUNT} judges all preferred it."
    return replace(verdict, flags=[*verdict.flags, flag])


def _flag_removed_code(attempt: Attempt) -> list[str]:
    if deleted_paths := [path for path, change in attempt.edit.items() if change.after is None]:
        return [f"Deletes {truncate_text(format_truncated_list(deleted_paths), 100)}: check that nothing uses it."]
    net_removed_count = attempt.line_counts.removed - attempt.line_counts.added
    if net_removed_count > MAX_UNFLAGGED_REMOVED_LINES:
        return [f"Removes {net_removed_count} lines: check that nothing uses them."]
    return []
