"""Tests of `campaign install`."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import PROJECT_ROOT

from keeploop.agents.errors import InstallConflictError
from keeploop.agents.hosts import Host
from keeploop.agents.installer import Installation
from keeploop.errors import SchemaValidationError

pytestmark = pytest.mark.usefixtures("home_directory")


def list_files(directory):
    """Return the set of files under `directory`."""
    return {path for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("host", "skills_directory"),
    [
        (Host.CLAUDE, ".claude/skills/keeploop/skills"),
        (Host.CODEX, ".agents/skills"),
        (Host.COPILOT, ".copilot/skills"),
        (Host.CURSOR, ".cursor/skills"),
        (Host.OPENCODE, ".config/opencode/skills"),
    ],
)
def test_install_leaves_no_broken_skill_link(home_directory, host, skills_directory):
    Installation(host, None).install_files()

    for name in os.listdir(PROJECT_ROOT / "skills"):
        skill_directory = home_directory / skills_directory / name
        links = re.findall(r"\.\./[\w./-]*\w", (skill_directory / "SKILL.md").read_text())
        assert links
        assert [link for link in links if not (skill_directory / link).exists()] == []


def test_install_copies_every_module():
    installation = Installation(Host.CODEX, None)

    installation.install_files()

    module_paths = [path.relative_to(PROJECT_ROOT) for path in (PROJECT_ROOT / "src").rglob("*.py")]
    assert [path for path in module_paths if not (installation.bundle_directory / path).exists()] == []


def test_installed_program_runs_and_undo_removes_everything(repository):
    program = repository.run_json("install", "--host", "codex", "--project")["helper"]
    assert program == str(repository.path / ".agents/keeploop/bin/campaign")
    start_command = [program, "start", "src/value.txt", "--metric", "cat src/value.txt", "--minimize", "--json"]
    assert json.loads(subprocess.check_output(start_command, cwd=repository.path))["value"] == 100

    subprocess.run([program, "install", "--host", "codex", "--project", "--undo"], cwd=repository.path, check=True)

    assert not (repository.path / ".agents").exists()


def test_install_never_overwrites_user_skill(home_directory):
    user_skill = home_directory / ".agents/skills/experiment/SKILL.md"
    user_skill.parent.mkdir(parents=True)
    user_skill.write_text("mine")

    with pytest.raises(InstallConflictError, match="skills/experiment/SKILL"):
        Installation(Host.CODEX, None).install_files()

    assert list_files(home_directory) == {user_skill}
    assert user_skill.read_text() == "mine"


def test_update_and_undo_preserve_modified_files(home_directory):
    installation = Installation(Host.CURSOR, None)
    installation.install_files()
    installation.install_files()
    modified_file = home_directory / ".cursor/skills/experiment/SKILL.md"
    added_file = home_directory / ".cursor/keeploop/notes.txt"
    modified_file.write_text("mine")
    added_file.write_text("mine")

    with pytest.raises(InstallConflictError):
        installation.install_files()

    assert installation.uninstall_files() == ["skills/experiment/SKILL.md"]
    assert list_files(home_directory) == {modified_file, added_file}


def test_undo_rejects_receipt_path_outside_host_directory():
    installation = Installation(Host.CURSOR, None)
    installation.bundle_directory.mkdir(parents=True)
    installation.receipt_path.write_text(json.dumps({"files": {"skills/../../.profile": ["0" * 64]}}))

    with pytest.raises(SchemaValidationError, match=r"installed\.json"):
        installation.uninstall_files()


def test_concurrent_installs_leave_complete_installation(home_directory):
    code = (
        "from keeploop.agents import hosts, installer; installer.Installation(hosts.Host.CODEX, None).install_files()"
    )

    processes = [subprocess.Popen([sys.executable, "-c", code], cwd=PROJECT_ROOT / "src") for _ in range(3)]

    assert [process.wait() for process in processes] == [0, 0, 0]
    installation = Installation(Host.CODEX, None)
    recorded_paths = json.loads(installation.receipt_path.read_text())["files"]
    expected_files = {installation.receipt_path, *(installation.host_directory / path for path in recorded_paths)}
    assert list_files(installation.host_directory) == expected_files
    assert installation.uninstall_files() == []
    assert not installation.host_directory.exists()
