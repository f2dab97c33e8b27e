"""Writes a variant's files to a working tree, so that no stale build output or bytecode runs in their place."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from keeploop.errors import UnsupportedFileError
from keeploop.git.encoding import EXECUTABLE_MODE, get_mode, is_symlink_entry
from keeploop.git.object_store import ObjectStore
from keeploop.git.paths import find_symlink_ancestor, get_umask
from keeploop.model.edit import FileEntries, GitEntry

_PYC_TIMESTAMP_FIELDS = slice(4, 12)  # the flags and the source's mtime (PEP 552)
_OLD_MTIME = 946_684_800  # the year 2000; ZIP files cannot hold one before 1980


class WorkingTreeWriter:
    """Writes entries to the working tree of `store`.

    Args:
        scratch_directory: Holds temporary files. It must be on the working tree's file system.
        get_permissions: Returns a path's original permissions, if any. A file or `directory/` is recreated with
            them, and an empty directory that has them is not removed.
        ignored_paths: Files that may be build output. They get an old mtime, so that a build replaces them.
    """

    def __init__(
        self,
        store: ObjectStore,
        scratch_directory: Path,
        get_permissions: Callable[[str], int | None] | None = None,
        ignored_paths: Collection[str] = (),
    ) -> None:
        self.store = store
        self.root = store.root
        self._temporary_path = scratch_directory / "staged"
        self._get_permissions = get_permissions or (lambda _: None)
        self._ignored_paths = ignored_paths
        self._removed_modes: dict[str, int] = {}  # of new files, which one variant has and the other lacks
        # Python reuses a .pyc if the source's size and mtime in seconds match, which is common for two variants.
        # Bytecode is therefore removed with its source, and restored with it so that no timing includes compilation.
        self._saved_bytecode: dict[tuple[str, GitEntry | None], dict[Path, bytes]] = {}

    def write_files(
        self,
        entries: FileEntries,
        known_versions: Sequence[FileEntries] = (),
        rescue_files: Callable[[list[str]], None] | None = None,
    ) -> None:
        """Write or delete files until the working tree matches `entries`.

        Before any write, `rescue_files` receives the paths whose current state would be lost because it is in none of
        `known_versions`.
        """
        current_entries = {path: self.store.hash_file(path) for path in entries}
        stale_paths = [path for path in entries if current_entries[path] != entries[path]]
        unknown_paths = [
            path
            for path in stale_paths
            if not any(path in version and version[path] == current_entries[path] for version in known_versions)
        ]
        if unknown_paths and rescue_files:
            rescue_files(unknown_paths)
        self.store.prefetch_blobs(entries[path] for path in stale_paths)
        # Deletions come first, so that a file can replace a directory.
        for path in sorted(stale_paths, key=lambda path: entries[path] is not None):
            entry = entries[path]
            self._saved_bytecode[path, current_entries[path]] = self._remove_bytecode(path)
            if entry:
                self.create_parent_directories(path)
            with _allow_writes((self.root / path).parent):
                if entry is None:
                    self._remove_file(path)
                else:
                    self._write_file(path, entry)
            if entry is None:
                self._remove_empty_parents(path)
            self._restore_bytecode(path, entry)

    def invalidate_build_caches(self, entries: FileEntries) -> None:
        """Make `make` and Python treat `entries`, written by another process, as modified whatever their mtime."""
        for path, entry in entries.items():
            self._remove_bytecode(path)
            if entry and not is_symlink_entry(entry):
                _update_mtime(self.root / path)

    def create_parent_directories(self, path: str) -> None:
        """Create the missing parents of `path`, each with its original permissions."""
        if symlink := find_symlink_ancestor(self.root, path):
            raise UnsupportedFileError(
                f"{self.root / symlink} is now a symlink, so {path} cannot be restored. "
                "Remove the symlink and try again."
            )
        parent = path.rpartition("/")[0]
        directory = self.root / parent
        if not directory.is_dir():
            self.create_parent_directories(parent)
            with _allow_writes(directory.parent):
                directory.mkdir()
            if permissions := self._get_permissions(f"{parent}/"):
                directory.chmod(permissions)

    def _remove_file(self, path: str) -> None:
        file = self.root / path
        if not file.is_symlink():
            self._removed_modes[path] = file.stat().st_mode
        file.unlink()

    def _remove_empty_parents(self, path: str) -> None:
        directory = path
        with suppress(OSError):  # stops at the first directory that is not empty
            while (directory := directory.rpartition("/")[0]) and not self._get_permissions(f"{directory}/"):
                _remove_empty_directory(self.root / directory)

    def _write_file(self, path: str, entry: GitEntry) -> None:
        """Replace `path` by renaming a temporary file, so that neither a kill nor a full disk leaves a partial file.

        A file with other hard links is overwritten in place instead, because they have received the edit too.
        """
        destination = self.root / path
        if destination.is_dir(follow_symlinks=False):
            _remove_empty_directory(destination)
        self._temporary_path.unlink(missing_ok=True)
        if is_symlink_entry(entry):
            self._temporary_path.symlink_to(os.fsdecode(self.store.read_blob(entry)))
            self._temporary_path.replace(destination)
            return
        is_linked = destination.is_file(follow_symlinks=False) and destination.stat().st_nlink > 1
        written_path = destination if is_linked and os.access(destination, os.W_OK) else self._temporary_path
        if written_path == self._temporary_path:
            written_path.touch(mode=0o600)  # it may be a credential file
        self.store.copy_blob(entry, written_path)
        written_path.chmod(self._choose_permissions(path, entry))
        if path in self._ignored_paths:
            os.utime(written_path, (_OLD_MTIME, _OLD_MTIME))
        else:
            _update_mtime(written_path)
        written_path.replace(destination)

    def _choose_permissions(self, path: str, entry: GitEntry) -> int:
        """Return the current, original or default permissions of `path`, with the executable bit of `entry`."""
        destination = self.root / path
        original_mode = self._get_permissions(path)
        if destination.is_file(follow_symlinks=False):
            mode = destination.stat().st_mode & (original_mode or 0o777)  # an editor may have recreated the file
        else:
            mode = original_mode or self._removed_modes.get(path, 0o666 & ~get_umask())
        permissions = mode & 0o777
        is_executable = bool(permissions & stat.S_IXUSR)
        if is_executable == (get_mode(entry) == EXECUTABLE_MODE):
            return permissions
        if is_executable:
            return permissions & 0o666
        return permissions | (permissions & 0o444) >> 2  # executable for every class that can read

    def _remove_bytecode(self, path: str) -> dict[Path, bytes]:
        """Delete the .pyc files of `path`, and return the contents of those that were up to date."""
        source = self.root / path
        if source.suffix != ".py":
            return {}
        cache_prefix = os.environ.get("PYTHONPYCACHEPREFIX")
        directory = Path(cache_prefix, *source.parent.parts[1:]) if cache_prefix else source.parent / "__pycache__"
        if not directory.is_dir():
            return {}
        name_prefix = f"{source.stem}."
        valid_bytecode = {}
        for name in os.listdir(directory):
            if name.startswith(name_prefix) and name.endswith(".pyc"):
                bytecode_path = directory / name
                content = bytecode_path.read_bytes()
                if source.is_file() and content[_PYC_TIMESTAMP_FIELDS] == _encode_pyc_timestamp(source):
                    valid_bytecode[bytecode_path] = content
                bytecode_path.unlink()
        return valid_bytecode

    def _restore_bytecode(self, path: str, entry: GitEntry | None) -> None:
        """Write the .pyc files that were saved for this `entry` of `path`, with the source's new mtime."""
        for bytecode_path, saved_content in self._saved_bytecode.get((path, entry), {}).items():
            content = bytearray(saved_content)
            content[_PYC_TIMESTAMP_FIELDS] = _encode_pyc_timestamp(self.root / path)
            bytecode_path.parent.mkdir(exist_ok=True)
            self._temporary_path.write_bytes(content)
            with suppress(OSError):  # Python rebuilds a cache that is on another file system
                self._temporary_path.replace(bytecode_path)


@contextmanager
def _allow_writes(directory: Path) -> Iterator[None]:
    """Make `directory` writable temporarily. In a read-only directory, a file can be edited but not replaced."""
    if not directory.is_dir() or os.access(directory, os.W_OK):
        yield
        return
    original_mode = directory.stat().st_mode
    directory.chmod(original_mode | stat.S_IWUSR)
    try:
        yield
    finally:
        directory.chmod(original_mode)


def _encode_pyc_timestamp(source: Path) -> bytes:
    """Return the `_PYC_TIMESTAMP_FIELDS` of an up-to-date .pyc for `source`."""
    flags = bytes(4)
    return flags + (int(source.stat().st_mtime) & 0xFFFFFFFF).to_bytes(4, "little")


def _update_mtime(path: Path) -> None:
    # The kernel's timestamps are coarse, and `make` treats an mtime equal to the last build's as up to date.
    now = time.time_ns()
    os.utime(path, ns=(now, now))


def _remove_empty_directory(directory: Path) -> None:
    with suppress(OSError):
        (directory / "__pycache__").rmdir()
    directory.rmdir()
