"""Fixtures for the test copies of the hosts, which `.ci/setup/hosts.sh` installs.

The hosts run with an empty home directory, a made-up key and no network.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from agents.stand_in import BASE_URL, ScriptedModel, spawn_in_network_namespace
from support import PROJECT_ROOT

HOST_TIMEOUT_SECONDS = 120
CODEX_CONFIG = f"""\
model_provider = "stand_in"

[model_providers.stand_in]
name = "stand_in"
base_url = "{BASE_URL}/v1"
wire_api = "responses"
env_key = "STAND_IN_KEY"
request_max_retries = 0
"""


class HostEnvironment:
    """A new `home_directory`, and an environment whose PATH has the hosts in `hosts_directory`.

    Attributes:
        model: The scripted model of the latest command.
        stderr: The standard error of the latest command.
    """

    def __init__(self, home_directory, hosts_directory):
        self.home_directory = home_directory
        bin_directory = home_directory / "tools"
        bin_directory.mkdir(parents=True)
        for name in ("claude", "codex"):
            (bin_directory / name).symlink_to((hosts_directory / name).resolve(strict=True))
        (bin_directory / "node").symlink_to(shutil.which("node"))
        # This Python has the dependencies, but its directory has a `campaign`, which would shadow the plugin's.
        (bin_directory / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (bin_directory / "python3").chmod(0o755)
        (home_directory / ".codex").mkdir()
        (home_directory / "tmp").mkdir()
        (home_directory / ".codex/config.toml").write_text(CODEX_CONFIG)
        shutil.copy(os.environ["GIT_CONFIG_GLOBAL"], home_directory / ".gitconfig")
        (home_directory / ".profile").write_text(f'PATH="{bin_directory}:$PATH"\n')  # Codex starts login shells
        self.env = {
            "HOME": str(home_directory),
            "PATH": f"{bin_directory}:/usr/bin:/bin",
            "CLAUDE_CONFIG_DIR": str(home_directory / ".claude"),
            "ANTHROPIC_API_KEY": "made-up",
            "ANTHROPIC_BASE_URL": BASE_URL,
            "STAND_IN_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "PIP_NO_INDEX": "1",
            "TMPDIR": str(home_directory / "tmp"),
        }

    def run_command(self, *command, script=None, cwd=None, env=None, expects_script_end=True):
        """Run `command` with `script` as the model, assert that both completed, and return the standard output."""
        self.model = ScriptedModel(script)
        with spawn_in_network_namespace(
            map(str, command),
            self.model,
            cwd=cwd or self.home_directory,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            stdout, self.stderr = process.communicate(timeout=HOST_TIMEOUT_SECONDS)
        if self.model.failure:
            raise self.model.failure
        assert process.returncode == 0, stdout + self.stderr
        assert self.model.is_finished or not expects_script_end, stdout + self.stderr
        return stdout

    def run_claude(self, repository, prompt, script, *flags, expected_denials=()):
        """Run one headless session and return its result. Denials are asserted, because they do not fail the host."""
        command = ["claude", "-p", prompt, "--output-format", "json", "--permission-mode", "dontAsk", *flags]
        result = json.loads(self.run_command(*command, script=script, cwd=repository.path))
        assert [denial["tool_name"] for denial in result["permission_denials"]] == list(expected_denials), result
        return result

    def run_campaign(self, repository, subcommand, *args, **options):
        """Run `bin/campaign subcommand --json args` in `repository`, and return the parsed result."""
        command = [PROJECT_ROOT / "bin/campaign", subcommand, "--json", *args]
        return json.loads(self.run_command(*command, cwd=repository.path, **options))


@pytest.fixture
def host_environment(tmp_path):
    """A `HostEnvironment` without keeploop installed."""
    if "KEEPLOOP_TEST_HOSTS" not in os.environ:
        pytest.skip("source .ci/setup/hosts.sh first")
    return HostEnvironment(tmp_path / "home", Path(os.environ["KEEPLOOP_TEST_HOSTS"]))


@pytest.fixture(scope="session")
def project_clone(tmp_path_factory):
    """A copy of the files of this project that a clone would have."""
    clone_directory = tmp_path_factory.mktemp("clone") / "keeploop"
    list_command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", ":!.venv"]
    for path in subprocess.check_output(list_command, cwd=PROJECT_ROOT, text=True).split("\0")[:-1]:
        if (PROJECT_ROOT / path).exists():  # a deletion may not be staged yet
            (clone_directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT_ROOT / path, clone_directory / path)
    return clone_directory


@pytest.fixture
def plugin_environment(host_environment, project_clone):
    """`host_environment`, with the plugin installed by the README's two commands."""
    host_environment.run_command("claude", "plugin", "marketplace", "add", project_clone)
    host_environment.run_command("claude", "plugin", "install", "keeploop@keeploop")
    return host_environment


@pytest.fixture
def home_directory(tmp_path, monkeypatch):
    """An empty HOME for this process and its children, with no variable that overrides a path in it."""
    directory = tmp_path / "a home"
    directory.mkdir()
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name in ("CLAUDE_CONFIG_DIR", "COPILOT_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "KEEPLOOP_CACHE"):
        monkeypatch.delenv(name, raising=False)
    return directory
