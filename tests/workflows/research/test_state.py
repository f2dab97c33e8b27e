"""The state machine, replayed from events in memory."""

import pytest

from keeploop.journal.codec import encode_baseline, encode_verdict
from keeploop.journal.replay import apply_event
from keeploop.model.baseline import Baseline
from keeploop.model.intent import HeadPosition
from keeploop.model.spec import CampaignSpec, CommandSpec, Direction, WorkflowName
from keeploop.model.state import BaseSnapshot, CampaignState, StopReason
from keeploop.model.trial import Attempt, LineCounts, SnapshotRef, TrialStatus, Verdict
from keeploop.workflows.research.policy import ResearchPolicy
from keeploop.workflows.research.state import Decision, HypothesisResult, ResearchPhase, ResearchState

BUDGET_MINUTES = 60


class InMemoryJournal:
    """Applies events to a campaign's state. Each method returns the resulting `ResearchState`."""

    def __init__(self, baseline_value=100.0, direction="minimize", goal=None, **options):
        spec = CampaignSpec(
            name="question",
            workflow=WorkflowName.RESEARCH,
            requested_branch="branch",
            targets=["file"],
            direction=Direction(direction),
            max_iterations=90,
            max_minutes=BUDGET_MINUTES,
            max_consecutive_rejections=3,
            metric=CommandSpec.create_locked("metric", "true"),
            goal=goal,
            workflow_options={"cycles": 3, "trials": 10, "hypotheses": 3, "unattended": True} | options,
        )
        origin, base = HeadPosition("main", "commit"), BaseSnapshot("tree", {}, [], frozenset(), frozenset(), [])
        self.state = CampaignState(spec, "id", 0, origin, "branch", base, prior_trials=[], format_version=2)
        self.append_event(**encode_baseline(Baseline(value=baseline_value, is_exact=True)))

    def append_event(self, event, **fields):
        apply_event(self.state, {"event": event, "time": len(self.state.events), **fields})
        return ResearchState(self.state)

    def propose_hypotheses(self, count):
        self.append_event("planned", plan={"summary": "s", "questions": ["q"]})
        self.append_event("researched")
        record = {"description": "d", "expected_impact": "e", "rationale": "r"}
        return self.append_event("proposed", hypotheses=[record] * count)

    def record_trial(self, status, value, is_simplification=False):
        attempt = Attempt(1, "an edit", {}, LineCounts(1, 1), False, SnapshotRef("ref", "commit"), 0, None)
        verdict = Verdict(
            TrialStatus(status),
            value=value,
            incumbent_value=self.state.incumbent.value,
            is_simplification=is_simplification,
        )
        event = encode_verdict(attempt, verdict, commit="commit", generation=0, run_count=1, duration_seconds=1)
        return self.append_event(**event, head="commit")

    def get_stop_reason(self, now=0):
        return ResearchPolicy().get_stop_reason(self.state, now)


def list_results(research):
    return [hypothesis.result for hypothesis in research.hypotheses]


def test_hypothesis_ends_after_three_consecutive_rejections():
    journal = InMemoryJournal()
    journal.propose_hypotheses(2)
    for status in ("discard", "crash", "keep", "timeout", "constraint_violation"):  # the keep resets the count
        assert journal.record_trial(status, 95).current_hypothesis.id == "H1"

    research = journal.record_trial("discard", 99)

    assert (research.current_hypothesis.id, research.current_hypothesis.consecutive_rejections) == ("H2", 0)
    assert list_results(research) == [HypothesisResult.VALIDATED, None]


def test_simplification_does_not_validate_hypothesis():
    journal = InMemoryJournal(trials=1)
    journal.propose_hypotheses(1)

    research = journal.record_trial("keep", 100, is_simplification=True)

    assert list_results(research) == [HypothesisResult.REJECTED]
    assert journal.get_stop_reason() is StopReason.CONVERGED


