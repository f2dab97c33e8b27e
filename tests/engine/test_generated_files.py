"""Telling build output from source, ignored edits and files that the user saved."""

import pytest
from support import Repository

NOISY_SUFFIX = "; echo $(cat out/value).$((RANDOM % 90 + 10))"


@pytest.fixture
def repository_with_ignored_files(repository):
    repository.commit_files({".gitignore": "out/\n*.cfg\n*.bin\n"})
    repository.write_files({"src/local.cfg": "mine\n", "out/value": "100\n"})
    return repository


@pytest.mark.parametrize("sampling", ["thorough", "frugal"])
def test_guard_sees_result_that_metric_saved_on_candidate(repository_with_ignored_files, sampling):
    repository = repository_with_ignored_files
    guard = "test $(cat out/value) -ge 60"
    repository.start_campaign(
        "--guard", guard, "--sampling", sampling, metric=f"cp src/value.txt out/value{NOISY_SUFFIX}"
    )

    assert repository.run_trial({"src/value.txt": "50\n"})["reason"] == "guard_failed"


def test_prebuilt_output_is_not_protected_even_if_agent_builds_first(repository_with_ignored_files):
    repository = repository_with_ignored_files
    repository.start_campaign(
        "--build", "cmp -s src/value.txt out/valu[e] || cp src/value.txt out/value", metric="cat out/value"
    )

    result = repository.run_trial({"src/value.txt": "50\n", "out/value": "50\n"})

    assert (result["status"], result["value"]) == ("keep", 50)


@pytest.mark.parametrize("source_edit", [{}, {"src/value.txt": "50\n"}])
def test_edit_of_ignored_file_in_target_is_rejected_and_backed_up(repository_with_ignored_files, source_edit):
    repository = repository_with_ignored_files
    repository.start_campaign()

    result = repository.run_trial(source_edit | {"src/local.cfg": "edited\n"})

    assert result["status"] == "constraint_violation"
    assert "src/local.cfg" in result["detail"]
    assert repository.read_file("src/local.cfg") == "mine\n"
    assert "+edited" in repository.run_git("-C", ".keeploop/t/backups", "log", "-p", "--tags")
    assert repository.run_trial({"src/value.txt": "40\n"})["status"] == "keep"


def test_deleted_ignored_binary_file_is_restored(repository_with_ignored_files):
    repository = repository_with_ignored_files
    repository.write_files({"src/table.bin": b"\0data"})
    repository.start_campaign()

    assert repository.run_trial({"src/value.txt": "50\n", "src/table.bin": None})["check"] == "ignored_files"
    assert (repository.path / "src/table.bin").read_bytes() == b"\0data"


def test_resume_adopts_ignored_file_that_user_edited_while_stopped(repository_with_ignored_files):
    repository = repository_with_ignored_files
    repository.start_campaign()
    repository.run_command("stop")
    repository.write_files({"src/local.cfg": "new settings\n"})
    repository.run_command("resume")

    assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "keep"
    assert repository.read_file("src/local.cfg") == "new settings\n"


def test_ignored_data_returns_from_renamed_directory(repository_with_ignored_files):
    repository = repository_with_ignored_files
    repository.commit_files({"src/models/load.txt": "code\n"})
    repository.write_files({"src/models/weights.bin": b"\0weights"})
    repository.start_campaign()
    state_before = repository.capture_state()
    (repository.path / "src/models").rename(repository.path / "src/networks")

    assert repository.run_trial({"src/value.txt": "200\n"})["status"] == "discard"
    assert repository.capture_state() == state_before


def test_edit_in_submodule_is_rejected_and_rolled_back(repository, tmp_path):
    library = Repository(tmp_path / "library", {"code.txt": "original\n"})
    repository.run_git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.path), "src/vendor")
    repository.run_git("commit", "-qm", "Add a submodule")
    repository.start_campaign()

    result = repository.run_trial({"src/value.txt": "50\n", "src/vendor/code.txt": "edited\n", "src/vendor/new": "n"})

    assert result["status"] == "constraint_violation"
    assert "src/vendor/code.txt" in result["detail"]
    assert repository.run_git("status", "-s") == ""


def test_file_saved_during_measurement_voids_trial_and_stays_source(repository):
    repository.start_campaign(metric="[ ! -e ../saved ] || mv ../saved src/saved.txt; cat src/value.txt")
    repository.write_files({"../saved": "mine\n", "src/value.txt": "50\n"})

    assert "src/saved.txt" in repository.run_failing("try", "disturbed", error_code="concurrent_modification")

    assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "keep"
    assert repository.run_git("show", "HEAD:src/saved.txt") == "mine"


@pytest.mark.parametrize("command", ["[ -e src/memo ] || date > src/memo", "date > src/run-$(date +%s%N).txt"])
def test_file_that_commands_create_again_is_output(repository, command):
    repository.start_campaign(metric=f"grep -q 100 src/value.txt || {{ {command}; }}; cat src/value.txt")

    assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "keep"
    assert repository.run_trial({"src/value.txt": "40\n"})["status"] == "keep"
    assert repository.run_git("diff", "--name-only", "main", "HEAD") == "src/value.txt"


def test_start_rejects_compiled_target_that_metric_does_not_build(repository_with_ignored_files):
    repository = repository_with_ignored_files
    repository.commit_files({"src/main.c": "int main;\n"})
    state_before = repository.capture_state()

    message = repository.run_failing(
        "start", "src", "--metric", "cat out/value", "--minimize", error_code="insensitive_command"
    )

    assert "--build" in message
    assert repository.capture_state() == state_before
