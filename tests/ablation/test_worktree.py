"""A slot's worktree is reused, and no variant's leftovers reach another variant."""

import os
import shutil
from unittest.mock import Mock

import pytest
from ablation_support import AblationRepository, create_shell_repository, get_losses, load_artifact

from keeploop.git import fingerprint
from keeploop.git.fingerprint import InventoryReader, build_inventory

EDITS = [("a=50", "a=40"), ("b=30", "b=25"), ("c=20", "c=19")]
EXPECTED_LOSSES = {"trial-1": 10, "trial-2": 5, "trial-3": 1}
# Like a compiler, this build never deletes the output of a deleted source.
BUILD_FLAGS = ("--build", "mkdir -p dist && cp src/*.sh dist/")


def count_worktrees(result):
    """Return how many worktrees the run of `result` created."""
    return len(load_artifact(result, "metadata.json")["worktrees"])


def test_one_worktree_serves_all_variants(split_result):
    assert count_worktrees(split_result) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["mkdir -p cache/new; echo 1000 > cache/new/offset", "echo 1000 > cache/offset", "rm -r cache", "chmod +x cache/*"],
)
def test_cache_written_by_broken_source_affects_no_other_variant(tmp_path, command):
    metric_script = (
        f"(. src/cost.sh) || {{ {command}; exit 1; }}; . src/cost.sh\n"
        "[ -x cache/offset ] || echo $((a + b + c + $(cat cache/offset) + $(cat cache/new/offset || echo 0)))\n"
    )
    files = {"bench.sh": metric_script, ".gitignore": "cache/\n"}
    repository = create_shell_repository(tmp_path / "repo", files=files)
    repository.write_files({"cache/offset": "0000\n"})
    repository.run_campaign(*EDITS)

    result = repository.run_ablation()

    assert (get_losses(result), count_worktrees(result)) == (EXPECTED_LOSSES, 1)


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["0", "KEEPLOOP_SEED % 3"])
def test_output_of_restored_source_affects_no_other_variant(tmp_path, noise):
    metric_script = f"[ ! -e dist/plugin ] || a=$((a + 500)); echo $((a * 100 + b * 100 + {noise}))"
    files = {"src/extra/slow.txt": "x\n", ".gitignore": "dist/\n"}
    repository = create_shell_repository(tmp_path / "repo", metric_script, files=files)
    # In the checkout, the build is clean. In a worktree, it leaves `dist/plugin` behind.
    build_command = '[ -n "$KEEPLOOP_COPY" ] || rm -rf dist; mkdir -p dist; ! ls */extra/* || touch dist/plugin'
    repository.run_campaign({"src/extra/slow.txt": None}, ("b=30", "b=5"), flags=("--build", build_command))

    result = repository.run_ablation("--rounds", 7)

    assert get_losses(result) == {"trial-1": 50_000, "trial-2": 2500}


@pytest.mark.slow
def test_copied_output_of_deleted_source_does_not_hide_dependency(tmp_path):
    repository = create_shell_repository(tmp_path / "repo", files={".gitignore": "dist/\n"})
    first_edit = {"src/helper.sh": "saving=5\n", "src/cost.sh": "a=40\nb=30\nc=20\n"}
    repository.run_campaign(first_edit, ("c=20", ". dist/helper.sh; c=$((20 - saving))"), flags=BUILD_FLAGS)

    result = repository.run_ablation()

    assert (result["failed"], get_losses(result)) == (["trial-1"], {"trial-1+trial-2": 15, "trial-2": 5})


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("meson"), reason="needs meson")
def test_worktree_is_replaced_when_generated_build_directory_changes(tmp_path):
    source = '#include <stdio.h>\nint main() { printf("%d\\n", 50\n\n\n+ 30); }\n'
    files = {"meson.build": "project('x', 'c')\nexecutable('app', 'src/main.c')\n", "src/main.c": source}
    repository = AblationRepository(tmp_path / "repo", files | {".gitignore": "build/\n"})
    build_command = "[ -d build ] || meson setup build; ninja -C build"
    repository.start_campaign("--build", build_command, "--no-guard", metric="build/app", targets=["src"])
    for old, new in (("50", "20"), ("30", "25")):
        repository.run_trial({"src/main.c": repository.read_file("src/main.c").replace(old, new)})
    repository.run_json("finish")

    assert get_losses(repository.run_ablation()) == {"trial-1": 30, "trial-2": 5}
    assert not repository.list_worktrees()


def test_inventory_reader_reads_only_changed_files(repository, monkeypatch):
    reader, path = InventoryReader(repository.path, ["."], []), repository.path / "src/value.txt"
    reader.read_inventory()
    old_stat = path.stat()
    while path.stat().st_ctime_ns == old_stat.st_ctime_ns:
        path.write_text("999\n")  # the same size and mtime
        os.utime(path, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    expected_inventory = build_inventory(repository.path, ["."], [])
    compute_file_sha256 = Mock(wraps=fingerprint.compute_file_sha256)
    monkeypatch.setattr(fingerprint, "compute_file_sha256", compute_file_sha256)

    assert reader.read_inventory() == expected_inventory
    compute_file_sha256.assert_called_once_with(str(path))
