"""Tests of the three-way merge, and of its strict use when a commit is created."""

import pytest

from keeploop.errors import MergeConflictError
from keeploop.git.client import GitClient
from keeploop.git.commits import create_edit_commit
from keeploop.git.merge import is_change_reverted, merge_edits, merge_entries
from keeploop.git.object_store import ObjectStore
from keeploop.model.edit import FileChange


@pytest.fixture
def store(empty_repository):
    return ObjectStore(GitClient(empty_repository.path), 40, empty_repository.path / ".git" / "backups")


def write_entries(store, *contents, mode="100644"):
    return [None if content is None else f"{mode} {store.write_blob(content)}" for content in contents]


@pytest.mark.parametrize(
    ("onto", "old", "new", "expected"),
    [
        pytest.param(b"A\nb\nc\n", b"a\nb\nc\n", b"a\nb\nC\n", b"A\nb\nC\n", id="separate_lines"),
        pytest.param(b"A\nb\n", b"a\nb\n", b"a\nB\n", b"A\nB\n", id="adjacent_lines"),
        pytest.param(b"1\n5\n5\n", b"5\n5\n5\n", b"5\n2\n5\n", b"1\n2\n5\n", id="repeated_lines"),
        pytest.param(b"b\n", b"a\nb\n", b"a\nx\nb\n", b"x\nb\n", id="insertion_after_deletion"),
        pytest.param(b"b\n", b"a\nb\n", b"a\n", b"", id="empty_result"),
        pytest.param(b"A\n", b"a\n", b"A\n", b"A\n", id="already_applied"),
        pytest.param(b"a\n", b"a\n", None, None, id="file_deletion"),
    ],
)
def test_merge_entries_combines_disjoint_changes(store, onto, old, new, expected):
    assert [merge_entries(store, *write_entries(store, onto, old, new))] == write_entries(store, expected)


@pytest.mark.parametrize(
    ("onto", "old", "new"),
    [
        pytest.param(b"A\nb\n", b"a\nb\n", b"a!\nb\n", id="same_line"),
        pytest.param(b"a\nx\nb\n", b"a\nb\n", b"a\ny\nb\n", id="same_insertion_point"),
        pytest.param(b"", b"a\nb\n", b"a\nx\nb\n", id="insertion_inside_deletion"),
        pytest.param(b"a\nB", b"a\nb\n", b"a\nb\nc\n", id="insertion_after_unterminated_line"),
        pytest.param(b"A\nb\n\0", b"a\nb\n\0", b"a\nB\n\0", id="binary"),
        pytest.param(None, b"a\n", b"A\n", id="deleted_file"),
    ],
)
def test_merge_entries_rejects_overlapping_changes(store, onto, old, new):
    with pytest.raises(MergeConflictError):
        merge_entries(store, *write_entries(store, onto, old, new))


def test_merge_entries_rejects_symlinks(store):
    with pytest.raises(MergeConflictError):
        merge_entries(store, *write_entries(store, b"A\nb", b"a\nb", b"a\nB", mode="120000"))


def test_merge_entries_without_allow_adjacent_ignores_cached_adjacent_merge(store):
    entries = write_entries(store, b"A\nb\n", b"a\nb\n", b"a\nB\n")
    merge_entries(store, *entries)

    with pytest.raises(MergeConflictError):
        merge_entries(store, *entries, allow_adjacent=False)


def test_merge_entries_preserves_mode_change_of_either_input(store):
    modified, old = write_entries(store, b"A\n", b"a\n")
    executable, expected = write_entries(store, b"a\n", b"A\n", mode="100755")

    assert merge_entries(store, modified, old, executable) == expected
    assert merge_entries(store, executable, old, modified) == expected


def test_merge_edits_applies_every_edit_to_a_copy(store):
    old, first, second, expected = write_entries(store, b"a\nb\n", b"A\nb\n", b"a\nB\n", b"A\nB\n")
    entries = {"edited": old, "unedited": old}

    merged = merge_edits(store, entries, [{"edited": FileChange(old, first)}, {"edited": FileChange(old, second)}])

    assert merged == {"edited": expected, "unedited": old}
    assert entries["edited"] == old


def test_merge_edits_reports_conflicting_path(store):
    onto, old, new = write_entries(store, b"x\n", b"a\n", b"y\n")
    edit = dict.fromkeys(["clean", "conflicting"], FileChange(old, new))

    with pytest.raises(MergeConflictError) as error_info:
        merge_edits(store, {"clean": old, "conflicting": onto}, [edit])

    assert error_info.value.path == "conflicting"


@pytest.mark.parametrize(("content", "expected"), [(b"a\nb\nC\n", True), (b"A\nb\nC\n", False), (b"x\nb\nc\n", False)])
def test_is_change_reverted_requires_original_lines(store, content, expected):
    before, after, entry = write_entries(store, b"a\nb\nc\n", b"A\nb\nc\n", content)

    assert is_change_reverted(store, entry, FileChange(before, after)) is expected


@pytest.mark.parametrize(
    ("edited_content", "expected_content", "expected_overlapped_paths"),
    [(b"user\nb\nC\n", "a\nb\nC", []), (b"user\nB\nc\n", "user\nB\nc", ["file"])],
)
def test_edit_commit_includes_uncommitted_lines_only_if_adjacent(
    empty_repository, store, tmp_path, edited_content, expected_content, expected_overlapped_paths
):
    empty_repository.commit_files({"file": "a\nb\nc\n"})
    edit = {"file": FileChange(*write_entries(store, b"user\nb\nc\n", edited_content))}

    commit = create_edit_commit(store, "HEAD", edit, "message", tmp_path)

    assert empty_repository.run_git("show", f"{commit.commit_id}:file") == expected_content
    assert commit.overlapped_paths == expected_overlapped_paths
