"""The parameters of a comparison, and the samples from earlier trials that it may reuse."""

from keeploop.model.samples import Samples, SamplingMode, Side

MAX_HISTORY_TRIALS = 30
MAX_RECENT_VALUES = 8
MIN_LEVEL_SHIFT_RUNS = 3  # this many runs, all outside the range of the previous ones, indicate a level shift


def are_ranges_disjoint(previous_values: list[float], new_values: list[float]) -> bool:
    """Return whether the ranges of the two samples do not overlap. True if `previous_values` is empty."""
    if not previous_values:
        return True
    return min(new_values) > max(previous_values) or max(new_values) < min(previous_values)


def merge_recent_values(previous_values: list[float], new_values: list[float]) -> list[float]:
    """Return the latest values that represent the incumbent's level, without `previous_values` after a level shift."""
    has_shifted = len(new_values) >= MIN_LEVEL_SHIFT_RUNS and are_ranges_disjoint(previous_values, new_values)
    values = new_values if has_shifted else previous_values + new_values
    return values[-MAX_RECENT_VALUES:]


class ComparisonConfig:
    """The inputs of a comparison that precede its first run. The first four are sufficient; the rest save runs.

    Attributes:
        sign: 1 if a higher value is better, -1 if a lower value is.
        best_value: The incumbent's recorded value.
        is_exact: Whether every run of the same code has given the same value.
        sampling: How many runs a verdict may cost.
        min_gain_pct: The smallest gain that counts as better.
        uses_blocks: Whether to sample in ABBA blocks, because switching sides is slow.
        affordable_runs: The number of runs that the time budget allows for one trial.
        history: The baseline's samples, then those of the latest trials.
        recent_values: The latest values of the current incumbent.
        trials_since_incumbent_run: The number of trials since the last of `recent_values` was measured.
    """

    def __init__(
        self,
        sign: int,
        best_value: float,
        is_exact: bool,
        sampling: SamplingMode,
        min_gain_pct: float = 0.0,
        uses_blocks: bool = False,
        affordable_runs: float = 0.0,
    ) -> None:
        self.sign = sign
        self.best_value = best_value
        self.is_exact = is_exact
        self.sampling = sampling
        self.min_gain_pct = min_gain_pct
        self.uses_blocks = uses_blocks
        self.affordable_runs = affordable_runs
        self.history: list[Samples] = []
        self.recent_values: list[float] = []
        self.trials_since_incumbent_run = 0

    def compute_min_gain(self, value: float) -> float:
        """Return `min_gain_pct` of the magnitude of `value`, in the metric's unit."""
        return abs(value) * self.min_gain_pct / 100

    def record_samples(self, samples: Samples, is_kept: bool = False) -> None:
        """Add the `samples` of the baseline or a trial. If `is_kept`, its candidate becomes the incumbent."""
        baseline_history, trial_history = self.history[:1], self.history[1:]
        self.history = [*baseline_history, *trial_history[-MAX_HISTORY_TRIALS:], samples]
        new_values = samples.get(Side.CANDIDATE if is_kept else Side.INCUMBENT, [])
        self.recent_values = merge_recent_values([] if is_kept else self.recent_values, new_values)
        self.trials_since_incumbent_run = 0 if new_values else self.trials_since_incumbent_run + 1

    def discard_recent_values(self) -> None:
        """Mark the incumbent as unmeasured, as after an adopted change, so that the next comparison runs it."""
        self.recent_values = []
        self.trials_since_incumbent_run = MAX_HISTORY_TRIALS
