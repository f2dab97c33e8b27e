"""Time `campaign report` against `campaign status` on a campaign of 1,000 real trials.

Usage: python benchmarks/report.py [DIRECTORY]. A campaign that an earlier run left in DIRECTORY is reused.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(PROJECT_ROOT / "src"), str(PROJECT_ROOT / "tests")]

from in_process import run_in_process  # noqa: E402
from support import Repository  # noqa: E402

TRIAL_COUNT = 1000
ROUND_COUNT = 9
NOISY_METRIC = 'read value < src/value.txt; echo "$((value + RANDOM % 400))"'


def build_edit(value, rng):
    """Return an edit that sets the metric's mean to `value` and rewrites 30 lines of code."""
    code = "".join(f'    total += weigh(items[{index}], "{rng.random():.8f}")\n' for index in range(30))
    return {"src/value.txt": f"{value}\n", "src/code.py": code}


def run_campaign(repository):
    """Run `TRIAL_COUNT` trials, about one in 25 a gain. The metric is noisy, so that the trials have samples."""
    rng = random.Random(1)
    best_value = 100_000
    repository.run_git("config", "user.name", "keeploop")
    repository.run_git("config", "user.email", "keeploop@localhost")
    repository.commit_files(build_edit(best_value, rng))
    repository.start_campaign("--patience", "0", "--guard", "true", metric=NOISY_METRIC)
    stop_reason = None
    for index in range(TRIAL_COUNT):
        if stop_reason:
            run_in_process(repository.path, "resume", "--iterations", 100, "--minutes", 60)
        value = best_value - 1000 if rng.random() < 0.04 else best_value + rng.randrange(3000)
        repository.write_files(build_edit(value, rng))
        description = f"idea {index}: weigh the items in another order, to save a pass over them"
        result = run_in_process(repository.path, "try", description)
        stop_reason = result["stop"]
        if result["status"] == "keep":
            best_value = value


def measure_report(root):
    """Print the time and size of the report of the campaign in `root`, running the campaign first if necessary."""
    repository = Repository(root)
    if not (root / ".keeploop").exists():
        run_campaign(repository)
    result = repository.run_json("report")
    durations_by_command = {"status": [], "report": []}
    for _ in range(ROUND_COUNT):
        for command, durations in durations_by_command.items():
            start_time = time.perf_counter()
            repository.run_command(command)
            durations.append(time.perf_counter() - start_time)
    status_seconds, report_seconds = map(statistics.median, durations_by_command.values())
    ratio = report_seconds / status_seconds
    print(f"{result['iterations']} trials, {result['kept']} kept; medians of {ROUND_COUNT} interleaved calls")
    print(f"status {status_seconds:.3f} s, report {report_seconds:.3f} s: {ratio:.1f} times (target: under 10)")
    print(f"report.html: {Path(result['html']).stat().st_size / 1e6:.2f} MB (target: under 5)")


def main():
    """Measure the report in the directory given as the argument, or in a temporary one."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_report(Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory))


if __name__ == "__main__":
    main()
