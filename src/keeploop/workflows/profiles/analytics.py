"""The statistics in the report. Each is None if the data cannot determine it."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from keeploop.stats.intervals import compute_t_quantile

MIN_GAINS_FOR_FIT = 3  # a curve with two parameters fits fewer exactly
OPTIMAL_STOP_FRACTION = 0.9  # of the total gain
_CANDIDATE_RATES = [0.02 * 1.05**step for step in range(115)]  # up to about 5 per iteration
_MAX_WIDE_CHART_POINTS = 25


class SampleSummary(NamedTuple):
    """A mean with its 95% interval, and the standard deviation."""

    mean: float
    lower_bound: float
    upper_bound: float
    standard_deviation: float


class SaturationCurve(NamedTuple):
    """score = ceiling - (ceiling - first score) * exp(-rate * iteration)"""

    ceiling: float
    rate: float


class _Fit(NamedTuple):
    squared_error: float
    rate: float
    total_gain: float


def summarize_samples(samples: Sequence[float]) -> SampleSummary | None:
    """Return the mean of `samples` with its 95% interval, or None if there are fewer than two."""
    if len(samples) < 2:
        return None
    mean, standard_deviation = statistics.fmean(samples), statistics.stdev(samples)
    margin = compute_t_quantile(len(samples) - 1) * standard_deviation / math.sqrt(len(samples))
    return SampleSummary(mean, mean - margin, mean + margin, standard_deviation)


def compute_cohens_d(before: Sequence[float], after: Sequence[float]) -> float | None:
    """Return the effect size from `before` to `after`, two samples of the same size."""
    if min(len(before), len(after)) < 2:
        return None
    pooled_deviation = math.sqrt((statistics.variance(before) + statistics.variance(after)) / 2)
    return (statistics.fmean(after) - statistics.fmean(before)) / pooled_deviation if pooled_deviation else None


def fit_saturation_curve(scores: Sequence[float]) -> SaturationCurve | None:
    """Return the least-squares curve through `scores`, one per iteration, if the gains have begun to flatten."""
    gains = [score - scores[0] for score in scores]
    if len(set(gains)) <= MIN_GAINS_FOR_FIT or gains[-1] <= 0:
        return None
    best_fit = min(_fit_at_rate(gains, rate) for rate in _CANDIDATE_RATES)
    ceiling = scores[0] + best_fit.total_gain
    if best_fit.rate == _CANDIDATE_RATES[0] or ceiling > 100:
        return None
    return SaturationCurve(max(ceiling, *scores), best_fit.rate)


def find_optimal_stop(scores: Sequence[float]) -> int | None:
    """Return the first index at which `scores` has OPTIMAL_STOP_FRACTION of its total gain, if there is a gain."""
    total_gain = scores[-1] - scores[0]
    if total_gain <= 0:
        return None
    return next(index for index, score in enumerate(scores) if score - scores[0] >= OPTIMAL_STOP_FRACTION * total_gain)


def render_text_chart(
    scores: Sequence[float], ceiling: float | None, transition_iteration: int | None, row_count: int = 8
) -> str:
    """Plot `scores` as text, with a line at `ceiling` and a column at the first iteration under the late mean."""
    minimum, maximum = min(scores), max(*scores, ceiling or 0)
    row_step = (maximum - minimum) / (row_count - 1)
    score_levels = [round((score - minimum) / (row_step or 1)) for score in scores]
    column_width, label_interval = (3, 1) if len(scores) <= _MAX_WIDE_CHART_POINTS else (1, 10)
    lines = []
    for level in reversed(range(row_count if row_step else 1)):
        fill = "-" if ceiling and level == row_count - 1 else " "
        cells = ""
        for iteration, score_level in enumerate(score_levels):
            background = ":" if iteration == transition_iteration else fill
            cells += ("*" if score_level == level else background).rjust(column_width, fill)
        lines.append(f"{minimum + level * row_step:6.2f} |{cells}".rstrip())
    labels = "".join(
        str(iteration).rjust(column_width).ljust(label_interval) for iteration in range(0, len(scores), label_interval)
    )
    legend = ["* score"]
    if ceiling:
        legend.append("- predicted ceiling")
    if transition_iteration is not None:
        legend.append(": the mean switches")
    lines += [f"{'':7}+{'-' * column_width * len(scores)}", f"{'':8}{labels}".rstrip(), f"{'':8}{'   '.join(legend)}"]
    return "\n".join(lines)


def _fit_at_rate(gains: list[float], rate: float) -> _Fit:
    points = [(1 - math.exp(-rate * iteration), gain) for iteration, gain in enumerate(gains)]
    total_gain = sum(fraction * gain for fraction, gain in points) / sum(fraction**2 for fraction, _ in points)
    squared_error = sum((total_gain * fraction - gain) ** 2 for fraction, gain in points)
    return _Fit(squared_error, rate, total_gain)
