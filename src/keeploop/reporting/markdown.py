"""Renders report blocks as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from keeploop.formatting import format_number, format_quantity, normalize_whitespace
from keeploop.reporting.blocks import (
    Block,
    Bullets,
    Code,
    Estimate,
    EstimateChart,
    Facts,
    ImageRow,
    LineChart,
    Section,
    Strong,
    Table,
    Tree,
    TreeNode,
)

HARD_LINE_BREAK = "  \n"


def render_markdown(blocks: Iterable[Block], heading_level: int = 2) -> str:
    """Return `blocks` as Markdown. `heading_level` is that of the outermost sections."""
    return "\n\n".join(filter(None, (_render_block(block, heading_level) for block in blocks)))


def escape_text(text: str) -> str:
    """Return `text` on one line, with inline Markdown and HTML syntax escaped."""
    return re.sub(r"[\\`*\[\]<>|&~$!#@]|(?<!\w)_|_(?!\w)", r"\\\g<0>", normalize_whitespace(text))


def _escape_paragraph(text: str) -> str:
    """Escape `text` for the start of a line, where it could also begin a list or a thematic break."""
    return re.sub(r"^\d+(?=[.)]( |$))|^(?=[-+]( |$)|--)", r"\g<0>\\", escape_text(text))


def _render_block(block: Block, heading_level: int) -> str:
    match block:
        case str():
            return _escape_paragraph(block)
        case Strong():
            return f"**{escape_text(block.text)}**"
        case Section():
            heading = f"{'#' * heading_level} {escape_text(block.title)}"
            return f"{heading}\n\n{render_markdown(block.blocks, heading_level + 1)}"
        case Bullets():
            return _render_bullets(block.items)
        case Facts():
            items = [f"{label}: {value}" for label, value in block.values_by_label.items()]
            return _render_bullets(items) if block.is_bulleted else HARD_LINE_BREAK.join(map(_escape_paragraph, items))
        case Table():
            return _render_table(block.header, block.rows)
        case Code():
            return _render_code(block)
        case LineChart():
            return _render_line_chart(block)
        case EstimateChart():
            rows = [_build_estimate_row(estimate, block.unit) for estimate in block.rows]
            return _render_table(["", block.title, "95% interval", "Note"], rows)
        case ImageRow():
            return _render_image_row(block)
        case Tree():
            return "\n".join(_render_tree_nodes(block.nodes, indent=""))


def _render_bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escape_paragraph(item)}" for item in items) or "- None."


def _render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    escaped_header = [escape_text(title) for title in header]
    escaped_rows = [[escape_text(str(cell)) for cell in row] for row in rows]
    return "\n".join(map(_join_cells, [escaped_header, ["---"] * len(header), *escaped_rows]))


def _join_cells(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _render_code(code: Code) -> str:
    longest_backtick_run = max(map(len, re.findall("`+", code.text)), default=0)
    fence = "`" * max(3, longest_backtick_run + 1)
    return f"{fence}{code.language}\n{code.text.rstrip()}\n{fence}"


def _render_line_chart(chart: LineChart) -> str:
    """Return a table of the first and last value of each series."""
    rows = [
        [name, *(format_number(y, digits=4) for _, y in (points[0], points[-1]))]
        for name, points in chart.series.items()
        if points
    ]
    return _render_table([chart.title, "First", "Last"], rows)


def _build_estimate_row(estimate: Estimate, unit: str) -> list[str]:
    interval = " to ".join(format_number(bound, signed=True, digits=4) for bound in estimate.interval or ())
    return [estimate.label, format_quantity(estimate.value, unit, signed=True), interval or "-", estimate.note]


def _render_image_row(row: ImageRow) -> str:
    images = row.images_by_caption
    links = [f"![{escape_text(caption)}]({quote(image.relative_path)})" for caption, image in images.items()]
    return f"{escape_text(row.title)}\n\n{_render_table(list(images), [])}\n{_join_cells(links)}"


def _render_tree_nodes(nodes: Sequence[TreeNode], indent: str) -> Iterator[str]:
    for node in nodes:
        status = f" **{escape_text(node.status)}**" if node.status else ""
        yield f"{indent}- {_escape_paragraph(node.label)}{status} {escape_text(node.detail)}".rstrip()
        yield from _render_tree_nodes(node.children, indent + "  ")
