"""The measurements of an ablation: first that a worktree's numbers are valid, then the loss from each removal."""

from functools import partial
from typing import NamedTuple

from keeploop.ablation import parallel
from keeploop.ablation.bundle import SourceBundle
from keeploop.ablation.components import REFERENCE_NAME, ComponentSet, Removal
from keeploop.ablation.errors import NoComponentsError
from keeploop.ablation.options import AblationOptions
from keeploop.ablation.tolerance import compute_tolerance
from keeploop.ablation.variants import (
    MeasuredVariant,
    choose_round_count,
    evaluate_removal,
    evaluate_variant,
    get_initial_run_count,
    get_warm_up_count,
    sample_rounds,
)
from keeploop.errors import InsensitiveCommandError, MergeConflictError, ReferenceMismatchError
from keeploop.evaluation.checks.sensitivity import FAULT_VARIANT_NAME, SensitivityResult, require_worktree_sensitivity
from keeploop.formatting import format_number, format_quantity, format_truncated_list
from keeploop.model.edit import get_entries_before
from keeploop.model.gain import GainEstimate
from keeploop.stats.losses import LossEstimate, estimate_loss

# Noise hides small losses. A loss is negligible if its interval includes zero and excludes this share of the gain.
MAX_UNDETECTED_GAIN_SHARE = 0.2


class MeasuredRemoval(NamedTuple):
    """A removal, and the measurements of the source that remains."""

    removal: Removal
    variant: MeasuredVariant


