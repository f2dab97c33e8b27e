"""Decides which files a campaign monitors, backs up and gives to its workspaces, and records them."""

import os
import stat
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from keeploop.errors import LimitExceededError
from keeploop.git.change_detector import EDITOR_PATTERNS, ChangeDetector
from keeploop.git.client import LIST_UNTRACKED_ARGS, GitClient
from keeploop.git.encoding import SUBMODULE_MODE
from keeploop.git.paths import CACHE_PATTERNS, MAX_NEW_FILE_BYTES, is_credential_file, is_readable, read_file_mode
from keeploop.model.edit import FileEntries
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import HOST_DIRECTORIES
from keeploop.model.spec import CampaignSpec
from keeploop.model.state import BaseSnapshot

MAX_FILE_COUNT = 1_000_000
MAX_STORED_BYTES = 8 << 20  # a larger tracked file outside the target is monitored, but not backed up
MAX_STORED_TARGET_BYTES = 1 << 30  # the same limit for an untracked file in a target directory
MAX_IGNORED_FILE_BYTES = 1 << 20
MAX_IGNORED_FILE_COUNT = 1000
MAX_IGNORED_DIRECTORY_ENTRIES = 100  # a larger ignored directory holds dependencies, data or build output
# Compiled code (ELF, Mach-O, Java, PE, ar, WebAssembly) is never edited, and a rollback would corrupt an open database.
_UNMONITORED_SIGNATURES = (
    b"\x7fELF",
    b"\xcf\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"MZ\x90",
    b"!<arch>",
    b"\0asm",
    b"SQLite",
)
_LIVE_FILE_PATTERNS = ("*.log", "*.pid", "*-wal", "*-shm", "*-journal")  # of a running server or database
_UNMONITORED_NAMES = [
    pattern.strip("/") for pattern in (*CACHE_PATTERNS, *EDITOR_PATTERNS, *HOST_DIRECTORIES, *_LIVE_FILE_PATTERNS)
]


def create_base_snapshot(
    detector: ChangeDetector, commit: str, spec: CampaignSpec, command_paths: list[str]
) -> BaseSnapshot:
    """Index the checkout, and back up each file whose content `commit` does not hold."""
    git, root = detector.store.git, detector.root
    detector.create_git_directory()
    index_rows = [row.split("\t", 1) for row in git.read_fields("ls-files", "-sz")]
    tracked_paths = {path for _, path in index_rows}
    untracked_paths = detector.git.read_fields(*LIST_UNTRACKED_ARGS)
    submodules = [path for header, path in index_rows if header.startswith(SUBMODULE_MODE)]
    submodules += [path[:-1] for path in untracked_paths if path.endswith("/") and match_path(path[:-1], spec.targets)]
    declared_paths = {*spec.targets, *spec.readonly_patterns}  # indexed even if git ignores them
    source_paths = {*tracked_paths, *untracked_paths, *declared_paths}

    submodule_paths = {path for submodule in submodules for path in _list_repository_files(root, submodule)}
    ignored_roots = _list_ignored_roots(git, spec.targets)
    ignored_paths = {*_select_monitored_files(root, ignored_roots), *command_paths} - source_paths - submodule_paths
    stats = _read_stats(root, source_paths | submodule_paths | ignored_paths)
    filtered_paths = git.find_paths_with_attributes(stats.keys() - submodule_paths, "filter")

    def is_unstored(path: str) -> bool:
        size = stats[path].st_size
        if path not in tracked_paths and (is_credential_file(root, path) or size > MAX_NEW_FILE_BYTES):
            return path not in spec.targets
        return (path in filtered_paths or size > MAX_STORED_BYTES) and not match_path(path, spec.targets)

    # A workspace gets these with the rest of their submodule, or with the other ignored files.
    mirrored_paths = stats.keys() & (submodule_paths | ignored_paths.difference(command_paths))
    unstored_paths = set(filter(is_unstored, stats.keys() - mirrored_paths))
    tree_paths = stats.keys() - mirrored_paths - unstored_paths
    detector.save_attributes(stats, ignored_roots)
    # Git reads a recently created symlink's blob to compare it, and would mark it as modified if that were missing.
    detector.store.store_files(path for path, file_stat in stats.items() if stat.S_ISLNK(file_stat.st_mode))
    detector.add_paths(tree_paths)

    entries = detector.git.read_index_entries(tree_paths)
    _back_up_files(detector, entries, git.read_tree_entries(commit, entries))
    tree = detector.git.run_command("write-tree", "--missing-ok")
    detector.add_paths(mirrored_paths | unstored_paths)
    restorable_paths = [
        path
        for path in mirrored_paths | unstored_paths
        if match_path(path, spec.targets) and stats[path].st_size <= MAX_STORED_TARGET_BYTES
    ]
    _back_up_files(detector, detector.git.read_index_entries(restorable_paths), {})
    return BaseSnapshot(
        tree=tree,
        unstored_entries=detector.git.read_index_entries(sorted(unstored_paths)),
        command_paths=command_paths,
        ignored_paths=frozenset(ignored_paths & stats.keys()),
        filtered_paths=frozenset(filtered_paths & tree_paths),
        submodules=submodules,
    )


