"""Measure rubric mode: the keep rate of simulated gains, and keeploop's overhead on a trial.

python benchmarks/rubric.py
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

import rubric_support  # noqa: E402

from keeploop.stats.comparison import ComparisonOutcome  # noqa: E402
from keeploop.stats.permutation_test import SIGNIFICANCE_LEVELS, decide_outcome  # noqa: E402

SIMULATED_TRIAL_COUNT = 4000
TIMED_TRIAL_COUNT = 7
PAIRS_PER_ROUND = 3
SCORE_STANDARD_DEVIATION = 0.05
CLEAN_ROOM_SECONDS = 5


def simulate_trial(true_gain, sampling, rng):
    """Add simulated pairs with `true_gain` until the test decides. Return its outcome and the pair count."""
    differences, outcome = [], None
    while outcome is None:
        for _ in range(PAIRS_PER_ROUND):
            differences.append(rng.gauss(true_gain, SCORE_STANDARD_DEVIATION) - rng.gauss(0, SCORE_STANDARD_DEVIATION))
        outcome = decide_outcome(differences, sum(differences), sampling)
    return outcome, len(differences)


def print_keep_rates():
    """Print the keep rate and the mean pair count for each sampling mode and true gain."""
    rng = random.Random(0)
    print(
        f"Kept, of {SIMULATED_TRIAL_COUNT} simulated trials in which a result's composite has a standard deviation "
        f"of {SCORE_STANDARD_DEVIATION}:"
    )
    for sampling in SIGNIFICANCE_LEVELS:
        for true_gain in (0, 0.03, 0.05, 0.1, 0.15):
            trials = [simulate_trial(true_gain, sampling, rng) for _ in range(SIMULATED_TRIAL_COUNT)]
            outcomes, pair_counts = zip(*trials, strict=True)
            keep_rate = outcomes.count(ComparisonOutcome.BETTER) / SIMULATED_TRIAL_COUNT
            mean_pair_count = statistics.fmean(pair_counts)
            print(f"  {sampling}, true gain {true_gain}: {keep_rate:.1%}, in {mean_pair_count:.1f} pairs on average")


def print_overhead(root):
    """Print the time that `try` and `tell` add to the clean rooms, in a repository created at `root`."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "Benchmark", f"GIT_{role}_EMAIL": "benchmark@example.com"}
    clean_room = {"writes": "answer.txt", "command": f"sleep {CLEAN_ROOM_SECONDS}; echo 2 > answer.txt", "jobs": 6}
    repository = rubric_support.create_rubric_repository(
        root, {"P1": 2}, compliance="echo 0", clean_room=clean_room, limits={"prune_every": 0}
    )
    result = repository.run_json("autoresearch", "t", "--rubric", "rubric.json")
    repository.run_json("tell", rubric_support.judge_packet(result["tasks"][0]))
    overheads = []
    for index in range(TIMED_TRIAL_COUNT):
        start_time = time.perf_counter()
        result = repository.run_trial({"P1.md": rubric_support.build_target_text(2, f"Idea {index}.")})
        verdict = repository.run_json("tell", rubric_support.judge_packet(result["tasks"][0]))
        assert verdict["reason"] == "tie", verdict
        overheads.append((time.perf_counter() - start_time) / CLEAN_ROOM_SECONDS - 1)
    print(
        f"`try` and `tell` add {statistics.median(overheads):.1%} to clean rooms that take {CLEAN_ROOM_SECONDS} s "
        f"(median of {TIMED_TRIAL_COUNT})"
    )


if __name__ == "__main__":
    print_keep_rates()
    with tempfile.TemporaryDirectory() as directory:
        print_overhead(Path(directory))
