"""Finding the files that a command names, which a campaign protects."""

import json

import pytest
from support import Repository

from keeploop.measurement.command_analysis import find_mentioned_paths


@pytest.mark.parametrize(
    ("command", "files", "expected_path"),
    [
        ("python m.py", {"m.py": "open('data/in.txt')"}, "data/in.txt"),
        ("SEED=1 python -m tools.m", {"tools/m.py": 'HERE / "data" / "in.csv"'}, "tools/data/in.csv"),
        ("node tools/m.js", {"tools/m.js": "read(path.join(__dirname, '..', 'in.json'))"}, "in.json"),
        ("python m.py", {"m.py": "glob('corpus/*.md')"}, "corpus/a.md"),
        ("./run", {"run": "#!/bin/sh\n# it's simple\ncd tools\npython m.py", "tools/m.py": "'in.npy'"}, "tools/in.npy"),
        ("sh tools/run.sh", {"tools/run.sh": 'sh tools/run.sh\npython "$(dirname "$0")/m.py"'}, "tools/m.py"),
        ("npm run b", {"package.json": json.dumps({"scripts": {"preb": "node warm.js", "b": 1}})}, "warm.js"),
        ("hyperfine 'python m.py --in=a.bin'", {}, "a.bin"),
    ],
)
def test_find_mentioned_paths_follows_scripts(empty_repository, command, files, expected_path):
    empty_repository.write_files({expected_path: "", "other.txt": ""} | files)

    paths = find_mentioned_paths(command, empty_repository.path, empty_repository.path)

    assert expected_path in paths
    assert "other.txt" not in paths


START_ARGUMENTS = ("start", ".", "--metric", "python3 bench.py", "--minimize")


@pytest.fixture
def benchmark_repository(tmp_path):
    """A project whose benchmark script reads data/input.txt."""
    files = {"bench.py": "print(len(open('data/input.txt').read()))", "data/input.txt": "long input", "lib.py": "a = 1"}
    return Repository(tmp_path / "repo", files)


def test_start_rejects_target_that_contains_benchmark_data(benchmark_repository):
    message = benchmark_repository.run_failing(*START_ARGUMENTS, error_code="ambiguous_target")
    assert "--readonly data/input.txt" in message


def test_try_rejects_edit_to_readonly_benchmark_data(benchmark_repository):
    benchmark_repository.run_command(*START_ARGUMENTS, "--readonly", "data/input.txt")
    assert benchmark_repository.run_trial({"data/input.txt": "short"})["status"] == "constraint_violation"
