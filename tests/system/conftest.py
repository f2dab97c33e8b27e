"""Fixtures for the tests of the system package."""

import subprocess
import sys

import pytest
from support import PROJECT_ROOT


@pytest.fixture
def start_python(tmp_path):
    """A function that starts a Python script in `tmp_path`, with piped streams. The script is killed at teardown.

    Code that kills untagged child processes or becomes a subreaper must not run in pytest's own process.
    """
    started_processes = []

    def start_script(script):
        prelude = f"import sys; sys.path.insert(0, {str(PROJECT_ROOT / 'src')!r})\n"
        process = subprocess.Popen(
            [sys.executable, "-c", prelude + script],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        started_processes.append(process)
        return process

    yield start_script
    for process in started_processes:
        with process:
            process.kill()
