"""Runs `ray_cluster_scenario.py` in its own namespaces."""

import os
import subprocess

import pytest
from support import PROJECT_ROOT

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
SCENARIO_SCRIPT = """
    set -e
    ip link set lo up
    hostname localhost
    mount --bind /dev/null /etc/resolv.conf
    "${0%/*}/uv" run --offline --no-project \\
        "$0" -m pytest -q --tb=short -p no:cacheprovider tests/execution/ray_cluster_scenario.py
    exit
"""


@pytest.mark.slow
@pytest.mark.skipif("KEEPLOOP_TEST_RAY" not in os.environ, reason="source .ci/setup/batch.sh first")
def test_ray_executor_passes_scenario_on_two_nodes():
    """The namespaces restrict the nodes to loopback, and ensure that none of their processes outlives the test."""
    python_path = f"{os.environ['KEEPLOOP_TEST_RAY']}/bin/python"
    command = [*UNSHARE_COMMAND, "bash", "-c", SCENARIO_SCRIPT, python_path]

    process = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=900)

    assert process.returncode == 0, process.stdout + process.stderr
