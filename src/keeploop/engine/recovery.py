"""Completes or undoes a step that was killed, interrupted or invalidated."""

from keeploop.engine.campaign import Campaign
from keeploop.engine.transaction import apply_pending_intent
from keeploop.model.events.checkout import IntentEvent
from keeploop.model.events.trials import AttemptVoidedEvent
from keeploop.model.intent import FileWrite, HeadPosition, Intent
from keeploop.system.processes import build_owner_tag, kill_owned_processes


def recover_campaign(campaign: Campaign, cause: str = "it was interrupted") -> None:
    """Kill leftover processes, remove leftover worktrees, void an unfinished trial and apply the pending intent.

    `cause` says why a trial is void, as a clause.
    """
    from keeploop.git.worktrees import RECORDS_DIRECTORY

    state = campaign.state
    kill_owned_processes(build_owner_tag(campaign.root))
    if (campaign.root / RECORDS_DIRECTORY).exists():
        from keeploop.measurement.worktree_workspace import remove_abandoned_worktrees

        remove_abandoned_worktrees(campaign.checkout)
    _narrow_intent_if_head_moved(campaign)
    if state.attempt and not state.is_awaiting_judge:
        void_attempt(campaign, cause)
    apply_pending_intent(campaign)


def void_attempt(campaign: Campaign, cause: str) -> None:
    """End the open trial without a verdict, at no cost in budget. `cause` says why, as a clause."""
    attempt = campaign.state.attempt
    assert attempt
    commit = attempt.snapshot.commit
    event = AttemptVoidedEvent(event="void", why=cause, description=attempt.description, commit=commit)
    campaign.journal.append_event(event)
    hint = campaign.checkout.format_restore_hint(attempt.snapshot)
    campaign.notices.append(f"The trial is void and cost no budget: {cause}\nIts edit was rolled back; {hint}")


def kill_build_servers(campaign: Campaign) -> None:
    """Kill what the build command left running."""
    if campaign.spec.build:
        kill_owned_processes(build_owner_tag(campaign.root))


def _narrow_intent_if_head_moved(campaign: Campaign) -> None:
    """If the user has since committed or switched branch, keep only the part of the intent that is still safe."""
    state, checkout, git = campaign.state, campaign.checkout, campaign.git
    intent, head = state.pending_intent or Intent(), git.read_head()
    expected_positions = {HeadPosition(state.branch, state.incumbent.commit)}
    if intent.branch:
        expected_positions.add(HeadPosition(state.branch, intent.branch.old_commit))
    if intent.head:
        expected_positions |= {intent.head.source, intent.head.destination}
    if HeadPosition(head.branch, head.commit) in expected_positions:
        return

    write = intent.files or FileWrite({}, [])
    unmodified_entries = checkout.filter_unmodified_files(write)
    committed_entries = git.read_tree_entries(head.commit, unmodified_entries)
    uncommitted_entries = {
        path: entry
        for path, entry in unmodified_entries.items()
        if checkout.store.hash_file(path) != committed_entries[path]
    }
    # A keep still belongs on the campaign's branch, unless that has moved too.
    branch_update = intent.branch
    if branch_update and (git.resolve_branch(branch_update.branch) or "") != branch_update.old_commit:
        branch_update = None
    narrowed_intent = Intent(files=FileWrite(uncommitted_entries, write.known_versions), branch=branch_update)
    campaign.journal.append_event(IntentEvent(event="head_moved"), narrowed_intent)
