"""Computes chart layouts, in percent of the plot area from its top left. `templates/charts.svg` draws them.

Percentages let a chart follow the width of the page while its text and markers keep their size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from keeploop.formatting import truncate_text
from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.model.samples import Samples, Side
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial
from keeploop.reporting.blocks import EstimateChart, LineChart, ScoreDescription
from keeploop.reporting.headline import format_value
from keeploop.reporting.trial_labels import MarkerKind, classify_trial, format_outcome_label
from keeploop.stats.planning import compute_forecast

type Point = tuple[float, float]

MARKER_LABELS = {
    MarkerKind.BASELINE: "Baseline",
    MarkerKind.KEPT: "Kept",
    MarkerKind.NEAR_MISS: "Near miss",
    MarkerKind.DISCARDED: "Discarded",
    MarkerKind.FAILED: "Failed",
    MarkerKind.OFF_SCALE: "Off the scale",
}
NO_VALUE_ROW_Y = 110  # below the plot area
X_AXIS_MARGIN = 0.025
SERIES_STYLE_COUNT = 6  # the classes s0 to s5 of chart.css


class AxisLabel(NamedTuple):
    """A tick or a reference line."""

    position: float
    text: str


class Scale(NamedTuple):
    """A linear map of `start` to position 0 and `end` to position 100."""

    start: float
    end: float

    @classmethod
    def fit_values(cls, values: Iterable[float], margin: float = 0.06) -> Scale:
        """Return the scale that covers `values`, with `margin` of their range added at both ends."""
        all_values = list(values)
        lowest, highest = min(all_values), max(all_values)
        padding = margin * (highest - lowest) or abs(highest) / 10 or 1
        return cls(lowest - padding, highest + padding)

    def to_position(self, value: float) -> float:
        """Return the position of `value`, in percent."""
        return round(100 * (value - self.start) / (self.end - self.start), 2)

    def reverse_direction(self) -> Scale:
        """Return the scale from `end` to `start`, as a y axis needs."""
        return Scale(self.end, self.start)

    def compute_ticks(self, min_step: float = 0) -> list[AxisLabel]:
        """Return three to six ticks at round values, at least `min_step` apart."""
        lowest, highest = sorted((self.start, self.end))
        unrounded_step = max((highest - lowest) / 6, min_step)
        magnitude = 10 ** math.floor(math.log10(unrounded_step))
        step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= unrounded_step)
        values = [step * index for index in range(math.ceil(lowest / step), math.floor(highest / step) + 1)]
        return [AxisLabel(self.to_position(value), _format_tick(value, step)) for value in values]


class Marker(NamedTuple):
    """One plotted point."""

    x: float
    y: float
    css_class: str  # a MarkerKind, or the classes of a series
    tooltip: str = ""
    iteration: int = 0  # of the trial that it links to; 0 is none
    points_down: bool = False  # off the scale at the bottom, not the top


@dataclass
class ChartLayout:
    """Everything that `templates/charts.svg` draws."""

    title: str
    x_label: str
    x_ticks: list[AxisLabel]
    y_ticks: list[AxisLabel]
    paths: dict[str, str] = field(default_factory=dict)  # SVG path data by CSS class
    reference_lines: list[AxisLabel] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)  # label by CSS class
    has_no_value_row: bool = False  # a row under the plot area, for the trials that gave no value

    @property
    def left_margin_px(self) -> int:
        """The width of the labels of the y axis."""
        labels = [*(tick.text for tick in self.y_ticks), self.x_label, "no value" if self.has_no_value_row else ""]
        return 12 + 7 * max(map(len, labels))


def build_progress_layout(state: CampaignState, score: ScoreDescription, values: Sequence[float | None]) -> ChartLayout:
    """Return the chart of each trial's value in `values`, the best so far, its noise band, and the goal."""
    spec, baseline_value = state.spec, state.baseline.value
    best_points: list[Point] = [(0, baseline_value)]
    for trial, value in zip(state.trials, values, strict=True):
        if trial.is_kept and value is not None and (state.is_exact or not trial.is_simplification):
            best_points.append((trial.iteration, value))
    relative_noise = compute_forecast(build_comparison_config(state)).noise_pct / 100 if spec.metric else 0
    upper_band = [(iteration, value + relative_noise * abs(value)) for iteration, value in best_points]
    lower_band = [(iteration, value - relative_noise * abs(value)) for iteration, value in best_points]

    required_values = [value for _, value in upper_band + lower_band] + ([] if spec.goal is None else [spec.goal])
    x_scale = Scale.fit_values([0, max(len(values), 4)], X_AXIS_MARGIN)
    measured_values = [value for value in values if value is not None]
    y_scale = _fit_scale_without_outliers(required_values, measured_values).reverse_direction()

    quantity = f"{score.name} ({state.unit})" if state.unit else score.name
    layout = ChartLayout(
        title=f"{quantity}, {'higher' if spec.sign > 0 else 'lower'} is better",
        x_label="Trial",
        x_ticks=x_scale.compute_ticks(min_step=1),
        y_ticks=y_scale.compute_ticks(),
        has_no_value_row=None in values,
    )
    tooltip = f"Baseline: {format_value(state, baseline_value)}"
    layout.markers = [Marker(x_scale.to_position(0), y_scale.to_position(baseline_value), MarkerKind.BASELINE, tooltip)]
    # Keeps are drawn last, so that no other marker covers them.
    for trial, value in sorted(zip(state.trials, values, strict=True), key=lambda pair: pair[0].is_kept):
        layout.markers.append(_build_trial_marker(trial, value, x_scale, y_scale))
    used_classes = {marker.css_class for marker in layout.markers}
    layout.legend = {kind: label for kind, label in MARKER_LABELS.items() if kind in used_classes}
    layout.legend["best"] = "Best so far"
    if relative_noise:
        outline = _expand_steps(upper_band, len(values)) + _expand_steps(lower_band, len(values))[::-1]
        layout.paths["band"] = _format_path(outline, x_scale, y_scale) + "Z"
        rounded_noise_pct = float(f"{100 * relative_noise:.2g}")
        layout.legend["band"] = f"Noise, ±{rounded_noise_pct:g}%"
    layout.paths["best"] = _format_path(_expand_steps(best_points, len(values)), x_scale, y_scale)
    if spec.goal is not None:
        layout.reference_lines = [AxisLabel(y_scale.to_position(spec.goal), f"Goal {format_value(state, spec.goal)}")]
    return layout


