"""Creates and removes detached worktrees of raw trees. Each is recorded before it exists, so a kill leaks none."""

import json
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, NotRequired, TypedDict

from keeploop.errors import ContentUnavailableError
from keeploop.git.client import GitClient
from keeploop.git.encoding import EXECUTABLE_MODE, SYMLINK_MODE
from keeploop.git.index import load_tree_into_index
from keeploop.git.object_store import ObjectStore, parse_object_size
from keeploop.git.paths import EXCLUDE_CACHE_OPTIONS
from keeploop.model.path_patterns import filter_unmatched_paths
from keeploop.system.files import remove_tree, write_text_atomically
from keeploop.system.processes import build_owner_tag, kill_owned_processes

RECORDS_DIRECTORY = ".keeploop/.copies"
_COPY_CHUNK_BYTES = 1 << 20
_registration_lock = threading.Lock()  # git reads every worktree's metadata while it adds or removes one


class _WorktreeRecord(TypedDict):
    """A JSON file in `RECORDS_DIRECTORY`."""

    root: str
    head: str
    disposable: list[str]
    store: NotRequired[str]


def reserve_worktree(store: ObjectStore, head_commit: str, disposable_patterns: list[str]) -> Path:
    """Record and return the root of a new worktree. Its `disposable_patterns` may be deleted whatever they contain."""
    # Inside the checkout, Node, Cargo and pytest would search parent directories and find the checkout's files.
    scratch_directory = Path(tempfile.gettempdir()).resolve() / f"keeploop-{os.urandom(5).hex()}"
    worktree_root = scratch_directory / "copy" / store.root.name
    record = _WorktreeRecord(root=str(worktree_root), head=head_commit, disposable=disposable_patterns)
    record["store"] = os.path.relpath(store.private_directory, store.root)
    write_text_atomically(_get_record_path(store, worktree_root), json.dumps(record))
    scratch_directory.mkdir(mode=0o700)  # it will hold the checkout's ignored files, including secrets
    return worktree_root


def add_worktree(store: ObjectStore, worktree_root: Path, head_commit: str, tree: str) -> None:
    """Create the reserved worktree, with HEAD and the index at `head_commit` and the raw files of `tree`."""
    with _registration_lock:
        store.git.run_command(
            "worktree", "add", "--quiet", "--detach", "--no-checkout", str(worktree_root), head_commit
        )
    load_tree_into_index(GitClient(worktree_root), head_commit)
    _extract_tree(store.reader, tree, worktree_root)


def get_scratch_directory(worktree_root: Path) -> Path:
    """Return the private directory that contains `worktree_root` and its temporary files."""
    return worktree_root.parents[1]


def list_recorded_worktrees(store: ObjectStore) -> list[Path]:
    """Return the root of every worktree that was reserved and not yet removed."""
    record_paths = sorted((store.root / RECORDS_DIRECTORY).glob("*.json"))
    return [Path(_read_record(record_path)["root"]) for record_path in record_paths]


def remove_worktree(store: ObjectStore, worktree_root: Path) -> list[str]:
    """Kill the worktree's processes and remove it, unless it holds content that exists nowhere else.

    Returns:
        What prevented the removal: paths, or the text "a commit". Empty if the worktree was removed.

    Raises:
        OSError: A file could not be removed. The record stays, so a later call tries again.
    """
    record_path = _get_record_path(store, worktree_root)
    record = _read_record(record_path)
    kill_owned_processes(build_owner_tag(worktree_root))
    is_populated = (worktree_root / ".git").exists() and os.listdir(worktree_root) != [".git"]
    if is_populated:
        private_directory = store.root / record.get("store", store.private_directory)  # another campaign's, possibly
        worktree_store = ObjectStore(GitClient(worktree_root), store.object_id_length, private_directory)
        if unique_content := _find_unique_content(worktree_store, record):
            return unique_content
    scratch_directory = get_scratch_directory(worktree_root)
    if worktree_root.exists():
        # Renamed atomically: a partly deleted worktree might lack the ignore files that the check above depends on.
        worktree_root.parent.rename(scratch_directory / "spent")  # unlike the root, no command makes it read-only
    with _registration_lock:
        store.git.try_command("worktree", "remove", str(worktree_root))  # fails if a kill preceded `worktree add`
    remove_tree(scratch_directory)
    record_path.unlink()
    with suppress(OSError):
        record_path.parent.rmdir()
    return []


def _get_record_path(store: ObjectStore, worktree_root: Path) -> Path:
    return store.root / RECORDS_DIRECTORY / f"{get_scratch_directory(worktree_root).name}.json"


def _read_record(record_path: Path) -> _WorktreeRecord:
    record: _WorktreeRecord = json.loads(record_path.read_bytes())
    return record


def _find_unique_content(worktree_store: ObjectStore, record: _WorktreeRecord) -> list[str]:
    """Return "a commit" if HEAD moved; otherwise the files that are not stored, and the nested repositories."""
    git = worktree_store.git
    if git.run_command("rev-parse", "HEAD") != record["head"]:
        return ["a commit"]
    paths = filter_unmatched_paths(git.list_unignored_files(*EXCLUDE_CACHE_OPTIONS), record["disposable"])
    entries = {path: entry for path in paths if (entry := worktree_store.hash_file(path))}
    missing_entries = worktree_store.find_missing_entries(entries.values())
    unstored_paths = [path for path, entry in entries.items() if entry in missing_entries]
    nested_repositories = [path for path in paths if path.endswith("/")]
    return unstored_paths + nested_repositories


def _extract_tree(git: GitClient, tree: str, worktree_root: Path) -> None:
    """Write the blobs of `tree` under `worktree_root`. Unlike a checkout, apply no EOL conversion or filter."""
    rows = (row.split("\t", 1) for row in git.read_fields("ls-tree", "-rz", tree))
    blobs = {path: header.split() for header, path in rows if " blob " in header}
    for directory in {os.path.dirname(path) for path in blobs}:
        (worktree_root / directory).mkdir(parents=True, exist_ok=True)
    # A partial file left by a kill would look like unique content, so each file is renamed into the worktree.
    temporary_path = get_scratch_directory(worktree_root) / "staged"
    with git.start_command("cat-file", "--batch") as process:
        assert process.stdin and process.stdout
        for path, (mode, _, object_id) in blobs.items():
            process.stdin.write(f"{object_id}\n".encode())
            process.stdin.flush()
            size = parse_object_size(process.stdout.readline())
            if size is None:
                raise ContentUnavailableError(
                    f"The stored content of {path} is missing from the repository. Restore it from a backup."
                )
            _write_blob(temporary_path, mode, process.stdout, size)
            temporary_path.replace(f"{worktree_root}/{path}")


def _write_blob(destination: Path, mode: str, stream: IO[bytes], size: int) -> None:
    """Create `destination` with git's `mode` from the next `size` bytes of `stream`."""
    if mode == SYMLINK_MODE:
        destination.symlink_to(os.fsdecode(stream.read(size)))
    else:
        permissions = 0o777 if mode == EXECUTABLE_MODE else 0o666
        with open(os.open(destination, os.O_WRONLY | os.O_CREAT, permissions), "wb") as file:
            for offset in range(0, size, _COPY_CHUNK_BYTES):
                file.write(stream.read(min(_COPY_CHUNK_BYTES, size - offset)))
    stream.read(1)  # the newline after the content
