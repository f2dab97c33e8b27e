"""Changes to protected files, to files outside the target and to credentials."""

import os
import re

import pytest

REPORT_PATH = ".experiment/results/t-report.md"


def assert_scope_violation(result):
    assert (result["status"], result["check"]) == ("constraint_violation", "scope")


def list_git_objects(repository):
    return repository.run_git("cat-file", "--batch-check", "--batch-all-objects")


def test_edit_to_protected_file_is_rolled_back_without_measurement(python_campaign):
    expected_state = python_campaign.capture_state()
    protected_edits = (
        {"measure.py": "print(1)\n"},
        {"benchmarks/input.txt": ""},
        {"tests/test_lib.py": None, "moved.py": "def test_it():\n    pass\n"},
        {"deep/conftest.py": "collect_ignore_glob = ['*']\n"},
        {".gitignore": "*\n"},
    )

    for edit in protected_edits:
        result = python_campaign.run_trial(edit | {"lib.py": "COST = 1\n"})

        assert_scope_violation(result)
        assert result["runs"] == 0
        assert "git restore" in result["detail"]
        assert python_campaign.capture_state() == expected_state


@pytest.mark.parametrize(
    ("git_arguments", "attributes", "old_content", "new_content"),
    [
        pytest.param(["config", "core.autocrlf", "true"], "", b"a\n", b"a\r\n", id="autocrlf"),
        pytest.param(["status"], "* text=auto\n", b"a\n", b"a\r\n", id="text=auto"),
        pytest.param(["config", "filter.f.clean", "tr b a"], "*.dat filter=f\n", b"a\n", b"b\n", id="clean-filter"),
        pytest.param(["update-index", "--assume-unchanged", "tests/x.dat"], "", b"a\n", b"b\n", id="assume-unchanged"),
        pytest.param(["update-index", "--skip-worktree", "tests/x.dat"], "", b"a\n", b"b\n", id="skip-worktree"),
        pytest.param(["status"], "*.dat ident\n", b"$Id$\n", b"$Id: changed $\n", id="ident"),
    ],
)
def test_content_change_that_git_status_omits_is_detected(
    repository, git_arguments, attributes, old_content, new_content
):
    repository.commit_files({".gitattributes": attributes, "tests/x.dat": old_content})
    repository.run_git(*git_arguments)
    expected_files = repository.capture_state().files
    repository.start_campaign()

    assert_scope_violation(repository.run_trial({"src/value.txt": "1\n", "tests/x.dat": new_content}))

    assert repository.capture_state().files == expected_files


def test_mode_change_is_detected_when_git_ignores_file_modes(repository):
    repository.run_git("config", "core.fileMode", "false")
    expected_files = repository.capture_state().files
    repository.start_campaign()
    (repository.path / "tests/data.txt").chmod(0o755)

    assert_scope_violation(repository.run_trial({"src/value.txt": "1\n"}))

    assert repository.capture_state().files == expected_files


def test_rewrite_with_same_size_and_mtime_is_detected(repository):
    data_path = repository.path / "tests/data.txt"
    os.utime(data_path, (1e9, 1e9))
    repository.start_campaign()
    data_path.write_text("y\n")
    os.utime(data_path, (1e9, 1e9))

    assert_scope_violation(repository.run_trial({"src/value.txt": "1\n"}))


def test_change_outside_target_blocks_trials_until_restored_or_adopted(started_campaign):
    started_campaign.write_files({"notes.txt": "user\n", "scratch.txt": "agent\n"})
    assert_scope_violation(started_campaign.run_trial({"src/value.txt": "1\n"}))
    assert started_campaign.read_file("src/value.txt") == "100\n"
    assert started_campaign.read_file("notes.txt") == "user\n"
    started_campaign.write_files({"src/value.txt": "1\n"})
    assert "campaign adopt" in started_campaign.run_failing("try", "again", error_code="unresolved_changes")

    restore_output = started_campaign.run_command("restore", "scratch.txt")
    started_campaign.run_command("adopt", "../notes.txt", cwd="src")

    assert started_campaign.run_json("try", "again")["status"] == "keep"
    assert started_campaign.run_git("status", "-s") == " M notes.txt"
    git_option, tag = re.search(r"(--git-dir=\S+) restore --source (\S+)", restore_output).groups()
    assert started_campaign.run_git(git_option, "show", f"{tag}:scratch.txt") == "agent"
    started_campaign.run_command("finish")
    report = started_campaign.read_file(REPORT_PATH)
    assert "both sides: notes.txt" in report
    assert ": scratch.txt" in report


