"""Parses the sections, list items and calls of a target's Markdown. It loads markdown_it, so import it lazily."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

from keeploop.workflows.rubric.records import Rubric


class _Heading(NamedTuple):
    tag: str  # "h1" to "h6"
    line_index: int
    text: str


def decode_text(content: bytes) -> str:
    """Return `content` as text, without a byte order mark and with "\\n" between lines."""
    return "\n".join(content.decode("utf-8-sig", errors="replace").splitlines())


def find_sections(text: str, title: str) -> list[str]:
    """Return each section of `text` whose heading starts with `title`, in any letter case, with its subsections."""
    tokens, lines = MarkdownIt().parse(text), text.split("\n")
    headings = [
        _Heading(token.tag, token.map[0], tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    sections = []
    for index, heading in enumerate(headings):
        if re.match(rf"[\W\d_]*{re.escape(title)}(?![^\W_])", heading.text, re.IGNORECASE):
            end_indices = (later.line_index for later in headings[index + 1 :] if later.tag <= heading.tag)
            sections.append("\n".join(lines[heading.line_index : next(end_indices, len(lines))]).rstrip())
    return sections


def count_list_items(text: str, title: str) -> int:
    """Return the number of list items under `title`. Nested items count, or indentation would avoid the penalty."""
    section_text = re.sub(r"(?m)^( *)•", r"\1-", "\n\n".join(find_sections(text, title)))
    return sum(1 for token in MarkdownIt().parse(section_text) if token.type == "list_item_open")


def find_calls(text: str, function_name: str) -> list[str]:
    """Return each call of `function_name`, from the start of its line and without whitespace.

    If `text` has code blocks, only those are searched.
    """
    code_blocks = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
    code = "\n".join(code_blocks) or text
    calls = []
    for match in re.finditer(rf"(?m)^.*?(?<!\w){re.escape(function_name)}\s*\(", code):
        end, depth = match.end(), 1
        while depth and end < len(code):
            depth += {"(": 1, ")": -1}.get(code[end], 0)
            end += 1
        calls.append("".join(code[match.start() : end].split()))
    return calls


def find_immutability_violation(rubric: Rubric, old_text: str, new_text: str) -> str | None:
    """Return why `rubric` forbids changing a target from `old_text` to `new_text`, or None if it is allowed."""
    for title in rubric["immutable"]["sections"]:
        if find_sections(old_text, title) != find_sections(new_text, title):
            return f"The section {title} is immutable."
    for function_name in rubric["immutable"]["calls"]:
        old_calls = find_calls(old_text, function_name)
        if old_calls and old_calls != find_calls(new_text, function_name):
            return f"The call {function_name}() is immutable: it may not be changed, removed or repeated."
    title = rubric["signature"]["section"]
    if find_sections(old_text, title) and not find_sections(new_text, title):
        return f"The heading {title} must stay, because the items under it are counted."
    return None
