"""Validates a spec, takes the base snapshot, measures the baseline, and only then changes the repository."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from keeploop.checkout.base_snapshot import create_base_snapshot
from keeploop.checkout.checkout import SCAN_DIRECTORY_NAME, STORE_DIRECTORY_NAME
from keeploop.engine.baseline import measure_baseline
from keeploop.engine.campaign import Campaign, get_host_session_id
from keeploop.engine.repository import CampaignRepository
from keeploop.engine.setup_check import require_compiled_sources_built
from keeploop.engine.spec_validation import find_command_paths, require_editable_targets, validate_spec
from keeploop.engine.stopping import record_stop_if_due
from keeploop.engine.transaction import apply_pending_intent
from keeploop.errors import HeadMovedError
from keeploop.git.change_detector import ChangeDetector
from keeploop.git.client import GitClient, require_idle_repository
from keeploop.git.index import read_staged_changes
from keeploop.git.object_store import ObjectStore
from keeploop.journal.codec import encode_baseline
from keeploop.journal.file import FORMAT_VERSION
from keeploop.journal.journal import create_journal
from keeploop.journal.spec_codec import encode_spec
from keeploop.model.baseline import Baseline
from keeploop.model.events.lifecycle import OpenedEvent
from keeploop.model.events.records import OriginRecord, PriorTrialRecord
from keeploop.model.intent import BranchUpdate, HeadPosition, HeadSwitch, Intent
from keeploop.model.progress import ProgressCallback
from keeploop.model.spec import CampaignSpec
from keeploop.model.state import PriorTrial
from keeploop.system.files import write_text_atomically


@contextmanager
def start_campaign(
    repository: CampaignRepository,
    spec: CampaignSpec,
    prior_trials: Sequence[PriorTrial],
    on_progress: ProgressCallback,
) -> Iterator[Campaign]:
    """Start a campaign on a new branch, and yield it with the lock still held."""
    with prepare_campaign(repository, spec, prior_trials, on_progress) as (campaign, baseline):
        campaign.journal.preview_event(encode_baseline(baseline))  # recording it would start the campaign
        require_compiled_sources_built(campaign)
        branch, head = campaign.state.branch, campaign.checkout.head
        if campaign.git.read_head() != head:
            raise HeadMovedError("Someone committed or switched branch while the baseline was measured. Start again.")
        staged = read_staged_changes(campaign.git, head.commit)
        if staged.edit:
            campaign.checkout.create_index_snapshot(staged.edit, "The index, as `start` found it")
        baseline = baseline._replace(staged_edit=staged.edit, intent_to_add_paths=staged.intent_to_add_paths)
        intent = Intent(
            branch=BranchUpdate(branch, "", head.commit),
            head=HeadSwitch(HeadPosition(head.branch, head.commit), HeadPosition(branch, head.commit)),
        )
        campaign.journal.append_event(encode_baseline(baseline), intent)
        repository.resolve_starting_campaign()

        started_campaign = repository.load_campaign(spec.name)  # from the directory that it has moved to
        started_campaign.first_new_event_index = 0
        started_campaign.on_progress = on_progress
        apply_pending_intent(started_campaign)
        record_stop_if_due(started_campaign)
        yield started_campaign


@contextmanager
def prepare_campaign(
    repository: CampaignRepository,
    spec: CampaignSpec,
    prior_trials: Sequence[PriorTrial],
    on_progress: ProgressCallback,
) -> Iterator[tuple[Campaign, Baseline]]:
    """Yield a new campaign and its measured baseline. Unless the caller records the baseline, nothing remains."""
    try:
        with repository.lock_checkout():
            repository.require_no_active_campaign()
            try:
                campaign = _create_campaign(repository, spec, prior_trials)
                campaign.on_progress = on_progress
                yield campaign, measure_baseline(campaign)
            finally:
                if repository.starting_directory.exists():
                    repository.resolve_starting_campaign()
    finally:
        repository.remove_directory_if_unused()


def _create_campaign(
    repository: CampaignRepository, spec: CampaignSpec, prior_trials: Sequence[PriorTrial]
) -> Campaign:
    """Validate `spec`, take the base snapshot, and open a journal in the starting directory."""
    directory, git = repository.starting_directory, GitClient(repository.root)
    head = git.read_head()
    require_idle_repository(head)
    validate_spec(git, spec)
    command_paths = find_command_paths(git, spec)

    directory.mkdir()
    store = ObjectStore(git, len(head.commit), directory / STORE_DIRECTORY_NAME)
    detector = ChangeDetector(store, directory / SCAN_DIRECTORY_NAME)
    base = create_base_snapshot(detector, head.commit, spec, command_paths)

    opened_event = OpenedEvent(
        event="opened",
        format=FORMAT_VERSION,
        spec=encode_spec(spec),
        prior=[PriorTrialRecord(status=trial.status, description=trial.description) for trial in prior_trials],
        id=f"{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}",
        branch=git.find_unused_branch_name(spec.requested_branch),
        origin=OriginRecord(branch=head.branch, commit=head.commit),
        session=get_host_session_id(),
        named=command_paths,
        base=base.tree,
        unstored=base.unstored_entries,
        ignored=sorted(base.ignored_paths),
        filtered=sorted(base.filtered_paths),
        submodules=base.submodules,
    )
    campaign = repository.create_campaign(create_journal(directory, opened_event))
    git.run_command("update-ref", f"{campaign.state.ref_prefix}/base", head.commit)  # holds most of the tree's blobs
    # For people and for `campaign snapshot --config`. The campaign itself reads only the journal.
    write_text_atomically(directory / "spec.json", json.dumps(opened_event["spec"], indent=2) + "\n")
    require_editable_targets(campaign.checkout)
    return campaign
