"""`campaign snapshot`."""

import json
import os
import shutil
import tracemalloc

import pytest

from keeploop.ablation.snapshot import take_snapshot
from keeploop.errors import PathOutsideRepositoryError, SchemaValidationError, UnsupportedFileError
from keeploop.git import fingerprint


def compute_digest(repository, config="scope: [src]", file_name="config.yaml"):
    """Return the digest of `repository` under `config`, with src/run as the run directory."""
    config_path = repository.path.parent / file_name
    config_path.write_text(config)
    return take_snapshot(repository.path, config_path, repository.path / "src/run")["digest"]


def test_digest_changes_with_raw_bytes_modes_and_symlinks(repository):
    repository.run_git("config", "core.autocrlf", "true")
    repository.run_git("config", "core.fileMode", "false")
    repository.run_git("update-index", "--assume-unchanged", "notes.txt")
    symlink = repository.path / "src/link"

    def retarget_symlink():
        symlink.unlink()
        symlink.symlink_to("b")

    def create_nested_repository():
        repository.run_git("init", "-q", "src/nested")
        repository.write_files({"src/nested/file": "x"})

    changes = [
        lambda: repository.write_files({"notes.txt": "n\r\n"}),
        lambda: (repository.path / "notes.txt").chmod(0o755),
        lambda: repository.run_git("rm", "-q", "tests/data.txt"),
        lambda: repository.write_files({"src/new\nline é": ""}),
        lambda: symlink.symlink_to("a"),
        retarget_symlink,
        create_nested_repository,
    ]
    digests = [compute_digest(repository)]
    for apply_change in changes:
        apply_change()
        digests.append(compute_digest(repository))

    assert len(set(digests)) == len(digests)


def test_digest_ignores_results_caches_and_untracked_files_outside_scope(repository):
    initial_digest = compute_digest(repository)

    repository.write_files({"src/run/out": "1", "src/__pycache__/a.pyc": "1", "elsewhere": "1"})

    assert compute_digest(repository) == initial_digest


def test_digest_depends_on_scope_and_not_on_config_format(started_campaign):
    started_campaign.write_files({"src/new": "1", "elsewhere": "1", ".experiment/config.yaml": "target: src/\n"})

    digest = json.loads(started_campaign.run_command("snapshot", "--config", ".keeploop/t/spec.json"))["digest"]

    root = started_campaign.path
    assert digest == take_snapshot(root, root / ".experiment/config.yaml", None)["digest"]
    assert digest == compute_digest(started_campaign, '{"scope": "src/*"}', "config.json")
    assert digest != compute_digest(started_campaign, "{}")


@pytest.mark.parametrize(
    ("config", "error_class", "pattern"),
    [("scope: 3", SchemaValidationError, "`scope`"), ("scope: [..]", PathOutsideRepositoryError, None)],
)
def test_snapshot_rejects_invalid_scope(repository, config, error_class, pattern):
    with pytest.raises(error_class, match=pattern):
        compute_digest(repository, config)


def test_snapshot_rejects_symlinked_ancestor(repository):
    (repository.path / "tests").symlink_to(shutil.move(repository.path / "tests", repository.path.parent))

    with pytest.raises(UnsupportedFileError, match="repo/tests "):
        compute_digest(repository)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")  # xdist's thread
def test_parallel_snapshot_gives_serial_digest_and_rejects_special_file(repository, monkeypatch):
    serial_digest = compute_digest(repository)
    monkeypatch.setattr(fingerprint, "MAX_SERIAL_FILE_COUNT", 1)
    assert compute_digest(repository) == serial_digest

    repository.write_files({"tests/data.txt": None})
    os.mkfifo(repository.path / "tests/data.txt")
    with pytest.raises(UnsupportedFileError, match=r"tests/data\.txt"):
        compute_digest(repository)


def test_snapshot_memory_does_not_grow_with_file_size(repository):
    with (repository.path / "src/large").open("wb") as file:
        file.truncate(64 << 20)

    tracemalloc.start()
    take_snapshot(repository.path, None, None)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak_bytes < 4 << 20
