"""The text output of a research campaign, except its next step."""

import os
import shlex
from pathlib import Path

from keeploop.checkout.checkout import Checkout
from keeploop.formatting import format_number, format_percent, format_quantity, truncate_text
from keeploop.model.state import CampaignState, StopReason
from keeploop.reporting import console
from keeploop.workflows.research import paths
from keeploop.workflows.research.options import DIRECTION_NAMES
from keeploop.workflows.research.state import (
    Cycle,
    DecisionReason,
    Hypothesis,
    HypothesisResult,
    ResearchPhase,
    ResearchState,
    is_improvement,
)

MAX_RECENT_ITEMS = 5  # the hypotheses or trials that `status` lists; the brief has all of them
MAX_RECENT_NOTES = 3


def format_path_argument(path: Path) -> str:
    """Return `path` relative to the working directory, quoted for a shell."""
    return shlex.quote(os.path.relpath(path))


def format_hypothesis_result(hypothesis: Hypothesis) -> str:
    """Return the result of `hypothesis`, or "undecided"."""
    return hypothesis.result or "undecided"


def format_measured_gain(hypothesis: Hypothesis) -> str:
    """Return what the trials of `hypothesis` measured, such as "gain +10 (+10.0%)"."""
    if hypothesis.result is not HypothesisResult.VALIDATED:
        return "no gain" if hypothesis.trials else "not measured"
    # The deltas that the trials printed. `hypothesis.gain` is on the baseline's scale, which differs after drift.
    observed_gain = abs(sum(trial.delta or 0 for trial in hypothesis.trials if is_improvement(trial)))
    return f"gain {format_number(observed_gain, signed=True, digits=4)} ({format_percent(hypothesis.gain_pct)})"


def format_hypothesis_outcome(hypothesis: Hypothesis) -> str:
    """Return one line with the result of `hypothesis`, and its measurements or the reason that it has none."""
    heading = f"{truncate_text(hypothesis.label, 120)} --> {format_hypothesis_result(hypothesis).upper()}"
    if not hypothesis.trials:
        return f"{heading} ({truncate_text(hypothesis.end_reason, 240)})" if hypothesis.end_reason else heading
    best_value, prediction = format_number(hypothesis.best_value), truncate_text(hypothesis.expected_impact, 120)
    return f"{heading} (best {best_value}, {format_measured_gain(hypothesis)}; predicted: {prediction})"


def format_cycle_counts(cycle: Cycle) -> str:
    """Return how many hypotheses of `cycle` were tested, validated and rejected."""
    results = [hypothesis.result for hypothesis in cycle.hypotheses]
    validated_count = results.count(HypothesisResult.VALIDATED)
    rejected_count = results.count(HypothesisResult.REJECTED)
    return (
        f"Cycle {cycle.number} results: {validated_count + rejected_count} tested, {validated_count} validated, "
        f"{rejected_count} rejected."
    )


def format_cycle_decision(research: ResearchState, cycle: Cycle) -> list[str]:
    """Return the cumulative gain at the end of `cycle`, and its decision."""
    gain = format_number(cycle.total_gain, signed=True, digits=4)
    gain_pct = format_percent(research.compute_baseline_pct(cycle.total_gain))
    return [
        f"Cumulative improvement: {gain} ({gain_pct} from the baseline).",
        f"Decision: {cycle.decision}, because {cycle.decision_reason}.",
    ]


def format_hypothesis_end(research: ResearchState, hypothesis: Hypothesis) -> list[str]:
    """Return the outcome of the ended `hypothesis`, or the summary of its cycle if that has ended too."""
    cycle, lines = research.cycles[hypothesis.cycle_number - 1], []
    if cycle.large_gain_hypothesis is hypothesis:
        gain_pct = format_percent(research.compute_baseline_pct(hypothesis.gain))
        lines.append(f"{hypothesis.id} gained {gain_pct} of the baseline, so the rest of this cycle is skipped.")
    if cycle.decision:
        return [*lines, *_format_cycle_summary(research, cycle)]
    return [*lines, format_hypothesis_outcome(hypothesis)]


