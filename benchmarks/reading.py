"""Measure the memory, disk space and CPU time that very large metric output costs. The memory figures need Linux.

python benchmarks/reading.py
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROJECT_ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(PROJECT_ROOT / "src"), str(PROJECT_ROOT / "tests")]

from support import build_program_command  # noqa: E402

from keeploop.errors import OutputParseError  # noqa: E402
from keeploop.parsers.metric import parse_metric  # noqa: E402

METRICS = {
    "1 GB of lines": "yes 'step 12 loss: 0.5' | head -c 1G; echo x: 5",
    "1 GB on one line": "head -c 1G /dev/zero; echo x: 5",
    "1 GB on stderr": "yes warning | head -c 1G >&2; echo x: 5",
    "100 MB on each stream": "yes 🚀 step | head -c 100M; yes 🚀 | head -c 100M >&2; echo; echo x: 5",
    "8 MB of JSON numbers": "printf '{\"x\": 5, \"a\": [0'; yes ,0.123456 | head -n 900000 | tr -d '\\n'; echo ']}'",
}
REPEATED_FRAGMENTS = {"digits": "1", "labels": "x=1 ", "spaces": " ", "colour codes": "\x1b[1m", "open JSON": '{"x":'}


class ResourceUsage(NamedTuple):
    """What `campaign start` or any of its children used, and the first line that it printed."""

    peak_memory_megabytes: float
    peak_disk_megabytes: float
    final_disk_megabytes: float
    first_output_line: str


def measure_disk_megabytes(directory):
    """Return the disk usage of `directory` in megabytes."""
    du_output = subprocess.run(["du", "-sk", directory], capture_output=True, text=True).stdout
    return int(du_output.split()[0]) / 1024


def measure_start(metric):
    """Start a campaign with `metric` in a temporary repository and return its `ResourceUsage`."""
    with tempfile.TemporaryDirectory() as root:
        Path(root, "target").write_text("1")
        git = ["git", "-C", root, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "A target"]):
            subprocess.run([*git, *arguments], check=True)

        command = [*build_program_command(), "start", "target", "--metric", metric, "--key", "x", "--minimize"]
        process = subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        peak_disk_megabytes = 0
        while True:
            exited_pid, _, usage = os.wait4(process.pid, os.WNOHANG)
            if exited_pid:
                break
            peak_disk_megabytes = max(peak_disk_megabytes, measure_disk_megabytes(root))
            time.sleep(0.01)
        first_line = process.stdout.readline().decode().strip()
        return ResourceUsage(usage.ru_maxrss / 1024, peak_disk_megabytes, measure_disk_megabytes(root), first_line)


def measure_parse_seconds(fragment, length):
    """Return the CPU seconds to parse `fragment` repeated to `length` characters, without and with a key."""
    text = fragment * (length // len(fragment))
    start_time = time.process_time()
    for key in (None, "x"):
        with suppress(OutputParseError):
            parse_metric(text, key=key)
    return time.process_time() - start_time


def main():
    """Print the resource usage of each of `METRICS`, and how parsing time grows with the length of a line."""
    for name, metric in METRICS.items():
        usage = measure_start(metric)
        print(
            f"{name}: memory {usage.peak_memory_megabytes:.0f} MB, disk at most {usage.peak_disk_megabytes:.0f} MB, "
            f"then {usage.final_disk_megabytes:.1f} MB. {usage.first_output_line[:70]}"
        )
    for name, fragment in REPEATED_FRAGMENTS.items():
        short_line_seconds = measure_parse_seconds(fragment, 1 << 20)
        long_line_seconds = measure_parse_seconds(fragment, 8 << 20)
        ratio = long_line_seconds / short_line_seconds
        print(f"One line of {name}: 8 MB take {long_line_seconds:.2f} CPU s, {ratio:.1f} times as long as 1 MB")


if __name__ == "__main__":
    main()