def build_line_chart_layout(chart: LineChart) -> ChartLayout | None:
    """Return the layout of `chart`, or None if it has no point."""
    all_points = [point for points in chart.series.values() for point in points]
    if not all_points:
        return None
    x_values, y_values = zip(*all_points, strict=True)
    x_scale = Scale.fit_values([min(x_values) + 1, *x_values], X_AXIS_MARGIN)
    y_scale = Scale.fit_values([*chart.reference_lines.values(), *y_values]).reverse_direction()
    layout = ChartLayout(chart.title, chart.x_label, x_scale.compute_ticks(min_step=1), y_scale.compute_ticks())
    layout.reference_lines = [AxisLabel(y_scale.to_position(y), label) for label, y in chart.reference_lines.items()]
    for index, (name, points) in enumerate(chart.series.items()):
        css_class = f"series s{index % SERIES_STYLE_COUNT} n{index}"
        layout.paths[css_class] = _format_path(points, x_scale, y_scale)
        layout.legend[css_class] = name
        if points:
            last_x, last_y = points[-1]
            layout.markers.append(Marker(x_scale.to_position(last_x), y_scale.to_position(last_y), css_class, name))
    return layout


def build_sample_paths(samples: Samples) -> dict[Side, str]:
    """Return SVG path data that draws each side's `samples` as dots, on one scale."""
    all_values = [value for values in samples.values() for value in values]
    scale = Scale.fit_values(all_values or [0.0], margin=0.03)
    return {
        side: "".join(f"M{scale.to_position(value):.1f} 5h0" for value in values) for side, values in samples.items()
    }


def fit_estimate_scale(chart: EstimateChart) -> Scale:
    """Return the scale that covers zero and every value and interval of `chart`."""
    values = [value for row in chart.rows for value in (row.value, *(row.interval or ())) if value is not None]
    return Scale.fit_values([0, *values], margin=0.04)


def _format_tick(value: float, step: float) -> str:
    for magnitude, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if step >= magnitude / 10 and abs(value) >= magnitude and step >= 1000:
            return f"{value / magnitude:.10g}{suffix}"
    if step < 1e-5:
        return f"{value:.6g}"
    decimal_count = max(0, -math.floor(math.log10(step)))
    return f"{value:,.{decimal_count}f}"


def _fit_scale_without_outliers(required_values: list[float], optional_values: list[float]) -> Scale:
    """Return a scale that covers `required_values` and the nearby `optional_values`.

    An outlier is left off the scale, because it would compress all the other values.
    """
    lowest, highest = min(required_values), max(required_values)
    distances = [max(lowest - value, value - highest, 0) for value in optional_values]
    max_distance = max(highest - lowest, 4 * median(distances or [0])) or math.inf
    inliers = [value for value in optional_values if lowest - max_distance <= value <= highest + max_distance]
    return Scale.fit_values(required_values + inliers)


def _build_trial_marker(trial: Trial, value: float | None, x_scale: Scale, y_scale: Scale) -> Marker:
    x = x_scale.to_position(trial.iteration)
    tooltip = f"{trial.iteration}. {format_outcome_label(trial)}: {truncate_text(trial.description, 80)}"
    if value is None:
        return Marker(x, NO_VALUE_ROW_Y, classify_trial(trial), tooltip, trial.iteration)
    unclamped_y = y_scale.to_position(value)
    y = min(max(unclamped_y, 0), 100)
    kind = classify_trial(trial) if y == unclamped_y else MarkerKind.OFF_SCALE
    return Marker(x, y, kind, tooltip, trial.iteration, points_down=y == 100)


def _expand_steps(points: list[Point], last_x: float) -> list[Point]:
    """Return the vertices of the step function that holds each of `points` until the next, or until `last_x`."""
    step_ends = [x for x, _ in points[1:]] + [last_x]
    return [(x, y) for (start, y), end in zip(points, step_ends, strict=True) for x in (start, end)]


def _format_path(points: Iterable[Point], x_scale: Scale, y_scale: Scale) -> str:
    coordinates = " ".join(f"{x_scale.to_position(x):g},{y_scale.to_position(y):g}" for x, y in points)
    return f"M{coordinates}" if coordinates else ""