def format_transition(before: ResearchState, after: ResearchState) -> list[str]:
    """Return the hypothesis or cycle that a step other than a trial has ended, given the states around that step."""
    if before.phase is ResearchPhase.TESTING:
        ended_id = before.current_hypothesis.id
        ended_hypothesis = next(hypothesis for hypothesis in after.hypotheses if hypothesis.id == ended_id)
        return format_hypothesis_end(after, ended_hypothesis)
    cycle = after.cycles[before.current_cycle.number - 1]
    return _format_cycle_summary(after, cycle) if cycle.decision and not before.current_cycle.decision else []


def format_result_name(state: CampaignState, research: ResearchState) -> str:
    """Return why the campaign stopped. The last allowed cycle decides CONVERGE even if it still gained."""
    are_cycles_exhausted = research.current_cycle.decision_reason is DecisionReason.CYCLES_EXHAUSTED
    if state.stop_reason is StopReason.CONVERGED and are_cycles_exhausted:
        return "OUT OF CYCLES"
    return console.format_result_name(state)


def format_status(checkout: Checkout, research: ResearchState) -> list[str]:
    """Return all that an agent without context needs for the current phase."""
    state, spec, cycle = checkout.state, research.spec, research.current_cycle
    assert spec.metric
    goal = "" if spec.goal is None else f", goal {format_number(spec.goal)}"
    budget = "" if research.phase is ResearchPhase.DECIDED else f" {console.format_remaining_budget(state)}"
    user_notes = [*state.hints, *cycle.user_notes][-MAX_RECENT_NOTES:]
    lines = [
        f"{spec.name} on {state.branch}: {truncate_text(cycle.question, 240)}",
        f"Cycle {cycle.number} of {research.options.max_cycles}. "
        f"Metric ({DIRECTION_NAMES[spec.direction]} is better): {truncate_text(spec.metric.command, 120)}",
        f"Baseline {format_quantity(research.baseline_value, state.unit)}{goal}.{budget}",
        f"Edit only {spec.targets[0]}, and only for the hypothesis under test. {console.NO_GIT_NOTICE}",
        *(f"The user says: {truncate_text(note, 200)}" for note in user_notes),
    ]
    ended_hypotheses = [hypothesis for hypothesis in research.hypotheses if hypothesis.has_ended]
    lines += [
        f"{truncate_text(hypothesis.label, 80)} --> {hypothesis.result}, {format_measured_gain(hypothesis)}"
        for hypothesis in ended_hypotheses[-MAX_RECENT_ITEMS:]
    ]
    if research.phase is ResearchPhase.TESTING:
        lines += _format_hypothesis_status(state, research.current_hypothesis)
    elif research.phase is not ResearchPhase.DECIDED and (ended_hypotheses or cycle.plan):
        brief_path = paths.get_cycle_directory(checkout, cycle.number) / paths.BRIEF_FILE_NAME
        lines.append(f"The plan, and all that was tried: {format_path_argument(brief_path)}")
    return lines


def format_finish(state: CampaignState, research: ResearchState) -> list[str]:
    """Return the final result, and the tested hypotheses by descending gain."""
    heading, *lines = console.format_finish(state)
    tested_hypotheses = research.select_hypotheses(HypothesisResult.VALIDATED, HypothesisResult.REJECTED)
    lines += map(format_hypothesis_outcome, sorted(tested_hypotheses, key=lambda hypothesis: -hypothesis.gain))
    if research.current_cycle.decision_reason is DecisionReason.CYCLES_EXHAUSTED:
        lines.append("The last cycle still gained, so another `campaign research` from this branch may find more.")
    return [heading.replace(console.format_result_name(state), format_result_name(state, research), 1), *lines]


def _format_cycle_summary(research: ResearchState, cycle: Cycle) -> list[str]:
    outcomes = map(format_hypothesis_outcome, cycle.hypotheses)
    return [format_cycle_counts(cycle), *outcomes, *format_cycle_decision(research, cycle)]


def _format_hypothesis_status(state: CampaignState, hypothesis: Hypothesis) -> list[str]:
    heading = [f"Testing {hypothesis.label}"] if hypothesis.trials else []  # before a trial, the next step names it
    return [
        *heading,
        f"Expected of {hypothesis.id}: {hypothesis.expected_impact}",
        f"Why: {truncate_text(hypothesis.rationale, 200)}",
        *(console.format_trial(state, trial)[0] for trial in hypothesis.trials[-MAX_RECENT_ITEMS:]),
    ]
