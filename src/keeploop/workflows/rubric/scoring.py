"""Computes composites from a judge's raw check scores. The judge does no arithmetic."""

from collections.abc import Sequence

from keeploop.model.events.rubric import FactorsRecord, ScoreRecord
from keeploop.workflows.rubric.records import JudgedItem, Rubric

WORST_RESULT_WEIGHT = 0.4
MIN_FRACTION_OF_MEAN = 0.85
MAX_ISSUE_COUNT = 3


def compute_mean(values: Sequence[float]) -> float:
    """Return the arithmetic mean of `values`."""
    return sum(values) / len(values)


def compute_penalty(rubric: Rubric, item_count: int) -> float:
    """Return the penalty factor, from 0 to 1, of a target with `item_count` signature items."""
    signature = rubric["signature"]
    excess_count = max(0, item_count - signature["free"])
    return float(max(0.0, 1 - signature["cost"] * excess_count**2))


def compute_score(rubric: Rubric, items: Sequence[JudgedItem | None], factors: FactorsRecord) -> ScoreRecord:
    """Return the score of one side of one target.

    None in `items` is a run without a result. The layers exclude it, and its own composite is 0.
    """
    judged_items = [item for item in items if item]
    layers = _compute_layers(rubric, judged_items)
    normalized_scores = [_normalize_scores(rubric, item) for item in judged_items]
    worst_first = sorted(judged_items, key=lambda item: _compute_quality(rubric, _compute_layers(rubric, [item])))
    return {
        "composite": _compute_composite(rubric, layers, factors),
        **factors,
        "layers": layers,
        "checks": {
            check: compute_mean([scores[check] for scores in normalized_scores]) for check in normalized_scores[0]
        },
        "issues": _select_top_issues(worst_first),
        "results": [
            _compute_composite(rubric, _compute_layers(rubric, [item]), factors) if item else 0.0 for item in items
        ],
    }


def compute_paired_differences(before: ScoreRecord, after: ScoreRecord) -> list[float]:
    """Return, for each prompt, the composite of `after` minus that of `before`."""
    return [new - old for old, new in zip(before["results"], after["results"], strict=True)]


def _normalize_scores(rubric: Rubric, item: JudgedItem) -> dict[str, float]:
    """Return each check's score from 0 to 1. A check that one of the item's red flags names scores 0."""
    zeroed_checks = {rubric["red_flags"][flag]["zeroes"] for flag in item["red_flags"]}
    return {
        check: 0.0 if check in zeroed_checks else item["scores"][check] / layer["max"]
        for layer in rubric["layers"].values()
        for check in layer["checks"]
    }


def _compute_layers(rubric: Rubric, items: Sequence[JudgedItem]) -> dict[str, float]:
    normalized_scores = [_normalize_scores(rubric, item) for item in items]
    layer_scores = {}
    for name, layer in rubric["layers"].items():
        values = [compute_mean([scores[check] for check in layer["checks"]]) for scores in normalized_scores]
        combine_values = _compute_worst_weighted_mean if layer["combine"] == "worst" else compute_mean
        layer_scores[name] = combine_values(values)
    return layer_scores


def _compute_worst_weighted_mean(values: Sequence[float]) -> float:
    """Return a mean that the lowest of `values` reduces, to no less than MIN_FRACTION_OF_MEAN of the plain mean."""
    mean = compute_mean(values)
    return max(WORST_RESULT_WEIGHT * min(values) + (1 - WORST_RESULT_WEIGHT) * mean, MIN_FRACTION_OF_MEAN * mean)


def _compute_quality(rubric: Rubric, layers: dict[str, float]) -> float:
    return float(sum(rubric["layers"][name]["weight"] * value for name, value in layers.items()))


def _compute_composite(rubric: Rubric, layers: dict[str, float], factors: FactorsRecord) -> float:
    # Rounded, so that equal scores compare as equal regardless of the order of summation.
    return round(factors["compliance"] * _compute_quality(rubric, layers) * factors["penalty"], 9)


def _select_top_issues(items: Sequence[JudgedItem]) -> list[str]:
    """Return distinct issues, with every item's first issue before any item's second."""
    ranked_issues = [ranked_issue for item in items for ranked_issue in enumerate(item["issues"])]
    ranked_issues.sort(key=lambda ranked_issue: ranked_issue[0])
    return list(dict.fromkeys(issue for _, issue in ranked_issues))[:MAX_ISSUE_COUNT]
