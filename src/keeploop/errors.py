"""One exception class for each cause of failure.

`error_code` is what `--json` reports, so a released code never changes. A message names the parameter and its value,
then the state of the files and the next command. Code branches on the class and its attributes, never on the message.
"""

from typing import ClassVar


class KeeploopError(Exception):
    """Base class of the errors that a command reports without a traceback."""

    error_code: ClassVar[str]

    def __init_subclass__(cls, error_code: str = "") -> None:
        if error_code:  # Ray derives a class without one from each remote error
            cls.error_code = error_code


# Input


class InvalidInputError(KeeploopError, error_code="invalid_input"):
    """A flag, argument or setting is missing, has an invalid value, or conflicts with another."""


class SchemaValidationError(KeeploopError, error_code="schema_violation"):
    """A file or the command line does not match its JSON Schema."""


class InvalidFileError(KeeploopError, error_code="invalid_file"):
    """An input file cannot be decoded or parsed."""


class PathNotFoundError(KeeploopError, error_code="path_not_found"):
    """A path does not exist, matches no file, or is of the wrong type."""


class PathOutsideRepositoryError(KeeploopError, error_code="path_outside_repository"):
    """A path is not under the repository root."""


class LimitExceededError(KeeploopError, error_code="limit_exceeded"):
    """An input is larger than a documented limit."""


class InvalidTargetError(KeeploopError, error_code="invalid_target"):
    """A target is missing, ignored, fully protected, behind a symlink or in another repository."""


class AmbiguousTargetError(KeeploopError, error_code="ambiguous_target"):
    """A command names a file inside the target, which could be either editable source or the benchmark."""


class MissingDependencyError(KeeploopError, error_code="missing_dependency"):
    """A required program or library is not installed, or is too old."""


class CommandHashMismatchError(KeeploopError, error_code="command_hash_mismatch"):
    """A command differs from the one whose hash was locked."""


# Git and the file system


class NotARepositoryError(KeeploopError, error_code="not_a_repository"):
    """The working directory is not in a git repository."""


class NoCommitsError(KeeploopError, error_code="no_commits"):
    """The current branch has no commit."""


class GitCommandError(KeeploopError, error_code="git_failed"):
    """Git exited with an error."""


class GitLockedError(KeeploopError, error_code="git_locked"):
    """Git's `index.lock` exists."""


class GitOperationInProgressError(KeeploopError, error_code="git_operation_in_progress"):
    """A merge, rebase, cherry-pick, revert or bisect is unfinished."""


class WrongBranchError(KeeploopError, error_code="wrong_branch"):
    """The checkout is not on the campaign's branch."""


class BranchNotFoundError(KeeploopError, error_code="branch_not_found"):
    """The campaign's branch was deleted."""


class HeadMovedError(KeeploopError, error_code="head_moved"):
    """The campaign's branch points at a commit that the campaign did not make."""


class MergeConflictError(KeeploopError, error_code="merge_conflict"):
    """Two changes to one file overlap."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.path = path


class ContentUnavailableError(KeeploopError, error_code="content_unavailable"):
    """Content that is needed to compare or restore a file is not stored."""


class UnsupportedFileError(KeeploopError, error_code="unsupported_file"):
    """A path is a special file, or is below a symlinked directory."""


class LockTimeoutError(KeeploopError, error_code="lock_timeout"):
    """Another process held a file lock until the timeout."""


# The campaign's lifecycle


class CampaignNotFoundError(KeeploopError, error_code="campaign_not_found"):
    """The checkout has no such campaign."""


class CampaignStartingError(KeeploopError, error_code="campaign_starting"):
    """The campaign is still measuring its baseline."""


class CampaignActiveError(KeeploopError, error_code="campaign_active"):
    """Another campaign is running in the checkout."""


class CampaignStoppedError(KeeploopError, error_code="campaign_stopped"):
    """The campaign has stopped, and accepts no trial until it is resumed."""


class CampaignEndedError(KeeploopError, error_code="campaign_ended"):
    """The campaign is finished or aborted, or stopped for a reason that `resume` cannot remove."""


class BudgetExhaustedError(KeeploopError, error_code="budget_exhausted"):
    """The campaign needs a new budget to continue."""


class AwaitingJudgeError(KeeploopError, error_code="awaiting_judge"):
    """The campaign accepts nothing else until a judge has answered."""


class WrongPhaseError(KeeploopError, error_code="wrong_phase"):
    """The command is valid for this workflow, but not at its current step."""


class UnsupportedOperationError(KeeploopError, error_code="unsupported_operation"):
    """The campaign's workflow does not have this command."""


class CheckoutLockedError(KeeploopError, error_code="checkout_locked"):
    """Another keeploop command is running in the checkout."""


class JournalCorruptedError(KeeploopError, error_code="journal_corrupted"):
    """A journal line does not match its checksum."""


