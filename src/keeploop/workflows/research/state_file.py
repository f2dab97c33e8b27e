"""Renders `<name>-protocol-state.yaml`, which is derived from the journal and never read back.

Free text is double-quoted, so that YAML 1.1 parsers also read `no` or `1:30` as a string.
"""

import io
from typing import TypedDict

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from keeploop.formatting import format_timestamp
from keeploop.model.state import CampaignState
from keeploop.workflows.research import paths
from keeploop.workflows.research.options import DIRECTION_NAMES
from keeploop.workflows.research.state import Cycle, Hypothesis, HypothesisResult, ResearchState

_MAX_LINE_WIDTH = 10_000  # no value is folded


class _HypothesisRecord(TypedDict):
    id: str
    description: str
    expected_impact: str
    result: str | None
    best_score: float | None
    delta: float | None
    kept_count: int
    note: str


class _CycleRecord(TypedDict):
    cycle: int
    research_dir: str
    hypotheses: list[_HypothesisRecord]
    convergence_decision: str | None


class _CumulativeRecord(TypedDict):
    baseline: float
    current_best: float
    total_improvement: float
    total_hypotheses_tested: int
    validated: int
    rejected: int


class _StateRecord(TypedDict):
    protocol_id: str
    question: str
    file: str
    metric: str
    direction: str
    started: str
    last_updated: str
    status: str
    phase: str
    outer_cycle: int
    max_outer_cycles: int
    cycles: list[_CycleRecord]
    cumulative: _CumulativeRecord


def render_state_file(state: CampaignState, research: ResearchState) -> str:
    """Return the YAML text of the state file."""
    spec = state.spec
    assert spec.metric
    record = _StateRecord(
        protocol_id=DoubleQuotedScalarString(spec.name),
        question=DoubleQuotedScalarString(research.current_cycle.question),
        file=DoubleQuotedScalarString(spec.targets[0]),
        metric=DoubleQuotedScalarString(spec.metric.command),
        direction=DIRECTION_NAMES[spec.direction],
        started=format_timestamp(state.started_at),
        last_updated=format_timestamp(research.updated_at),
        status=_encode_status(state),
        phase=research.phase.value,  # ruamel.yaml cannot represent an enum
        outer_cycle=research.current_cycle.number,
        max_outer_cycles=research.options.max_cycles,
        cycles=[_encode_cycle(spec.name, cycle) for cycle in research.cycles],
        cumulative=_encode_totals(research),
    )
    yaml, stream = YAML(), io.StringIO()
    yaml.width = _MAX_LINE_WIDTH
    yaml.dump(record, stream)
    return stream.getvalue()


def _encode_status(state: CampaignState) -> str:
    if state.is_aborted:
        return "aborted"
    if state.final_result:
        return "complete"
    return state.stop.reason.value if state.stop else "running"


def _encode_totals(research: ResearchState) -> _CumulativeRecord:
    validated_count = len(research.select_hypotheses(HypothesisResult.VALIDATED))
    rejected_count = len(research.select_hypotheses(HypothesisResult.REJECTED))
    return _CumulativeRecord(
        baseline=research.baseline_value,
        current_best=research.best_value,
        total_improvement=_round_difference(research.total_gain),
        total_hypotheses_tested=validated_count + rejected_count,
        validated=validated_count,
        rejected=rejected_count,
    )


def _encode_cycle(campaign_name: str, cycle: Cycle) -> _CycleRecord:
    return _CycleRecord(
        cycle=cycle.number,
        research_dir=paths.format_cycle_directory(campaign_name, cycle.number),
        hypotheses=[_encode_hypothesis(hypothesis) for hypothesis in cycle.approved_hypotheses],
        convergence_decision=cycle.decision.value if cycle.decision else None,
    )


def _encode_hypothesis(hypothesis: Hypothesis) -> _HypothesisRecord:
    return _HypothesisRecord(
        id=hypothesis.id,
        description=DoubleQuotedScalarString(hypothesis.description),
        expected_impact=DoubleQuotedScalarString(hypothesis.expected_impact),
        result=hypothesis.result.value if hypothesis.result else None,
        best_score=hypothesis.best_value,
        delta=_round_difference(hypothesis.gain) if hypothesis.trials else None,
        kept_count=len([trial for trial in hypothesis.trials if trial.is_kept]),
        note=DoubleQuotedScalarString(hypothesis.end_reason),
    )


def _round_difference(difference: float) -> float:
    """Round `difference` to 12 significant digits, which removes the floating-point error of a subtraction."""
    return float(f"{difference:.12g}")
