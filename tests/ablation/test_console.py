"""The text output of `ablation`."""

from keeploop.ablation.console import format_result
from keeploop.ablation.options import AblationOptions

OPTIONS = AblationOptions(components_path="my parts.yaml", tolerance_pct=5.0, round_count=9)
COMMAND_PREFIX = "`ablation t --components 'my parts.yaml'"


def format_noisy_result(result, **overrides):
    """Return the output for `result` as if it had nine rounds, no branches, and `overrides`."""
    return "\n".join(format_result(result | {"pruned": None, "split": None, "rounds": 9} | overrides, OPTIONS))


def test_next_step_repeats_options_with_prune_if_a_variant_is_prunable(split_result):
    output = format_noisy_result(split_result, prunable=["trial-3"])

    assert f"Next: {COMMAND_PREFIX} --prune --tolerance 5 --rounds 9`" in output


def test_next_step_offers_more_rounds_and_no_pruning_if_a_variant_is_inconclusive(split_result):
    output = format_noisy_result(split_result, too_noisy=["trial-3"])

    assert "9 paired rounds" in output
    assert "too noisy to tell whether to keep trial-3" in output
    assert output.endswith(f"{COMMAND_PREFIX} --tolerance 5 --rounds 37`")
    assert "--prune" not in output
