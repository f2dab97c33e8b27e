"""The campaigns of one checkout: where they are stored, which is current, and the lock that they share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from keeploop.engine.campaign import Campaign, EngineWorkflow
from keeploop.engine.recovery import kill_build_servers, recover_campaign
from keeploop.errors import (
    CampaignActiveError,
    CampaignNotFoundError,
    CampaignStartingError,
    CheckoutLockedError,
    LockTimeoutError,
)
from keeploop.formatting import format_truncated_list
from keeploop.git.paths import find_repository_root
from keeploop.journal.file import JOURNAL_FILE_NAME, JournalFile
from keeploop.journal.journal import Journal, load_journal
from keeploop.journal.replay import replay_events
from keeploop.model.spec import WorkflowName
from keeploop.model.state import CampaignPhase
from keeploop.system.files import (
    PID_FILE_INFIX,
    acquire_lock,
    create_ignored_directory,
    remove_tree,
    write_text_atomically,
)
from keeploop.system.processes import build_owner_tag, kill_owned_processes

_LOCK_FILE_NAMES = (".job.lock", ".lock")  # in the order in which they are acquired
_BOOKKEEPING_FILE_NAMES = (".progress", ".gitignore", *_LOCK_FILE_NAMES)  # in the order in which they are removed


class CampaignRepository:
    """The `.keeploop` directory of the repository that contains `path`.

    Attributes:
        starting_directory: Holds a campaign until its baseline is measured.
        history_directory: Holds the campaigns whose name a later one has taken.
    """

    def __init__(self, path: Path, get_workflow: Callable[[WorkflowName], EngineWorkflow]) -> None:
        self.root = find_repository_root(path)
        self.directory = self.root / ".keeploop"
        self.starting_directory = self.directory / ".starting"
        self.history_directory = self.directory / ".history"
        self._get_workflow = get_workflow

    def read_current_name(self) -> str | None:
        """Return the name of the campaign that commands act on by default, if there is one."""
        try:
            name = (self.directory / ".current").read_text(encoding="utf-8")
        except FileNotFoundError:
            return None
        return name if (self.directory / name / JOURNAL_FILE_NAME).exists() else None

    def write_current_name(self, name: str) -> None:
        """Make `name` the campaign that commands act on by default."""
        write_text_atomically(self.directory / ".current", name)

    def list_names(self) -> list[str]:
        """Return the names that `--name` accepts."""
        return sorted(path.parent.name for path in self.directory.glob(f"[!.]*/{JOURNAL_FILE_NAME}"))

    def list_directories(self) -> list[Path]:
        """Return the directory of every campaign, including those in `history_directory`."""
        replaced_directories = sorted(path.parent for path in self.history_directory.glob(f"*/{JOURNAL_FILE_NAME}"))
        return [*replaced_directories, *(self.directory / name for name in self.list_names())]

    def find_directory(self, name: str | None) -> Path:
        """Return the directory of the campaign `name`, or of the current one if `name` is None."""
        resolved_name = name or self.read_current_name()
        if resolved_name and (self.directory / resolved_name / JOURNAL_FILE_NAME).exists():
            return self.directory / resolved_name
        if name and (names := self.list_names()):
            raise CampaignNotFoundError(
                f"There is no campaign named {name}. This checkout has: {format_truncated_list(names, 10)}."
            )
        if self.starting_directory.exists():
            raise CampaignStartingError("The campaign is still measuring its baseline. Run `campaign wait`.")
        raise CampaignNotFoundError(
            'This checkout has no campaign. Begin with `campaign start TARGET --metric "CMD" --minimize`.'
        )

    def create_campaign(self, journal: Journal) -> Campaign:
        """Return the campaign of `journal`, with its workflow."""
        return Campaign(self.root, journal, self._get_workflow(journal.state.spec.workflow))

    def load_directory(self, directory: Path) -> Campaign:
        """Return the campaign in `directory` as recorded, without the lock and without recovery."""
        return self.create_campaign(load_journal(directory))

    def load_campaign(self, name: str | None = None) -> Campaign:
        """Return the campaign `name` as recorded, without the lock and without recovery."""
        return self.load_directory(self.find_directory(name))

    def read_campaign(self, name: str | None = None) -> Campaign:
        """Return a campaign to display. This takes the lock only to recover, so it never delays a trial."""
        if not self.starting_directory.exists():
            campaign = self.load_campaign(name)
            if campaign.state.pending_intent is None:
                return campaign
        with suppress(CheckoutLockedError), self.open_campaign(name) as campaign:
            return campaign
        return self.load_campaign(name)

    @contextmanager
    def open_campaign(self, name: str | None = None) -> Iterator[Campaign]:
        """Lock the checkout, and yield the campaign `name` with any interrupted step recovered."""
        if not self.directory.exists():
            self.find_directory(name)  # raises, before the lock creates the directory
        with self.lock_checkout():
            campaign = self.load_campaign(name)
            if name and self.read_current_name() not in (None, name):  # its interrupted step concerns the same files
                _recover_if_interrupted(self.load_campaign())
            _recover_if_interrupted(campaign)
            yield campaign

    @contextmanager
    def lock_checkout(self) -> Iterator[None]:
        """Hold the checkout's lock, after completing or undoing any `start` that was killed."""
        with ExitStack() as stack:
            try:
                stack.enter_context(acquire_lock(self.directory / ".lock"))
            except LockTimeoutError:
                raise CheckoutLockedError(
                    "Another campaign command is running in this checkout, so this one did nothing. "
                    "Do not edit files until it ends: `campaign wait`."
                ) from None
            create_ignored_directory(self.directory)
            if self.starting_directory.exists():
                kill_owned_processes(build_owner_tag(self.root))
                self.resolve_starting_campaign()
            yield

    def is_command_running(self) -> bool:
        """Return whether a live command is in the middle of a step. This takes the lock only if one seems to be."""
        has_pending_intent = self.read_current_name() and self.load_campaign().state.pending_intent is not None
        if not (has_pending_intent or self.starting_directory.exists()):
            return False
        try:
            with self.lock_checkout():
                return False
        except CheckoutLockedError:
            return True

    def require_no_active_campaign(self, except_name: str | None = None) -> None:
        """Raise CampaignActiveError if a campaign other than `except_name` is running. The caller holds the lock."""
        name = self.read_current_name()
        if name is None or name == except_name:
            return
        campaign = self.load_campaign(name)
        _recover_if_interrupted(campaign)
        if not (campaign.state.stop or campaign.state.is_aborted):
            raise CampaignActiveError(
                f"The campaign {name} is still running in this checkout. Continue it (`campaign status`), "
                "or end it with `campaign finish` or `campaign abort`."
            )

    def resolve_starting_campaign(self) -> None:
        """Move the campaign in `starting_directory` to its name if it has its baseline, and otherwise remove it."""
        file = JournalFile(self.starting_directory / JOURNAL_FILE_NAME)
        if events := file.read_events() if file.path.exists() else []:
            campaign = self.create_campaign(Journal(file, replay_events(events)))
            if campaign.state.phase is not CampaignPhase.STARTING:
                self._promote_starting_campaign(campaign)
                return
            _undo_start(campaign)
        remove_tree(self.starting_directory)

    def remove_directory_if_unused(self) -> None:
        """Leave nothing behind in a checkout that never had a campaign, unless another command holds a lock."""
        with suppress(OSError, LockTimeoutError):
            if not self._has_only_bookkeeping_files():
                return
            with ExitStack() as stack:
                for name in _LOCK_FILE_NAMES:
                    stack.enter_context(acquire_lock(self.directory / name))
                    if not self._has_only_bookkeeping_files():
                        return
                for name in _BOOKKEEPING_FILE_NAMES:
                    with suppress(OSError):  # Windows removes a lock file on release, and not before
                        (self.directory / name).unlink()
            self.directory.rmdir()

    def _has_only_bookkeeping_files(self) -> bool:
        return all(
            path.name.partition(PID_FILE_INFIX)[0] in _BOOKKEEPING_FILE_NAMES for path in self.directory.iterdir()
        )

    def _promote_starting_campaign(self, campaign: Campaign) -> None:
        name = campaign.spec.name
        directory = self.directory / name
        if directory.exists():
            self.history_directory.mkdir(exist_ok=True)
            directory.rename(self.history_directory / f"{name}-until-{campaign.state.campaign_id}")
        self.write_current_name(name)
        self.starting_directory.rename(directory)


def _recover_if_interrupted(campaign: Campaign) -> None:
    if campaign.state.pending_intent is not None:
        recover_campaign(campaign)


def _undo_start(campaign: Campaign) -> None:
    """Remove the processes, file changes and refs of a campaign that never got its baseline. Backups stay."""
    checkout, intent = campaign.checkout, campaign.state.pending_intent
    kill_build_servers(campaign)
    if intent and intent.files:  # `check` breaks files on purpose; one that the user has edited since is theirs
        checkout.write_files(checkout.filter_unmodified_files(intent.files), intent.files.known_versions)
    for ref in campaign.git.list_refs(campaign.state.ref_prefix):
        if "/rescued-" not in ref:
            campaign.git.run_command("update-ref", "-d", ref)
