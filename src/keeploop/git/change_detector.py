"""Detects every change to the checkout's raw bytes in one pass.

The user's index cannot: EOL conversion, filters, `core.fileMode` and assume-unchanged each hide changes from it.
A private git directory, with all conversions disabled, therefore indexes the tree as it was at `start`. Its entries
never change. The campaign's later changes are an overlay from the journal, so a kill cannot make the two inconsistent.
"""

import json
import os
import stat
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from keeploop.errors import ContentUnavailableError
from keeploop.git.client import LIST_UNTRACKED_ARGS, GitClient, collect_output
from keeploop.git.encoding import decode_fields, encode_paths, parse_raw_diff
from keeploop.git.object_store import ObjectStore
from keeploop.git.paths import CACHE_PATTERNS, get_umask, is_readable
from keeploop.model.edit import Edit, FileEntries, diff_entries, get_entries_before
from keeploop.system.platform import HAS_EXECUTABLE_BIT

MAX_REHASHED_FILE_COUNT = 200  # above this, waiting up to a second is cheaper than hashing them in every scan
_TIMESTAMP_TOLERANCE_SECONDS = 0.02
_PERMISSIONS_FILE = "private.json"
_IDENTITIES_FILE = "ignored.json"
# Created by editors for a file that is merely open. Like any ignore pattern, these hide no tracked file.
EDITOR_PATTERNS = (".*.sw[m-p]", "*~", ".#*", r"\#*#", ".ipynb_checkpoints/", ".idea/", ".vscode/")
_FILE_SYSTEM_SETTINGS = ("ignoreCase", "precomposeUnicode")  # detected by `git init`, for example on macOS


