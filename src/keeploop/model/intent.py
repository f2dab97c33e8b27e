"""Write-ahead intents: changes to the checkout that are recorded before they are made."""

from typing import NamedTuple

from keeploop.model.edit import Edit, FileEntries, get_entries_after, get_entries_before


class HeadPosition(NamedTuple):
    """Where HEAD points."""

    branch: str | None  # None: detached
    commit: str


class FileWrite(NamedTuple):
    """Write `entries` to the working tree."""

    entries: FileEntries
    known_versions: list[FileEntries]  # any other content at those paths is backed up first


class BranchUpdate(NamedTuple):
    """Move a branch, if it is still at `old_commit`."""

    branch: str
    old_commit: str  # empty: the branch does not exist
    new_commit: str


class IndexUpdate(NamedTuple):
    """Change entries of the user's index."""

    edit: Edit
    intent_to_add_paths: list[str]  # marked as by `git add -N`


class HeadSwitch(NamedTuple):
    """Point HEAD elsewhere, without touching the index or any file."""

    source: HeadPosition
    destination: HeadPosition


class Intent(NamedTuple):
    """Changes to apply, in the order of the fields. Applying an intent twice is harmless.

    An empty intent changes nothing, but makes the next command run recovery if this one is killed.
    """

    files: FileWrite | None = None
    branch: BranchUpdate | None = None
    staging: IndexUpdate | None = None
    head: HeadSwitch | None = None


def build_rollback_intent(edit: Edit) -> Intent:
    """Return the intent that removes `edit` from the working tree."""
    return Intent(files=FileWrite(get_entries_before(edit), [get_entries_after(edit)]))
