"""Measure the speedup of a batch on 8 slots over 1 slot, including confirmation. Takes about four minutes.

    python benchmarks/batch.py [--seconds 2]

There are 64 candidates, two of them gains, and a deterministic metric that loads the code, sleeps and prints a number.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import Repository

CANDIDATE_COUNT = 64
SLOT_COUNT = 8
GAINS_BY_INDEX = {20: {"src/a.sh": "a=90\n"}, 50: {"src/b.sh": "b=80\n"}}


def create_queued_campaign(root, metric_seconds):
    """Return a repository at `root` with all candidates queued and a metric that sleeps for `metric_seconds`."""
    metric_script = f"for part in src/*; do source $part; done\nsleep {metric_seconds}\necho $((a + b))\n"
    repository = Repository(root, {"src/a.sh": "a=100\n", "src/b.sh": "b=100\n", "benchmarks/cost.sh": metric_script})
    repository.start_campaign(metric="bash benchmarks/cost.sh", targets=["src"])
    for index in range(CANDIDATE_COUNT):
        variable = "ab"[index % 2]
        regression = {f"src/{variable}.sh": f"{variable}={101 + index}\n"}
        repository.write_files(GAINS_BY_INDEX.get(index, regression))
        repository.run_command("queue", f"idea {index}")
    return repository


def measure_batch(repository, job_count):
    """Run the batch on `job_count` slots and return its duration in seconds. Exit if its result is wrong."""
    start_time = time.perf_counter()
    result = repository.run_json("batch", "--jobs", job_count)
    duration_seconds = time.perf_counter() - start_time
    actual = (len(result["candidates"]), result["queued"], result["kept"], result["best"], result["slots"])
    if actual != (CANDIDATE_COUNT, 0, 2, 170, job_count):
        sys.exit(f"Unexpected batch result: {result}")
    print(f"--jobs {job_count}: {duration_seconds:.1f} s", flush=True)
    return duration_seconds


def main():
    """Run the same batch serially and in parallel, and print the speedup."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=2, help="how long the metric sleeps")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        serial_repository = create_queued_campaign(Path(directory, "serial"), options.seconds)
        parallel_repository = Repository(shutil.copytree(serial_repository.path, Path(directory, "parallel")))
        speedup = measure_batch(serial_repository, 1) / measure_batch(parallel_repository, SLOT_COUNT)
        print(f"{speedup:.2f} times sooner on {SLOT_COUNT} slots (the target is 4)")


if __name__ == "__main__":
    main()