class ChangeDetector:
    """Compares the checkout of `store` with an index in the private `git_directory`.

    Attributes:
        last_scan_seconds: The duration of the last `detect_changes` call.
        touched_paths: The files that it found rewritten with unchanged content.
    """

    def __init__(self, store: ObjectStore, git_directory: Path) -> None:
        self.store = store
        self.root = store.root
        self.git_directory = git_directory
        environment = {
            "GIT_DIR": str(git_directory),
            "GIT_WORK_TREE": str(self.root),
            "GIT_OBJECT_DIRECTORY": str(store.private_git_directory / "objects"),
        }
        self.git = GitClient(self.root, environment)
        self.last_scan_seconds = 0.0
        self.touched_paths: list[str] = []

    def create_git_directory(self) -> None:
        """Create the private git directory, with an empty index."""
        info_directory = self.git_directory / "info"
        info_directory.mkdir(parents=True)
        (self.git_directory / "refs").mkdir()
        (self.git_directory / "HEAD").write_text("ref: refs/heads/unborn\n")
        (info_directory / "attributes").write_text("* -text -eol -filter -ident -working-tree-encoding\n")
        (info_directory / "exclude").write_bytes(self._build_exclude_file())
        (self.git_directory / "config").write_text(self._build_config_file())
        self.git.run_command("read-tree", "--empty")

    def save_attributes(self, stats: dict[str, os.stat_result], ignored_roots: list[str]) -> None:
        """Record what git does not: unusual permissions in `stats`, empty directories, and `ignored_roots`' identities.

        Call this before `add_paths`. It waits until the timestamps in `stats` are old enough to index.
        """
        directories = {
            str(parent) for directory in set(map(os.path.dirname, stats)) for parent in Path(directory, "_").parents
        }
        modes = {path: file_stat.st_mode for path, file_stat in stats.items()}
        modes |= {f"{directory}/": (self.root / directory).stat().st_mode for directory in directories - {"."}}
        default_permissions = (0o666 & ~get_umask(), 0o777 & ~get_umask())
        modes = {
            path: mode
            for path, mode in modes.items()
            if mode & 0o777 not in default_permissions and not stat.S_ISLNK(mode)
        }
        modes |= {path: (self.root / path).stat().st_mode for path in self.store.git.list_empty_directories()}
        permissions = {path: mode & 0o777 for path, mode in modes.items()}
        (self.git_directory / _PERMISSIONS_FILE).write_text(json.dumps(permissions))

        ignored_stats = {path: (self.root / path).lstat() for path in ignored_roots}
        identities = {path: (file_stat.st_ino, file_stat.st_mtime_ns) for path, file_stat in ignored_stats.items()}
        (self.git_directory / _IDENTITIES_FILE).write_text(json.dumps(identities))
        _wait_for_timestamp_tick(stats.values())

    def add_paths(self, paths: set[str]) -> None:
        """Index the files at `paths`, without storing their content."""
        if paths:
            args = ("update-index", "--add", "--info-only", "-z", "--stdin")
            self.git.run_command(*args, stdin=encode_paths(sorted(paths)))

    def replace_entries(self, entries: FileEntries) -> None:
        """Write `entries` to the index, before the campaign begins."""
        from keeploop.git.index import replace_index_entries

        replace_index_entries(self.git, entries, self.store.object_id_length)

    def detect_changes(self, overlay: FileEntries, is_ignored: Callable[[str], bool]) -> Edit:
        """Return the edit from the index plus `overlay` to the files on disk, omitting paths that are `is_ignored`."""
        start_time = time.perf_counter()
        if not (self.git_directory / "index").exists():
            raise ContentUnavailableError(
                f"{self.git_directory}/index is missing, so edits cannot be detected. Start a new campaign."
            )
        untracked_query = self.git.start_command(*LIST_UNTRACKED_ARGS)  # runs concurrently with `diff-files`
        stat_changes = parse_raw_diff(self.git.read_output("diff-files", "-z", "--raw", "--no-abbrev"))
        untracked_paths = decode_fields(collect_output(untracked_query))  # a nested repository has a trailing slash
        expected_entries: FileEntries = {
            path: None for path in untracked_paths if not path.endswith("/") and is_readable(f"{self.root}/{path}")
        }
        expected_entries |= get_entries_before(stat_changes) | overlay
        actual_entries = {path: self.store.hash_file(path) for path in sorted(expected_entries) if not is_ignored(path)}
        changes = diff_entries(expected_entries, actual_entries)
        self.touched_paths = [
            path for path, entry in actual_entries.items() if entry and path not in changes and path not in overlay
        ]
        if len(self.touched_paths) > MAX_REHASHED_FILE_COUNT:
            self._refresh_index()
        self.last_scan_seconds = time.perf_counter() - start_time
        return changes

    @cached_property
    def original_permissions(self) -> dict[str, int]:
        """The permissions that differ from the umask's, and those of each empty `directory/`."""
        return dict(json.loads((self.git_directory / _PERMISSIONS_FILE).read_bytes()))

    def get_original_permissions(self, path: str) -> int | None:
        """Return the value of `original_permissions` for `path`, or None."""
        return self.original_permissions.get(path)

    def read_ignored_identities(self) -> dict[str, tuple[int, int]]:
        """Return the inode and the mtime in nanoseconds that each ignored path in the target had at `start`."""
        path = self.git_directory / _IDENTITIES_FILE
        return dict(json.loads(path.read_bytes())) if path.exists() else {}  # journal format 1 has none

    def list_indexed_paths(self) -> list[str]:
        """Return every path that was indexed at `start`."""
        return self.git.read_fields("ls-files", "-z")

    def list_unmonitored_paths(self, directories: list[str]) -> list[str]:
        """Return the ignored paths and nested repositories under `directories`, other than known caches."""
        ignored_paths = self.git.read_fields(*LIST_UNTRACKED_ARGS, "--ignored", "--directory", "--", *directories)
        untracked_paths = self.git.read_fields(*LIST_UNTRACKED_ARGS, "--", *directories)
        nested_repositories = [path for path in untracked_paths if path.endswith("/")]
        return [path for path in ignored_paths + nested_repositories if not f"/{path}".endswith(CACHE_PATTERNS)]

    def _refresh_index(self) -> None:
        """Update the stat data of `touched_paths`, so that later scans do not hash them."""
        _wait_for_timestamp_tick((self.root / path).lstat() for path in self.touched_paths)
        # The caller holds the checkout's lock, so any lock file was left by a killed command.
        (self.git_directory / "index.lock").unlink(missing_ok=True)
        self.git.try_command("update-index", "-q", "--refresh")

    def _build_exclude_file(self) -> bytes:
        """Copy the user's global and repository excludes, so that a pattern added later cannot hide an edit."""
        user_git = self.store.git
        default_global_path = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore").expanduser()
        global_path = self.root / (user_git.try_command("config", "--path", "core.excludesFile") or default_global_path)
        repository_path = self.root / user_git.run_command("rev-parse", "--git-path", "info/exclude")
        user_patterns = [path.read_bytes() for path in (global_path, repository_path) if path.is_file()]
        builtin_patterns = [pattern.encode() for pattern in CACHE_PATTERNS + EDITOR_PATTERNS]
        return b"\n".join([*user_patterns, *builtin_patterns, b""])

    def _build_config_file(self) -> str:
        lines = [
            "[core]",
            f"filemode={HAS_EXECUTABLE_BIT}",
            "symlinks=true",
            "autocrlf=false",
            "trustctime=true",
            "checkstat=default",
            "ignorestat=false",
            "splitindex=false",
            "excludesfile=",
        ]
        for name in _FILE_SYSTEM_SETTINGS:
            value = self.store.git.try_command("config", "--bool", f"core.{name}") or "false"
            lines.append(f"{name}={value}")
        return self.store.format_config() + "\n".join(lines) + "\n"


def _wait_for_timestamp_tick(stats: Iterable[os.stat_result]) -> None:
    """Sleep until the next second if indexing `stats` now would make later scans miss changes or run slowly.

    Git compares timestamps in whole seconds. A file written in the current second is compared by content, which is
    safe but slow. A file whose older mtime was restored in the current second is not compared at all.
    """
    now = time.time()
    current_second = int(now - _TIMESTAMP_TOLERANCE_SECONDS)
    recent_stats = [file_stat for file_stat in stats if int(file_stat.st_ctime) >= current_second]
    has_backdated_file = any(int(file_stat.st_mtime) < int(file_stat.st_ctime) for file_stat in recent_stats)
    if has_backdated_file or len(recent_stats) > MAX_REHASHED_FILE_COUNT:
        time.sleep(int(now) + 1 + _TIMESTAMP_TOLERANCE_SECONDS - now)
