"""Derives the statistical test's configuration from a campaign's history."""

from keeploop.model.samples import Side
from keeploop.model.state import CampaignState
from keeploop.stats.config import MAX_HISTORY_TRIALS, ComparisonConfig

_MEASUREMENT_SHARE_OF_BUDGET = 0.5  # the rest of the time is the agent's


def build_comparison_config(state: CampaignState) -> ComparisonConfig:
    """Return what the test knows before the next trial, including the samples of the latest trials."""
    spec, baseline = state.spec, state.baseline
    seconds_per_trial = _MEASUREMENT_SHARE_OF_BUDGET * 60 * spec.max_minutes / spec.max_iterations
    config = ComparisonConfig(
        sign=spec.sign,
        best_value=state.incumbent.value,
        is_exact=state.is_exact,
        sampling=baseline.sampling,
        min_gain_pct=spec.min_gain_pct,
        uses_blocks=baseline.build_seconds > baseline.run_seconds,
        affordable_runs=seconds_per_trial / baseline.seconds_per_run,
    )
    config.record_samples({Side.INCUMBENT: baseline.samples})
    # A generation that no keep explains comes from an adopted change: an incumbent that nothing has measured.
    expected_generation = 0
    for trial in state.trials[-MAX_HISTORY_TRIALS:]:
        if trial.generation != expected_generation:
            config.discard_recent_values()
        config.record_samples(trial.samples, trial.is_kept)
        expected_generation = trial.generation + 1 if trial.is_kept else trial.generation
    if state.incumbent.generation != expected_generation:
        config.discard_recent_values()
    return config