@pytest.mark.parametrize(
    ("baseline_value", "direction", "value", "is_large_gain"),
    [
        (100, "minimize", 79, True),
        (100, "minimize", 80, False),
        (1.1, "minimize", 0.88, False),
        (100, "maximize", 121, True),
        (-100, "maximize", -70, True),
        (0, "maximize", 5, False),
    ],
)
def test_large_gain_skips_rest_of_cycle_when_its_hypothesis_ends(baseline_value, direction, value, is_large_gain):
    journal = InMemoryJournal(baseline_value, direction)
    journal.propose_hypotheses(2)
    assert journal.record_trial("keep", value).current_hypothesis.id == "H1"

    research = journal.append_event("concluded", reason="done")

    expected = (HypothesisResult.SKIPPED, ResearchPhase.PLAN) if is_large_gain else (None, ResearchPhase.TESTING)
    assert (list_results(research)[1], research.phase) == expected


def test_large_gain_does_not_skip_hypotheses_of_later_cycle():
    journal = InMemoryJournal(trials=1)
    journal.propose_hypotheses(1)
    journal.record_trial("keep", 50)
    journal.propose_hypotheses(2)

    assert journal.record_trial("keep", 49).current_hypothesis.id == "H3"


@pytest.mark.parametrize(
    ("settings", "status", "expected_decision", "expected_stop_reason"),
    [
        ({}, "keep", Decision.CONTINUE, None),
        ({"goal": 10}, "keep", Decision.CONTINUE, None),
        ({"cycles": 1}, "keep", Decision.CONVERGE, StopReason.CONVERGED),
        ({"goal": 95}, "keep", Decision.CONVERGE, StopReason.GOAL_REACHED),
        ({}, "discard", Decision.CONVERGE, StopReason.CONVERGED),
        ({"goal": 10}, "discard", Decision.PIVOT, StopReason.PIVOTED),
    ],
)
def test_cycle_decision_follows_results_goal_and_limit(settings, status, expected_decision, expected_stop_reason):
    journal = InMemoryJournal(trials=1, **settings)
    journal.propose_hypotheses(1)

    assert journal.record_trial(status, 95).cycles[0].decision is expected_decision
    assert journal.get_stop_reason() is expected_stop_reason


def test_cycle_without_hypotheses_converges_without_approval():
    research = InMemoryJournal(goal=10, unattended=False).propose_hypotheses(0)
    assert research.current_cycle.decision is Decision.CONVERGE


def test_cycle_does_not_pivot_if_any_hypothesis_started():
    journal = InMemoryJournal(trials=1)
    journal.propose_hypotheses(2)
    journal.append_event("start_failed", reason="broken")

    assert journal.record_trial("discard", 101).current_cycle.decision is Decision.CONVERGE


def test_rewording_is_allowed_except_after_consecutive_pivots():
    journal, can_reword_values = InMemoryJournal(goal=10, trials=1, cycles=5), []
    for status in ("discard", "keep", "discard", "discard"):
        journal.propose_hypotheses(1)
        research = journal.record_trial(status, 95)
        if research.phase is ResearchPhase.DECIDED:
            can_reword_values.append(research.can_reword)
            journal.append_event("reworded", question="another question")

    assert can_reword_values == [True, True, False]


def test_rewording_is_not_allowed_after_last_cycle():
    journal = InMemoryJournal(goal=10, trials=1, cycles=1)
    journal.propose_hypotheses(1)

    assert not journal.record_trial("discard", 101).can_reword


def test_deadline_does_not_stop_campaign_that_awaits_approval():
    journal, after_deadline = InMemoryJournal(unattended=False), 60 * BUDGET_MINUTES + 1
    assert journal.get_stop_reason(after_deadline) is StopReason.TIME_EXHAUSTED

    journal.append_event("planned", plan={"summary": "s", "questions": ["q"]})

    assert journal.get_stop_reason(after_deadline) is None
