"""`campaign start`: validation of the targets, the campaign's name, and restarts."""

import pytest
from support import Repository

METRIC_OPTIONS = ("--metric", "cat src/value.txt", "--minimize")


def test_start_rejects_repository_without_commits(empty_repository):
    empty_repository.write_files({"a": "1"})

    empty_repository.run_failing("start", "a", "--time", "true", error_code="no_commits")


def test_start_rejects_ignored_target_directory(repository):
    repository.commit_files({".gitignore": "build/\n"})
    repository.write_files({"build/a": "1"})

    assert "build" in repository.run_failing("start", "build", "--time", "true", error_code="invalid_target")


def test_start_warns_that_keep_commits_ignored_target_file(repository):
    repository.write_files({".gitignore": "local.txt\n", "local.txt": "user\n"})

    output = repository.run_command("start", "local.txt", "--metric", "echo 1", "--minimize")

    assert any("local.txt" in line and "commit" in line for line in output.splitlines())


def test_start_rejects_command_that_names_file_in_target_directory(repository):
    message = repository.run_failing("start", "src", *METRIC_OPTIONS, error_code="ambiguous_target")

    assert "--readonly src/value.txt" in message


@pytest.mark.parametrize("pattern", ["src/othr.txt", "src/*.text"])
def test_start_rejects_readonly_pattern_that_matches_no_file(repository, pattern):
    message = repository.run_failing(
        "start", "src/value.txt", *METRIC_OPTIONS, "--readonly", pattern, error_code="path_not_found"
    )

    assert pattern in message
    assert not (repository.path / ".keeploop").exists()


def test_start_accepts_readonly_glob_and_directory(repository):
    repository.run_command("start", "src/value.txt", *METRIC_OPTIONS, "--readonly", "*other.txt,tests")


@pytest.mark.parametrize(
    ("target", "expected_name"), [("src", "shop"), ("src/cart/__init__.py", "cart"), ("pay.py", "pay")]
)
def test_start_names_campaign_after_parent_directory_of_generic_target(tmp_path, target, expected_name):
    repository = Repository(tmp_path / "shop", {"src/cart/__init__.py": "a\n", "pay.py": "a\n"})

    assert repository.run_json("start", target, "--metric", "echo 1", "--minimize")["name"] == expected_name


def test_start_rejects_second_campaign_while_one_is_active(started_campaign):
    started_campaign.run_failing("start", "src/value.txt", "--time", "true", error_code="campaign_active")


def test_start_with_reused_name_preserves_earlier_history(started_campaign):
    started_campaign.run_trial({"src/value.txt": "123\n"}, "an earlier idea")
    started_campaign.run_git("gc", "-q", "--prune=now")
    assert "+123" in started_campaign.run_command("show", 1)
    started_campaign.run_command("abort")

    result = started_campaign.start_campaign()

    assert result["branch"] == "experiment/t-2"
    assert "an earlier idea" in started_campaign.run_command("status")
    assert len(started_campaign.read_file(".experiment/results/t.tsv").splitlines()) == 4
    assert len(list(started_campaign.path.glob(".keeploop/.history/*/journal.jsonl"))) == 1
    started_campaign.run_git("fsck", "--strict")
