"""Runs git without hooks, prompts, or inherited variables that redirect it to another repository."""

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from keeploop.errors import (
    GitCommandError,
    GitLockedError,
    GitOperationInProgressError,
    MissingDependencyError,
    NoCommitsError,
)
from keeploop.git.encoding import build_entry, decode_fields, encode_paths
from keeploop.model.edit import FileEntries
from keeploop.system.processes import OWNER_VARIABLE, build_owner_tag, start_process

LIST_UNTRACKED_ARGS = ("ls-files", "-z", "--others", "--exclude-standard")
MAX_PATHSPEC_COUNT = 100  # more might exceed the maximum length of a command line

_GLOBAL_OPTIONS = ["--literal-pathspecs", "--no-optional-locks", "--no-replace-objects"]
# The events of the commands that keeploop runs. `core.hooksPath` does not affect hooks that are defined in config.
_HOOK_EVENTS = (
    *("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc"),
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"),
)
_CONFIG = [
    *(f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.quotePath=false", "core.safecrlf=false"),
    *(f"hook.{event}.enabled=false" for event in _HOOK_EVENTS),
]
# Splitting a private index would write a shared index to the user's git directory and expire the one in use there.
_PRIVATE_INDEX_CONFIG = ["core.splitIndex=false"]
_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_REFTABLE_MARKERS = ("CHERRY_PICK_HEAD", "REVERT_HEAD")  # refs rather than files under the reftable backend
_OPERATION_MARKERS = ("MERGE_HEAD", *_REFTABLE_MARKERS, "BISECT_LOG", "rebase-merge", "rebase-apply")


class Head(NamedTuple):
    """A checkout's current commit and branch, and the location of its repository."""

    commit: str
    branch: str | None  # None when detached
    git_directory: Path
    common_directory: Path  # differs from `git_directory` in a linked worktree


class GitClient:
    """Runs git in `root`, with `environment` added to the inherited variables."""

    def __init__(self, root: Path, environment: Mapping[str, str] | None = None) -> None:
        self.root = root
        inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTING_VARIABLES}
        self.environment = {**inherited, **(environment or {}), OWNER_VARIABLE: build_owner_tag(root)}

    def start_command(self, *args: str, stdout: int = subprocess.PIPE) -> subprocess.Popen[bytes]:
        """Start `git args` and return the process, for `collect_output`.

        Git gets its own process group, so that a signal sent to ours does not leave its lock files behind.
        """
        settings = _CONFIG + _PRIVATE_INDEX_CONFIG if "GIT_INDEX_FILE" in self.environment else _CONFIG
        config_options = [argument for setting in settings for argument in ("-c", setting)]
        try:
            return start_process(
                ["git", *_GLOBAL_OPTIONS, *config_options, *args],
                cwd=self.root,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError:
            raise MissingDependencyError("git is not on PATH. Install git 2.30 or later.") from None

    def read_output(self, *args: str, stdin: bytes = b"") -> bytes:
        """Run `git args` and return its stdout. Raises GitCommandError if it fails."""
        return collect_output(self.start_command(*args), stdin)

    def read_fields(self, *args: str, stdin: bytes = b"") -> list[str]:
        """Run `git args` and return the NUL-terminated fields of its stdout. Raises GitCommandError if it fails."""
        return decode_fields(self.read_output(*args, stdin=stdin))

    def run_command(self, *args: str, stdin: bytes = b"") -> str:
        """Run `git args` and return its stdout without trailing newlines. Raises GitCommandError if it fails."""
        return _decode_text(self.read_output(*args, stdin=stdin))

    def try_command(self, *args: str) -> str | None:
        """Run `git args` and return its stdout without trailing newlines, or None if it fails."""
        return _collect_optional_text(self.start_command(*args))

    def start_head_query(self) -> subprocess.Popen[bytes]:
        """Start the process that `read_head` consumes, so that the caller can work concurrently."""
        return self.start_command("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--git-dir", "--git-common-dir")

    def read_head(self, query: subprocess.Popen[bytes] | None = None) -> Head:
        """Return HEAD, from `query` if `start_head_query` was called. Raises NoCommitsError on an unborn branch."""
        output = _collect_optional_text(query or self.start_head_query())
        if output is None:
            self.run_command("rev-parse", "--git-dir")  # raises git's own error if the repository is unusable
            raise NoCommitsError("This branch has no commits yet. Commit your files first.")
        commit, ref, git_directory, common_directory = output.split("\n")
        branch = None if ref == "HEAD" else ref.removeprefix("refs/heads/")
        return Head(commit, branch, self.root / git_directory, self.root / common_directory)

    def resolve_branch(self, branch: str) -> str | None:
        """Return the commit ID of `branch`, or None if it does not exist."""
        return self.try_command("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")

    def list_refs(self, prefix: str, *, containing: str | None = None) -> list[str]:
        """Return the full names of the refs under `prefix`; with `containing`, only those that reach that commit."""
        filter_options = ["--contains", containing] if containing else []
        output = self.run_command("for-each-ref", "--format=%(refname)", *filter_options, prefix)
        return output.split("\n") if output else []

    def find_unused_branch_name(self, preferred_name: str) -> str:
        """Return `preferred_name`, with the suffix `-2`, `-3` and so on if it conflicts with an existing branch."""
        branches = [ref.removeprefix("refs/heads/") for ref in self.list_refs("refs/heads")]
        base_name = preferred_name
        for branch in branches:
            if base_name.startswith(f"{branch}/"):  # git cannot have both `experiment` and `experiment/x`
                base_name = f"{branch}-{base_name.removeprefix(f'{branch}/')}"
        name, suffix = base_name, 1
        while any(branch == name or branch.startswith(f"{name}/") for branch in branches):
            suffix += 1
            name = f"{base_name}-{suffix}"
        return name

    def list_unignored_files(self, *ls_files_args: str) -> list[str]:
        """Return the tracked files and the untracked files that are not ignored, filtered by `ls_files_args`."""
        return self.read_fields(*LIST_UNTRACKED_ARGS, "--cached", *ls_files_args)

    def list_empty_directories(self) -> list[str]:
        """Return the empty untracked directories, each with a trailing slash."""
        empty_directories = []
        # Git lists only the top level of an untracked directory.
        for untracked_path in self.read_fields(*LIST_UNTRACKED_ARGS, "--directory", "--exclude=/.keeploop/"):
            for directory, subdirectories, files in os.walk(self.root / untracked_path):
                if not subdirectories and not files:
                    empty_directories.append(Path(directory).relative_to(self.root))
        return [f"{directory.as_posix()}/" for directory in empty_directories if ".git" not in directory.parts]

    def list_changed_paths(self, old: str, new: str) -> list[str]:
        """Return the paths that differ between the trees or commits `old` and `new`."""
        return self.read_fields("diff-tree", "-r", "-z", "--name-only", old, new)

    def find_paths_with_attributes(self, paths: Collection[str], *attributes: str) -> set[str]:
        """Return those of `paths` for which one of the git `attributes` is set."""
        fields = (
            self.read_fields("check-attr", "-z", "--stdin", *attributes, stdin=encode_paths(paths)) if paths else []
        )
        values = zip(fields[::3], fields[2::3], strict=True)
        return {path for path, value in values if value not in ("unspecified", "unset")}

    def read_tree_entries(self, tree: str, paths: Iterable[str]) -> FileEntries:
        """Return the entry of each of `paths` in `tree`, or None where it has none."""
        return self._read_entries(["ls-tree", "-rz", tree], paths, object_id_column=2)

    def read_index_entries(self, paths: Iterable[str]) -> FileEntries:
        """Return the entry of each of `paths` in the index, or None where it has none."""
        return self._read_entries(["ls-files", "-sz"], paths, object_id_column=1)

    def _read_entries(self, args: list[str], paths: Iterable[str], object_id_column: int) -> FileEntries:
        entries: FileEntries = dict.fromkeys(paths)
        if not entries:
            return entries
        for row in self.read_fields(*args, *build_pathspec_args(entries)):
            header, path = row.split("\t", 1)
            if path in entries:
                columns = header.split()
                entries[path] = build_entry(columns[0], columns[object_id_column])
        return entries


def collect_output(process: subprocess.Popen[bytes], stdin: bytes = b"") -> bytes:
    """Send `stdin` to a git `process`, wait for it and return its stdout. Raises GitCommandError if it fails."""
    stdout, stderr = process.communicate(stdin)
    if process.returncode:
        error_text = stderr.decode(errors="replace").strip()
        raise GitCommandError(f"git failed: {error_text}\nNothing is lost. Fix that, then run `campaign status`.")
    return stdout


def build_pathspec_args(paths: Collection[str]) -> list[str]:
    """Return the arguments that limit a listing to `paths`. Empty if there are too many, so filter the output too."""
    return ["--", *paths] if len(paths) <= MAX_PATHSPEC_COUNT else []


def require_idle_repository(head: Head) -> None:
    """Raise GitLockedError or GitOperationInProgressError if git is busy in the checkout of `head`."""
    lock_path = head.git_directory / "index.lock"
    if lock_path.exists():
        raise GitLockedError(
            f"{lock_path} exists, so git is busy or crashed. Nothing was changed. "
            "If no git command is running, delete that file and run this again."
        )
    for marker in _OPERATION_MARKERS:
        if _has_operation_marker(head.git_directory, marker):
            raise GitOperationInProgressError(
                f"A git operation is in progress ({marker} exists). Finish or abort it first."
            )


def _has_operation_marker(git_directory: Path, marker: str) -> bool:
    if marker in _REFTABLE_MARKERS and (git_directory / "reftable").is_dir():
        return GitClient(git_directory).try_command("--git-dir=.", "rev-parse", "--verify", "-q", marker) is not None
    return (git_directory / marker).exists()


def _collect_optional_text(process: subprocess.Popen[bytes]) -> str | None:
    stdout, _ = process.communicate()
    return None if process.returncode else _decode_text(stdout)


def _decode_text(output: bytes) -> str:
    return os.fsdecode(output).rstrip("\n")
