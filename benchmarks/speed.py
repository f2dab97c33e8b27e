"""Time keeploop's overhead for one discarded trial with an instant metric, interleaved with labloop and `git status`.

python benchmarks/speed.py [--rounds N] [--files 100 20000 100000]
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
import venv
from functools import partial
from pathlib import Path
from typing import NamedTuple

PROJECT_ROOT = Path(__file__).resolve().parents[1]
METRIC = "sed s/^/cost=/ src/value"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


class Measurement(NamedTuple):
    """The wall time, peak memory and combined output of a command."""

    milliseconds: float
    peak_megabytes: float
    output: str = ""


def measure_command(command, cwd):
    """Run `command` in `cwd`, assert that it succeeds, and return its `Measurement`."""
    start_time = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=cwd, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    output = process.stdout.read()
    _, wait_status, usage = os.wait4(process.pid, 0)
    assert wait_status == 0, output
    return Measurement(1000 * (time.perf_counter() - start_time), usage.ru_maxrss / 1024, output)


def create_repository(root, file_count):
    """Create a repository at `root` with `file_count` modules and src/value, and return `root`."""
    for index in range(file_count):
        module_path = root / "lib" / f"d{index // 100}" / f"f{index}.py"
        module_path.parent.mkdir(parents=True, exist_ok=True)
        module_path.write_text(f"VALUE = {index}\n" * 20)
    (root / "src").mkdir()
    (root / "src/value").write_text("100\n")
    (root / ".gitignore").write_text("labloop.jsonl*\n")
    time.sleep(1)  # git compares the content of any file whose mtime is as recent as the index
    git_options = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "."], [*git_options, "commit", "-qm", "files"]):
        measure_command(["git", *arguments], root)
    return root


class KeeploopCampaign:
    """A keeploop campaign in the repository `root`, run by the Python in `scripts_directory`."""

    def __init__(self, scripts_directory, root):
        self.program = [scripts_directory / "python", PROJECT_ROOT / "bin/campaign"]
        self.root = root
        self.candidate_value = 100
        options = ["--minimize", "--overnight", "--no-guard", "--detach-after", "90"]  # as the skills pass them
        self.run_command("start", "src/value", "--metric", METRIC, *options)

    def run_command(self, *args):
        """Run `campaign` with `args` and return its `Measurement`."""
        return measure_command([*self.program, *args], self.root)

    def run_discarded_trial(self):
        """Try a worse value and return the `Measurement` of `campaign try`."""
        self.candidate_value += 1
        if self.candidate_value % 100 == 0:
            self.run_command("resume", "--iterations", "100")
        (self.root / "src/value").write_text(f"{self.candidate_value}\n")
        measurement = self.run_command("try", f"raise the value to {self.candidate_value}, which is a dead end")
        assert "discard" in measurement.output
        return measurement


class LabloopCampaign:
    """A labloop campaign in the repository `root`, run by the program in `scripts_directory`."""

    def __init__(self, scripts_directory, root):
        self.program = scripts_directory / "labloop"
        self.root = root
        self.metric_options = ["--run", METRIC, "--metric", "cost"]
        measure_command([self.program, "baseline", *self.metric_options], root)

    def run_discarded_trial(self):
        """Try a worse value and return the `Measurement` of `labloop run`."""
        trial_options = ["--propose", "echo 200 > src/value", "--trials", "1", "--sandbox", "none"]
        measurement = measure_command([self.program, "run", *self.metric_options, *trial_options], self.root)
        assert "[-]" in measurement.output, measurement.output
        return measurement


def measure_interleaved(functions, round_count):
    """Call `functions` in turn for one warm-up round and `round_count` more. Return each one's median time and peak."""
    _warm_up, *rounds = [[function() for function in functions] for _ in range(round_count + 1)]
    summaries = []
    for measurements in zip(*rounds, strict=True):
        median_milliseconds = statistics.median(measurement.milliseconds for measurement in measurements)
        peak_megabytes = max(measurement.peak_megabytes for measurement in measurements)
        summaries.append(Measurement(median_milliseconds, peak_megabytes))
    return summaries


def compare_with_labloop(directory, scripts_directory, file_count, round_count):
    """Print the table row for repositories of `file_count` files, which are created in `directory`."""
    keeploop_root = create_repository(directory / f"keeploop-{file_count}", file_count)
    keeploop_campaign = KeeploopCampaign(scripts_directory, keeploop_root)
    labloop_root = create_repository(directory / f"labloop-{file_count}", file_count)
    labloop_campaign = LabloopCampaign(scripts_directory, labloop_root)
    run_git_status = partial(measure_command, ["git", "status"], labloop_root)
    functions = [keeploop_campaign.run_discarded_trial, labloop_campaign.run_discarded_trial, run_git_status]
    keeploop, labloop, git_status = measure_interleaved(functions, round_count)
    print(
        f"| {file_count:,} | {keeploop.milliseconds:.0f} ms | {labloop.milliseconds:.0f} ms "
        f"| {keeploop.milliseconds / labloop.milliseconds:.2f} | {git_status.milliseconds:.0f} ms "
        f"| {keeploop.peak_megabytes:.0f} MB |",
        flush=True,
    )


def measure_history_cost(directory, scripts_directory, trial_count, round_count):
    """Print the time of a trial after `trial_count` others, relative to one in a new campaign."""
    new_campaign = KeeploopCampaign(scripts_directory, create_repository(directory / "new", 100))
    long_campaign = KeeploopCampaign(scripts_directory, create_repository(directory / "long", 100))
    for _ in range(trial_count):
        long_campaign.run_discarded_trial()
    functions = [new_campaign.run_discarded_trial, long_campaign.run_discarded_trial]
    first_trial, late_trial = measure_interleaved(functions, round_count)
    ratio = late_trial.milliseconds / first_trial.milliseconds
    status_bytes = len(long_campaign.run_command("status").output.encode())
    print(f"\nAfter {trial_count:,} trials: {late_trial.milliseconds:.0f} ms, {ratio:.2f} times the first.")
    print(f"`status` then prints {status_bytes:,} bytes.")


def main():
    """Install labloop in a temporary virtual environment and print the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--files", type=int, nargs="*", default=[100, 20_000, 100_000])
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="keeploop-speed-") as temporary_directory:
        directory = Path(temporary_directory)
        venv.create(directory / "venv", with_pip=True)
        scripts_directory = directory / "venv/bin"
        measure_command([scripts_directory / "python", "-m", "pip", "install", "labloop==1.0.5"], directory)
        print("| Files | keeploop | labloop 1.0.5 | Ratio | `git status` | keeploop's memory |\n" + "|---" * 6 + "|")
        for file_count in options.files:
            compare_with_labloop(directory, scripts_directory, file_count, options.rounds)
        if options.trials:
            measure_history_cost(directory, scripts_directory, options.trials, options.rounds)


if __name__ == "__main__":
    main()
