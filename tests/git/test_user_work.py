"""The user's uncommitted work is neither lost nor committed without a warning."""

import re

import pytest

LINES = "".join(f"line {number}\n" for number in range(20))


def capture_uncommitted_work(repository):
    """Return the unstaged and staged diffs without their blob IDs, the status and the stash list."""
    diffs = repository.run_git("diff", "-U0") + repository.run_git("diff", "--cached", "-U0")
    diffs_without_blob_ids = re.sub(r"index \w+\.\.\w+", "", diffs)
    return diffs_without_blob_ids, repository.run_git("status", "-s"), repository.run_git("stash", "list")


def test_uncommitted_work_is_preserved_and_excluded_from_kept_commit(repository):
    repository.commit_files({"src/code.txt": LINES})
    repository.write_files({"notes.txt": "stashed\n"})
    repository.run_git("stash")
    staged_code = LINES.replace("line 1\n", "staged\n")
    unstaged_code = staged_code.replace("line 8\n", "unstaged\n")
    repository.write_files({"src/code.txt": staged_code, "added.txt": "staged\n"})
    repository.run_git("add", ".")
    repository.write_files({"src/code.txt": unstaged_code, "src/draft.txt": "untracked\n", "notes.txt": "unstaged\n"})
    expected_work = capture_uncommitted_work(repository)
    repository.start_campaign()

    repository.run_trial({"src/value.txt": "200\n", "src/code.txt": "rewritten\n", "src/draft.txt": None})
    keep = repository.run_trial({"src/value.txt": "50\n", "src/code.txt": unstaged_code.replace("line 18\n", "kept\n")})
    repository.run_command("finish")

    assert keep["flags"] == []
    assert capture_uncommitted_work(repository) == expected_work
    assert repository.read_file("src/draft.txt") == "untracked\n"
    assert repository.run_git("show", "HEAD:src/code.txt") + "\n" == LINES.replace("line 18\n", "kept\n")
    assert repository.run_git("diff", "--name-only", "main", "HEAD").split() == ["src/code.txt", "src/value.txt"]


def test_keep_that_overlaps_uncommitted_lines_commits_both_and_is_flagged(repository):
    repository.write_files({"src/value.txt": "90\n"})
    repository.start_campaign()

    [flag] = repository.run_trial({"src/value.txt": "80\n"})["flags"]

    assert "uncommitted" in flag
    assert "src/value.txt" in flag
    assert repository.run_git("status", "-s") == ""
    repository.run_command("abort")
    assert repository.run_git("status", "-s") == " M src/value.txt"
    assert repository.read_file("src/value.txt") == "90\n"


@pytest.mark.parametrize("git_arguments", [("checkout", "."), ("stash",), ("clean", "-fq", "src")])
def test_edit_that_removes_uncommitted_work_is_rejected(repository, git_arguments):
    repository.commit_files({"src/other.txt": LINES})
    user_files = {"src/other.txt": "user\n" + LINES, "src/draft.txt": "user\n"}
    repository.write_files(user_files)
    repository.start_campaign()
    repository.run_git(*git_arguments)

    edit = {"src/value.txt": "50\n", "src/other.txt": repository.read_file("src/other.txt") + "more\n"}
    result = repository.run_trial(edit)

    assert (result["status"], result["check"]) == ("constraint_violation", "user_work")
    assert {path: repository.read_file(path) for path in user_files} == user_files
