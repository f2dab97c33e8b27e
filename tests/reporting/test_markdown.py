"""Tests of the Markdown renderer."""

import pytest
from markdown_it import MarkdownIt

from keeploop.reporting.blocks import Table
from keeploop.reporting.markdown import render_markdown


@pytest.mark.parametrize("text", ["1. first", "2) second", "- dash", "+ plus", "---", "# title", "-3% or 1.5 ms"])
def test_paragraph_escapes_block_syntax(text):
    assert MarkdownIt().render(render_markdown([text])) == f"<p>{text}</p>\n"


def test_table_escapes_cells():
    table = Table(["A|B", "Value"], [["<x>", "1.5 ms"]])

    assert render_markdown([table]) == "| A\\|B | Value |\n| --- | --- |\n| \\<x\\> | 1.5 ms |"
