import json
import os

import pytest
from compatibility import harness, scenarios
from filelock import FileLock


@pytest.fixture(scope="session")
def run_once(tmp_path_factory):
    """Return a function that calls `function(sandbox, name)` once per test run, across all xdist workers."""
    base_directory = tmp_path_factory.getbasetemp()
    cache_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory

    def get_result(function, name):
        result_file = cache_directory / f"compatibility-{name}.json"
        with FileLock(result_file.with_suffix(".lock")):
            if not result_file.exists():
                result_file.write_text(json.dumps(function(harness.Sandbox(tmp_path_factory.mktemp(name)), name)))
            return json.loads(result_file.read_bytes())

    return get_result


@pytest.fixture(params=scenarios.STORED_CAMPAIGNS)
def stored_campaign_results(request, run_once):
    """The release's results and the current source's results for one stored campaign."""
    return harness.read_recording(request.param), run_once(scenarios.run_stored_campaign, request.param)


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] if name == "demo" else []) for name in scenarios.SCENARIOS]
)
def scenario_results(request, run_once):
    """The release's results and the current source's results for one scenario."""
    return harness.read_recording(f"scenario-{request.param}"), run_once(scenarios.run_scenario, request.param)
