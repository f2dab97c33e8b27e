"""Runs one agent process, and kills it if its result is no longer needed."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from keeploop.agents.adapters import AgentAdapter, AgentReply, AgentTask
from keeploop.agents.installer import get_programs_directory
from keeploop.agents.prompts import ROLE_VARIABLE
from keeploop.system.processes import build_owner_tag, kill_owned_processes, run_shell_command

CANCELLATION_POLL_SECONDS = 1


def run_agent(
    adapter: AgentAdapter, task: AgentTask, prompt_path: Path, timeout_seconds: float, is_cancelled: Callable[[], bool]
) -> AgentReply:
    """Run the agent with `prompt_path` on stdin, and return its reply. Its output is logged next to `prompt_path`.

    The agent is killed after `timeout_seconds`, or once `is_cancelled` returns True in another thread.
    """
    env = {
        ROLE_VARIABLE: task.role.value,
        "PATH": f"{os.environ.get('PATH', '')}{os.pathsep}{get_programs_directory()}",
    }
    has_exited = threading.Event()

    def kill_when_cancelled() -> None:
        while not has_exited.wait(CANCELLATION_POLL_SECONDS):
            if is_cancelled():
                kill_agent_processes(task.root)

    watcher = threading.Thread(target=kill_when_cancelled, daemon=True)
    watcher.start()
    try:
        process = run_shell_command(
            adapter.build_command(task),
            task.root,
            prompt_path.with_suffix(""),
            _build_agent_tag(task.root),
            timeout_seconds=timeout_seconds,
            env=env,
            stdin_path=prompt_path,
        )
    finally:
        has_exited.set()
        watcher.join()
    return adapter.read_reply(process)


def kill_agent_processes(root: Path) -> None:
    """Kill the agents that any `campaign run` started in the checkout at `root`, and their descendants."""
    kill_owned_processes(_build_agent_tag(root))


def _build_agent_tag(root: Path) -> str:
    """Return the owner tag of agents. It differs from the checkout's, because recovery kills all that have that."""
    return f"agent:{build_owner_tag(root)}"