def _read_stats(root: Path, paths: set[str]) -> dict[str, os.stat_result]:
    """Return the status of those of `paths` that are readable files or symlinks."""
    if len(paths) > MAX_FILE_COUNT:
        raise LimitExceededError(
            f"The checkout has {len(paths):,} files; the maximum is {MAX_FILE_COUNT:,}. "
            "Add generated directories to .gitignore."
        )
    files = {path: f"{root}/{path}" for path in paths}
    return {path: os.lstat(file) for path, file in files.items() if is_readable(file) and read_file_mode(file)}


def _back_up_files(detector: ChangeDetector, entries: FileEntries, committed_entries: FileEntries) -> None:
    """Store the files whose indexed `entries` are not `committed_entries`."""
    paths = [path for path, entry in entries.items() if entry != committed_entries.get(path)]
    stored_entries = detector.store.store_files(paths, is_durable=False)
    # Such as a log that is being written.
    if changed_entries := {path: entry for path, entry in stored_entries.items() if entry != entries[path]}:
        detector.replace_entries(changed_entries)


def _list_repository_files(root: Path, directory: str) -> list[str]:
    """Return the unignored files of the repository in `directory` and of those inside it. Empty if it has none."""
    if not (root / directory / ".git").exists():
        return []
    listing_args = ("ls-files", "-z", "--cached", "--others", "--exclude-per-directory=.gitignore")
    paths = [f"{directory}/{path}".rstrip("/") for path in GitClient(root / directory).read_fields(*listing_args)]
    nested_directories = [path for path in paths if not read_file_mode(f"{root}/{path}")]
    return paths + [path for nested in nested_directories for path in _list_repository_files(root, nested)]


def _list_ignored_roots(git: GitClient, targets: list[str]) -> list[str]:
    """Return the outermost ignored files and directories under `targets`, other than caches and editors' files."""
    paths = [path.rstrip("/") for path in git.read_fields(*LIST_UNTRACKED_ARGS, "--ignored", "--directory")]
    return [path for path in paths if match_path(path, targets) and not _is_unmonitored(path)]


def _select_monitored_files(root: Path, ignored_roots: list[str]) -> list[str]:
    """Return the files under `ignored_roots` that a person or an agent might edit."""
    files = [root / path for path in ignored_roots]
    for directory in [file for file in files if file.is_dir(follow_symlinks=False)]:
        children = list(islice(directory.rglob("*"), MAX_IGNORED_DIRECTORY_ENTRIES + 1))
        if len(children) <= MAX_IGNORED_DIRECTORY_ENTRIES and not any(child.name == ".git" for child in children):
            files += children
    paths = (file.relative_to(root).as_posix() for file in files if _is_small_editable_file(file))
    return list(islice((path for path in paths if not _is_unmonitored(path)), MAX_IGNORED_FILE_COUNT))


def _is_small_editable_file(file: Path) -> bool:
    if not (file.is_file(follow_symlinks=False) and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as stream:
        return file.stat().st_size <= MAX_IGNORED_FILE_BYTES and not stream.read(8).startswith(_UNMONITORED_SIGNATURES)


def _is_unmonitored(path: str) -> bool:
    return any(fnmatch(part, name) for part in path.split("/") for name in _UNMONITORED_NAMES)
