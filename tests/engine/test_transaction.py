"""A trial either commits or rolls back exactly, for every kind of file and when a write fails."""

import json
import os
import resource
import shutil
import subprocess

import pytest
from support import Repository, build_program_command

JOURNAL_PATH = ".keeploop/t/journal.jsonl"


def test_rollback_restores_symlinks_modes_binary_files_and_special_names(tmp_path):
    special_path = 'src/é "q" \\ [x]*\tt\n.bin'
    files = {"src/value.txt": "100\n", "src/directory/a": "a", "src/file": "f", "src/key": "k"}
    repository = Repository(tmp_path / "my répo", files)
    repository.write_files({special_path: bytes(range(256))})
    (repository.path / "src/link").symlink_to("file")
    (repository.path / "src/key").chmod(0o600)
    repository.start_campaign()
    initial_state = repository.capture_state()

    def try_file_type_changes(value):
        shutil.rmtree(repository.path / "src/directory")
        repository.write_files({"src/file": None, "src/link": None, "src/key": "other"})
        (repository.path / "src/directory").symlink_to("..")
        edit = {"src/value.txt": value, "src/file/inner": "i", "src/link": "regular", special_path: b"\0"}
        return repository.run_trial(edit)

    assert try_file_type_changes("200")["reason"] == "worse"
    assert repository.capture_state() == initial_state
    assert try_file_type_changes("50")["status"] == "keep"
    assert repository.run_git("status", "-s") == ""
    repository.run_command("abort")
    final_state = repository.capture_state()
    assert (final_state.index, final_state.files) == (initial_state.index, initial_state.files)


def test_rollback_restores_permissions_of_deleted_file(repository):
    (repository.path / "src/other.txt").chmod(0o600)
    expected_files = repository.capture_state().files
    repository.start_campaign()

    assert repository.run_trial({"src/other.txt": None})["reason"] == "tie"

    assert repository.capture_state().files == expected_files


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_rollback_writes_into_read_only_directory(started_campaign):
    started_campaign.write_files({"src/value.txt": "200\n"})
    directory = started_campaign.path / "src"
    directory.chmod(0o555)
    drop_capabilities = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    command_prefix = drop_capabilities if os.getuid() == 0 else []

    subprocess.run([*command_prefix, *build_program_command(), "try", "worse"], cwd=started_campaign.path, check=True)

    assert started_campaign.read_file("src/value.txt") == "100\n"
    assert directory.stat().st_mode & 0o777 == 0o555


def test_self_referencing_symlink_is_measured_like_any_edit(started_campaign):
    (started_campaign.path / "src/loop").symlink_to("loop")

    assert started_campaign.run_json("try", "a symlink loop")["reason"] == "tie"


@pytest.mark.parametrize("free_bytes", [100, 900, 1500])
def test_failed_journal_write_loses_nothing(started_campaign, free_bytes):
    """Like a full disk, the file size limit fails the write of the attempt, of the verdict, or of a later file."""
    size_limit = (started_campaign.path / JOURNAL_PATH).stat().st_size + free_bytes
    started_campaign.write_files({"src/value.txt": "50\n"})

    process = started_campaign.spawn_command(
        "try", "lower", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    )
    stdout, stderr = process.communicate()

    assert "Traceback" not in stderr
    if process.returncode:
        result = json.loads(stdout)
        assert result["error_code"] == "os_error"
        assert "space" in result["error"]
    status = started_campaign.get_status()
    assert "+50" in started_campaign.run_git("log", "-p", "--all")
    assert started_campaign.run_git("show", "HEAD:src/value.txt") == f"{status['best']:.0f}"
    assert len(started_campaign.read_file(".experiment/results/t.tsv").splitlines()) == 2 + status["iterations"]
