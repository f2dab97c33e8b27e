"""The research brief, the cycle summary, the hypothesis tree and the outline of the Markdown report."""

from keeploop.formatting import format_number, format_percent, format_quantity
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial
from keeploop.reporting.blocks import Block, Bullets, Facts, Section, Table, Tree, TreeNode
from keeploop.reporting.console import append_file_changes, format_final_gain, format_holdout_gain, has_measured_gain
from keeploop.reporting.document import ReportOutline, build_notes_sections, render_document
from keeploop.reporting.trial_labels import format_outcome_label
from keeploop.workflows.research import paths
from keeploop.workflows.research.console import (
    format_cycle_counts,
    format_cycle_decision,
    format_hypothesis_result,
    format_measured_gain,
    format_result_name,
)
from keeploop.workflows.research.options import DIRECTION_NAMES
from keeploop.workflows.research.state import Cycle, Hypothesis, HypothesisResult, ResearchState

_SUCCESS_BY_RESULT: dict[HypothesisResult | None, bool] = {
    HypothesisResult.VALIDATED: True,
    HypothesisResult.REJECTED: False,
}


def render_brief(state: CampaignState, research: ResearchState) -> str:
    """Return the Markdown that a researcher with no other context needs for the current cycle."""
    cycle = research.current_cycle
    values = {"Baseline": format_number(research.baseline_value), "Best so far": format_number(research.best_value)}
    if state.spec.goal is not None:
        values["Goal"] = format_number(state.spec.goal)
    blocks: list[Block] = [
        Facts(_describe_setup(research) | values),
        "What specific, concrete changes to this file would improve the metric?",
    ]
    if cycle.plan:
        blocks.append(Section("Plan", [cycle.plan["summary"], Bullets(cycle.plan["questions"])]))
    if user_notes := [*state.hints, *(note for any_cycle in research.cycles for note in any_cycle.user_notes)]:
        blocks.append(Section("From the user", [Bullets(user_notes)]))

    excluded_nodes, untested_nodes = [], []
    for hypothesis in research.hypotheses:
        if hypothesis.cycle_number == cycle.number:
            continue
        if hypothesis.trials or hypothesis.is_dropped:
            excluded_nodes.append(_build_hypothesis_node(hypothesis))
        else:
            untested_nodes.append(_build_hypothesis_node(hypothesis))
    if excluded_nodes:
        blocks.append(Section("Prior experiments (do not suggest these again)", [Tree(excluded_nodes)]))
    if untested_nodes:
        blocks.append(Section("Never tested (these may be proposed again)", [Tree(untested_nodes)]))
    return render_document(f"Research brief, cycle {cycle.number}", blocks)


def render_cycle_summary(research: ResearchState, cycle: Cycle) -> str:
    """Return the Markdown summary of the decided `cycle`."""
    table = _build_hypothesis_table(cycle.hypotheses)
    blocks = [format_cycle_counts(cycle), table, *format_cycle_decision(research, cycle)]
    return render_document(f"Research Protocol -- Cycle {cycle.number} Results", blocks)


def build_hypothesis_tree(research: ResearchState) -> Tree:
    """Return the tree of cycles, their hypotheses and their trials."""
    nodes, previous_question = [], research.cycles[0].question
    for cycle in research.cycles:
        label = f"Cycle {cycle.number}"
        if cycle.question != previous_question:
            label += f": {cycle.question}"
        detail = f"because {cycle.decision_reason}" if cycle.decision_reason else ""
        children = [_build_hypothesis_node(hypothesis) for hypothesis in cycle.hypotheses]
        nodes.append(TreeNode(label, cycle.decision or research.phase.label, detail, children=children))
        previous_question = cycle.question
    return Tree(nodes)


