"""Signature items and immutable parts of a target."""

import pytest
from rubric_support import build_target_text

from keeploop.workflows.rubric.target_markdown import count_list_items, decode_text, find_immutability_violation

RUBRIC = {"immutable": {"sections": ["Purpose"], "calls": ["setup"]}, "signature": {"section": "Signature"}}
TARGET_TEXT = build_target_text(1)


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("## Signature\n- a\n- b\n## Guidance\n- c", 2),
        ("\ufeff## 2. SIGNATURE (required)\r\n\r\n* a\r\n  * nested\r\n1. b\r\n", 3),
        ("Signature\n---------\n• a\n• b\n### Sub\n+ c\n", 3),
        ("## Signature\n```python\n# a comment\n- x\n```\n- a\n", 1),
        ("## Signatures elsewhere\n- a", 0),
    ],
)
def test_list_items_are_counted_in_any_markdown_style(text, expected_count):
    assert count_list_items(decode_text(text.encode()), "Signature") == expected_count


@pytest.mark.parametrize(
    ("old", "new", "expected_part"),
    [
        ("Fixed.", "Changed.", "Purpose"),
        ("## Purpose", "## Aim", "Purpose"),
        ("(1, 2))", "(1, 3))", "setup()"),
        ("setup(", "# setup(", "setup()"),
        ("```python\n", "```python\nsetup(b)\n", "setup()"),
        ("## Signature", "## Look", "Signature"),
    ],
)
def test_immutability_violation_names_the_changed_part(old, new, expected_part):
    assert expected_part in find_immutability_violation(RUBRIC, TARGET_TEXT, TARGET_TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"), [("Be brief", "Call setup() first, be brief"), ("setup(a, ", "setup(\n    a,\n    ")]
)
def test_immutable_call_may_be_mentioned_or_reformatted(old, new):
    assert find_immutability_violation(RUBRIC, TARGET_TEXT, TARGET_TEXT.replace(old, new)) is None
