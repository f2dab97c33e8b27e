"""Measures the error rates and run counts of keeploop's verdicts and of four common methods. Prints Markdown.

    python benchmarks/verdicts.py [--campaigns 1000] [--seed 0] [--only TABLE...]

The machines are simulated (machines.py). The decisions are the product's own code.
"""

import argparse
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))

from machines import (
    ALL_NOISE_MODELS,
    STRESS_NOISE_MODELS,
    TYPICAL_NOISE_MODELS,
    SimulatedMachine,
    create_stationary_model,
)
from scipy.special import stdtr

from keeploop.model.samples import SamplingMode, Side
from keeploop.stats.comparison import Comparison, ComparisonOutcome, compare_sides
from keeploop.stats.config import ComparisonConfig
from keeploop.stats.intervals import measure_gain
from keeploop.stats.planning import compute_forecast, sample_baseline
from keeploop.stats.screening import compute_sort_key, screen_candidate, should_stop_confirming

EDIT_FACTORS = (1.0, 1.05, 1.25, 0.9, 0.75)  # what an edit multiplies the duration by
EDIT_WEIGHTS = (45, 20, 15, 15, 5)
EDITS_PER_CAMPAIGN = 40
NO_OP_BATCH_SIZE = 64
FINAL_RUN_COUNTS = (60, 12, 6)

# A method evaluates a campaign's edits, calls `machine.keep_edit` on those it keeps, and yields whether it kept each.
# It receives all the edits at once, so it may screen them in batches. A new row is one more entry in MAIN_METHODS.
type Method = Callable[[SimulatedMachine, list[float], random.Random], Iterable[bool]]


class SimulatedCampaign:
    """Makes the calls that the engine makes. Frugal sampling gets the shortest baseline, as slow metrics do."""

    def __init__(
        self, machine: SimulatedMachine, sampling: SamplingMode, rng: random.Random, uses_blocks: bool = False
    ) -> None:
        self.machine = machine
        self.rng = rng
        affordable_runs = 0 if sampling is SamplingMode.FRUGAL else 100
        values = sample_baseline(partial(machine.measure_edit, 1, Side.INCUMBENT), lambda: affordable_runs, rng)
        self.config = ComparisonConfig(
            sign=-1,
            best_value=median(values),
            is_exact=len(set(values)) == 1,
            sampling=sampling,
            uses_blocks=uses_blocks,
            affordable_runs=affordable_runs,
        )
        self.config.record_samples({Side.INCUMBENT: values})

    def run_trial(self, factor: float, simplify: bool = False) -> Comparison:
        """Compare the edit `factor` with the incumbent, keep it if it is better, and return the comparison."""
        comparison = compare_sides(self.machine.start_trial(factor), self.config, self.rng, simplify)
        self.config.record_samples(comparison.samples, is_kept(comparison))
        self.config.is_exact = comparison.is_exact
        if is_kept(comparison):
            self.config.best_value = comparison.candidate_value
            self.machine.keep_edit(factor)
        elif comparison.is_exact:
            self.config.best_value = comparison.incumbent_value
        return comparison

    def run_batch(self, factors: list[float]) -> dict[int, bool]:
        """Screen and confirm `factors` as `campaign batch` does. Return whether each confirmed index was kept."""
        config = self.config
        results = [
            screen_candidate(self.machine.start_trial(factor), config, config.best_value, self.rng)
            for factor in factors
        ]
        ranked_results = sorted(enumerate(results), key=lambda item: compute_sort_key(item[1].gain, item[1].gain_pct))
        consecutive_rejections = 0
        kept_by_index = {}
        for index, result in ranked_results:
            if should_stop_confirming(config, consecutive_rejections):
                break
            if result.outcome is ComparisonOutcome.BETTER:
                kept_by_index[index] = is_kept(self.run_trial(factors[index]))
                consecutive_rejections = 0 if kept_by_index[index] else consecutive_rejections + 1
        return kept_by_index


def is_kept(comparison: Comparison) -> bool:
    """Return whether `comparison` leads to a keep."""
    return comparison.outcome is ComparisonOutcome.BETTER


