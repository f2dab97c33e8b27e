"""Fixtures for the tests of the checks."""

import sys

import pytest
from support import Repository


@pytest.fixture
def python_campaign(tmp_path):
    """A campaign whose target is the repository root, so only the checks protect the benchmark and the tests."""
    files = {
        "lib.py": "COST = 100\n",
        "measure.py": "import lib\nprint(lib.COST)\n",
        "benchmarks/input.txt": "x\n",
        "tests/test_lib.py": "def test_it():\n    pass\n",
        ".gitignore": "*.cache\n",
    }
    repository = Repository(tmp_path / "repo", files)
    metric = f"{sys.executable} measure.py"
    repository.start_campaign("--readonly", "measure.py", "--no-guard", metric=metric, targets=["."])
    return repository
