"""`--prune` and `--split`: new branches with some of the kept changes, each measured before it is created."""

from keeploop.ablation.components import Removal
from keeploop.ablation.evidence import ReceiptWriter
from keeploop.ablation.records import BranchRecord, ComparisonRecord, PrunedRecord, SplitRecord
from keeploop.ablation.study import AblationStudy
from keeploop.ablation.variants import MeasuredVariant, evaluate_variant
from keeploop.errors import MergeConflictError
from keeploop.formatting import create_slug, format_truncated_list
from keeploop.git.commits import create_edit_commit
from keeploop.model.edit import Edit, diff_entries


class BranchBuilder:
    """Creates branches from a completed `study`.

    Attributes:
        comparisons: The receipts of those measurements.
    """

    def __init__(self, study: AblationStudy, receipt_writer: ReceiptWriter) -> None:
        self.comparisons: list[ComparisonRecord] = []
        self._study = study
        self._receipt_writer = receipt_writer
        self._component_set = study.component_set
        self._campaign = study.bundle.campaign
        self._pruned_names: list[str] = []

    def create_pruned_branch(self, max_loss_pct: float | None) -> PrunedRecord:
        """Create a branch without the components whose joint loss is negligible, or at most `max_loss_pct`."""
        prunable = self._study.select_prunable_removals(max_loss_pct)
        names = [name for name in self._component_set.names if any(name in item.members for item in prunable)]
        removal = self._try_pruning(names, max_loss_pct) if names else None
        if not removal and len(prunable) > 1:
            # Two changes can each have no loss because they are redundant. If so, remove them one at a time.
            for next_removal in prunable:
                removed_names: list[str] = removal.members if removal else []
                removal = self._try_pruning([*removed_names, *next_removal.members], max_loss_pct) or removal
        self._pruned_names = removal.members if removal else []
        needed_names = [name for name in names if name not in self._pruned_names]
        branch = self._create_branch("pruned", removal) if removal else BranchRecord(branch=self._study.state.branch)
        return PrunedRecord(removed=self._pruned_names, needed=needed_names, **branch)

    def create_split_branches(self) -> list[SplitRecord]:
        """Create one branch for each independent group of the components that were not pruned."""
        records = []
        for members in self._group_dependent_components():
            name = "+".join(members)
            other_names = [other for other in self._component_set.names if other not in members]
            branch = BranchRecord(branch=None, problem="it does not apply without the other changes")
            removal = self._try_removal(other_names)
            if removal and removal.members == other_names:
                branch = self._create_branch(create_slug(name) or "part", removal)
            records.append(SplitRecord(name=name, **branch))
        return records

    def _group_dependent_components(self) -> list[list[str]]:
        """Return the connected groups of components that share a removal, in the order of the components."""
        names = self._component_set.names
        groups = [{name} for name in names if name not in self._pruned_names]
        for removal, _ in self._study.removals:
            if overlapping_groups := [group for group in groups if not group.isdisjoint(removal.members)]:
                groups = [group for group in groups if group not in overlapping_groups]
                groups.append(set().union(*overlapping_groups))
        ordered_groups = [[name for name in names if name in group] for group in groups]
        return sorted(ordered_groups, key=lambda group: names.index(group[0]))

    def _try_removal(self, names: list[str]) -> Removal | None:
        try:
            return self._component_set.remove_components(names)
        except MergeConflictError:
            return None

    def _try_pruning(self, names: list[str], max_loss_pct: float | None) -> Removal | None:
        """Return the removal of `names` if it applies, passes the checks and has a negligible loss."""
        removal = self._try_removal(names)
        if not removal:
            return None
        variant = MeasuredVariant(f"without {removal.name}", removal.files)
        reference = self._measure_against(variant, self._study.reference)
        if not variant.is_passing:
            return None
        loss = self._study.estimate_loss(variant, reference)
        return removal if self._study.is_loss_negligible(loss, max_loss_pct) else None

    def _measure_against(self, variant: MeasuredVariant, control: MeasuredVariant) -> MeasuredVariant:
        """Measure `variant`, and return a copy of `control` that is paired with it.

        Noisy runs are all new, so that no result rests on the samples that selected `variant`.
        """
        paired_control = MeasuredVariant(
            control.name,
            control.files,
            control.working_directory,
            control.inventory,
            runs=list(control.runs) if self._study.is_exact else [],
            check_failure=control.check_failure,
            guard_process=control.guard_process,
        )
        evaluate_variant(self._study.bundle, variant)
        if variant.is_passing:
            self._study.sample_if_noisy([variant, paired_control])
            paired_control.require_value()
        receipt = self._receipt_writer.create_receipt(variant)
        control_receipt = self._receipt_writer.create_receipt(paired_control) if paired_control.runs else None
        self.comparisons.append(ComparisonRecord(measured=receipt, against=control_receipt))
        return paired_control

    def _create_branch(self, suffix: str, removal: Removal) -> BranchRecord:
        """Measure what `removal` leaves against the baseline and, if it passes, create its branch."""
        variant = MeasuredVariant(suffix, removal.files)
        baseline = self._measure_against(variant, self._study.baseline)
        if not variant.is_passing:
            problem = variant.metric_failure or f"the guard fails: {variant.check_failure}"
            return BranchRecord(branch=None, problem=problem)
        gain, baseline_value = self._study.estimate_loss(baseline, variant), baseline.median_run.value
        gain_pct = interval_pct = None
        if baseline_value:
            gain_pct = 100 * gain.value / abs(baseline_value)
            if not self._study.is_exact:
                interval_pct = [100 * bound / abs(baseline_value) for bound in (gain.lower_bound, gain.upper_bound)]
        git, commit = self._campaign.git, self._commit_removal(removal)
        branch = git.find_unused_branch_name(f"{self._study.state.branch}-{suffix}")
        git.run_command("update-ref", "-m", "keeploop", f"refs/heads/{branch}", commit, "")
        return BranchRecord(
            branch=branch,
            baseline=baseline_value,
            metric=variant.median_run.value,
            gain_pct=gain_pct,
            interval_pct=interval_pct,
        )

    def _commit_removal(self, removal: Removal) -> str:
        """Return a commit without the members of `removal`: the other keeps replayed, or else a revert on top."""
        git, state = self._campaign.git, self._study.state
        branch_commits = set(git.run_command("rev-list", f"{state.origin.commit}..{state.incumbent.commit}").split())
        has_user_commits = branch_commits != {trial.commit for trial in state.kept_trials}
        if self._component_set.uses_patches or has_user_commits:
            # Patches have no commits to omit, and the user's own commits must stay.
            if not removal.files:
                return state.incumbent.commit
            best_entries = self._campaign.checkout.store.reader.read_tree_entries(
                self._study.bundle.tree, removal.files
            )
            rationale = self._component_set.format_rationale(removal)
            message = f"Remove {format_truncated_list(removal.members)}\n\n{rationale}\n"
            return self._commit_edit(state.incumbent.commit, diff_entries(best_entries, removal.files), message)
        commit = state.origin.commit
        for trial, edit in removal.replayed_trials:
            if edit:
                _, _, message = git.run_command("cat-file", "commit", trial.commit).partition("\n\n")
                commit = self._commit_edit(commit, edit, message + "\n")
        return commit

    def _commit_edit(self, parent: str, edit: Edit, message: str) -> str:
        campaign, message = self._campaign, self._study.bundle.redactor.redact_text(message)
        commit = create_edit_commit(campaign.checkout.store, parent, edit, message, campaign.directory)
        if commit.overlapped_paths:
            paths = format_truncated_list(commit.overlapped_paths)
            campaign.notices.append(f"A new commit includes work that was uncommitted, in {paths}.")
        return commit.commit_id
