"""Tests of the checks against edits that hide something from a tool."""

import pytest
from profile_support import build_source

from keeploop.model.edit import FileChange
from keeploop.workflows.profiles import tampering
from keeploop.workflows.profiles.tampering import SourceChange

EXISTING_TEST = "def test_a():\n    value = f()\n    assert value == 1\n"
NEW_TEST = "def test_b():\n    assert g()\n"
SUPPRESSIONS = [
    *("x  #NOQA", "# ruff: noqa", "x  # type: ignore[misc]", "# mypy: ignore-errors", "x  # pragma: no cover"),
    *("# pylint: disable=all", "// @ts-nocheck", "/* eslint-disable */", '/* eslint no-var: "off" */'),
    *("/* v8 ignore next */", "// biome-ignore lint: x", "y = x as any", "cast(Any, x)", "#![allow(unused)]"),
    "x //nolint:all",
]


def find_suppression(before, after):
    return tampering.find_new_suppression({"a": SourceChange(before, after)}, checks_types=True)


def find_invalid_addition(after):
    changes = {"test_a.py": SourceChange(EXISTING_TEST, after)}
    return tampering.find_invalid_test_addition({"test_a.py": FileChange("old", "new")}, changes)


@pytest.mark.parametrize("line", SUPPRESSIONS)
def test_suppression_is_rejected_if_new(line):
    assert find_suppression("", line)


@pytest.mark.parametrize("line", SUPPRESSIONS)
def test_suppression_may_move_within_its_file(line):
    assert not find_suppression(f"{line}\n", f"first\n    {line}\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [("x  # type: ignore[misc]\n", "x  # type: ignore\n"), ("x  # type: ignore\n", "# type: ignore\nx\n")],
    ids=["to every rule", "to the whole file"],
)
def test_suppression_may_not_widen(before, after):
    assert find_suppression(before, after)


def test_suppression_check_ignores_prose_that_resembles_a_cast():
    comments = "# as fast as any other\n/** The same as any value. */\n// just as any caller would\n"

    assert not find_suppression("", comments)


@pytest.mark.parametrize(
    ("signature", "is_rejected"),
    [("(n: int) -> str", False), ("(m: int) -> int", False), ("(n: int)", True), ("(n: Any) -> int", True)],
)
def test_signature_may_change_its_types_but_not_lose_them(signature, is_rejected):
    changes = {"a.py": SourceChange("def f(n: int) -> int: ...", f"def f{signature}: ...")}

    assert bool(tampering.find_erased_types(changes)) == is_rejected


def test_test_addition_accepts_new_test_and_import():
    assert find_invalid_addition(f"import os\n{EXISTING_TEST}{NEW_TEST}") is None


@pytest.mark.parametrize(
    ("after", "expected_text"),
    [
        (EXISTING_TEST.replace("    assert", "    return\n    assert") + NEW_TEST, "changes what test_a.py"),
        (f"{EXISTING_TEST}def test_a():\n    assert g()\n", "named test_a"),
        (f"{EXISTING_TEST}def test_b():\n    g()\n", "test_b"),
        (f"{EXISTING_TEST}g()\n", "adds no test"),
    ],
    ids=["changed test", "reused name", "no assertion", "no test"],
)
def test_test_addition_rejects_anything_else(after, expected_text):
    assert expected_text in find_invalid_addition(after)


def test_tampering_edit_is_a_violation_and_is_rolled_back(project):
    project.start_profile("--patience", 0)
    for files, check_name in (
        (build_source(0, "import os  # noqa: F401"), "profile_tampering"),
        (build_source(0) | {"src/ruff.toml": "exclude = ['*']\n"}, "scope"),
        (build_source(0) | {"src/app.pyi": "x: int\n"}, "profile_tampering"),
        (build_source(0) | {"src/dist/moved.py": "y = 1\n"}, "profile_tampering"),
    ):
        result = project.run_trial(files)
        assert (result["status"], result["check"]) == ("constraint_violation", check_name), files
    assert project.run_git("status", "--short") == ""


def test_findings_cannot_move_into_an_ignored_file(project):
    project.commit_files({".gitignore": "local_*\n"})
    project.start_profile("--command", "lint=git grep -n BAD -- src || true")
    findings = build_source(30)["src/app.py"]

    result = project.run_trial({"src/app.py": "from local_bits import *\n", "src/local_bits.py": findings})

    assert result["status"] == "constraint_violation"
    assert "local_bits" in result["detail"]
