"""The default tolerance of a noisy metric."""

from types import SimpleNamespace

import pytest

from keeploop.ablation.tolerance import compute_tolerance
from keeploop.model.samples import Side


@pytest.mark.parametrize(
    ("samples", "expected_amount"),
    [([97, 98, 99, 100, 101, 102, 103], 12), ([97, 98, 99, 100, 101, 103, 900], 12), ([100, 100, 100, 100, 900], 5)],
)
def test_tolerance_ignores_outliers(samples, expected_amount):
    final_gain = SimpleNamespace(before=110, after=100, samples={Side.CANDIDATE: samples})

    assert compute_tolerance(SimpleNamespace(is_exact=False), final_gain, None).amount == expected_amount
