"""Tests of the report outline's renderer."""

from keeploop.reporting.blocks import Facts, Section
from keeploop.reporting.document import (
    MAX_DIFF_LENGTH,
    CumulativeDiff,
    ReportOutline,
    build_notes_sections,
    render_report,
)


def test_report_inserts_warnings_between_headline_and_sections(state, score):
    outline = ReportOutline(
        title="Title",
        facts=Facts({"Branch": state.branch}),
        headline=[Section("Results", ["text"])],
        sections=[Section("Log", ["text"])],
        diff=CumulativeDiff("Diff", ""),
        closing_sections=build_notes_sections(state),
    )

    headings = [line for line in render_report(outline, state, score).splitlines() if line.startswith("#")]

    assert headings == ["# Title", "## Results", "## Check before merging", "## Log", "## Diff", "## Notes"]


def test_report_truncates_long_diff_and_names_branch(state, score):
    diff = CumulativeDiff("Diff", "+" * MAX_DIFF_LENGTH + "overflow")

    report = render_report(ReportOutline(title="Title", facts=Facts({}), diff=diff), state, score)

    assert "overflow" not in report
    assert state.branch in report.splitlines()[-1]
