"""Computes a SHA-256 of a checkout's raw bytes, as evidence that does not depend on git's view of them."""

import hashlib
import os
import stat
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from keeploop.errors import UnsupportedFileError
from keeploop.git.client import LIST_UNTRACKED_ARGS, GitClient, collect_output
from keeploop.git.encoding import EXECUTABLE_MODE, REGULAR_MODE, SYMLINK_MODE, decode_fields
from keeploop.git.paths import CACHE_PATTERNS, EXCLUDE_CACHE_OPTIONS, find_symlink_ancestor
from keeploop.system.platform import HAS_EXECUTABLE_BIT

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

ABSENT = "absent"
MAX_SERIAL_FILE_COUNT = 2000  # above this, a second process is faster
_READ_CHUNK_BYTES = 1 << 16
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)

# Each path's "<mode> <SHA-256>", "120000 <symlink target>" or ABSENT, in path order.
type Inventory = dict[str, str]
type _HashCache = dict[str, tuple[FileStatus, str]]  # each path's SHA-256, and its status when it was read


class FileStatus(NamedTuple):
    """The `stat` fields of which one changes with any write, provided that the file system's clock has advanced."""

    mode: int
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    inode: int = 0


class InventoryReader:
    """Builds inventories of one `root`, as `build_inventory` does, and reads only files whose status has changed."""

    def __init__(self, root: Path, scope: Sequence[str], excluded_paths: Sequence[str]) -> None:
        self._root = root
        self._scope = scope
        self._excluded_paths = excluded_paths
        self._cache: _HashCache = {}

    def read_inventory(self) -> Inventory:
        """Return the current inventory. The file system's clock must advance before the next write to `root`."""
        paths = _list_covered_paths(self._root, self._scope, self._excluded_paths)
        return dict(_hash_paths(f"{self._root}/", paths, self._cache))

    def has_path(self, path: str) -> bool:
        """Return whether any inventory had the regular file `path`."""
        return path in self._cache


def build_inventory(root: Path, scope: Sequence[str], excluded_paths: Sequence[str]) -> Inventory:
    """Hash every path of `root` that is in HEAD, in the index or untracked under `scope`, except `excluded_paths`.

    Raises:
        UnsupportedFileError: If a path is a special file or is below a symlinked directory.
    """
    paths = _list_covered_paths(root, scope, excluded_paths)
    is_fork_safe = sys.platform == "linux" and threading.active_count() == 1  # on macOS, never
    if is_fork_safe and len(paths) > MAX_SERIAL_FILE_COUNT:
        return _hash_paths_in_parallel(f"{root}/", paths)
    return dict(_hash_paths(f"{root}/", paths))


def get_file_status(file_stat: os.stat_result) -> FileStatus:
    """Return the status in `file_stat`. A directory's is only its mode, because its other fields follow its files."""
    if stat.S_ISDIR(file_stat.st_mode):
        return FileStatus(file_stat.st_mode)
    return FileStatus(
        file_stat.st_mode, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns, file_stat.st_ino
    )


def scan_directory(root: Path) -> dict[str, FileStatus]:
    """Return the status of every file and directory under `root`, ignored or not, except the top-level `.git`."""
    statuses = {}
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        with suppress(PermissionError), os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                if (path := prefix + entry.name) != ".git":
                    statuses[path] = get_file_status(entry.stat(follow_symlinks=False))
                    if entry.is_dir(follow_symlinks=False):
                        prefixes.append(f"{path}/")
    return statuses


def hash_inventory(inventory: Inventory) -> str:
    """Return the hexadecimal SHA-256 of the paths and values of `inventory`."""
    serialized = "".join([f"{path}\0{value}\0" for path, value in inventory.items()])
    return hashlib.sha256(os.fsencode(serialized)).hexdigest()


