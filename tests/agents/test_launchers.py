"""Tests of the launchers in bin/, on a Python that has none of keeploop's dependencies."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import PROJECT_ROOT, create_number_repository

from keeploop.launcher import MIN_PYTHON_VERSION

CAMPAIGN_LAUNCHER = PROJECT_ROOT / "bin/campaign"
HOOK_LAUNCHER = PROJECT_ROOT / "bin/keeploop-hook"
SYSTEM_PYTHON = "/usr/bin/python3"
MIN_MINOR_VERSION = MIN_PYTHON_VERSION[1]


def create_empty_venv(tmp_path, *venv_flags):
    """Create a venv in `tmp_path`/empty, and return an environment in which it provides `python3`."""
    subprocess.run([sys.executable, "-m", "venv", *venv_flags, tmp_path / "empty"], check=True)
    return os.environ | {"PATH": f"{tmp_path}/empty/bin:/usr/bin:/bin", "KEEPLOOP_CACHE": str(tmp_path / "cache")}


def encode_stop_input(repository):
    """Return the input of a Stop hook in `repository`, from the session of `old_python_env`."""
    return json.dumps({"hook_event_name": "Stop", "session_id": "owner", "cwd": str(repository.path)}).encode()


@pytest.fixture
def old_python_env(tmp_path):
    """An environment whose `python3` is the system's old one. A supported one is behind a shim like pyenv's."""
    version_check = f"import sys; sys.exit(sys.version_info >= {MIN_PYTHON_VERSION})"
    if not os.path.exists(SYSTEM_PYTHON) or subprocess.call([SYSTEM_PYTHON, "-c", version_check]):
        pytest.skip("this machine has no old Python")
    for name in ("old", "shims"):
        (tmp_path / name).mkdir()
    (tmp_path / "old/python3").symlink_to(SYSTEM_PYTHON)
    shim = tmp_path / f"shims/python3.{sys.version_info.minor}"
    shim.write_text(f'#!/bin/sh\nPATH={Path(sys.executable).parent}:$PATH exec {sys.executable} "$@"\n')
    shim.chmod(0o755)
    return os.environ | {"PATH": f"{tmp_path}/old:{tmp_path}/shims:/usr/bin:/bin", "CLAUDE_CODE_SESSION_ID": "owner"}


@pytest.mark.parametrize("name", ["campaign", "campaign.py", "ablation", "hashcmd", "tsv-append"])
def test_launcher_needs_no_cache_when_dependencies_are_installed(tmp_path, name):
    env = os.environ | {"KEEPLOOP_CACHE": str(tmp_path / "cache")}
    (tmp_path / name).symlink_to(PROJECT_ROOT / "bin" / name)

    assert b"Usage:" in subprocess.check_output([sys.executable, tmp_path / name, "--help"], env=env)
    assert not (tmp_path / "cache").exists()


def test_launcher_finds_newer_python_and_leaves_old_one_for_user_commands(old_python_env, repository):
    metric = "python3 -c 'import sys; print(sys.version_info.minor)'"
    command = [CAMPAIGN_LAUNCHER, "start", "src/value.txt", "--metric", metric, "--minimize", "--json"]

    result = json.loads(subprocess.check_output(command, cwd=repository.path, env=old_python_env))

    assert result["baseline"] < MIN_MINOR_VERSION
    assert b'"block"' in subprocess.check_output(
        [HOOK_LAUNCHER], input=encode_stop_input(repository), env=old_python_env
    )


def test_launcher_names_required_version_without_supported_python(old_python_env, tmp_path):
    env = old_python_env | {"PATH": f"{tmp_path}/old"}

    process = subprocess.run([CAMPAIGN_LAUNCHER, "status"], env=env, capture_output=True, text=True)

    assert process.returncode == 1
    assert f"Python 3.{MIN_MINOR_VERSION}" in process.stderr


def test_idle_hook_prints_nothing_without_supported_python(old_python_env, repository, tmp_path):
    env = old_python_env | {"PATH": f"{tmp_path}/old"}

    assert subprocess.check_output([HOOK_LAUNCHER], input=encode_stop_input(repository), env=env) == b""


def test_launcher_minimum_python_matches_package():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]

    assert project["requires-python"] == f">=3.{MIN_MINOR_VERSION}"


@pytest.mark.slow
def test_launcher_reports_failed_install_and_leaves_cache_empty(tmp_path):
    env = create_empty_venv(tmp_path, "--without-pip") | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}

    process = subprocess.run([CAMPAIGN_LAUNCHER, "--help"], env=env, capture_output=True, text=True)

    assert process.returncode == 1
    assert "No matching distribution" in process.stderr
    assert "Traceback" not in process.stderr
    assert os.listdir(tmp_path / "cache") == []


@pytest.mark.slow
def test_concurrent_first_launches_share_cache_and_leak_nothing(tmp_path, project_clone):
    env = create_empty_venv(tmp_path) | {"PIP_REQUIRE_VIRTUALENV": "1", "PIP_USER": "1"}
    flags_by_name = {"attached": [], "detached": ["--detach-after", "90"]}
    processes = []
    for name, flags in flags_by_name.items():
        metric = f"env > ../{name}.env; python3 -c 'import click' 2> ../{name}.err; cat src/value.txt"
        command = [project_clone / "bin/campaign", "start", "src/value.txt", "--metric", metric, "--minimize", *flags]
        processes.append(subprocess.Popen(command, cwd=create_number_repository(tmp_path / name).path, env=env))

    assert [process.wait() for process in processes] == [0, 0]
    assert len(os.listdir(tmp_path / "cache")) == 1
    allowed_names = {"PWD", "OLDPWD", "SHLVL", "_", "LC_CTYPE", "KEEPLOOP_OWNER", "KEEPLOOP_SEED"}
    for name in flags_by_name:
        assert "No module named 'click'" in (tmp_path / f"{name}.err").read_text()
        metric_env = dict(line.partition("=")[::2] for line in (tmp_path / f"{name}.env").read_text().splitlines())
        changed_names = {key for key in metric_env.keys() & env.keys() if metric_env[key] != env[key].split("\n")[0]}
        added_names = {key for key in metric_env.keys() - env.keys() if key.isidentifier()}
        assert changed_names | added_names <= allowed_names


@pytest.mark.slow
def test_skills_installed_from_package_work_after_it_is_uninstalled(tmp_path, project_clone, repository):
    env = create_empty_venv(tmp_path)
    pip_command = [tmp_path / "empty/bin/pip", "--quiet"]
    subprocess.run([*pip_command, "install", project_clone], check=True)
    install_command = [tmp_path / "empty/bin/campaign", "install", "--host", "cursor", "--project", "--json"]
    program = json.loads(subprocess.check_output(install_command, cwd=repository.path, env=env))["helper"]

    subprocess.run([*pip_command, "uninstall", "--yes", "keeploop"], check=True)

    start_command = [program, "start", "src/value.txt", "--metric", "cat src/value.txt", "--minimize"]
    assert b"Baseline: 100" in subprocess.check_output(start_command, cwd=repository.path, env=env)
    assert (repository.path / ".cursor/skills/experiment/../../keeploop/references/results.md").exists()
