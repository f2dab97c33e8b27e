"""Time `campaign snapshot` on many small files, without start-up, interleaved with two parallel `sha256sum` processes.

python benchmarks/snapshot.py [--rounds N] [--files N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed import PROJECT_ROOT, create_repository

sys.path.insert(0, str(PROJECT_ROOT / "src"))
from keeploop.ablation.snapshot import take_snapshot

REFERENCE_COMMAND = "git ls-files -z | xargs -0 -P2 sha256sum > /dev/null"


def measure_seconds(function):
    """Call `function` and return its wall time in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def main():
    """Print the median time of the snapshot and of `REFERENCE_COMMAND`, and their median ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--files", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        root = create_repository(Path(directory, "repo"), options.files)
        config_path = Path(directory, "config.json")
        config_path.write_text('{"scope": ["."]}')
        functions = {
            "campaign snapshot": lambda: take_snapshot(root, config_path, None),
            REFERENCE_COMMAND: lambda: subprocess.run(REFERENCE_COMMAND, shell=True, cwd=root, check=True),
        }
        rounds = [[measure_seconds(function) for function in functions.values()] for _ in range(options.rounds)]
    for name, durations in zip(functions, zip(*rounds, strict=True), strict=True):
        print(f"{statistics.median(durations):6.3f} s  {name}")
    ratios = [snapshot_seconds / reference_seconds for snapshot_seconds, reference_seconds in rounds]
    print(f"{statistics.median(ratios):6.2f}    median ratio (target: at most 2)")


if __name__ == "__main__":
    main()