def evaluate_in_trials(
    machine: SimulatedMachine,
    factors: list[float],
    rng: random.Random,
    sampling: SamplingMode,
    uses_blocks: bool = False,
) -> list[bool]:
    """Run one keeploop trial for each edit in `factors`."""
    campaign = SimulatedCampaign(machine, sampling, rng, uses_blocks)
    return [is_kept(campaign.run_trial(factor)) for factor in factors]


def evaluate_in_batch(
    machine: SimulatedMachine, factors: list[float], rng: random.Random, sampling: SamplingMode
) -> list[bool]:
    """Run one keeploop batch of all the edits in `factors`."""
    kept_by_index = SimulatedCampaign(machine, sampling, rng).run_batch(factors)
    return [kept_by_index.get(index, False) for index in range(len(factors))]


def evaluate_by_minimum(
    machine: SimulatedMachine,
    factors: list[float],
    rng: random.Random,
    run_count: int,
    threshold: float = 0.0,
    confirm: bool = False,
) -> Iterator[bool]:
    """Keep an edit whose minimum of `run_count` runs beats the best value by `threshold`; twice, with `confirm`."""
    best_value = min(machine.measure_edit(1) for _ in range(run_count))
    for factor in factors:
        required_value = best_value * (1 - threshold)
        value = min(machine.measure_edit(factor) for _ in range(run_count))
        if confirm and value < required_value:
            value = max(value, machine.measure_edit(factor))
        is_better = value < required_value
        if is_better:
            best_value = value
            machine.keep_edit(factor)
        yield is_better


def evaluate_by_t_test(machine: SimulatedMachine, factors: list[float], rng: random.Random) -> Iterator[bool]:
    """Run one side ten times and then the other, as benchmarking tools do. The test is two-sided, at 5%."""
    run_count = 10
    for factor in factors:
        sides = [[machine.measure_edit(side_factor) for _ in range(run_count)] for side_factor in (1, factor)]
        incumbent_mean, candidate_mean = means = [fmean(values) for values in sides]
        sum_of_squares = sum((value - mean) ** 2 for values, mean in zip(sides, means, strict=True) for value in values)
        standard_error = (sum_of_squares / (run_count * (run_count - 1))) ** 0.5
        is_better = bool(stdtr(2 * run_count - 2, (candidate_mean - incumbent_mean) / standard_error) < 0.025)
        if is_better:
            machine.keep_edit(factor)
        yield is_better


TRIAL_METHODS: dict[str, Method] = {f"**{mode}**": partial(evaluate_in_trials, sampling=mode) for mode in SamplingMode}
BLOCK_METHODS: dict[str, Method] = {
    f"{mode}, ABBA": partial(evaluate_in_trials, sampling=mode, uses_blocks=True) for mode in SamplingMode
}
BATCH_METHODS: dict[str, Method] = {
    f"{mode}, in one batch": partial(evaluate_in_batch, sampling=mode) for mode in SamplingMode
}
MAIN_METHODS: dict[str, Method] = {
    **TRIAL_METHODS,
    "one sample": partial(evaluate_by_minimum, run_count=1),
    "best of three": partial(evaluate_by_minimum, run_count=3),
    "5% threshold and confirm": partial(evaluate_by_minimum, run_count=1, threshold=0.05, confirm=True),
    "ten a side, t-test": evaluate_by_t_test,
}
ALL_METHODS = MAIN_METHODS | BLOCK_METHODS | BATCH_METHODS


def generate_scenarios(
    noise_name: str, campaign_count: int, seed: int
) -> Iterator[tuple[SimulatedMachine, list[float], random.Random]]:
    """Yield each campaign's machine, edits and sampler RNG. Every method gets the same edits and noise stream."""
    for index in range(campaign_count):
        machine_rng = random.Random(f"{seed} {noise_name} {index}")
        sampler_rng = random.Random(f"coin {seed} {noise_name} {index}")
        factors = machine_rng.choices(EDIT_FACTORS, EDIT_WEIGHTS, k=EDITS_PER_CAMPAIGN)
        yield SimulatedMachine(ALL_NOISE_MODELS[noise_name], machine_rng), factors, sampler_rng


