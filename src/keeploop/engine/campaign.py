"""An open campaign: the objects that each step of the engine works with."""

import os
from pathlib import Path
from typing import Protocol

from keeploop.checkout.checkout import Checkout
from keeploop.engine.policy import WorkflowPolicy
from keeploop.evaluation.evaluator import Evaluator
from keeploop.journal.journal import Journal
from keeploop.model.progress import ProgressCallback, ignore_progress

HOST_SESSION_VARIABLE = "CLAUDE_CODE_SESSION_ID"


def get_host_session_id() -> str | None:
    """Return the id of the calling host conversation, so that the hooks leave other conversations alone."""
    return os.environ.get(HOST_SESSION_VARIABLE)


class EngineWorkflow(Protocol):
    """The parts of a workflow that the engine calls. The engine never asks which workflow it serves."""

    @property
    def policy(self) -> WorkflowPolicy:
        """The rules for paths, stopping and derived files."""

    @property
    def evaluator(self) -> Evaluator:
        """The source of the baseline, the verdicts and the final gain."""


class Campaign:
    """A journal, the checkout that it describes, and its workflow. The steps are functions in this package.

    Attributes:
        notices: Side effects of this command, such as a recovery, for the command to print.
        first_new_event_index: Where the events of this command begin in `state.events`.
    """

    def __init__(self, root: Path, journal: Journal, workflow: EngineWorkflow) -> None:
        self.journal = journal
        self.checkout = Checkout(root, journal, workflow.policy.classify_path)
        self.policy = workflow.policy
        self.evaluator = workflow.evaluator
        self.on_progress: ProgressCallback = ignore_progress
        self.first_new_event_index = len(journal.state.events)

        self.root = root
        self.directory = journal.directory
        self.state = journal.state
        self.spec = journal.state.spec
        self.git = self.checkout.git
        self.notices = self.checkout.notices

    def get_trial_directory(self, snapshot_ref: str) -> Path:
        """Return the directory with the patch and the logs of the trial whose edit is under `snapshot_ref`."""
        return self.directory / "trials" / snapshot_ref.rpartition("/")[2]

    def read_patch(self, snapshot_ref: str) -> str:
        """Return the patch of the edit under `snapshot_ref`."""
        return self.checkout.store.read_patch(snapshot_ref).content.decode(errors="replace")