def build_research_outline(state: CampaignState, research: ResearchState) -> ReportOutline:
    """Return the content of the Markdown report."""
    validated = sorted(research.select_hypotheses(HypothesisResult.VALIDATED), key=lambda hypothesis: -hypothesis.gain)
    rejected = research.select_hypotheses(HypothesisResult.REJECTED)
    sections = [
        Section("Validated hypotheses (by impact)", [_build_hypothesis_table(validated)]),
        Section("Rejected hypotheses", [_build_hypothesis_table(rejected)]),
    ]
    if undecided := [hypothesis for hypothesis in research.hypotheses if hypothesis.result not in _SUCCESS_BY_RESULT]:
        sections.append(Section("Not decided", [_build_hypothesis_table(undecided)]))
    return ReportOutline(
        title=f"Research Protocol -- {'Complete' if state.final_result else 'So far'}",
        facts=Facts(_describe_setup(research)),
        headline=[_build_results_section(state, research, len(validated), len(rejected))],
        sections=sections,
        closing_sections=[
            *build_notes_sections(state),
            Section("Cycles and trials", [build_hypothesis_tree(research)]),
            _build_artifacts_section(state, research),
        ],
    )


def _build_results_section(
    state: CampaignState, research: ResearchState, validated_count: int, rejected_count: int
) -> Section:
    gain = format_number(research.total_gain, signed=True, digits=4)
    gain_pct = format_percent(research.compute_baseline_pct(research.total_gain))
    facts = {
        "Result": format_result_name(state, research),
        "Branch": state.branch,
        "Outer cycles completed": str(len([cycle for cycle in research.cycles if cycle.decision])),
        "Total hypotheses tested": str(validated_count + rejected_count),
        "Validated": str(validated_count),
        "Rejected": str(rejected_count),
        "Protocol baseline": format_quantity(research.baseline_value, state.unit),
        "Final best score": format_quantity(research.best_value, state.unit),
        "Total improvement, as the trials saw it": f"{gain} ({gain_pct})",
    }
    final_gains = [format_final_gain(state)] if has_measured_gain(state) else []
    if state.final_result and state.final_result.holdout:
        final_gains.append(format_holdout_gain(state.final_result.holdout))
    return Section("Results", [*final_gains, Facts(facts)])


def _build_artifacts_section(state: CampaignState, research: ResearchState) -> Section:
    name = state.spec.name
    findings_count = len([event for event in state.events if event["event"] == "researched"])
    items = [
        f"Research: {paths.format_cycle_directory(name, cycle.number)}{paths.FINDINGS_FILE_NAME}"
        for cycle in research.cycles[:findings_count]
    ]
    items += [f"Protocol state: {paths.format_state_file_name(name)}", "Each trial's patch and logs: campaign show N"]
    return Section("Research artifacts", [Bullets(items)])


def _describe_setup(research: ResearchState) -> dict[str, str]:
    spec = research.spec
    assert spec.metric
    metric = f"{spec.metric.command} ({DIRECTION_NAMES[spec.direction]} is better)"
    return {"Question": research.current_cycle.question, "File": spec.targets[0], "Metric": metric}


def _build_hypothesis_table(hypotheses: list[Hypothesis]) -> Block:
    rows = [
        [
            hypothesis.label,
            hypothesis.cycle_number,
            format_hypothesis_result(hypothesis),
            hypothesis.expected_impact,
            format_measured_gain(hypothesis),
            format_number(hypothesis.best_value),
        ]
        for hypothesis in hypotheses
    ]
    return Table(["Hypothesis", "Cycle", "Result", "Predicted", "Measured", "Best"], rows) if rows else "None."


def _build_hypothesis_node(hypothesis: Hypothesis) -> TreeNode:
    details_by_label = {
        "Predicted": hypothesis.expected_impact,
        "Measured": format_measured_gain(hypothesis) if hypothesis.trials else "",
        "Rationale": hypothesis.rationale,
        "Ended": hypothesis.end_reason,
    }
    return TreeNode(
        label=hypothesis.label,
        status=format_hypothesis_result(hypothesis),
        detail="\n".join(f"{label}: {text.rstrip('.')}." for label, text in details_by_label.items() if text),
        is_success=_SUCCESS_BY_RESULT.get(hypothesis.result),
        children=[_build_trial_node(trial) for trial in hypothesis.trials],
    )


def _build_trial_node(trial: Trial) -> TreeNode:
    change = ""
    if trial.delta is not None:
        change = f"{format_number(trial.incumbent_value, digits=4)} to {format_number(trial.value, digits=4)}"
    label = f"Trial {trial.iteration}: {append_file_changes(trial.description, trial.edit)}"
    return TreeNode(label, format_outcome_label(trial), change, is_success=True if trial.is_kept else None)
