"""Fixtures shared by all tests."""

import os
import signal

import pytest
from support import Repository, create_number_repository

UNSET_ENVIRONMENT_VARIABLES = (
    "KEEPLOOP_ROLE",
    "CODEX_THREAD_ID",
    "PYTHONDONTWRITEBYTECODE",
    "PYTEST_ADDOPTS",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDECODE",
)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Enable bytecode caching, and isolate git and the agent programs from the developer's configuration."""
    # A background job ignores SIGINT, and its subprocesses would inherit that disposition.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    git_config_path = tmp_path_factory.mktemp("git") / "config"
    git_config_path.write_text("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
    os.environ.update(GIT_CONFIG_GLOBAL=str(git_config_path), GIT_CONFIG_NOSYSTEM="1")
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        os.environ[name] = str(tmp_path_factory.mktemp("host"))
    for name in UNSET_ENVIRONMENT_VARIABLES:
        os.environ.pop(name, None)


@pytest.fixture
def empty_repository(tmp_path):
    """A repository with no commits."""
    return Repository(tmp_path / "repo")


@pytest.fixture
def repository(tmp_path):
    """A repository whose deterministic metric is the number in src/value.txt."""
    return create_number_repository(tmp_path / "repo")


@pytest.fixture
def started_campaign(repository):
    """`repository`, with a running campaign named "t"."""
    repository.start_campaign()
    return repository


@pytest.fixture
def pid_file(tmp_path):
    """A path outside the repository, to which a test's shell commands write their PIDs."""
    return tmp_path / "pids"
