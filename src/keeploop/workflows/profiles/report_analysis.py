"""The report's analysis sections: tokens, confidence, trajectory, and the cause of a stop."""

from typing import NamedTuple

from keeploop.model.samples import Side
from keeploop.model.state import CampaignState, StopReason
from keeploop.reporting.blocks import Block, Bullets, Code, Facts, Section, Table
from keeploop.workflows.profiles.analytics import (
    compute_cohens_d,
    fit_saturation_curve,
    render_text_chart,
    summarize_samples,
)
from keeploop.workflows.profiles.axes import Axis
from keeploop.workflows.profiles.codec import FinalData, TrialData, decode_options
from keeploop.workflows.profiles.console import NOT_AVAILABLE, format_token_count
from keeploop.workflows.profiles.state import get_axes, get_incumbent_readings, is_axis_noisy
from keeploop.workflows.profiles.summary import (
    build_trajectory_facts,
    compute_score_trajectory,
    compute_total_change,
    format_cost,
)
from keeploop.workflows.profiles.token_accounting import (
    count_iteration_tokens,
    count_tokens_by_phase,
    count_total_tokens,
    sum_recorded_counts,
)


class _ScoreSamples(NamedTuple):
    """Repeated scores of the baseline and of the best code, and a description of their source."""

    before: list[float]
    after: list[float]
    source: str


def build_analysis_sections(state: CampaignState) -> list[Section]:
    """Return the analysis sections. A plateau or the circuit breaker adds one that explains the stop."""
    sections = [_build_token_section(state), _build_confidence_section(state), _build_trajectory_section(state)]
    if state.stop_reason is StopReason.PLATEAU:
        sections.append(_build_convergence_section(state))
    if state.stop_reason is StopReason.CIRCUIT_BREAKER:
        details = [trial.detail for trial in state.trials if TrialData(trial).stop_reason is state.stop_reason]
        sections.append(Section("Circuit Breaker", details))
    return sections


def _build_token_section(state: CampaignState) -> Section:
    total_tokens, title = count_total_tokens(state), "Token Consumption Dashboard"
    if total_tokens is None:
        return Section(title, [f"Tokens and cost: {NOT_AVAILABLE}. The host left no record of them."])
    gain, counts = compute_total_change(state).gain, sum_recorded_counts(state)
    facts = {
        "Input": format_token_count(counts.input),
        "Output": format_token_count(counts.output),
        "Cache read": format_token_count(counts.cache_read),
        "Cache write": format_token_count(counts.cache_write),
        "Tokens per point": format_token_count(round(total_tokens / gain) if gain > 0 else None),
        "Cost": format_cost(state),
    }
    phase_rows = [
        [phase, format_token_count(count), f"{count / (total_tokens or 1):.0%}"]
        for phase, count in [("baseline", 0), *count_tokens_by_phase(state).items()]
    ]
    iteration_rows, cumulative_tokens = [], 0
    for trial in state.trials:
        phase_counts = count_iteration_tokens(state, trial.iteration).values()
        cumulative_tokens += sum(phase_counts)
        iteration_rows.append([trial.iteration, *map(format_token_count, [*phase_counts, cumulative_tokens])])
    blocks: list[Block] = [
        "Totals leave out cache reads. Commands use no tokens, so `evaluate` is the judge's.",
        Table(["Phase", "Tokens", "Share"], phase_rows),
        Facts(facts),
        Table(["#", "Improve", "Evaluate", "Cumulative"], iteration_rows),
    ]
    return Section(title, blocks)


def _build_confidence_section(state: CampaignState) -> Section:
    best_readings, rows = compute_total_change(state).best_readings, []
    for axis in get_axes(state):
        samples = _collect_score_samples(state, axis)
        cells = [f"{axis.score_readings(best_readings):.1f}", NOT_AVAILABLE, NOT_AVAILABLE]
        if summary := summarize_samples(samples.after):
            interval = f"{max(summary.lower_bound, 0):.1f} to {min(summary.upper_bound, 100):.1f}"  # within the scale
            cells = [f"{summary.mean:.1f}", interval, f"{summary.standard_deviation:.2f}"]
        effect_size = compute_cohens_d(samples.before, samples.after)
        effect_cell = NOT_AVAILABLE if effect_size is None else f"{effect_size:+.2f}"
        rows.append([axis.name, *cells, effect_cell, samples.source])
    header = ["Axis", "Mean", "95% interval", "Std dev", "Effect size (Cohen's d)", "From"]
    return Section("Score Confidence", [Table(header, rows)])


def _collect_score_samples(state: CampaignState, axis: Axis) -> _ScoreSamples:
    if axis.is_judged:
        mean_scores = []
        for trial in state.trials:
            if judgment := TrialData(trial).judgment:
                scores = [score for name, score in judgment.candidate.scores.items() if name in axis.dimensions]
                mean_scores.append(sum(scores) / len(scores))
        return _ScoreSamples([], mean_scores, f"the judges' own scores of {len(mean_scores)} candidates")
    if not is_axis_noisy(state, axis):
        return _ScoreSamples([], [], "repeats agree, so there is no spread")
    samples = FinalData(state.final_result).samples_by_axis.get(axis.name)
    if not samples:
        return _ScoreSamples([], [], "`finish` has not sampled it")
    before = [axis.compute_score(value) for value in samples[Side.INCUMBENT]]
    after = [axis.compute_score(value) for value in samples[Side.CANDIDATE]]
    return _ScoreSamples(before, after, f"{len(after)} fresh runs of each side")


def _build_trajectory_section(state: CampaignState) -> Section:
    scores, scoring = compute_score_trajectory(state), decode_options(state.spec).scoring
    curve = fit_saturation_curve(scores)
    transition_iteration = next(
        (trial.iteration for trial in state.trials if TrialData(trial).mean_type not in (None, scoring.initial_mean)),
        None,
    )
    transition = f"{scoring.late_mean} from iteration {transition_iteration}" if transition_iteration else "none"
    facts = build_trajectory_facts(scores) | {
        "Decay rate": f"{curve.rate:.2f} an iteration" if curve else NOT_AVAILABLE,
        "Phase transition": transition,
    }
    introduction = (
        f"The {scoring.initial_mean} mean after each iteration. A ceiling needs three gains that have begun to flatten."
    )
    chart = Code(render_text_chart(scores, curve.ceiling if curve else None, transition_iteration))
    return Section("Trajectory Analysis", [introduction, chart, Facts(facts)])


def _build_convergence_section(state: CampaignState) -> Section:
    rejected_trials = state.trials[-state.consecutive_rejections :]
    items = [
        f"Iteration {trial.iteration}, {trial.reason or trial.status}: {trial.description}" for trial in rejected_trials
    ]
    readings = get_incumbent_readings(state)
    weakest_axis = max(get_axes(state), key=lambda axis: axis.weight * (100 - axis.score_readings(readings)))
    introduction = (
        f"The last {len(rejected_trials)} iterations gained nothing. "
        f"The axis with the most weighted headroom is {weakest_axis.name}."
    )
    return Section("Convergence Analysis", [introduction, Bullets(items)])
