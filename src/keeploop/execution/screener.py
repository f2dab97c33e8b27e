"""Screens candidates in one slot's worktree, on this machine or on a cluster's."""

import random

from keeploop.errors import CommandFailedError, CommandTimeoutError, ReferenceMismatchError, WorkerUnavailableError
from keeploop.evaluation.checks.plausibility import flag_implausible_gain
from keeploop.evaluation.checks.sensitivity import (
    detect_metric_reaction,
    measure_worktree_sensitivity,
    require_worktree_sensitivity,
)
from keeploop.formatting import format_number, format_truncated_list
from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.measurement.workspace import Variant
from keeploop.measurement.worktree_workspace import WorktreeWorkspace
from keeploop.model.candidate import CandidateOutcome, CandidateUpdate
from keeploop.model.samples import Side
from keeploop.stats import screening
from keeploop.stats.comparison import ComparisonOutcome
from keeploop.stats.sampling import generate_seed

EXACT_TOLERANCE = 0.01  # another path or another machine moves some counts a little
_INCUMBENT = Variant(Side.INCUMBENT, {})


class Screener:
    """Runs only the metric: the checks run in the checkout, on the winners. `paths` are all that candidates change."""

    def __init__(self, workspace: WorktreeWorkspace, paths: list[str]) -> None:
        self.workspace = workspace
        self._paths = paths
        self._config = build_comparison_config(workspace.state)
        self._rng = random.Random()
        self._reference_values: list[float] = []  # the incumbent's, in this slot
        self._sensitivity_cache: dict[frozenset[str], bool] = {}

    def measure_incumbent(self, seed: int) -> float | CommandFailedError:
        """Return one value of the incumbent, or the failure."""
        try:
            value = self.workspace.measure_metric(_INCUMBENT, seed).value
        except CommandFailedError as error:
            return error
        self._reference_values = [value] if self._config.is_exact else [*self._reference_values, value]
        return value

    def clear_measurements(self) -> None:
        """Discard everything measured so far, because other slots interfered with it."""
        self._reference_values = []
        self._sensitivity_cache = {}

    def is_incumbent_stable(self) -> bool:
        """Return whether the incumbent still measures as it did, by the rule that detects broken files."""
        return detect_metric_reaction(self.workspace, _INCUMBENT, self._reference_values) is None

    def is_metric_sensitive(self, paths: list[str]) -> bool:
        """Return whether the metric reacts when `paths` are broken in this worktree."""
        key = frozenset(paths)
        if key not in self._sensitivity_cache:
            result = measure_worktree_sensitivity(self.workspace, paths, self._reference_values, include_guard=False)
            self._sensitivity_cache[key] = result.metric_reaction is not None
        return self._sensitivity_cache[key]

    def screen_candidate(self, variant: Variant) -> CandidateUpdate:
        """Compare `variant` with the incumbent in a few runs, and return its outcome."""
        self._require_valid_reference()
        for _ in range(2):  # the first crash may be due to another slot, or to the system
            try:
                return self._compare_with_incumbent(variant)
            except CommandTimeoutError as error:
                failure = CandidateUpdate(CandidateOutcome.TIMEOUT, str(error))
                break
            except CommandFailedError as error:
                failure = CandidateUpdate(CandidateOutcome.CRASH, str(error))
        self._require_incumbent_value(seed=0)  # a faulty slot must not fail every candidate in turn
        return failure

    def _compare_with_incumbent(self, variant: Variant) -> CandidateUpdate:
        def measure_side(side: Side, seed: int) -> float:
            if side is Side.CANDIDATE:
                return self.workspace.measure_metric(variant, seed).value
            return self._require_incumbent_value(seed)

        result = screening.screen_candidate(measure_side, self._config, self._reference_values[-1], self._rng)
        has_moved = result.outcome is ComparisonOutcome.BETTER or (self._config.is_exact and result.gain != 0)
        if not (has_moved or self.is_metric_sensitive(list(variant.files))):
            detail = f"In a worktree, the metric does not read {format_truncated_list(variant.files)}."
            return CandidateUpdate(CandidateOutcome.UNREAD, detail)
        return CandidateUpdate(
            CandidateOutcome(result.outcome), gain=result.gain, gain_pct=result.gain_pct, samples=result.samples
        )

    def _require_incumbent_value(self, seed: int) -> float:
        value = self.measure_incumbent(seed)
        if isinstance(value, CommandFailedError):
            raise WorkerUnavailableError(f"the code without the edit gave no value: {value}")
        return value

    def _require_valid_reference(self) -> None:
        """Raise unless the incumbent measures here as in the checkout, and the metric reads this worktree."""
        if not self._reference_values:
            self._require_incumbent_value(generate_seed(self._rng))
        slot_value, checkout_value = self._reference_values[-1], self._config.best_value
        if self._config.is_exact:
            is_mismatch = abs(slot_value - checkout_value) > EXACT_TOLERANCE * abs(checkout_value)
        else:
            is_mismatch = bool(flag_implausible_gain(checkout_value, slot_value))
        if is_mismatch:
            raise ReferenceMismatchError(
                f"The unchanged code measures {format_number(slot_value)} in a slot and "
                f"{format_number(checkout_value)} in the checkout, so the slot does other work: its data, dependencies "
                "or environment differ. The queue is as it was. Correct that (on Ray, with --setup), or measure "
                "candidates in the checkout with `campaign retry qN`."
            )
        if not self._sensitivity_cache.get(frozenset(self._paths)):
            require_worktree_sensitivity(self.workspace, self._paths, self._reference_values, include_guard=False)
            self._sensitivity_cache[frozenset(self._paths)] = True
