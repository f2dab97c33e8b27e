"""Tests of the HTML renderer."""

from copy import replace

from keeploop.model.samples import Side
from keeploop.reporting.blocks import Table
from keeploop.reporting.html import render_page


def test_table_escapes_cells_and_aligns_numbers():
    page = render_page("", "", [Table(["A|B", "Value"], [["<x>", "1.5 ms"]])])

    assert '<td>&lt;x&gt;</td><td class="number">1.5 ms</td>' in page


def test_page_of_thousand_large_trials_is_under_five_megabytes(state, render_html):
    samples = {side: [100 + index / 7 for index in range(12)] for side in Side}
    large_trials = [replace(trial, samples=samples, description="an idea " * 25) for trial in state.trials]
    state.is_exact = False
    state.trials = [replace(large_trials[index % 5], iteration=index + 1) for index in range(1000)]

    page = render_html(patch='-"<a>"\n+"<b>"\n' * 500)

    assert len(page.encode()) < 5_000_000
    assert page.count("more lines") >= 1000