def format_ratio(count: int, total: int, digits: int = 1) -> str:
    """Format `count` as a percentage of `total`, or "-" if `total` is zero."""
    return f"{100 * count / total:.{digits}f}%" if total else "-"


def format_success_rate(results: list[bool]) -> str:
    """Format the percentage of `results` that are True."""
    return format_ratio(results.count(True), len(results))


def build_verdict_row(noise_name: str, method_name: str, campaign_count: int, seed: int) -> list[str]:
    """Measure one method's keep rate for each kind of edit, and its runs per verdict."""
    trial_counts, keep_counts = Counter[float](), Counter[float]()
    run_count = 0
    for machine, factors, rng in generate_scenarios(noise_name, campaign_count, seed):
        decisions = ALL_METHODS[method_name](machine, factors, rng)
        trial_counts.update(factors)
        keep_counts.update(factor for factor, was_kept in zip(factors, decisions, strict=True) if was_kept)
        run_count += machine.run_count

    def format_keep_rate(*factors: float, digits: int = 1) -> str:
        keep_count = sum(keep_counts[factor] for factor in factors)
        return format_ratio(keep_count, sum(trial_counts[factor] for factor in factors), digits)

    return [
        noise_name,
        method_name,
        format_keep_rate(1, 1.05, 1.25, digits=2),
        format_keep_rate(1, digits=2),
        format_keep_rate(0.9),
        format_keep_rate(0.75),
        f"{run_count / trial_counts.total():.2f}",
    ]


def build_selection_bias_row(noise_name: str, sampling: SamplingMode, campaign_count: int, seed: int) -> list[str]:
    """Measure false keeps in batches of no-ops, where screening selects the most extreme of many samples."""
    batches = [
        list(SimulatedCampaign(machine, sampling, rng).run_batch([1.0] * NO_OP_BATCH_SIZE).values())
        for machine, _, rng in generate_scenarios(noise_name, campaign_count, seed)
    ]
    keep_count = sum(decisions.count(True) for decisions in batches)
    return [
        noise_name,
        sampling,
        format_ratio(keep_count, NO_OP_BATCH_SIZE * campaign_count, digits=3),
        format_ratio(keep_count, sum(map(len, batches)), digits=2),
        format_success_rate([any(decisions) for decisions in batches]),
    ]


def covers_true_gain(interval_pct: list[float], factor: float) -> bool:
    """Return whether `interval_pct` contains the gain of the edit `factor`."""
    return interval_pct[0] - 1e-9 <= 100 * (1 - factor) <= interval_pct[1] + 1e-9


def build_interval_row(noise_name: str, campaign_count: int, seed: int) -> list[str]:
    """Measure the coverage of the total gain's interval at each of FINAL_RUN_COUNTS, and of the trials' intervals."""
    final_coverage: defaultdict[int, list[bool]] = defaultdict(list)
    trial_coverage: list[bool] = []
    keep_coverage: list[bool] = []
    for machine, factors, rng in generate_scenarios(noise_name, campaign_count, seed):
        campaign = SimulatedCampaign(machine, SamplingMode.THOROUGH, rng)
        for factor in factors:
            comparison = campaign.run_trial(factor)
            if comparison.interval_pct:
                is_covered = covers_true_gain(comparison.interval_pct, factor)
                trial_coverage.append(is_covered)
                if is_kept(comparison):
                    keep_coverage.append(is_covered)
        total_factor = machine.incumbent_value / machine.initial_value
        machine.incumbent_value = machine.initial_value
        for run_count in FINAL_RUN_COUNTS:
            gain = measure_gain(machine.start_trial(total_factor), campaign.config, run_count, rng)
            assert gain.interval_pct
            final_coverage[run_count].append(covers_true_gain(gain.interval_pct, total_factor))
    columns = [*(final_coverage[run_count] for run_count in FINAL_RUN_COUNTS), trial_coverage, keep_coverage]
    return [noise_name, *map(format_success_rate, columns)]


