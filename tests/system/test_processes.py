"""Shell commands, owner tags and orphan cleanup."""

import psutil
import pytest
from support import list_running_pids, wait_until

from keeploop.system import processes


def build_shell_script(command, keyword_arguments=""):
    """Return a Python script that runs `command` in its working directory and prints the exit code and kill reason."""
    return f"""
from pathlib import Path
from keeploop.system import processes
processes.MAX_OUTPUT_BYTES = 1000
owner_tag = processes.build_owner_tag(Path.cwd())
result = processes.run_shell_command({command!r}, Path.cwd(), Path("log"), owner_tag, {keyword_arguments})
print(result.exit_code, result.kill_reason)
"""


@pytest.mark.parametrize(
    ("command", "keyword_arguments", "expected_output"),
    [
        ("exit 3 | cat", "", "3 None\n"),
        ("yes | head -1", "", "141 None\n"),
        ("sleep 30", "timeout_seconds=0.1", "-9 timeout\n"),
        ("head -c 1001 /dev/zero; sleep 30", "", "-9 output\n"),
    ],
    ids=["pipefail", "sigpipe", "timeout", "output_limit"],
)
def test_run_shell_command_reports_exit_code_and_kill_reason(start_python, command, keyword_arguments, expected_output):
    stdout, _ = start_python(build_shell_script(command, keyword_arguments)).communicate()

    assert stdout == expected_output


def test_run_shell_command_kills_background_processes(tmp_path, start_python):
    start_python(build_shell_script("sleep 30 & echo $! > pid")).communicate()

    wait_until(lambda: not list_running_pids(tmp_path / "pid"), timeout_seconds=10)


def test_kill_owned_processes_finds_orphaned_shell_with_hidden_environment(tmp_path, monkeypatch, start_python):
    pid_path = tmp_path / "pid"
    parent = start_python(build_shell_script("echo $$ > pid; sleep 30; sleep 30"))
    wait_until(lambda: pid_path.exists() and pid_path.read_text())
    parent.kill()
    parent.wait()
    read_environment = psutil.Process.environ

    def read_environment_as_on_macos(process):
        return {} if process.name() in ("bash", "sleep") else read_environment(process)

    monkeypatch.setattr(psutil.Process, "environ", read_environment_as_on_macos)

    processes.kill_owned_processes(processes.build_owner_tag(tmp_path))

    assert list_running_pids(pid_path) == []


def test_kill_owned_processes_kills_untagged_child_only_if_unregistered(start_python):
    script = """
import subprocess
from pathlib import Path
from keeploop.system import processes
registered_child = processes.start_process(["sleep", "20"], env={})
unregistered_child = subprocess.Popen(["sleep", "20"], env={})
processes.kill_owned_processes(processes.build_owner_tag(Path.cwd()))
print(unregistered_child.wait(), registered_child.poll())
registered_child.kill()
"""
    stdout, _ = start_python(script).communicate()

    assert stdout == "-9 None\n"