class AblationStudy:
    """Measures the best source without each of `component_set`. `final_gain` is what `finish` measured.

    Attributes:
        reference: The best source.
        baseline: The best source without any kept change.
        removals: The measured removals, in the order of the components.
        skip_reasons: Why a component has no result, by name.
        sensitivity: How the commands reacted when the files of all components were broken.
        is_exact: Whether the metric repeated exactly, in the campaign and on every variant.
    """

    def __init__(
        self, bundle: SourceBundle, component_set: ComponentSet, final_gain: GainEstimate, options: AblationOptions
    ) -> None:
        self.bundle = bundle
        self.component_set = component_set
        self.final_gain = final_gain
        self.state = bundle.campaign.state
        self.spec = bundle.campaign.spec
        self.tolerance = compute_tolerance(self.state, final_gain, options.tolerance_pct)
        self.is_exact = self.state.is_exact
        self.reference = MeasuredVariant(REFERENCE_NAME, {})
        self.baseline = MeasuredVariant("baseline", get_entries_before(self.state.incumbent.gains))
        self.removals: list[MeasuredRemoval] = []
        self.skip_reasons: dict[str, str] = {}
        self.sensitivity = SensitivityResult()
        self._slots = bundle.slots
        self._round_count = choose_round_count(self.state, options.round_count)

    @property
    def variants(self) -> list[MeasuredVariant]:
        """The variant of each measured removal."""
        return [variant for _, variant in self.removals]

    @property
    def total_gain(self) -> LossEstimate:
        """The loss from removing every kept change."""
        return self.estimate_loss(self.baseline)

    def estimate_run_count(self, comparison_count: int) -> int:
        """Return about how often the metric will run, including `comparison_count` later comparisons of a pair."""
        removal_count = len(self.component_set.names)
        initial_runs = get_initial_run_count(self.state)
        paired_runs = 0 if self.is_exact else self._round_count + get_warm_up_count(self.state)
        variant_runs = (initial_runs + paired_runs) * (removal_count + 2)  # with the reference and the baseline
        extra_reference_runs = self._get_reference_run_count() - initial_runs
        sensitivity_runs = removal_count + 1  # on each removal's files, and on all together
        comparison_runs = comparison_count * (initial_runs + 2 * paired_runs)
        return variant_runs + extra_reference_runs + sensitivity_runs + comparison_runs

    def measure_components(self) -> None:
        """Measure the reference, the baseline and each removal."""
        removals = self._build_removals()
        self._measure_reference()
        paths = sorted({path for removal in removals for path in removal.files} or self.state.incumbent.gains)
        with self.bundle.open_workspace(FAULT_VARIANT_NAME) as fault_workspace:
            has_guard = self.spec.guard is not None
            self.sensitivity = require_worktree_sensitivity(fault_workspace, paths, self.reference.values, has_guard)
        evaluate_variant(self.bundle, self.baseline)
        self.baseline.require_value()
        self._slots = parallel.select_usable_slots(self.bundle, paths)
        self.removals = self._measure_removals(removals)
        if not self.component_set.uses_patches:
            self._add_dependency_groups()

        all_variants = [self.reference, self.baseline, *self.variants]
        self.is_exact = self.is_exact and all(variant.is_constant for variant in all_variants)
        self.sample_if_noisy(all_variants)
        self.reference.require_value()
        self.baseline.require_value()
        self._require_reference_within_tolerance()
        self._require_full_gain()
        self._drop_insensitive_removals()

    def sample_if_noisy(self, variants: list[MeasuredVariant]) -> None:
        """Make the evaluated `variants` comparable: unless their values are exact, replace them with paired runs."""
        if self.is_exact and all(variant.is_constant for variant in variants):
            return
        if len(self._slots) > 1:
            parallel.sample_rounds_concurrently(self.bundle, self._slots, variants, self._round_count)
        else:
            sample_rounds(self.bundle, self._slots[0], self.bundle.report_progress, variants, self._round_count)

    def estimate_loss(self, variant: MeasuredVariant, full_variant: MeasuredVariant | None = None) -> LossEstimate:
        """Return how much worse `variant` is than `full_variant`, by default the reference."""
        return estimate_loss(self.spec.sign, (full_variant or self.reference).values, variant.values)

    def is_loss_negligible(self, loss: LossEstimate, max_loss_pct: float | None = None) -> bool:
        """Return whether `loss` is at most `max_loss_pct` of the total gain, or by default is shown to be near zero."""
        gain = max(self.total_gain.value, 0)
        if max_loss_pct is not None:
            return loss.upper_bound <= gain * max_loss_pct / 100
        return loss.lower_bound <= 0 and loss.upper_bound <= gain * MAX_UNDETECTED_GAIN_SHARE

    def select_prunable_removals(self, max_loss_pct: float | None = None) -> list[Removal]:
        """Return the removals with a negligible loss, least first.

        A simplification was kept for the code that it removes, so it is never prunable.
        """

        def is_prunable(measured: MeasuredRemoval) -> bool:
            removal, variant = measured
            if not variant.is_passing or any(
                trial.is_simplification for trial in self.component_set.list_trials(removal)
            ):
                return False
            return self.is_loss_negligible(self.estimate_loss(variant), max_loss_pct)

        prunable = sorted(filter(is_prunable, self.removals), key=lambda item: self.estimate_loss(item.variant).value)
        return [removal for removal, _ in prunable]

    def list_inconclusive_names(self) -> list[str]:
        """Return the variants whose interval includes both zero and a large share of the gain."""
        losses = {variant.name: self.estimate_loss(variant) for variant in self.variants if variant.is_passing}
        return [name for name, loss in losses.items() if loss.lower_bound <= 0 and not self.is_loss_negligible(loss)]

    def _build_removals(self) -> list[Removal]:
        """Return the distinct removals of single components, and record the components that cannot be removed."""
        removals_by_name: dict[str, Removal] = {}
        for name in self.component_set.names:
            try:
                removal = self.component_set.remove_components([name])
                removals_by_name.setdefault(removal.name, removal)
            except MergeConflictError:
                self.skip_reasons[name] = "a later change that the campaign did not make overlaps it"
        return list(removals_by_name.values())

    def _get_reference_run_count(self) -> int:
        return 2 if self.is_exact else 3

    def _measure_reference(self) -> None:
        reference = self.reference
        evaluate_variant(self.bundle, reference, self._get_reference_run_count())
        reference.require_value()
        if reference.check_failure:
            output = reference.guard_process.read_output_tail(400) if reference.guard_process else ""
            raise ReferenceMismatchError(
                f"In a worktree, a check fails on the best source: {reference.check_failure}\n{output}"
            )
        # A noisy reference is checked on all its samples later, unless they would clearly be wasted.
        if self.is_exact or not any(map(self._is_within_tolerance, reference.values)):
            self._require_reference_within_tolerance()

    def _is_within_tolerance(self, value: float) -> bool:
        return abs(value - self.final_gain.after) <= self.tolerance.amount

    def _require_reference_within_tolerance(self) -> None:
        value, unit = self.reference.median_run.value, self.state.unit
        if not self._is_within_tolerance(value):
            raise ReferenceMismatchError(
                f"The reference measures {format_quantity(value, unit)} in a worktree, but the campaign's best was "
                f"{format_quantity(self.final_gain.after, unit)}: outside the tolerance of "
                f"{format_quantity(self.tolerance.amount, unit)}. Data, dependencies or the machine's load have "
                "changed. Restore them, or accept the difference with --tolerance PCT."
            )

    def _require_full_gain(self) -> None:
        """Require the baseline to lose the whole gain. Broken files show only that a command reads some of them."""
        final_gain, baseline_value = self.final_gain, self.baseline.median_run.value
        if self.is_exact:
            drift_factor = self.reference.median_run.value / final_gain.after if final_gain.after else 1
            remaining_gain = self.spec.sign * (baseline_value - final_gain.before * drift_factor)
            is_gain_missing = remaining_gain > self.tolerance.amount + 1e-12 * abs(final_gain.before)
        else:
            min_gain_pct = final_gain.interval_pct[0] if final_gain.interval_pct else 0
            min_gain = abs(baseline_value) * min_gain_pct / 100
            is_gain_missing = min_gain_pct > 0 and self.total_gain.upper_bound < min_gain / 2
        if is_gain_missing:
            raise InsensitiveCommandError(
                f"With every kept change removed, a worktree measures {format_number(baseline_value)}, but the "
                f"campaign's baseline was {format_number(final_gain.before)}. So the metric reads some of "
                f"{format_truncated_list(self.state.incumbent.gains)} from elsewhere, such as the checkout or an old "
                "build. Start a campaign whose commands use relative paths, with --build if needed."
            )

    def _measure_removals(self, removals: list[Removal]) -> list[MeasuredRemoval]:
        results = [MeasuredRemoval(removal, MeasuredVariant(removal.name, removal.files)) for removal in removals]
        evaluate = partial(evaluate_removal, self.bundle, reference_values=self.reference.values)
        jobs = [partial(evaluate, variant=variant) for _, variant in results]
        parallel.run_jobs(self.bundle, self._slots, jobs)
        if len(self._slots) == 1 or len(results) == 1:
            return results
        # Concurrent runs may cause a failure, so it counts only if it repeats in isolation.
        return [result if result.variant.is_passing else self._measure_removal(result.removal) for result in results]

    def _measure_removal(self, removal: Removal) -> MeasuredRemoval:
        return self._measure_removals([removal])[0]

    def _add_dependency_groups(self) -> None:
        """After each failing removal, insert the one that also removes its dependents, unless it is measured."""
        for failing in [measured for measured in self.removals if not measured.variant.is_passing]:
            group = self._find_dependency_group(failing.removal)
            if group and all(group.members != removal.members for removal, _ in self.removals):
                self.removals.insert(self.removals.index(failing) + 1, self._measure_removal(group))

    def _find_dependency_group(self, failing_removal: Removal) -> Removal | None:
        """Extend `failing_removal` with the later changes that need it without touching its lines, by running them.

        Without all later changes, the source is one that the campaign once kept. Each is restored if that still passes.
        """
        names, failing_names = self.component_set.names, failing_removal.members
        later_names = [name for name in names[names.index(failing_names[0]) :] if name not in failing_names]

        def try_removal(members: list[str]) -> Removal | None:
            try:
                removal = self.component_set.remove_components(members)
            except MergeConflictError:
                return None
            if removal.members == failing_names:
                return None
            variant = MeasuredVariant("search", removal.files)
            evaluate_variant(self.bundle, variant, run_count=1)
            return removal if variant.is_passing else None

        group = try_removal(failing_names + later_names)
        if not group:
            return None
        for name in later_names:
            group = try_removal([member for member in group.members if member != name]) or group
        return group

    def _drop_insensitive_removals(self) -> None:
        """Drop each removal with no loss whose files the metric may not read in the worktree."""
        for measured in list(self.removals):
            variant = measured.variant
            if not (variant.is_passing and variant.sensitivity) or variant.sensitivity.metric_reaction:
                continue
            loss = self.estimate_loss(variant)
            is_covered_by_full_gain = self.is_exact and variant.files.keys() <= self.state.incumbent.gains.keys()
            if loss.lower_bound <= 0 <= loss.upper_bound and not is_covered_by_full_gain:
                self.removals.remove(measured)
                paths = format_truncated_list(variant.files)
                self.skip_reasons[variant.name] = f"the metric does not react when {paths} is broken"
        if not self.removals:
            reasons = "; ".join(f"{name}: {reason}" for name, reason in self.skip_reasons.items())
            raise NoComponentsError(f"No component could be measured ({reasons}). Name others with --components FILE.")
