"""How the reports and `campaign watch` label a trial."""

from enum import StrEnum
from typing import NamedTuple

from keeploop.formatting import format_percent
from keeploop.model.state import CampaignState
from keeploop.model.trial import DiscardReason, Trial, TrialStatus
from keeploop.reporting.headline import format_points


class MarkerKind(StrEnum):
    """The shapes of a chart's markers. The values are CSS classes."""

    BASELINE = "baseline"
    KEPT = "kept"
    NEAR_MISS = "near"
    DISCARDED = "discarded"
    FAILED = "failed"
    OFF_SCALE = "beyond"


class _Outcome(NamedTuple):
    label: str
    explanation: str


_OUTCOMES: dict[DiscardReason | TrialStatus, _Outcome] = {
    TrialStatus.KEEP: _Outcome("Kept", "It beat the incumbent under the same conditions, so it was kept."),
    TrialStatus.DISCARD: _Outcome("Discard", "It was rolled back."),
    TrialStatus.CRASH: _Outcome("Crashed", "A command failed, so it was rolled back."),
    TrialStatus.TIMEOUT: _Outcome("Timed out", "A command ran past its time limit, so it was rolled back."),
    TrialStatus.CONSTRAINT_VIOLATION: _Outcome(
        "Not allowed", "It broke the rules on what may be edited, so it was not measured."
    ),
    DiscardReason.WORSE: _Outcome("Worse", "It measured worse than the incumbent, so it was rolled back."),
    DiscardReason.TIE: _Outcome(
        "No change", "It was not enough of a change from the incumbent to count, so it was rolled back."
    ),
    DiscardReason.INCONCLUSIVE: _Outcome(
        "Near miss", "Any gain was too small to tell from noise, so it was rolled back."
    ),
    DiscardReason.TOO_COMPLEX: _Outcome(
        "Too complex", "The gain was too small for so many changed lines, so it was rolled back."
    ),
    DiscardReason.GUARD_FAILED: _Outcome("Guard failed", "It broke the guard or a constraint, so it was rolled back."),
    DiscardReason.CLEAN_BUILD_FAILED: _Outcome(
        "Reverted", "It was kept, but it or a keep that it builds on fails in a clean workspace, so it was reverted."
    ),
}
_FAILURE_REASONS = (DiscardReason.GUARD_FAILED, DiscardReason.CLEAN_BUILD_FAILED)
_SIMPLIFICATION = _Outcome(
    "Simpler", "It removes code and was shown to be no worse, so it was kept. It does not count as a gain."
)
_NO_BETTER = _Outcome("No better", "It showed no sign of beating the incumbent, so it was rolled back.")


def classify_trial(trial: Trial) -> MarkerKind:
    """Return the marker of `trial`: KEPT, NEAR_MISS, DISCARDED or FAILED."""
    if trial.is_kept:
        return MarkerKind.KEPT
    if trial.reason is DiscardReason.INCONCLUSIVE:
        return MarkerKind.NEAR_MISS
    if trial.status is TrialStatus.DISCARD and trial.reason not in _FAILURE_REASONS:
        return MarkerKind.DISCARDED
    return MarkerKind.FAILED


def format_outcome_label(trial: Trial) -> str:
    """Return the outcome of `trial` in one or two words."""
    return _get_outcome(trial).label


def explain_outcome(trial: Trial) -> str:
    """Return a sentence on why `trial` was kept or rolled back."""
    return _get_outcome(trial).explanation


def format_effect(state: CampaignState, trial: Trial) -> str:
    """Return the change from the incumbent, in percent for a metric and in points for a score. Empty if unmeasured."""
    change = trial.delta if trial.total_effect is None else trial.total_effect
    if change is None:
        return ""
    if change == 0:
        return "0"
    return format_percent(trial.delta_pct) if state.spec.metric and trial.incumbent_value else format_points(change)


def _get_outcome(trial: Trial) -> _Outcome:
    if trial.is_kept:
        return _SIMPLIFICATION if trial.is_simplification else _OUTCOMES[TrialStatus.KEEP]
    # Sampling stops as soon as a gain is unlikely, which is often before a loss is significant.
    if trial.reason is DiscardReason.WORSE and trial.interval_pct and trial.interval_pct[1] > 0:
        return _NO_BETTER
    return _OUTCOMES[trial.reason or trial.status]
