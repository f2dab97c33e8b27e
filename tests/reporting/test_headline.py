"""Tests of the headline, on final results that a real campaign would take long to reach."""

from copy import replace

import pytest

from keeploop.model.gain import GainEstimate
from keeploop.model.spec import Direction
from keeploop.reporting.blocks import ScoreDescription
from keeploop.reporting.headline import build_headline
from keeploop.reporting.pull_request import render_pull_request


@pytest.mark.parametrize(
    ("gain", "expected_title", "expected_certainty"),
    [
        (GainEstimate(100, 80, 20, [20, 20], {}), "20.0% lower", "Exact: repeated runs agree."),
        (GainEstimate(100, 80, 20, [15, 24], {}), "20.0% lower", "95% interval: 15.0% to 24.0% lower."),
        (GainEstimate(100, 80, 20, [-2, 24], {}), "No clear gain", "95% interval: 2.0% higher to 24.0% lower."),
        (GainEstimate(100, 110, -10, [-12, -8], {}), "Worse: 10.0% higher", "95% interval: 8.0% to 12.0% higher."),
        (GainEstimate(0, -3, None, None, {}), "3 ms lower", ""),
        (None, "Not confirmed", ""),
    ],
)
def test_headline_matches_measured_gain(state, score, render_html, gain, expected_title, expected_certainty):
    state.final_result = state.final_result._replace(gain=gain)

    headline = build_headline(state, score)

    assert (headline.title, headline.certainty) == (expected_title, expected_certainty)
    assert f"<h1>{expected_title}</h1>" in render_html()


def test_headline_of_score_uses_points_and_includes_caveat(state, render_html):
    state.spec = replace(state.spec, metric=None, direction=Direction.MAXIMIZE, unit="")
    state.final_result = state.final_result._replace(gain=GainEstimate(70, 77.5, 10.7, [10, 20], {}))
    score = ScoreDescription("Composite", "Model-judged.")

    html_header = render_html(score).partition("</header>")[0]

    for text in (html_header, render_pull_request(state, score, "chart.svg")):
        assert "+7.50 points" in text and "+7.00 to +14.00 points" in text and "Model-judged." in text
        assert "afresh" not in text and "Exact" not in text
