"""Prefetching blobs from the object store."""

import pytest

from keeploop.errors import GitCommandError
from keeploop.git.client import GitClient
from keeploop.git.object_store import BLOB_CACHE_LIMIT_BYTES, ObjectStore


def test_prefetched_blobs_are_read_without_git_unless_large_or_missing(empty_repository, monkeypatch):
    store = ObjectStore(GitClient(empty_repository.path), 40, empty_repository.path / ".git" / "backups")
    small_files = {"empty": b"", "lines": b"a 1\n\nb\r\n", "binary": b"\0\xff"}
    large_content = b"x" * BLOB_CACHE_LIMIT_BYTES
    missing_entry = f"100644 {'1' * 40}"
    empty_repository.write_files(small_files | {"large": large_content})
    entries = store.store_files([*small_files, "large"])

    store.prefetch_blobs([*entries.values(), missing_entry, None])

    assert store.read_blob(entries["large"]) == large_content
    with pytest.raises(GitCommandError):
        store.read_blob(missing_entry)
    monkeypatch.delattr(store, "git")
    assert {path: store.read_blob(entries[path]) for path in small_files} == small_files
