"""Fixtures for the engine's tests."""

import pytest
from support import wait_until


@pytest.fixture
def blocked_trial(repository, pid_file):
    """A `campaign try --json` process whose metric blocks on the candidate. `pid_file` holds the metric's PID."""
    blocking_command = f"env -i sh -c 'echo $$ > {pid_file}; exec sleep 60'"
    repository.start_campaign(metric=f"grep -q 50 src/value.txt && {blocking_command}; cat src/value.txt")
    repository.write_files({"src/value.txt": "50\n", "src/new.txt": "new\n"})
    process = repository.spawn_command("try", "blocks", "--json")
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    yield process
    process.terminate()
    process.communicate()
