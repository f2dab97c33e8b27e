"""Measuring in the checkout: build caches, generated files and concurrent modification."""

import os
import sys

import pytest
from support import Repository


def test_bytecode_cache_is_invalidated_for_edit_with_same_size_and_mtime(tmp_path):
    repository = Repository(tmp_path, {"lib.py": "COST = 100\n", "measure.py": "import lib\nprint(lib.COST)\n"})
    metric = f"{sys.executable} measure.py"
    repository.start_campaign("--readonly", "measure.py", "--no-guard", metric=metric, targets=["."])
    module_path = repository.path / "lib.py"

    for cost in (200, 50, 70, 30):
        mtime = module_path.stat().st_mtime
        module_path.write_text(f"COST = {cost:3}\n")
        os.utime(module_path, (mtime, mtime))
        assert repository.run_json("try", "same size and mtime")["value"] == cost

    assert repository.run_json("finish")["gain_pct"] == 70


def test_make_rebuilds_each_variant_despite_old_mtime(repository):
    repository.commit_files({"Makefile": "built: src/value.txt\n\tcp $< $@\n"})
    repository.start_campaign("--build", "make", metric="cat built")
    repository.write_files({"src/value.txt": "50\n"})
    os.utime(repository.path / "src/value.txt", (1e9, 1e9))

    result = repository.run_json("try", "an old mtime")

    assert (result["value"], result["against"]) == (50, 100)
    assert repository.run_json("finish")["gain_pct"] == 50
    assert repository.read_file("built") == "50\n"


def test_slow_build_is_amortized_over_several_runs_per_sample(repository):
    repository.start_campaign("--build", "sleep 0.1", metric="echo $(( $(cat src/value.txt) * 100 + RANDOM % 50 ))")

    result = repository.run_trial({"src/value.txt": "200\n"})

    sample_count = sum(map(len, repository.run_json("show", 1)["samples"].values()))
    assert result["reason"] == "worse"
    assert result["runs"] > sample_count
    assert result["runs"] % sample_count == 0


def test_command_outputs_are_neither_edits_nor_violations(repository):
    repository.start_campaign(metric="date > notes.txt; touch src/log-$KEEPLOOP_SEED; cat src/value.txt")

    statuses = [repository.run_trial({"src/value.txt": f"{value}\n"})["status"] for value in (90, 95, 80)]

    assert statuses == ["keep", "discard", "keep"]
    assert repository.run_git("diff", "--name-only", "main", "HEAD") == "src/value.txt"
    repository.run_command("abort")
    assert repository.read_file("notes.txt") == "n\n"


def test_source_file_that_build_touches_remains_editable(repository):
    repository.start_campaign("--build", "touch -d 2030-01-01 src/*")

    assert repository.run_trial({"src/other.txt": "b\n"})["reason"] == "tie"
    assert repository.read_file("src/other.txt") == "a\n"


def test_version_file_that_build_regenerates_does_not_void_trials(repository):
    generate_version = "{ git log --format=%s | grep experiment || echo master; } > src/version.h"
    repository.commit_files({"src/version.h": "master\n", "setup.cfg": generate_version})
    os.utime(repository.path / "src/version.h", (1e9, 1e9))
    repository.start_campaign("--build", "cat setup.cfg | bash")

    statuses = [repository.run_trial({"src/value.txt": value})["status"] for value in ("90", "80", "70")]

    assert statuses == ["keep"] * 3
    assert repository.run_git("diff", "--name-only", "main", "HEAD") == "src/value.txt"
    repository.run_command("abort")
    assert repository.read_file("src/version.h") == "master\n"


def test_guard_that_reformats_edit_voids_trial_until_edit_is_formatted(repository):
    formatter = "cd src; for f in oth*; do tr -d ' ' < $f > .f; cmp -s .f $f || cp .f $f; rm .f; done"
    repository.start_campaign("--guard", formatter)
    repository.write_files({"src/value.txt": "50\n", "src/other.txt": "b \n"})

    message = repository.run_failing("try", "unformatted", error_code="concurrent_modification")

    assert "src/other.txt" in message
    assert "formats" in message
    assert repository.run_trial({"src/value.txt": "50\n", "src/other.txt": "b\n"})["status"] == "keep"


@pytest.mark.parametrize(
    "concurrent_command",
    ["echo user > src/value.txt", "echo user > notes.txt", "echo user > src/value.txt; git commit -qam user"],
)
def test_change_during_measurement_voids_trial_and_both_versions_are_stored(repository, tmp_path, concurrent_command):
    script_path = tmp_path / "run-once.sh"
    run_script_once = f"if test -e {script_path}; then sh {script_path}; rm {script_path}; fi"
    repository.start_campaign(metric=f"cat src/value.txt; {run_script_once}")
    script_path.write_text(concurrent_command)
    repository.write_files({"src/value.txt": "50\n"})

    repository.run_failing("try", "lower", error_code="concurrent_modification")

    assert repository.get_status()["iterations"] == 0
    repository.run_git("gc", "-q", "--prune=now")
    history = repository.run_git("log", "-p", "--all")
    assert "+user" in history
    assert "+50" in history
