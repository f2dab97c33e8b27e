"""Stores and reads raw file contents.

Every write goes to a private repository that only the user can read. Content reaches the user's own object database
only through `publish_blobs` or a public snapshot.
"""

import hashlib
import os
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from keeploop.git.client import GitClient, collect_output
from keeploop.git.encoding import SUBMODULE_MODE, SYMLINK_MODE, get_object_id, quote_path
from keeploop.git.paths import has_symlink_ancestor, read_file_mode
from keeploop.model.edit import Edit, FileEntries, GitEntry, get_entries_after, get_entries_before

BLOB_CACHE_LIMIT_BYTES = 1 << 18  # only smaller blobs are cached
_READ_CHUNK_BYTES = 1 << 18
_SHA256_ID_LENGTH = 64
# The second setting is for git before 2.36.
_FSYNC_OPTIONS = ("-c", "core.fsync=loose-object", "-c", "core.fsyncObjectFiles=true")
# The only file that git would fsync here is a pack that it immediately unpacks and deletes.
_FAST_IMPORT_ARGS = ("-c", "core.fsync=none", "fast-import", "--quiet", "--force", "--done")


class Patch(NamedTuple):
    """A diff and its line counts, which exclude binary files."""

    content: bytes
    added_lines: int
    removed_lines: int


