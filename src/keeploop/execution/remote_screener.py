"""A screener on a machine that shares no files with the checkout. It has its own process, which ends by a kill."""

import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from keeploop.checkout.checkout import Checkout
from keeploop.execution.errors import ClusterError
from keeploop.execution.screener import Screener
from keeploop.execution.worker import ScreenerRequest
from keeploop.git.client import GitClient
from keeploop.journal.file import JournalFile
from keeploop.journal.journal import Journal
from keeploop.journal.replay import replay_for_remote_worker
from keeploop.measurement.worktree_workspace import open_worktree_workspace
from keeploop.model.progress import ignore_progress
from keeploop.model.scope import classify_path
from keeploop.system.processes import run_shell_command
from keeploop.system.supervisor import create_supervised_directory

if TYPE_CHECKING:
    from keeploop.model.events.union import JournalEvent


class WorkerPayload(NamedTuple):
    """Everything that a remote screener is sent. The user's git history is not."""

    events: list[JournalEvent]
    checkout_name: str
    tree: str
    pack: bytes  # the objects of `tree`, as a git pack
    paths: list[str]


class RemoteScreener:
    """The Ray actor of one slot."""

    def get_host_name(self) -> str:
        """Return the name of the machine that runs this actor."""
        return socket.gethostname()

    def open_workspace(self, payload: WorkerPayload, environment: dict[str, str], setup_command: str | None) -> None:
        """Unpack `payload` into a temporary directory, and run `setup_command` in its worktree."""
        directory = create_supervised_directory()
        tempfile.tempdir = str(directory)  # where worktrees are created
        checkout = _unpack_payload(payload, directory / payload.checkout_name)
        self._exit_stack = ExitStack()
        workspace = self._exit_stack.enter_context(
            open_worktree_workspace(checkout, payload.tree, directory / "logs", ignore_progress, environment)
        )
        self._screener = Screener(workspace, payload.paths)
        if not setup_command:
            return
        result = run_shell_command(
            setup_command,
            workspace.root,
            directory / "setup",
            workspace.runner.owner_tag,
            timeout_seconds=60 * workspace.spec.max_minutes,
            env=workspace.runner.environment,
            may_leave_server=True,
        )
        if result.exit_code:
            raise ClusterError(
                f"--setup exited with {result.exit_code} on {self.get_host_name()}:\n{result.read_output_tail()}\n"
                "The queue is as it was. Correct the command, and run this again."
            )

    def run_request[Result](self, request: ScreenerRequest[Result], blobs: list[bytes]) -> Result:
        """Store `blobs`, which `request` refers to, and call it on the screener."""
        for blob in blobs:
            self._screener.workspace.store.write_blob(blob)
        return request(self._screener)


def _unpack_payload(payload: WorkerPayload, root: Path) -> Checkout:
    """Create a repository at `root` whose only commit is the incumbent."""
    root.mkdir()
    identity = {f"GIT_{role}_{part}": "keeploop" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    git = GitClient(root, identity)
    git.run_command("init", "--quiet", f"--object-format={'sha1' if len(payload.tree) == 40 else 'sha256'}")
    git.run_command("index-pack", "--stdin", stdin=payload.pack)
    commit = git.run_command("commit-tree", "--no-gpg-sign", "-m", "The incumbent", payload.tree)
    journal = Journal(JournalFile(root / ".git" / "unused"), replay_for_remote_worker(payload.events, commit))
    return Checkout(root, journal, classify_path)
