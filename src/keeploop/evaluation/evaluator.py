"""The interface through which the engine asks a workflow for measurements."""

from typing import NamedTuple, Protocol

from keeploop.evaluation.context import EvaluationContext
from keeploop.model.baseline import Baseline
from keeploop.model.gain import GainEstimate
from keeploop.model.json_types import WorkflowData
from keeploop.model.trial import Attempt, Verdict


class PendingJudgment:
    """The trial needs a judge's answer. The engine rolls the edit back, and asks again after `campaign tell`."""


class FinalMeasurement(NamedTuple):
    """The total gain, from runs that no verdict was based on."""

    gain: GainEstimate | None  # None: it cannot be measured yet, and `flags` says why
    flags: list[str]
    workflow_data: WorkflowData | None = None


class Evaluator(Protocol):
    """Turns runs into values and verdicts. The engine applies the checks, and changes the branch."""

    def measure_baseline(self, context: EvaluationContext) -> Baseline:
        """Measure the unedited code, and return the first group of `Baseline`'s fields."""

    def evaluate_candidate(self, context: EvaluationContext, attempt: Attempt) -> Verdict | PendingJudgment:
        """Compare the candidate with the incumbent. A keep must still pass the checks."""

    def measure_final_gain(self, context: EvaluationContext) -> FinalMeasurement:
        """Compare the best code (the candidate) with the baseline (the incumbent) on fresh runs."""
