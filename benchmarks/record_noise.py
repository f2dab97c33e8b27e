"""Prints consecutive timings (ms) of a command that does the same work each time, for `verdicts.py` to replay.

python benchmarks/record_noise.py > benchmarks/noise/held-out.txt
"""

import subprocess
import sys
import time

RUN_COUNT = 600
WORKLOAD_SOURCE = (
    "import difflib, inspect; lines = inspect.getsource(difflib).split(); difflib.get_close_matches('ratio', lines)"
)


def main() -> None:
    """Run WORKLOAD_SOURCE in a new interpreter RUN_COUNT times, and print each duration."""
    for _ in range(RUN_COUNT):
        start_time = time.perf_counter()
        subprocess.run([sys.executable, "-c", WORKLOAD_SOURCE], check=True)
        print(f"{1000 * (time.perf_counter() - start_time):.3f}")


if __name__ == "__main__":
    main()
