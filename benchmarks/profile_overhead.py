"""Measure keeploop's overhead on a profile's trial whose tools take 5 s. The target is under 10%.

The tools only sleep, and print 2,000 findings. Trials alternate with bare runs of the same tools. On a busy machine,
use the added CPU time: apart from disk waits, it is an upper bound on the overhead of an idle machine.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CAMPAIGN_COMMAND = [sys.executable, str(Path(__file__).resolve().parents[1] / "bin" / "campaign")]
ROUND_COUNT = 5
BASELINE_FINDING_COUNT = 2000
TOOL_SECONDS = 5
TOOL_COMMANDS = {
    "lint": "sleep $(cat ../delay); grep -rHn BAD src",
    "types": "sleep $(cat ../delay); echo 3",
    "tests": "sleep $(cat ../delay)",
}
ALL_TOOLS_COMMAND = " & ".join(f"({command})" for command in TOOL_COMMANDS.values()) + " & wait"
# A discard runs the tools once. A keep runs them on both sides, then repeats the tool that improved.
BARE_COMMANDS_BY_STATUS = {
    "discard": ALL_TOOLS_COMMAND,
    "keep": f"{ALL_TOOLS_COMMAND}; {ALL_TOOLS_COMMAND}; {TOOL_COMMANDS['lint']}",
}


class Measurement(NamedTuple):
    """The wall time, CPU time and standard output of a command."""

    wall_seconds: float
    cpu_seconds: float
    stdout: str


def get_child_cpu_seconds():
    """Return the total CPU time of the child processes that have exited."""
    times = os.times()
    return times.children_user + times.children_system


def measure_command(root, *command):
    """Run `command` in `root` and return its `Measurement`."""
    start_time, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
    stdout = subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout
    return Measurement(time.perf_counter() - start_time, get_child_cpu_seconds() - start_cpu_seconds, stdout)


def write_inputs(root, finding_count, delay_seconds):
    """Write a module with `finding_count` findings to `root`, and make each tool sleep for `delay_seconds`."""
    (root / "src/app.py").write_text("".join(f"BAD{index} = 1\n" for index in range(finding_count)))
    (root.parent / "delay").write_text(str(delay_seconds))


def start_campaign(root):
    """Create a repository at `root` and start a profile campaign with `TOOL_COMMANDS`."""
    (root / "src").mkdir(parents=True)
    write_inputs(root, BASELINE_FINDING_COUNT, delay_seconds=0)
    measure_command(root, "git", "init", "-q")
    measure_command(root, "git", "config", "user.name", "Benchmark")
    measure_command(root, "git", "config", "user.email", "benchmark@example.com")
    measure_command(root, "git", "add", ".")
    measure_command(root, "git", "commit", "-qm", "Initial commit")
    tool_options = [f"--command={name}={command}" for name, command in TOOL_COMMANDS.items()]
    measure_command(root, *CAMPAIGN_COMMAND, "autoresearch", "src", "--no-judge", "--patience", "0", *tool_options)


def measure_overhead(root, expected_status):
    """Try the edit in `root`. Return the added wall time and CPU time, as fractions of the bare tools' wall time."""
    bare = measure_command(root, "bash", "-c", BARE_COMMANDS_BY_STATUS[expected_status])
    trial = measure_command(root, *CAMPAIGN_COMMAND, "try", "an edit", "--json")
    assert json.loads(trial.stdout)["status"] == expected_status, trial.stdout
    return trial.wall_seconds / bare.wall_seconds - 1, (trial.cpu_seconds - bare.cpu_seconds) / bare.wall_seconds


def main():
    """Print the median overhead of a discard and of a keep."""
    overheads_by_status = {"discard": [], "keep": []}
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory, "repo")
        start_campaign(root)
        for round_number in range(1, ROUND_COUNT + 1):
            write_inputs(root, BASELINE_FINDING_COUNT + round_number, TOOL_SECONDS)
            overheads_by_status["discard"].append(measure_overhead(root, "discard"))
            write_inputs(root, BASELINE_FINDING_COUNT - round_number, TOOL_SECONDS / 3)
            overheads_by_status["keep"].append(measure_overhead(root, "keep"))
    for status, overheads in overheads_by_status.items():
        wall_overhead, cpu_overhead = map(statistics.median, zip(*overheads, strict=True))
        print(
            f"{status}: {wall_overhead:+.1%} wall time, {cpu_overhead:+.1%} processor time (medians of {ROUND_COUNT})"
        )


if __name__ == "__main__":
    main()
