"""The agent hosts, and the directories in which each looks for skills and settings."""

import os
import shutil
from enum import StrEnum
from pathlib import Path


class Host(StrEnum):
    """A program that runs the skills. The values are those of `--host`."""

    CLAUDE = "claude"
    CODEX = "codex"
    COPILOT = "copilot"
    CURSOR = "cursor"
    OPENCODE = "opencode"


_PROJECT_DIRECTORY_NAMES = {
    Host.CLAUDE: ".claude",
    Host.CODEX: ".agents",
    Host.COPILOT: ".github",
    Host.CURSOR: ".cursor",
    Host.OPENCODE: ".opencode",
}
_MARKER_VARIABLES = {Host.CLAUDE: "CLAUDECODE", Host.CODEX: "CODEX_THREAD_ID"}  # set for the commands that it runs


def get_host_directory(host: Host, project_root: Path | None = None) -> Path:
    """Return the configuration directory of `host` in `project_root`, or the user's if that is None."""
    if project_root:
        return project_root / _PROJECT_DIRECTORY_NAMES[host]
    match host:
        case Host.CLAUDE:
            return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        case Host.OPENCODE:
            return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")
        case Host.COPILOT:
            return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot")
    return Path.home() / _PROJECT_DIRECTORY_NAMES[host]


def list_calling_hosts() -> list[Host]:
    """Return the hosts that this process runs under."""
    return [host for host, variable in _MARKER_VARIABLES.items() if variable in os.environ]


def detect_hosts() -> list[Host]:
    """Return the calling hosts, or else those of Claude Code and Codex that are on PATH."""
    return list_calling_hosts() or [host for host in _MARKER_VARIABLES if shutil.which(host)]
