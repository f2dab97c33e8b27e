"""Batches on a cluster of two nodes. test_ray_cluster.py runs this in an interpreter that has Ray and not keeploop."""

import json
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import PROJECT_ROOT, wait_until

RAY_PROGRAM = Path(sys.executable).with_name("ray")
HEAD_ADDRESS = "127.0.0.2:6399"
RAY_BATCH_ARGS = ["batch", "--executor", "ray", "--address", HEAD_ADDRESS]
CLUSTER_TIMEOUT_SECONDS = 180

# Candidates block on the second node, so that it is killed during a run. The head waits for the file "proceed".
BLOCKING_HOOK = """
    if [ "${NODE:-}" ]; then
        test -e was-set-up
        test "$CUDA_VISIBLE_DEVICES" = 0
        if [ $total != 300 ] && [ $NODE = second ]; then echo $$ >> "$EXTERNAL_DIRECTORY/blocked"; sleep 600; fi
        while [ $total != 300 ] && [ ! -e "$EXTERNAL_DIRECTORY/proceed" ]; do sleep 0.1; done
    fi
"""


def start_node(project, name, ip_address, *args):
    """Start a node with one CPU and one GPU, on which the checkout and keeploop's source are empty directories."""
    mount_script = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    command = ["unshare", "--mount", "bash", "-c", mount_script, "-", project.path, PROJECT_ROOT / "src"]
    command += ["env", f"NODE={name}"]
    command += [f"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER={'0' if name == 'head' else '1'}"]  # 1 is required to join
    command += [RAY_PROGRAM, "start", "--block", f"--node-ip-address={ip_address}", *args]
    command += ["--num-cpus=1", "--num-gpus=1", "--object-store-memory=80000000", "--disable-usage-stats"]
    log_path = project.external_directory / f"{name}.log"
    with log_path.open("w") as log_file:
        node = subprocess.Popen(command, cwd=project.external_directory, stdout=log_file, stderr=log_file)
    wait_until(
        lambda: "Ray runtime started" in log_path.read_text() or node.poll() is not None, CLUSTER_TIMEOUT_SECONDS
    )
    assert node.poll() is None, log_path.read_text()
    return node


def kill_node(node):
    """Kill Ray's own processes under `node`, as a crash would. keeploop must kill those that a worker started."""
    root_process = psutil.Process(node.pid)
    for process in [root_process, *root_process.children(recursive=True)]:
        with suppress(psutil.Error):
            if "KEEPLOOP_OWNER" not in process.environ():
                process.kill()
    node.wait()


@pytest.fixture
def second_node(project, monkeypatch):
    """The process of the node that has joined the head."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    # Without these, Ray looks up a route to a public address, and queries the cloud metadata services.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("HOME", str(project.external_directory))
    (project.external_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    subprocess.run([RAY_PROGRAM, "get-auth-token", "--generate"], check=True, capture_output=True)
    head = start_node(project, "head", "127.0.0.2", "--head", "--port=6399", "--include-dashboard=false")
    second = start_node(project, "second", "127.0.0.3", f"--address={HEAD_ADDRESS}")
    yield second
    for node in (second, head):
        if node.poll() is None:
            kill_node(node)


def test_ray_batch_handles_setup_worker_node_and_driver_failures(project, second_node):
    """The steps share one test because starting the cluster is slow."""
    project.start_sum_campaign()
    for contents in ({"a": 101}, {"a": 90}, {"b": 102}, {"b": 80}, {"c": 103}, {"c": 104}):
        project.queue_edit(**contents)

    check_placement_and_setup_errors(project)
    check_batch_survives_worker_and_node_failure(project, second_node)
    check_killed_batch_is_cleaned_up(project)


def check_placement_and_setup_errors(project):
    args = [*RAY_BATCH_ARGS, "--jobs", "1"]
    assert "2 GPUs" in project.run_failing(*args, "--gpus", "2", "--wait", "2", error_code="cluster_failed")
    message = project.run_failing(*args, "--setup", "echo no such data; false", error_code="cluster_failed")
    assert "no such data" in message


def check_batch_survives_worker_and_node_failure(project, second_node):
    directory = project.external_directory
    project.set_metric_hook(BLOCKING_HOOK)
    blocked_pid_file = directory / "blocked"
    blocked_pid_file.touch()
    setup = f'test ! -e "{project.path}/src" && touch was-set-up && echo $NODE >> "$EXTERNAL_DIRECTORY/setups"'
    batch = project.spawn_command(*RAY_BATCH_ARGS, "--jobs", "2", "--gpus", "1", "--setup", setup, "--json")

    def wait_for_blocked_run(run_count):
        wait_until(
            lambda: len(blocked_pid_file.read_text().split()) == run_count or batch.poll() is not None,
            CLUSTER_TIMEOUT_SECONDS,
        )
        assert batch.poll() is None, batch.communicate()
        return psutil.Process(int(blocked_pid_file.read_text().split()[-1]))

    actor = next(parent for parent in wait_for_blocked_run(1).parents() if "KEEPLOOP_OWNER" not in parent.environ())
    actor.kill()
    wait_for_blocked_run(2)
    uploaded_packages = directory.glob("tmp/ray/session_*/runtime_resources/*_files/_ray_pkg*")
    # Under `uv run`, Ray's default is to upload the working directory too.
    assert {path.parent.name for path in uploaded_packages} == {"py_modules_files"}
    kill_node(second_node)
    (directory / "proceed").touch()

    stdout, stderr = batch.communicate(timeout=300)
    assert batch.returncode == 0, stdout + stderr
    result = json.loads(stdout)
    outcomes = [candidate["outcome"] for candidate in result["candidates"]]
    assert outcomes == ["worse", "confirmed", "worse", "confirmed", "worse", "worse"]
    assert (result["best"], result["iterations"], result["slots"]) == (270, 2, 2)
    assert "not counted: 2" in result["notes"][0]
    assert sorted((directory / "setups").read_text().split()) == ["head", "second", "second"]
    wait_until(lambda: not project.list_worktrees() and not project.list_unfinished_runs())


def check_killed_batch_is_cleaned_up(project):
    project.queue_edit(c=50)
    project.set_metric_hook('if [ "${NODE:-}" ] && [ $total = 220 ]; then sleep 600; fi')
    batch = project.spawn_command(*RAY_BATCH_ARGS, "--jobs", "1")
    wait_until(lambda: any(run.total == 220 for run in project.read_metric_runs()), CLUSTER_TIMEOUT_SECONDS)

    batch.kill()
    batch.wait()

    wait_until(lambda: not project.list_worktrees() and not project.list_unfinished_runs(), 120)
    assert "1 queued" in project.run_command("status")