def test_protected_file_cannot_be_adopted_and_survives_finish(started_campaign):
    started_campaign.run_trial({"src/value.txt": "50\n"})
    started_campaign.write_files({"tests/data.txt": "changed\n"})

    assert "tests/data.txt" in started_campaign.run_failing("adopt", "tests/data.txt", error_code="protected_path")

    started_campaign.run_command("finish")
    assert started_campaign.read_file("tests/data.txt") == "changed\n"


def test_editor_files_and_logs_outside_target_are_not_part_of_edit(repository):
    repository.write_files({"logs/start.log": ""})
    repository.start_campaign()
    ignored_paths = [
        "src/.value.txt.swp",
        "src/other.txt~",
        "src/.ipynb_checkpoints/a.ipynb",
        "tests/#data.txt#",
        ".vscode/settings.json",
        "nohup.out",
        "logs/start.log",
    ]
    repository.write_files(dict.fromkeys(ignored_paths, "x"))

    assert repository.run_trial({"src/value.txt": "50\n", "src/sample.log": "x"})["status"] == "keep"

    assert repository.run_git("diff", "--name-only", "main", "HEAD").split() == ["src/sample.log", "src/value.txt"]
    assert all(repository.read_file(path) == "x" for path in ignored_paths)


def test_large_file_outside_target_is_monitored_but_not_stored(repository):
    repository.write_files({"data.bin": bytes(9 << 20)})
    blob_id = repository.run_git("hash-object", "data.bin")
    repository.start_campaign()
    assert blob_id not in list_git_objects(repository)

    assert_scope_violation(repository.run_trial({"data.bin": "smaller", "src/value.txt": "1\n"}))

    assert "data.bin" in repository.run_failing("restore", "data.bin", error_code="content_unavailable")
    repository.run_command("adopt", "data.bin")
    repository.run_git("fsck")


def test_untracked_credentials_outside_target_are_monitored_but_not_stored(repository):
    repository.write_files({".env": "TOKEN=made-up\n"})
    repository.start_campaign(metric=". ./.env; cat src/value.txt")

    assert repository.run_git("hash-object", ".env") not in list_git_objects(repository)
    assert_scope_violation(repository.run_trial({".env": "TOKEN=other\n"}))


def test_untracked_credentials_in_target_are_never_committed(repository):
    repository.commit_files({"src/.env.example": "TOKEN=\n"})
    repository.write_files({"src/.env": "TOKEN=made-up\n"})
    repository.start_campaign()

    result = repository.run_trial({"src/value.txt": "50\n", "src/.env": "TOKEN=made-up\nJOBS=4\n"})

    assert (result["status"], result["check"]) == ("constraint_violation", "credentials")
    assert repository.read_file("src/.env") == "TOKEN=made-up\n"
    tracked_file_edit = {"src/value.txt": "50\n", "src/.env.example": "TOKEN=\nJOBS=4\n"}
    assert repository.run_trial(tracked_file_edit)["status"] == "keep"


@pytest.mark.parametrize("target", ["tests", "tests/ported"])
def test_test_directory_that_is_target_is_editable_except_for_protected_files(repository, target):
    protected_paths = [f"tests/ported/{name}" for name in ("conftest.py", ".mocharc.yml", "count.sh", "test_fixed.py")]
    repository.commit_files(dict.fromkeys(protected_paths, "cat tests/ported/test_value.py\n"))
    repository.commit_files({"tests/ported/test_value.py": "100\n"})
    options = ["--no-guard", "--readonly", "tests/ported/test_fixed.py"]
    repository.start_campaign(
        *options, metric="sh tests/ported/count.sh | cat", targets=["src", target, "tests/ported/test_value.py"]
    )

    for path in protected_paths:
        assert_scope_violation(repository.run_trial({path: "echo 1\n"}))
    result = repository.run_trial({"tests/ported/test_value.py": "50\n", "tests/ported/test_new.py": "x = 1\n"})

    assert result["status"] == "keep"
    assert "tests/ported/test_new.py" in repository.run_git("ls-files")
