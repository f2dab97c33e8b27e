"""Cleanup after the parent process dies."""

from pathlib import Path

import psutil
from support import wait_until

# The module is importable only through the parent's `sys.path`.
CLEANUP_MODULE = "def write_marker():\n    open('marker', 'w').close()\n"
SUPERVISED_SCRIPT = """
sys.path.append("modules")
from cleanup import write_marker
from keeploop.system.supervisor import run_if_killed
with run_if_killed(write_marker):
    print("ready", flush=True)
    sys.stdin.read()
"""


def start_supervised_script(directory, start_python):
    (directory / "modules").mkdir()
    (directory / "modules" / "cleanup.py").write_text(CLEANUP_MODULE)
    parent = start_python(SUPERVISED_SCRIPT)
    assert parent.stdout.readline() == "ready\n"
    return parent


def test_run_if_killed_calls_cleanup_after_sigkill(tmp_path, start_python):
    parent = start_supervised_script(tmp_path, start_python)

    parent.kill()

    wait_until((tmp_path / "marker").exists)


def test_run_if_killed_skips_cleanup_after_normal_exit(tmp_path, start_python):
    parent = start_supervised_script(tmp_path, start_python)
    [supervisor] = psutil.Process(parent.pid).children()

    parent.communicate()

    assert not supervisor.is_running()
    assert not (tmp_path / "marker").exists()


def test_supervised_directory_and_its_processes_are_removed_after_sigkill(tmp_path, monkeypatch, start_python):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    parent = start_python("""
import os
from keeploop.system import processes, supervisor
directory = supervisor.create_supervised_directory()
env = os.environ | {processes.OWNER_VARIABLE: processes.build_owner_tag(directory / "worktree")}
print(processes.start_process(["sleep", "60"], env=env).pid, directory, flush=True)
sys.stdin.read()
""")
    pid, directory_name = parent.stdout.readline().rstrip("\n").split(" ", 1)
    child, directory = psutil.Process(int(pid)), Path(directory_name)
    assert directory.is_dir()

    parent.kill()

    wait_until(lambda: not directory.exists())
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
