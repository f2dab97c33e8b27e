"""Removes what ended campaigns leave behind, unless it is the only copy of something."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from keeploop.engine.campaign import Campaign
from keeploop.engine.repository import CampaignRepository
from keeploop.errors import CampaignNotFoundError, JournalCorruptedError, UnsupportedFormatError
from keeploop.formatting import format_truncated_list
from keeploop.git.client import GitClient
from keeploop.git.encoding import get_object_id
from keeploop.measurement.worktree_workspace import remove_abandoned_worktrees
from keeploop.model.edit import GitEntry
from keeploop.model.trial import TrialStatus
from keeploop.system.files import remove_tree

# The labels of snapshots that may hold the user's own work, each with the revision suffix of the side that holds it.
_USER_CONTENT_SUFFIX_BY_LABEL = {"rescued": "", "put-back": "", "pending": "", "changed": "", "index": "^"}
_PATCH_LABELS = (
    "trial-",
    "queued-",
)  # the helper cannot tell the agent's edit in these from a file that the user saved


@dataclass
class CleanupPlan:
    """What removing one campaign would delete, and why it might stay."""

    name: str
    directory: Path
    size_bytes: int = 0
    refs: list[str] = field(default_factory=list)
    branch: str = ""
    patch_refs: list[str] = field(default_factory=list)  # those of `refs` whose discarded patches outlive the campaign
    branch_commit: str | None = None  # set only if the branch is deleted too
    losses: list[str] = field(default_factory=list)  # why it stays without --force
    blockers: list[str] = field(default_factory=list)  # why it stays in any case


def plan_cleanup(repository: CampaignRepository, names: Sequence[str], force: bool) -> list[CleanupPlan]:
    """Return a plan for each campaign in `names`, or for all if it is empty. With `force`, no patch is kept."""
    directories = {directory.name: directory for directory in repository.list_directories()}
    if unknown_names := [name for name in names if name not in directories]:
        raise CampaignNotFoundError(
            f"There is no campaign named {format_truncated_list(unknown_names)}. Nothing was removed. "
            "See `campaign list`."
        )
    campaigns, unreadable_plans = {}, {}
    for name, directory in directories.items():
        try:
            campaigns[name] = repository.load_directory(directory)
        except (JournalCorruptedError, UnsupportedFormatError) as error:
            unreadable_plans[name] = CleanupPlan(name, directory, blockers=[str(error)])
    # A gain is not merged just because another campaign began from it: that branch may be deleted too.
    campaign_branches = [f"refs/heads/{campaign.state.branch}" for campaign in campaigns.values()]
    user_branches = set(GitClient(repository.root).list_refs("refs/heads")) - set(campaign_branches)
    current_name = repository.read_current_name()
    plans = [
        unreadable_plans.get(name) or _plan_campaign_cleanup(campaigns[name], user_branches, name == current_name)
        for name in dict.fromkeys(names or directories)
    ]
    for plan in plans:
        if force:
            plan.patch_refs = []
        if campaign_branches.count(f"refs/heads/{plan.branch}") > 1:  # a later campaign has reused the branch's name
            plan.branch_commit = None
    return plans


def get_discarded_prefix(name: str) -> str:
    """Return the prefix of the refs that hold the discarded patches of removed campaigns named `name`."""
    return f"refs/keeploop/{name}/discarded"


def remove_discarded_patches(repository: CampaignRepository, refs: list[str]) -> None:
    """Delete `refs`, which are under `get_discarded_prefix`."""
    ref_commands = "".join(f"delete {ref}\n" for ref in refs)
    GitClient(repository.root).run_command("update-ref", "--stdin", stdin=os.fsencode(ref_commands))


def remove_campaign(repository: CampaignRepository, plan: CleanupPlan) -> list[str]:
    """Delete what `plan` lists, and return notices. The directory goes last, so that a killed run can be repeated."""
    campaign = repository.load_directory(plan.directory)
    remove_abandoned_worktrees(campaign.checkout)
    ref_commands = [f"delete {ref}\n" for ref in plan.refs]
    state = campaign.state
    for ref in plan.patch_refs:
        label = ref.rpartition("/")[2]
        ref_commands.append(f"update {get_discarded_prefix(state.spec.name)}/{state.campaign_id}-{label} {ref}\n")
    if plan.branch_commit:
        ref_commands.append(f"delete refs/heads/{plan.branch} {plan.branch_commit}\n")
    campaign.git.run_command("update-ref", "--stdin", stdin=os.fsencode("".join(ref_commands)))
    plan.directory.rename(repository.directory / f".removing-{os.urandom(3).hex()}")
    guard_build_directory = repository.directory / ".build"  # the default guard's CMake build, shared by campaigns
    if guard_build_directory.is_dir() and not repository.list_directories():
        guard_build_directory.rename(repository.directory / f".removing-{os.urandom(3).hex()}")
    for trash_directory in repository.directory.glob(".removing*"):  # with any that an earlier run left
        try:
            remove_tree(trash_directory)
        except OSError as error:
            campaign.notices.append(f"Left {trash_directory}, which could not be removed: {error}")
    return campaign.notices


def _plan_campaign_cleanup(campaign: Campaign, user_branches: set[str], is_current: bool) -> CleanupPlan:
    state, git, directory = campaign.state, campaign.git, campaign.directory
    size_bytes = sum(file.lstat().st_size for file in directory.rglob("*") if file.is_file())
    plan = CleanupPlan(directory.name, directory, size_bytes, git.list_refs(state.ref_prefix), state.branch)
    if is_current and (state.pending_intent is not None or not state.has_ended):
        plan.blockers.append("It has not ended. Run `campaign finish` or `campaign abort` first.")
        return plan
    worktree_lines = git.run_command("worktree", "list", "--porcelain").split("\n")
    for line in worktree_lines:
        if line.startswith(f"worktree {directory.as_posix()}/"):
            plan.blockers.append(f"It holds the {line}. Run `git worktree remove` on it.")
    if not state.has_ended:
        plan.losses.append("It was never finished.")

    best_commit, branch_commit = state.incumbent.commit, git.resolve_branch(state.branch)
    is_merged = _is_commit_merged(campaign, best_commit, user_branches)
    if state.kept_trials and not is_merged:
        if branch_commit and git.try_command("merge-base", "--is-ancestor", best_commit, branch_commit) is not None:
            plan.losses.append(f"Its gains are not merged, and stay on {state.branch}.")
        else:
            plan.losses.append(
                f"Its gains are not merged, and its branch no longer has their commit {best_commit[:10]}."
            )
    # A branch that has moved since, or is checked out, is the user's now.
    elif is_merged and branch_commit == best_commit and f"branch refs/heads/{state.branch}" not in worktree_lines:
        plan.branch_commit = branch_commit

    if unique_blobs := _find_unique_user_blobs(campaign, plan.refs):
        listing = format_truncated_list((f"{path} (git show {blob[:10]})" for blob, path in unique_blobs.items()), 5)
        plan.losses.append(f"It has the only copy of a version of {listing}, which may be your work.")
    if state.format_version > 1:  # format 1 has no private repository, and its default deletes every patch
        kept_refs = {trial.snapshot_ref for trial in state.kept_trials}
        plan.patch_refs = [
            ref for ref in plan.refs if _get_label(ref).startswith(_PATCH_LABELS) and ref not in kept_refs
        ]
        if backups := _find_unique_private_backups(campaign, kept_refs):
            directory_name = shlex.quote(
                campaign.checkout.store.private_directory.relative_to(campaign.root).as_posix()
            )
            listing = format_truncated_list(
                (f"{path} (git -C {directory_name} show {tag}:{path})" for path, tag in backups.items()), 3
            )
            plan.losses.append(f"Its private backups have the only copy of a version of {listing}.")
    return plan


def _get_label(snapshot_ref: str) -> str:
    return snapshot_ref.rpartition("/")[2].rpartition("-")[0]


def _find_unique_private_backups(campaign: Campaign, kept_refs: set[str]) -> dict[str, str]:
    """Return, by path, the tag of each private file that was rolled back and differs from the one on disk."""
    store = campaign.checkout.store
    backups: dict[str, str] = {}
    for tag_ref in store.private_git.list_refs("refs/tags"):
        tag = tag_ref.rpartition("/")[2]
        if f"{campaign.state.ref_prefix}/{tag}" not in kept_refs and _get_label(tag) != "adopted":
            entries = _list_tree_entries(store.private_git, tag_ref)
            backups |= {path: tag for path, entry in entries if store.hash_file(path) != entry}
    return backups


def _list_tree_entries(git: GitClient, revision: str) -> list[tuple[str, GitEntry]]:
    rows = (row.split("\t", 1) for row in git.read_fields("ls-tree", "-rz", revision))
    return [(path, " ".join(metadata.split()[::2])) for metadata, path in rows]  # the mode and the object ID


def _is_commit_merged(campaign: Campaign, commit: str, user_branches: set[str]) -> bool:
    """Return whether one of `user_branches` has `commit` or, as after a squash or a rebase, its files."""
    git, origin = campaign.git, campaign.state.origin
    if git.try_command("cat-file", "-e", commit) is None:
        return False
    if user_branches.intersection(git.list_refs("refs/heads", containing=commit)):
        return True
    origin_ref, paths = f"refs/heads/{origin.branch}", git.list_changed_paths(origin.commit, commit)
    if origin_ref not in user_branches or not paths:
        return False
    return git.read_tree_entries(origin_ref, paths) == git.read_tree_entries(commit, paths)


def _find_unique_user_blobs(campaign: Campaign, refs: list[str]) -> dict[str, str]:
    """Return, by blob id, the paths of user content that the campaign overwrote and no branch, index or file has."""
    git, store = campaign.git, campaign.checkout.store
    user_entries = _list_user_entries(campaign, refs)
    staged_entries = git.read_index_entries(path for path, _ in user_entries)
    unique_blobs = {
        get_object_id(entry): path
        for path, entry in user_entries
        if entry and entry not in (staged_entries[path], store.hash_file(path))
    }
    if unique_blobs:  # walking the history is slow in a large repository, so it comes last
        walk = ["rev-list", "--objects", "--no-object-names", "--ignore-missing", "--branches", "--tags"]
        for reachable_id in git.run_command(*walk, campaign.state.incumbent.commit).split():
            unique_blobs.pop(reachable_id, None)
    return unique_blobs


def _list_user_entries(campaign: Campaign, refs: list[str]) -> list[tuple[str, GitEntry | None]]:
    """Return each path and entry under `refs` that the user, and not the agent, may have written."""
    state, git = campaign.state, campaign.git
    entries: list[tuple[str, GitEntry | None]] = []
    if f"{state.ref_prefix}/base" in refs:
        overlapped_paths = [path for trial in state.trials for path in trial.overlapped_paths]
        entries += campaign.checkout.store.reader.read_tree_entries(state.base.tree, overlapped_paths).items()
    violation_refs = {trial.snapshot_ref for trial in state.trials if trial.status is TrialStatus.CONSTRAINT_VIOLATION}
    for ref in refs:
        label = _get_label(ref)
        if label in _USER_CONTENT_SUFFIX_BY_LABEL or ref in violation_refs:
            entries += _list_tree_entries(git, ref + _USER_CONTENT_SUFFIX_BY_LABEL.get(label, ""))
    return entries
