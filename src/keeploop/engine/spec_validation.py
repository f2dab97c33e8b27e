"""Checks a spec against the repository, before anything is measured."""

import os
from pathlib import Path

from keeploop.checkout.checkout import Checkout
from keeploop.errors import (
    AmbiguousTargetError,
    GitOperationInProgressError,
    InvalidInputError,
    InvalidTargetError,
    PathNotFoundError,
)
from keeploop.git.client import GitClient
from keeploop.measurement.command_analysis import find_definition_files, find_mentioned_paths
from keeploop.model.edit import is_within_directory
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import PathCategory, is_protected_by_default
from keeploop.model.spec import CampaignSpec


def validate_spec(git: GitClient, spec: CampaignSpec) -> None:
    """Raise unless the index has no conflict, and the branch name, targets and read-only paths are valid."""
    if git.run_command("ls-files", "--unmerged"):
        raise GitOperationInProgressError("The index has unresolved conflicts. Resolve them first.")
    if git.try_command("check-ref-format", f"refs/heads/{spec.requested_branch}") is None:
        raise InvalidInputError(f"{spec.requested_branch!r} is not a valid branch name. Choose another --name.")
    for target in spec.targets:
        _validate_target(git.root, target)
    _validate_readonly_patterns(git, spec.readonly_patterns)


def find_command_paths(git: GitClient, spec: CampaignSpec) -> list[str]:
    """Return the files that the commands name, which are protected unless they are targets themselves.

    Raises:
        AmbiguousTargetError: Such a file is inside a target directory.
    """
    root, working_directory = git.root, git.root / spec.working_directory
    commands = [text for command in spec.commands for text in (command.command, command.extract_command) if text]
    mentioned_paths = {path for text in commands for path in find_mentioned_paths(text, working_directory, root)}
    file_paths = sorted(
        path for path in mentioned_paths if os.path.isfile(root / path) and (root / path).resolve() == root / path
    )
    # ".git" matches nothing, and keeps an empty pathspec from matching everything.
    for path in git.list_unignored_files("--", *file_paths, ".git"):
        is_declared = path in spec.targets or match_path(path, spec.readonly_patterns)
        if match_path(path, spec.targets) and not (is_declared or is_protected_by_default(path)):
            typed_path = os.path.relpath(root / path)
            raise AmbiguousTargetError(
                f"A command names {path}, which is inside the target. If the agent may edit it, add {typed_path} as a "
                f"target. If it does the measuring, add `--readonly {typed_path}`."
            )
    definition_paths = [path for text in commands for path in find_definition_files(text, working_directory, root)]
    return sorted({*file_paths, *definition_paths} - set(spec.targets))


def require_editable_targets(checkout: Checkout) -> None:
    """Raise InvalidTargetError for a target in which no edit could be kept."""
    indexed_paths = set(checkout.detector.list_indexed_paths()) - checkout.state.base.ignored_paths

    def is_editable(path: str) -> bool:
        return checkout.classify_path(path) is PathCategory.TARGET

    for target in checkout.state.spec.targets:
        if target_paths := [path for path in indexed_paths if is_within_directory(path, target)]:
            # A workflow that only adds tests may edit no existing file.
            if not any(map(is_editable, target_paths)) and not is_editable(f"{target}/test_new.py"):
                raise InvalidTargetError(
                    f"Every file in the target {target} is protected or read-only. Name the files to edit."
                )
        elif checkout.git.try_command("--no-literal-pathspecs", "check-ignore", "--", f"{target}/x") is not None:
            raise InvalidTargetError(
                f"Git ignores the target {target}, so its edits could not be kept. Name its files as targets."
            )


def _validate_target(root: Path, target: str) -> None:
    path = root / target
    if not path.exists():
        raise InvalidTargetError(f"The target {target} does not exist in {root}. Name a file or directory to edit.")
    if path.resolve() != path:
        raise InvalidTargetError(
            f"The target {target} is reached through a symlink. Name the real path: {path.resolve()}"
        )
    for directory in (path, *path.parents):
        if directory != root and directory.is_relative_to(root) and (directory / ".git").exists():
            raise InvalidTargetError(
                f"The target {target} is in a submodule or nested repository. Start from inside {directory}."
            )


def _validate_readonly_patterns(git: GitClient, patterns: list[str]) -> None:
    """Raise PathNotFoundError for a pattern that matches no file, since a mistyped one would protect nothing."""
    globs = [pattern for pattern in patterns if not os.path.lexists(git.root / pattern)]
    paths = git.list_unignored_files() if globs else []
    for pattern in globs:
        if not any(match_path(path, [pattern]) for path in paths):
            raise PathNotFoundError(
                f"The read-only path {pattern} matches no file in {git.root}. Correct it or leave it out."
            )
