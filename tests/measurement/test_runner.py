"""Running the user's commands: exit codes, SIGPIPE, result files, timeouts and servers."""

import sys

import psutil
import pytest
from support import list_running_pids


@pytest.mark.parametrize("metric", ["cat src/value.txt; grep -q 100 src/value.txt", "grep 100 src/value.txt | wc -l"])
def test_failed_metric_is_a_crash_even_if_it_prints_a_number(repository, metric):
    repository.start_campaign(metric=metric)

    assert repository.run_trial({"src/value.txt": "1\n"})["status"] == "crash"


def test_metric_command_accepts_sigpipe(repository):
    assert repository.start_campaign(metric="yes $(cat src/value.txt) | head -1")["baseline"] == 100


def test_extract_command_accepts_sigpipe(repository):
    assert repository.start_campaign("--extract", 'yes "$(cat)" | head -1')["baseline"] == 100


def test_build_terminated_by_sigpipe_is_a_crash(repository):
    repository.start_campaign("--build", "grep -q 100 src/value.txt || yes | head -1")

    assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "crash"


def test_start_rejects_timed_command_terminated_by_sigpipe(repository):
    message = repository.run_failing(
        "start", "src", "--time", "yes | head -1", "--no-guard", error_code="baseline_failed"
    )

    assert "141" in message


def test_result_file_that_run_did_not_write_is_a_crash(repository):
    repository.start_campaign(
        metric="if grep -q a src/other.txt; then cp src/value.txt out.txt; fi; cat out.txt",
        targets=["src/value.txt", "src/other.txt"],
    )
    assert repository.run_trial({"src/value.txt": "90\n"})["status"] == "keep"

    result = repository.run_trial({"src/other.txt": "b\n", "out.txt": "1\n"})

    assert result["status"] == "crash"
    assert "out.txt" in result["detail"]


def test_timeout_kills_every_descendant(repository, tmp_path, pid_file):
    script_path = tmp_path / "children.sh"
    child = f"sh -c 'echo $$ >> {pid_file}; exec sleep 60'"
    setsid = f"{sys.executable} -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
    script_lines = [
        f"{child} &",
        f"(trap '' TERM; {child}) &",
        f"{setsid} {child} &",
        f"({setsid} {child} &)",
        f"({setsid} env -i {child} &)",
        "wait\n",
    ]
    script_path.write_text("\n".join(script_lines))
    metric = f"grep -q 50 src/value.txt && bash {script_path}; cat src/value.txt"
    repository.start_campaign("--timeout", 2, metric=metric)

    assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "timeout"

    assert len(pid_file.read_text().split()) == 5
    assert list_running_pids(pid_file) == []


def test_server_started_by_build_outlives_metric_runs(repository, pid_file):
    restart_server = f"kill $(cat {pid_file}); sleep 60 & echo $! > {pid_file}"
    metric = f"ps -o stat= -p $(cat {pid_file}) | grep -qv Z && cat src/value.txt"
    try:
        repository.start_campaign("--build", restart_server, metric=metric)
        assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "keep"
    finally:
        for pid in list_running_pids(pid_file):
            psutil.Process(pid).kill()