def build_forecast_row(sampling: SamplingMode, sigma: float, campaign_count: int, seed: int) -> list[str]:
    """Try the gain that `start` forecasts after five no-ops, then a no-op and a loss of the margin as `--simplify`."""
    rng = random.Random(f"{seed} {sampling} {sigma}")
    detectable_gains_pct, gains_kept, no_ops_accepted, losses_accepted = [], [], [], []
    for _ in range(campaign_count):
        campaign = SimulatedCampaign(SimulatedMachine(create_stationary_model(sigma), rng), sampling, rng)
        detectable_pct = compute_forecast(campaign.config).detectable_pct
        detectable_gains_pct.append(detectable_pct)
        for _ in range(5):
            campaign.run_trial(1)
        gains_kept.append(is_kept(campaign.run_trial(max(0.01, 1 - detectable_pct / 100))))
        no_op = campaign.run_trial(1, simplify=True)
        no_ops_accepted.append(no_op.is_no_worse)
        loss_factor = 1 + max(no_op.margin / campaign.machine.incumbent_value, 0.05)
        losses_accepted.append(campaign.run_trial(loss_factor, simplify=True).is_no_worse)
    rates = map(format_success_rate, (gains_kept, no_ops_accepted, losses_accepted))
    return [sampling, f"{sigma:.0%}", f"{median(detectable_gains_pct):.1f}%", *rates]


class Table(NamedTuple):
    """One output table. `build_row` takes a case's arguments, the campaign count and the seed."""

    header: list[str]
    build_row: Callable[..., list[str]]
    cases: Sequence[tuple[str | float, ...]]


def create_verdict_table(noise_names: Iterable[str], method_names: Iterable[str]) -> Table:
    """Return the table of keep rates for each combination of `noise_names` and `method_names`."""
    rate_columns = ["No-ops and regressions kept", "No-ops kept", "10% gains kept", "25% gains kept"]
    header = ["Noise", "Method", *rate_columns, "Runs"]
    return Table(header, build_verdict_row, list(product(noise_names, method_names)))


TABLES = {
    "verdicts": create_verdict_table(TYPICAL_NOISE_MODELS, MAIN_METHODS),
    "exact": create_verdict_table(["exact"], ["**thorough**"]),
    "awkward": create_verdict_table(STRESS_NOISE_MODELS, TRIAL_METHODS),
    "blocks": create_verdict_table(["recorded", "cold after a switch"], BLOCK_METHODS),
    "batches": create_verdict_table(TYPICAL_NOISE_MODELS, BATCH_METHODS),
    "luck": Table(
        ["Noise", "Sampling", "Of 64 no-ops, kept", "Of those confirmed, kept", "Batches with a keep"],
        build_selection_bias_row,
        list(product(TYPICAL_NOISE_MODELS, SamplingMode)),
    ),
    "intervals": Table(
        ["Noise", "Finish, 30 pairs", "Finish, 6 pairs", "Finish, 3 pairs", "Trials with an interval", "Keeps"],
        build_interval_row,
        [(noise_name,) for noise_name in TYPICAL_NOISE_MODELS],
    ),
    "forecast": Table(
        ["Sampling", "Noise", "Gain named", "That gain kept", "No-op shown no worse", "5% loss shown no worse"],
        build_forecast_row,
        list(product(SamplingMode, (0.01, 0.05))),
    ),
}


def main() -> None:
    """Print the tables that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--campaigns", type=int, default=1000, help="for each row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--jobs", type=int, help="processes; the figures do not depend on it")
    args = parser.parse_args()
    print(f"{args.campaigns} campaigns of {EDITS_PER_CAMPAIGN} ideas a row, seed {args.seed}.")
    print("Runs are for one verdict, the baseline's included.")
    with ProcessPoolExecutor(args.jobs) as pool:
        for title in args.only:
            table = TABLES[title]
            row_futures = [pool.submit(table.build_row, *case, args.campaigns, args.seed) for case in table.cases]
            print(f"\n### {title.capitalize()}\n\n| {' | '.join(table.header)} |\n|{'---|' * len(table.header)}")
            for row_future in row_futures:
                print(f"| {' | '.join(row_future.result())} |", flush=True)


if __name__ == "__main__":
    main()
