"""Count false keeps: comment-only edits to mistune under a real timing benchmark.

    python benchmarks/noops.py [--edits 100] [--sampling thorough] [--only quiet|busy]

Takes about two minutes per condition. Downloads mistune's source with pip.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

CAMPAIGN_PROGRAM = Path(__file__).resolve().parents[1] / "bin" / "campaign"
RELEASE = "mistune-3.1.3"
BENCHMARK_SCRIPT = """\
import json, sys, time

sys.path.insert(0, "src")
import mistune

with open("tests/fixtures/commonmark.json", encoding="utf-8") as file:
    examples = [example["markdown"] for example in json.load(file)[::2]]
start_time = time.perf_counter()
for text in examples:
    mistune.html(text)
print(1000 * (time.perf_counter() - start_time), "ms")
"""
# Bursts of work on every core slow the benchmark unevenly. The process exits when its stdin closes, which also happens
# if this script is killed. Hashing releases the GIL, so the threads run in parallel.
CPU_LOAD_SCRIPT = """\
import hashlib, os, random, sys, threading, time

def generate_load():
    data = bytes(8_000_000)
    while True:
        deadline = time.monotonic() + random.expovariate(2)
        while time.monotonic() < deadline:
            hashlib.sha256(data)
        time.sleep(random.expovariate(5))

for _ in range(os.cpu_count()):
    threading.Thread(target=generate_load, daemon=True).start()
sys.stdin.read()
os._exit(0)
"""


@contextmanager
def generate_cpu_load():
    """Run `CPU_LOAD_SCRIPT` for the duration of the block."""
    with subprocess.Popen([sys.executable, "-c", CPU_LOAD_SCRIPT], stdin=subprocess.PIPE):
        yield


def run_command(working_directory, *command):
    """Run `command` in `working_directory` and return its standard output. Exit if it fails."""
    arguments = [str(argument) for argument in command]
    process = subprocess.run(arguments, cwd=working_directory, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{process.stdout}{process.stderr}")
    return process.stdout


def create_repository(archive_path, directory):
    """Extract `archive_path` into `directory`, commit it with the benchmark script, and return the repository root."""
    with tarfile.open(archive_path) as archive:
        archive.extractall(directory, filter="data")
    root = directory / RELEASE
    (root / "bench.py").write_text(BENCHMARK_SCRIPT)
    (root / ".gitignore").write_text("__pycache__/\n")
    run_command(root, "git", "init", "-q")
    run_command(root, "git", "config", "user.name", "Benchmark")
    run_command(root, "git", "config", "user.email", "benchmark@example.com")
    run_command(root, "git", "add", ".")
    run_command(root, "git", "commit", "-qm", RELEASE)
    return root


def run_noop_trials(root, edit_count, sampling):
    """Start a campaign in `root`, try `edit_count` comment-only edits, and return their JSON results."""

    def run_campaign_command(*args):
        return json.loads(run_command(root, sys.executable, CAMPAIGN_PROGRAM, *args, "--json"))

    options = ["--minimize", "--no-guard", "--overnight", "--sampling", sampling, "--name", "noops"]
    run_campaign_command("start", "src/mistune", "--metric", f'"{sys.executable}" -S bench.py', *options)
    rng = random.Random(0)
    trials = []
    for index in range(edit_count):
        module_path = rng.choice(sorted((root / "src" / "mistune").glob("*.py")))
        module_path.write_bytes(f"# Comment {index}\n".encode() + module_path.read_bytes())
        trials.append(run_campaign_command("try", f"comment {index} in {module_path.name}"))
    return trials


def format_table_row(condition, trials, duration_seconds):
    """Return the Markdown table row that summarizes `trials`."""
    outcome_counts = Counter(trial["reason"] or trial["status"] for trial in trials)
    values = [trial["value"] for trial in trials if trial["value"]]
    mean_run_count = sum(trial["runs"] for trial in trials) / len(trials)
    cells = [
        condition,
        f"{outcome_counts['keep']} of {len(trials)}",
        ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.most_common() if outcome != "keep"),
        f"{mean_run_count:.1f}",
        f"{median(values):.0f} ({min(values):.0f} to {max(values):.0f})",
        f"{duration_seconds / 60:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    """Print one table row for each machine condition."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--edits", type=int, default=100, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--sampling", choices=["thorough", "frugal"], default="thorough")
    parser.add_argument("--only", choices=["quiet", "busy"])
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as on a user's machine
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        pip_arguments = ["download", "--no-deps", "--no-binary", "mistune", RELEASE.replace("-", "==")]
        run_command(directory, sys.executable, "-m", "pip", *pip_arguments)
        print(f"{RELEASE} rendering half the CommonMark examples, sampling {options.sampling}.\n")
        print("| Machine | No-ops kept | The rest | Runs a verdict | Benchmark, ms | Minutes |\n" + "|---" * 6 + "|")
        for condition in [options.only] if options.only else ["quiet", "busy"]:
            root = create_repository(directory / f"{RELEASE}.tar.gz", directory / condition)
            with generate_cpu_load() if condition == "busy" else nullcontext():
                start_time = time.monotonic()
                trials = run_noop_trials(root, options.edits, options.sampling)
                print(format_table_row(condition, trials, time.monotonic() - start_time), flush=True)


if __name__ == "__main__":
    main()
