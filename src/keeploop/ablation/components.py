"""What can be removed from the best source, and the source that remains."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from keeploop.ablation.errors import InvalidComponentError, NoComponentsError
from keeploop.ablation.snapshot import resolve_paths
from keeploop.engine.campaign import Campaign
from keeploop.errors import GitCommandError, MergeConflictError, PathNotFoundError
from keeploop.formatting import format_truncated_list
from keeploop.git.encoding import parse_raw_diff
from keeploop.git.index import open_temporary_index
from keeploop.git.merge import merge_edits, merge_entries
from keeploop.model.edit import Edit, FileEntries, diff_entries, get_entries_after, get_entries_before
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import PathCategory
from keeploop.model.trial import Trial
from keeploop.system.schemas import load_validated_file

REFERENCE_NAME = "reference"  # of the best source, so no component may have it


class _ComponentRecord(TypedDict):
    name: str
    rationale: NotRequired[str]
    patch: NotRequired[str]
    paths: NotRequired[str | list[str]]
    trials: NotRequired[list[int]]


class _ComponentsFile(TypedDict):
    components: list[_ComponentRecord]


@dataclass
class Component:
    """A group of kept trials, or a patch that removes part of the best source."""

    rationale: str
    trials: list[Trial] = field(default_factory=list)
    patch: Edit = field(default_factory=dict)  # from the best source to the source without it


class Removal(NamedTuple):
    """The best source without some components."""

    members: list[str]  # the requested components, and those that depend on them
    files: FileEntries  # where the source then differs from the best
    replayed_trials: list[tuple[Trial, Edit]]  # the remaining trials, as they apply without the members

    @property
    def name(self) -> str:
        """The members, joined with plus signs."""
        return "+".join(self.members)


class ComponentSet:
    """The components of the best source `tree`: those in `components_path`, or by default the kept trials.

    Attributes:
        uses_patches: Whether all components are patches. Otherwise all are groups of trials.
        components: By name, in the order of the trials or the file.
    """

    def __init__(self, campaign: Campaign, tree: str, components_path: Path | None) -> None:
        self._campaign = campaign
        self._store = campaign.checkout.store
        self._tree = tree
        records = _load_component_records(components_path) if components_path else []
        self.uses_patches = any("patch" in record for record in records)
        if components_path and self.uses_patches:
            self.components = {record["name"]: self._load_patch(record, components_path) for record in records}
        else:
            self.components = self._group_trials(records)
        if not self.components:
            raise NoComponentsError(
                f"{campaign.spec.name} kept no change, so there is nothing to remove. To measure parts of the "
                "current code, name removal patches with --components FILE."
            )
        self.names = list(self.components)

    def remove_components(self, names: Collection[str]) -> Removal:
        """Return the best source without the components `names`.

        Raises:
            MergeConflictError: Patches overlap, or a later change of the user's overlaps a removed trial.
        """
        return self._merge_patches(names) if self.uses_patches else self._replay_trials(set(names))

    def format_rationale(self, removal: Removal) -> str:
        """Return the rationales of the members of `removal` as one string."""
        return "; ".join(self.components[name].rationale for name in removal.members)

    def list_trials(self, removal: Removal) -> list[Trial]:
        """Return the trials that `removal` removes."""
        return [trial for name in removal.members for trial in self.components[name].trials]

    def _merge_patches(self, names: Collection[str]) -> Removal:
        patches = [self.components[name].patch for name in names]
        best_entries = {path: change.before for patch in patches for path, change in patch.items()}
        members = [name for name in self.names if name in names]
        return Removal(members, merge_edits(self._store, best_entries, patches), [])

    def _replay_trials(self, removed_names: set[str]) -> Removal:
        """Replay the keeps without `removed_names`. A keep that then conflicts depends on them, and is removed too."""
        owners = {trial.iteration: name for name, component in self.components.items() for trial in component.trials}
        campaign_entries: FileEntries = {}  # each path as the campaign had it at this point
        replay_entries: FileEntries = {}  # and as the replay has it
        replayed_trials = []

        def merge_user_changes(current_entries: FileEntries) -> None:
            """Apply to the replay what the user changed between two trials."""
            for path, entry in current_entries.items():
                if path in campaign_entries:
                    onto, old = replay_entries[path], campaign_entries[path]
                    replay_entries[path] = merge_entries(self._store, onto, old, entry, path=path)
                else:
                    replay_entries[path] = entry
                campaign_entries[path] = entry

        for trial in self._campaign.state.kept_trials:
            merge_user_changes(get_entries_before(trial.edit))
            owner = owners[trial.iteration]
            if owner not in removed_names:
                try:
                    merged_entries = merge_edits(self._store, replay_entries, [trial.edit])
                except MergeConflictError:
                    return self._replay_trials(removed_names | {owner})
                replayed_trials.append((trial, diff_entries(replay_entries, merged_entries)))
                replay_entries |= merged_entries
            campaign_entries |= get_entries_after(trial.edit)
        merge_user_changes(self._store.reader.read_tree_entries(self._tree, campaign_entries))
        members = [name for name in self.names if name in removed_names]
        return Removal(members, get_entries_after(diff_entries(campaign_entries, replay_entries)), replayed_trials)

    def _group_trials(self, records: list[_ComponentRecord]) -> dict[str, Component]:
        """Group the keeps as `records` do. Any other keep joins its workflow's component, or forms its own."""
        kept_trials = {trial.iteration: trial for trial in self._campaign.state.kept_trials}
        owners: dict[int, str] = {}
        for record in records:
            for iteration in record["trials"]:
                if iteration not in kept_trials or iteration in owners:
                    problem = f"is in {owners[iteration]} too" if iteration in owners else "was not kept"
                    raise InvalidComponentError(
                        f"Trial {iteration} of the component {record['name']} {problem}. "
                        f"Name each of these at most once: {format_truncated_list(map(str, kept_trials), 30)}."
                    )
                owners[iteration] = record["name"]
        trials_by_name: dict[str, list[Trial]] = {}
        rationales = {record["name"]: record.get("rationale") for record in records}
        for iteration, trial in kept_trials.items():
            label = owners.get(iteration) or trial.component or f"trial-{iteration}"
            name, _, rationale = label.partition(": ")  # as in "H1: Cache the keys"
            trials_by_name.setdefault(name, []).append(trial)
            rationales.setdefault(name, rationale)
        return {
            name: Component(rationales[name] or "; ".join(trial.description for trial in trials), trials)
            for name, trials in trials_by_name.items()
        }

    def _load_patch(self, record: _ComponentRecord, components_path: Path) -> Component:
        campaign, name = self._campaign, record["name"]
        edit = self._convert_patch(name, components_path.parent / record["patch"])
        allowed_paths = resolve_paths(record["paths"], campaign.root, campaign.root)
        if outside_paths := [path for path in edit if not match_path(path, allowed_paths)]:
            raise InvalidComponentError(
                f"The patch of {name} changes {format_truncated_list(outside_paths)}, outside its `paths`. "
                "Narrow the patch."
            )
        if non_targets := [path for path in edit if campaign.checkout.classify_path(path) is not PathCategory.TARGET]:
            raise InvalidComponentError(
                f"The patch of {name} changes {format_truncated_list(non_targets)}, which the campaign was not allowed "
                f"to edit. Limit it to the unprotected files of {format_truncated_list(campaign.spec.targets)}."
            )
        return Component(record.get("rationale", record["patch"]), patch=edit)

    def _convert_patch(self, name: str, patch_path: Path) -> Edit:
        """Return the edit that `patch_path`, the patch of the component `name`, makes to the best source."""
        if not patch_path.is_file():
            raise PathNotFoundError(
                f"The patch of {name}, {patch_path}, is not a file. Its path is relative to the components file."
            )
        try:
            with open_temporary_index(
                self._store, self._store.patch_writer, self._campaign.directory, self._tree
            ) as git:
                # The raw source may have CRLF where the patch, made by git, has LF.
                whitespace_options = ("--ignore-whitespace", "--whitespace=nowarn")
                git.run_command("apply", "--cached", *whitespace_options, str(patch_path.resolve()))
                raw_diff = git.read_output("diff-index", "--cached", "-z", "--raw", "--no-abbrev", self._tree)
        except GitCommandError as error:
            raise InvalidComponentError(
                f"The patch of {name} does not apply to the best source: {error}\n"
                f"Make it with `git diff` on {self._campaign.state.branch}, from the best source to the one without it."
            ) from None
        if not raw_diff:
            raise InvalidComponentError(f"The patch of {name} changes nothing. Make it remove the component.")
        return parse_raw_diff(raw_diff)


def _load_component_records(path: Path) -> list[_ComponentRecord]:
    records = load_validated_file(path, "ablation-components", _ComponentsFile)["components"]
    used_names = {REFERENCE_NAME}
    uses_patches = "patch" in records[0]
    for record in records:
        name, has_patch = record["name"], "patch" in record
        if name in used_names:
            raise InvalidComponentError(f"{path}: the name {name} is already used. Give each component a unique name.")
        used_names.add(name)
        if has_patch == ("trials" in record) or has_patch != uses_patches:
            raise InvalidComponentError(
                f"{path}: give every component either `patch` and `paths`, or `trials`. See {name}."
            )
    return records
