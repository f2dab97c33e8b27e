"""Time the plugin's hooks as a multiple of a bare Python start. The target without a campaign is 1.5.

Run it with a Python that has no packages installed: their start-up files would lower the ratio.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[1]
ROUND_COUNT = 100


def create_repository(root, *campaign_commands):
    """Create a repository at `root`, run `campaign` with each of `campaign_commands`, and return `root`."""
    root.mkdir()
    (root / "value.txt").write_text("1\n")
    git = ["git", "-c", "user.name=keeploop", "-c", "user.email=keeploop@localhost"]
    commands = [[*git, "init"], [*git, "add", "."], [*git, "commit", "-m", "Initial commit"]]
    commands += [[sys.executable, PROJECT_ROOT / "bin/campaign", *arguments] for arguments in campaign_commands]
    for command in commands:
        subprocess.run(command, cwd=root, check=True, capture_output=True)
    return root


def measure_hooks(directory):
    """Return the durations in seconds of a bare Python and of the Stop hook in repositories under `directory`."""
    manifest = json.loads((PROJECT_ROOT / ".claude-plugin/plugin.json").read_bytes())
    hook_command = manifest["hooks"]["Stop"][0]["hooks"][0]["command"]
    start_arguments = ["start", "value.txt", "--metric", "cat value.txt", "--minimize"]
    cases = {
        "bare Python": ("python3 -c pass", directory),
        "no campaign": (hook_command, create_repository(directory / "none")),
        "finished campaign": (hook_command, create_repository(directory / "finished", start_arguments, ["finish"])),
        "open campaign": (hook_command, create_repository(directory / "open", start_arguments)),
    }
    search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"CLAUDE_PLUGIN_ROOT": str(PROJECT_ROOT), "PATH": search_path}
    durations_by_case = {name: [] for name in cases}
    for _ in range(ROUND_COUNT):
        for name in random.sample(list(cases), len(cases)):
            command, cwd = cases[name]
            hook_input = json.dumps({"hook_event_name": "Stop", "session_id": "any", "cwd": str(cwd)}).encode()
            start_time = time.perf_counter()
            subprocess.run(["sh", "-c", command], input=hook_input, cwd=cwd, env=env, check=True)
            durations_by_case[name].append(time.perf_counter() - start_time)
    return durations_by_case


def main():
    """Print each case's median time and its ratio to a bare Python."""
    with tempfile.TemporaryDirectory() as directory:
        durations_by_case = measure_hooks(Path(directory))
    bare_seconds = statistics.median(durations_by_case["bare Python"])
    for name, durations in durations_by_case.items():
        median_seconds = statistics.median(durations)
        print(f"{name:18} {1000 * median_seconds:6.1f} ms  {median_seconds / bare_seconds:.2f}x")


if __name__ == "__main__":
    main()