class ObjectStore:
    """The object database of `git` and a private one, whose object IDs have `object_id_length` hexadecimal digits.

    Attributes:
        git: Sees only the user's objects, so that no ref of theirs can depend on a private object.
        private_directory: Contains the private repository. As a nested repository, it survives `git clean -fdx`.
    """

    def __init__(self, git: GitClient, object_id_length: int, private_directory: Path) -> None:
        self.git = git
        self.root = git.root
        self.private_directory = private_directory
        self.object_id_length = object_id_length
        self.object_format = "sha256" if object_id_length == _SHA256_ID_LENGTH else "sha1"
        # For `git.merge`: the merged object ID, or None for a conflict, by (onto, old, new, allow_adjacent).
        self.merge_cache: dict[tuple[GitEntry, GitEntry, GitEntry, bool], str | None] = {}
        self._blob_cache: dict[GitEntry, bytes] = {}  # a trial switches between variants many times

    @cached_property
    def private_git_directory(self) -> Path:
        """The git directory of the private repository, which is created on first use."""
        git_directory = self.private_directory / ".git"
        if not (git_directory / "HEAD").exists():
            self.private_directory.mkdir(mode=0o700, exist_ok=True)
            for name in ("objects", "refs"):
                (git_directory / name).mkdir(parents=True, exist_ok=True)
            (git_directory / "config").write_text(self.format_config())
            (git_directory / "HEAD").write_text("ref: refs/heads/unborn\n")
        return git_directory

    @cached_property
    def reader(self) -> GitClient:
        """A client that sees both databases. It must not write objects: git would omit those that are private."""
        alternate = os.fsdecode(quote_path(str(self.private_git_directory / "objects")))
        return GitClient(self.root, {"GIT_ALTERNATE_OBJECT_DIRECTORIES": alternate})

    @cached_property
    def writer(self) -> GitClient:
        """A client with the user's configuration that sees only the private database, and writes to it."""
        return GitClient(self.root, {"GIT_OBJECT_DIRECTORY": str(self.private_git_directory / "objects")})

    @cached_property
    def patch_writer(self) -> GitClient:
        """As `writer`, but it also reads the user's objects, which `git apply` needs. It may omit a blob they have."""
        objects_path = self.root / self.git.run_command("rev-parse", "--git-path", "objects")
        alternate = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fsdecode(quote_path(str(objects_path)))}
        return GitClient(self.root, self.writer.environment | alternate)

    @cached_property
    def private_git(self) -> GitClient:
        """A client for the private repository and its refs."""
        return GitClient(self.root, {"GIT_DIR": str(self.private_git_directory)})

    def format_config(self) -> str:
        """Return the configuration of a git directory with this store's object format."""
        if self.object_format == "sha256":
            return "[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n"
        return "[core]\nrepositoryformatversion=0\n"

    def read_mode(self, path: str) -> str | None:
        """Return git's mode for `path` on disk. Like git, return None for a file below a symlinked directory."""
        return None if has_symlink_ancestor(self.root, path) else read_file_mode(f"{self.root}/{path}")

    def hash_file(self, path: str) -> GitEntry | None:
        """Return the entry that `store_files` would return for `path`, without starting git or storing anything."""
        mode = self.read_mode(path)
        if mode is None:
            return None
        absolute_path = f"{self.root}/{path}"
        digest = hashlib.new(self.object_format, b"blob %d\0" % os.lstat(absolute_path).st_size)
        if mode == SYMLINK_MODE:
            digest.update(os.fsencode(os.readlink(absolute_path)))
        else:
            with open(absolute_path, "rb", buffering=0) as stream:
                while chunk := stream.read(_READ_CHUNK_BYTES):
                    digest.update(chunk)
        return f"{mode} {digest.hexdigest()}"

    def store_files(self, paths: Iterable[str], is_durable: bool = True) -> FileEntries:
        """Store the files at `paths` byte for byte and return their entries, with None for missing files.

        With `is_durable`, each is synced to disk, as a file that is about to be overwritten must be.
        """
        modes = {path: self.read_mode(path) for path in paths}
        entries: FileEntries = dict.fromkeys(modes)
        if regular_paths := [path for path, mode in modes.items() if mode not in (None, SYMLINK_MODE)]:
            path_lines = b"".join(quote_path(path) + b"\n" for path in regular_paths)
            args = (*(_FSYNC_OPTIONS if is_durable else ()), "hash-object", "-w", "--no-filters", "--stdin-paths")
            object_ids = self.writer.run_command(*args, stdin=path_lines).split()
            for path, object_id in zip(regular_paths, object_ids, strict=True):
                entries[path] = f"{modes[path]} {object_id}"
        for path, mode in modes.items():
            if mode == SYMLINK_MODE:
                entries[path] = f"{mode} {self.write_blob(os.fsencode(os.readlink(self.root / path)))}"
        return entries

    def write_blob(self, content: bytes, as_path: str | None = None) -> str:
        """Store `content` and return its object ID. With `as_path`, apply that path's filters and EOL conversion."""
        filter_option = f"--path={as_path}" if as_path else "--no-filters"
        return self.writer.run_command(*_FSYNC_OPTIONS, "hash-object", "-w", filter_option, "--stdin", stdin=content)

    def publish_blobs(self, entries: Iterable[GitEntry | None]) -> None:
        """Copy the content of `entries` to the user's database, as a commit or the index requires."""
        if commands := self._encode_import_blobs(self.git, entries):
            self.git.run_command(*_FAST_IMPORT_ARGS, stdin=commands + b"done\n")

    def prefetch_blobs(self, entries: Iterable[GitEntry | None]) -> None:
        """Cache the small blobs of `entries`, using one git process."""
        uncached_entries = [entry for entry in set(entries) if entry and entry not in self._blob_cache]
        if not uncached_entries:
            return
        with self.reader.start_command("cat-file", "--batch") as process:
            assert process.stdin and process.stdout
            for entry in uncached_entries:
                os.write(process.stdin.fileno(), f"{get_object_id(entry)}\n".encode())
                size = parse_object_size(process.stdout.readline())
                if size is None:
                    continue
                if size < BLOB_CACHE_LIMIT_BYTES:
                    self._blob_cache[entry] = process.stdout.read(size)
                else:
                    for offset in range(0, size, _READ_CHUNK_BYTES):
                        process.stdout.read(min(_READ_CHUNK_BYTES, size - offset))
                process.stdout.readline()  # the newline after the content

    def read_sizes(self, entries: Iterable[GitEntry], git: GitClient | None = None) -> dict[GitEntry, int]:
        """Return the size in bytes of each of `entries` that is stored, or with `git`, that this client sees."""
        all_entries = list(entries)
        if not all_entries:
            return {}
        object_ids = "\n".join(map(get_object_id, all_entries)).encode()
        headers = (git or self.reader).read_output("cat-file", "--batch-check", stdin=object_ids).splitlines()
        sizes = zip(all_entries, map(parse_object_size, headers), strict=True)
        return {entry: size for entry, size in sizes if size is not None}

    def find_missing_entries(self, entries: Iterable[GitEntry]) -> set[GitEntry]:
        """Return those of `entries` whose objects are not stored, using one git process."""
        all_entries = set(entries)
        return all_entries - self.read_sizes(all_entries).keys()

    def read_blob(self, entry: GitEntry | None) -> bytes:
        """Return the content of `entry`, which is empty for None."""
        if not entry:
            return b""
        if entry in self._blob_cache:
            return self._blob_cache[entry]
        content = self.reader.read_output("cat-file", "blob", get_object_id(entry))
        if len(content) < BLOB_CACHE_LIMIT_BYTES:
            self._blob_cache[entry] = content
        return content

    def copy_blob(self, entry: GitEntry, destination: Path) -> None:
        """Write the content of `entry` to `destination`. A large blob is streamed, not held in memory."""
        with destination.open("wb") as stream:
            if entry in self._blob_cache:
                stream.write(self._blob_cache[entry])
                return
            collect_output(self.reader.start_command("cat-file", "blob", get_object_id(entry), stdout=stream.fileno()))
        if destination.stat().st_size < BLOB_CACHE_LIMIT_BYTES:
            self._blob_cache[entry] = destination.read_bytes()

    def has_entry(self, entry: GitEntry | None) -> bool:
        """Return whether the content of `entry` is stored. True for None, which needs no content."""
        return entry is None or not self.find_missing_entries([entry])

    def create_snapshot(self, ref: str, edit: Edit, message: str, is_private: bool = False) -> str:
        """Record `edit` as two commits at `ref` that hold only its files, and return the second's ID.

        `git show REF` then prints the patch, and `git restore --source REF PATH` restores a file. The ref is in the
        user's repository, unless `is_private`.
        """
        git = self.private_git if is_private else self.git
        commands = [
            self._encode_import_blobs(git, (entry for change in edit.values() for entry in change)),
            _encode_import_commit(ref, get_entries_before(edit), "before"),
            _encode_import_commit(ref, get_entries_after(edit), message),
        ]
        return git.run_command(*_FAST_IMPORT_ARGS, stdin=b"".join(commands) + b"\nget-mark :1\ndone\n")

    def read_patch(self, *revisions: str) -> Patch:
        """Return the patch for `revisions`: one snapshot commit, or two trees."""
        output = self.reader.read_output("diff-tree", "-p", "--numstat", "--binary", "--no-commit-id", *revisions)
        numstat, _, content = output.partition(b"\n\n")
        added_lines = removed_lines = 0
        for row in numstat.splitlines():
            added, removed, _ = row.split(b"\t", 2)
            if added != b"-":  # a binary file
                added_lines += int(added)
                removed_lines += int(removed)
        return Patch(content, added_lines, removed_lines)

    def _encode_import_blobs(self, destination: GitClient, entries: Iterable[GitEntry | None]) -> bytes:
        """Return the `git fast-import` commands that give `destination` the content of `entries`."""
        blob_entries = {entry for entry in entries if entry and not entry.startswith(SUBMODULE_MODE)}
        self.prefetch_blobs(blob_entries)
        # Importing a small blob again is faster than asking whether it is needed.
        blob_entries -= self.read_sizes(blob_entries - self._blob_cache.keys(), destination).keys()
        contents = map(self.read_blob, blob_entries)
        return b"".join(b"blob\ndata %d\n%s\n" % (len(content), content) for content in contents)


def parse_object_size(header: bytes) -> int | None:
    """Return the size in a `git cat-file --batch` `header`, or None if the object is missing."""
    size = header.rstrip().rpartition(b" ")[2]
    return int(size) if size.isdigit() else None


def _encode_import_commit(ref: str, entries: FileEntries, message: str) -> bytes:
    """Return the `git fast-import` command that adds a commit of exactly `entries` to `ref`, as mark 1."""
    encoded_message = os.fsencode(message)
    lines = [
        b"commit %s\nmark :1\ncommitter keeploop <> %d +0000\n" % (ref.encode(), time.time()),
        b"data %d\n%s\ndeleteall\n" % (len(encoded_message), encoded_message),
        *(b"M %s %s\n" % (entry.encode(), quote_path(path)) for path, entry in entries.items() if entry),
    ]
    return b"".join(lines)
