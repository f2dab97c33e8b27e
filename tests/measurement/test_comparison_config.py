"""The samples that a comparison reuses from a campaign's history."""

from types import SimpleNamespace

from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.model.baseline import Baseline
from keeploop.model.samples import SamplingMode, Side
from keeploop.stats.config import MAX_HISTORY_TRIALS

BASELINE_SAMPLES = [9, 10, 11]
KEPT_TRIAL = SimpleNamespace(samples={Side.INCUMBENT: [10], Side.CANDIDATE: [5, 6]}, is_kept=True, generation=0)


def create_discarded_trial(samples, generation):
    return SimpleNamespace(samples=samples, is_kept=False, generation=generation)


def build_config(trials, incumbent_generation):
    state = SimpleNamespace(
        spec=SimpleNamespace(sign=-1, min_gain_pct=0, max_minutes=60, max_iterations=20),
        baseline=Baseline(samples=BASELINE_SAMPLES, sampling=SamplingMode.FRUGAL, run_seconds=1),
        trials=trials,
        incumbent=SimpleNamespace(value=10, generation=incumbent_generation),
        is_exact=False,
    )
    return build_comparison_config(state)


def test_recent_values_include_only_runs_of_current_incumbent():
    measured_trial = create_discarded_trial({Side.INCUMBENT: [7], Side.CANDIDATE: [8]}, generation=1)
    unmeasured_trial = create_discarded_trial({}, generation=1)

    config = build_config([KEPT_TRIAL, measured_trial, unmeasured_trial], incumbent_generation=1)

    assert config.recent_values == [5, 6, 7]


def test_recent_values_are_discarded_after_adopted_change():
    config = build_config([KEPT_TRIAL], incumbent_generation=2)

    assert config.recent_values == []
    assert config.trials_since_incumbent_run >= 10


def test_history_is_bounded_and_includes_baseline():
    trials = [create_discarded_trial({Side.CANDIDATE: [12]}, generation=0)] * 1000

    history = build_config(trials, incumbent_generation=0).history

    assert len(history) == MAX_HISTORY_TRIALS + 1
    assert history[0] == {Side.INCUMBENT: BASELINE_SAMPLES}