def compute_file_sha256(path: str | Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`, in constant memory."""
    descriptor = os.open(path, _OPEN_FLAGS)  # for small files, a file object would dominate the cost
    try:
        digest = hashlib.sha256()
        while chunk := os.read(descriptor, _READ_CHUNK_BYTES):
            digest.update(chunk)
        return digest.hexdigest()
    finally:
        os.close(descriptor)


def _list_covered_paths(root: Path, scope: Sequence[str], excluded_paths: Sequence[str]) -> list[str]:
    paths = _list_paths(GitClient(root), scope)
    if excluded_paths:
        excluded_prefixes = tuple(f"{path}/" for path in excluded_paths)
        paths = [path for path in paths if not f"{path}/".startswith(excluded_prefixes)]
    _reject_symlinked_directories(root, paths)
    return paths


def _list_paths(git: GitClient, scope: Sequence[str]) -> list[str]:
    commands = [["ls-tree", "-rz", "--name-only", "HEAD"], ["ls-files", "-z"]]
    if scope:
        commands.append(["--no-literal-pathspecs", *LIST_UNTRACKED_ARGS, *EXCLUDE_CACHE_OPTIONS, "--", *scope])
    processes = [git.start_command(*command) for command in commands]
    paths = [path.rstrip("/") for process in processes for path in decode_fields(collect_output(process))]
    paths += [path for path in scope if os.path.isfile(git.root / path)]  # included even if git ignores it
    return sorted(dict.fromkeys(paths))  # unlike a set, this keeps git's order, which is fast to sort


def _reject_symlinked_directories(root: Path, paths: list[str]) -> None:
    for directory in {path.rpartition("/")[0] for path in paths}:
        if symlink := find_symlink_ancestor(root, f"{directory}/"):
            raise UnsupportedFileError(
                f"{root / symlink} is a symlink, so the source files under it are stored elsewhere. "
                "Make it a real directory, or commit it as a symlink."
            )


def _hash_paths_in_parallel(root_prefix: str, paths: list[str]) -> Inventory:
    """Hash the second half of `paths` in a child process. Threads are slower, because small files are GIL-bound.

    A process pool is unsuitable: if this process were killed, an idle worker would keep the checkout's lock.
    """
    import multiprocessing

    first_half, second_half = paths[: len(paths) // 2], paths[len(paths) // 2 :]
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_inventory, args=(receiver, sender, root_prefix, second_half))
    child.start()
    sender.close()
    try:
        inventory = dict(_hash_paths(root_prefix, first_half))
        try:
            inventory.update(receiver.recv())
        except EOFError, OSError:  # the child failed, so repeat its work to raise the error here
            inventory.update(_hash_paths(root_prefix, second_half))
    finally:
        receiver.close()
        child.join()
    return inventory


def _send_inventory(receiver: Connection, sender: Connection, root_prefix: str, paths: list[str]) -> None:
    receiver.close()  # so that `send` fails instead of blocking if the parent has exited
    with suppress(BaseException):  # the parent reports errors and interrupts
        sender.send(dict(_hash_paths(root_prefix, paths)))


def _hash_paths(root_prefix: str, paths: list[str], cache: _HashCache | None = None) -> Iterator[tuple[str, str]]:
    """Yield the `Inventory` items of `paths`. `root_prefix` is the root with a trailing slash."""
    for path in paths:
        absolute_path = root_prefix + path
        try:
            file_stat = os.lstat(absolute_path)
        except FileNotFoundError, NotADirectoryError:
            yield path, ABSENT
            continue
        mode = file_stat.st_mode
        if stat.S_ISREG(mode):
            git_mode = EXECUTABLE_MODE if mode & stat.S_IXUSR and HAS_EXECUTABLE_BIT else REGULAR_MODE
            if cache is None:
                digest = compute_file_sha256(absolute_path)
            else:
                status = get_file_status(file_stat)
                if path not in cache or cache[path][0] != status:
                    cache[path] = status, compute_file_sha256(absolute_path)
                digest = cache[path][1]
            yield path, f"{git_mode} {digest}"
        elif stat.S_ISLNK(mode):
            yield path, f"{SYMLINK_MODE} {os.readlink(absolute_path)}"
        elif stat.S_ISDIR(mode):  # a submodule or nested repository, whose files git does not list
            names = [name for name in os.listdir(absolute_path) if name != ".git" and f"{name}/" not in CACHE_PATTERNS]
            yield from _hash_paths(root_prefix, [f"{path}/{name}" for name in sorted(names)], cache)
        else:
            raise UnsupportedFileError(
                f"{absolute_path} is neither a regular file nor a symlink, so it cannot be hashed. Remove it first."
            )
