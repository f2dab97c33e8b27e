"""Composites, on the rubric of the matplotlib example."""

import pytest
from support import PROJECT_ROOT

from keeploop.workflows.rubric.config import load_rubric
from keeploop.workflows.rubric.scoring import compute_penalty, compute_score

RUBRIC = load_rubric(PROJECT_ROOT / "examples/matplotlib/rubric.yaml")
NEUTRAL_FACTORS = {"compliance": 1.0, "penalty": 1.0}


def build_item(visual_score, other_score=2, red_flags=()):
    scores = {
        check: visual_score if name == "visual" else other_score
        for name, layer in RUBRIC["layers"].items()
        for check in layer["checks"]
    }
    return {"scores": scores, "red_flags": list(red_flags), "issues": []}


def test_penalty_is_quadratic_and_never_negative():
    penalties = [compute_penalty(RUBRIC, item_count) for item_count in (0, 3, 4, 5, 6, 7, 9, 30)]
    assert penalties == pytest.approx([1, 1, 0.97, 0.88, 0.73, 0.52, 0, 0])


@pytest.mark.parametrize(
    ("visual_scores", "expected"), [((1, 1, 1), 0.5), ((2, 2, 1), 0.85 * 5 / 6), ((2, 2, 0), 0.85 * 2 / 3)]
)
def test_worst_result_lowers_layer_score_to_a_lower_bound(visual_scores, expected):
    score = compute_score(RUBRIC, [build_item(visual_score) for visual_score in visual_scores], NEUTRAL_FACTORS)
    assert score["layers"]["visual"] == pytest.approx(expected)


def test_red_flags_zero_only_their_checks():
    checks = compute_score(RUBRIC, [build_item(2, red_flags=["overlap", "clipped"])] * 3, NEUTRAL_FACTORS)["checks"]
    assert (checks["annotation"], checks["layout"], checks["type"]) == (0, 0, 1)


@pytest.mark.parametrize(("compliance", "penalty"), [(1.0, 0.88), (0.0, 1.0)])
def test_composite_multiplies_compliance_quality_and_penalty(compliance, penalty):
    items = [build_item(2, red_flags=["overlap", "clipped"])] * 3
    quality = 0.5 * 16 / 20 + 0.25 * 10 / 15 + 0.25 * 10 / 15
    score = compute_score(RUBRIC, items, {"compliance": compliance, "penalty": penalty})
    assert score["composite"] == pytest.approx(compliance * quality * penalty)


def test_failed_run_is_excluded_from_layers_but_scores_zero():
    score = compute_score(RUBRIC, [build_item(2, 3), None, build_item(2, 3)], NEUTRAL_FACTORS)
    assert (score["composite"], score["results"]) == (1, [1, 0, 1])