class UnsupportedFormatError(KeeploopError, error_code="unsupported_format"):
    """The journal was written by a newer release."""


# Edits


class NoEditError(KeeploopError, error_code="no_edit"):
    """There is no change to try, queue, restore or adopt."""


class DuplicateEditError(KeeploopError, error_code="duplicate_edit"):
    """The edit was already tried or queued against this incumbent."""


class PendingEditError(KeeploopError, error_code="pending_edit"):
    """The working tree has an untried edit, and the command needs the incumbent."""


class UnresolvedChangesError(KeeploopError, error_code="unresolved_changes"):
    """A change outside the target has been neither restored nor adopted."""


class ProtectedPathError(KeeploopError, error_code="protected_path"):
    """The command would accept a change to a protected file or a target."""


class TrialNotFoundError(KeeploopError, error_code="trial_not_found"):
    """The campaign has no such trial or queued candidate."""


class EmptyQueueError(KeeploopError, error_code="empty_queue"):
    """No candidate is waiting for a batch."""


# Measurement


class OutputParseError(KeeploopError, error_code="output_parse_failed"):
    """A command's output holds no value, or more than one."""


class CommandFailedError(KeeploopError, error_code="command_failed"):
    """One of the user's commands gave no result.

    Attributes:
        command_name: The `CommandSpec.name` of the command.
        summary: The failure in one clause, such as "the metric command exited with 1".
        detail: A longer cause, such as the parser's error.
        output: The end of what the command printed.
        variant_name: The variant that was active, once a workspace has set it.
    """

    def __init__(self, summary: str, command_name: str = "", output: str = "", detail: str = "") -> None:
        super().__init__(summary)
        self.summary = summary
        self.command_name = command_name
        self.output = output
        self.detail = detail
        self.variant_name = ""

    def __str__(self) -> str:
        cause = f"{self.summary}: {self.detail}" if self.detail else self.summary
        return f"{cause}\n{self.output}".rstrip()


class CommandTimeoutError(CommandFailedError, error_code="command_timeout"):
    """One of the user's commands was killed at its timeout."""


class BaselineFailedError(KeeploopError, error_code="baseline_failed"):
    """A command fails on the unedited code."""


class BaselineGuardError(KeeploopError, error_code="baseline_guard_failed"):
    """The guard fails on the unedited code, and no test passes or it stops before its last test."""


class TestSuiteUnavailableError(KeeploopError, error_code="test_suite_unavailable"):
    """The repository has tests, and no command was found that runs them."""


class BaselineConstraintError(KeeploopError, error_code="baseline_constraint_violated"):
    """The unedited code violates a constraint."""


class MeasurementInvalidatedError(KeeploopError, error_code="measurement_invalidated"):
    """Something other than the edit affected the measurement, so it gives no verdict.

    Where it is first raised, the message is a clause, such as "HEAD moved during the measurement". The command that
    catches it adds the state of the files and `get_advice()`.
    """

    def get_advice(self) -> str:
        """Return the agent's next step. The engine calls this after it has recovered the campaign."""
        return "Make the edit again when that is resolved."


class ConcurrentModificationError(MeasurementInvalidatedError, error_code="concurrent_modification"):
    """A source file changed while it was being measured."""

    def get_advice(self) -> str:
        """Return the agent's next step."""
        return "Edit again. If a command formats or generates that file, run it first: it must be in the target."


class LockFileUpdatedError(ConcurrentModificationError, error_code="lock_file_updated"):
    """A command updated a dependency lock file to match an edited manifest."""


class IncumbentFailedError(MeasurementInvalidatedError, error_code="incumbent_failed"):
    """A command fails without the edit too."""

    def get_advice(self) -> str:
        """Return the agent's next step."""
        return "Fix that failure, then make the edit again."


class StaleServerError(KeeploopError, error_code="stale_server"):
    """The metric calls a server that no command restarts."""


class NonPortableCommandError(KeeploopError, error_code="non_portable_command"):
    """A command's text shows that it would not read a worktree's files."""


class InsensitiveCommandError(KeeploopError, error_code="insensitive_command"):
    """A command gave its usual result on deliberately broken files."""


class ReferenceMismatchError(KeeploopError, error_code="reference_mismatch"):
    """In a worktree, the unchanged code fails or measures differently than in the checkout."""


class WorkerUnavailableError(KeeploopError, error_code="worker_unavailable"):
    """A batch worker failed for a reason other than its candidate."""


# The process


class InterruptedCommandError(KeeploopError, error_code="interrupted"):
    """The command received SIGINT or SIGTERM, or its detached process was killed."""


class LocaleEncodingError(KeeploopError, error_code="locale_encoding"):
    """The locale's encoding cannot represent a command or a path."""


class OperatingSystemError(KeeploopError, error_code="os_error"):
    """A system call failed, as on a full disk."""
