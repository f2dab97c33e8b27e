"""Tests of chart layouts."""

from copy import replace

import pytest

from keeploop.reporting.charts import Scale, build_progress_layout
from keeploop.reporting.trial_labels import MarkerKind


def test_progress_layout_puts_outlier_off_scale(state, score):
    layout = build_progress_layout(state, score, [80, 1e6, None, 70, None])

    markers = {marker.iteration: marker for marker in layout.markers}
    assert (markers[2].css_class, markers[2].y) == (MarkerKind.OFF_SCALE, 0)
    assert markers[1].y - markers[0].y > 25
    assert len(markers) == 6 and markers[3].y > 100


@pytest.mark.parametrize("is_noisy", [False, True])
def test_progress_layout_has_noise_band_only_for_noisy_metric(state, score, is_noisy):
    if is_noisy:
        state.is_exact = False
        state.baseline = replace(state.baseline, samples=[96, 98, 100, 102, 104])

    layout = build_progress_layout(state, score, [trial.value for trial in state.trials])

    assert ("band" in layout.paths) == is_noisy


@pytest.mark.parametrize("values", [[0], [5], [-3, 7], [1e-9, 3e-9], [1_000_001, 1_000_004], [2e9, 9e9], [0.1, 0.3]])
def test_scale_computes_two_to_seven_distinct_ticks(values):
    ticks = Scale.fit_values(values).compute_ticks()

    assert 2 <= len({tick.text for tick in ticks}) == len(ticks) <= 7
    assert all(0 <= tick.position <= 100 for tick in ticks)
