"""Events about the files of the checkout."""

from typing import Literal, NotRequired, ReadOnly

from keeploop.model.edit import FileEntries
from keeploop.model.events.records import BaseEvent, EditRecord


class IntentEvent(BaseEvent):
    """Only an intent. The kind names the step that needs it."""

    event: ReadOnly[Literal["replaying", "finishing", "breaking", "checking", "head_moved", "probing", "verifying"]]


class IntentAppliedEvent(BaseEvent):
    """The pending intent has been applied, and the derived files are current."""

    event: ReadOnly[Literal["done"]]


class AdoptedEvent(BaseEvent):
    """A change of the user's has become part of both sides."""

    event: ReadOnly[Literal["adopted"]]
    edit: EditRecord
    gains: EditRecord
    head: str
    unstored: NotRequired[list[str]]  # paths that stay out of every source tree


class RestoredEvent(BaseEvent):
    """`campaign restore` has returned these paths to the incumbent's content."""

    event: ReadOnly[Literal["restored"]]
    paths: list[str]


class FilesBackedUpEvent(BaseEvent):
    """Content that the campaign did not write was saved before it was overwritten."""

    event: ReadOnly[Literal["rescued"]]
    paths: list[str]
    pin: str
    commit: str


class UntriedEditEvent(BaseEvent):
    """The agent's edit that was in the working tree at a stop."""

    event: ReadOnly[Literal["untried"]]
    files: FileEntries


type CheckoutEvent = (
    IntentEvent | IntentAppliedEvent | AdoptedEvent | RestoredEvent | FilesBackedUpEvent | UntriedEditEvent
)
