"""Parsing the diagnostics of linters and type checkers. The fixtures are output of the real tools."""

from pathlib import Path

import pytest

from keeploop.errors import OutputParseError
from keeploop.parsers.diagnostics import parse_diagnostics

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ruff.json", [(1, "F401"), (2, "F401")]),
        ("ruff.sarif", [(1, "F401"), (2, "F401")]),
        ("ruff.txt", [(1, "F401"), (2, "F401")]),
        ("flake8.txt", [(1, "F401"), (2, "F401")]),
        ("mypy.txt", [(7, "return-value"), (8, "return-value")]),
        ("mypy.jsonl", [(7, "return-value"), (8, "return-value")]),
        ("eslint.json", [(1, "no-var"), (3, "no-debugger")]),  # the second is suppressed, and counts
        ("eslint.txt", [(1, "no-var"), (3, "no-debugger")]),
        ("biome.json", [(1, "lint/suspicious/noDebugger"), (2, "lint/suspicious/noDoubleEquals")]),
        ("pylint.json", [(1, "unused-import"), (2, "unused-import")]),
        ("pyright.json", [(7, "reportReturnType"), (8, "reportReturnType")]),
        ("tsc.txt", [(1, "TS2322"), (2, "TS2322")]),
        ("clippy.jsonl", [(2, "unused_variables"), (3, "clippy::needless_return")]),
        ("go-vet.json", [(4, "assign"), (9, "unreachable")]),
    ],
)
def test_parse_diagnostics_reads_line_and_rule(name, expected):
    text = (FIXTURE_DIRECTORY / name).read_text(encoding="utf-8")
    for variant in (text, f"> app@1.0.0 lint\n\n{text}", text.replace("\n", "\r\n")):
        assert sorted((diagnostic.line, diagnostic.rule) for diagnostic in parse_diagnostics(variant)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ruff-syntax.out", [("b.py", True), ("b.py", True)]),
        ("pylint-syntax.out", [("b.py", True)]),
        ("tsc-pretty.out", [("b.ts", True)]),
        ("go-build.out", [("b/x.go", True)]),
        ("go-vet-broken.out", [("/project/a/x.go", False), ("b/x.go", True)]),
        ("pyright.out", [("/project/a.py", False)]),
    ],
)
def test_parse_diagnostics_reports_each_once_and_marks_parse_errors(name, expected):
    diagnostics = parse_diagnostics((FIXTURE_DIRECTORY / name).read_text(encoding="utf-8"))
    assert [(diagnostic.path, diagnostic.is_parse_error) for diagnostic in diagnostics] == expected


@pytest.mark.parametrize(
    ("line", "is_parse_error"),
    [
        ("a.py:1: error: Invalid syntax  [syntax]", True),
        ("a.ts(1,9): error TS1005: ';' expected.", True),
        ("a.ts(1,9): error TS18048: 'a' is possibly 'undefined'.", False),
    ],
)
def test_diagnostic_identifies_parse_error_by_rule(line, is_parse_error):
    assert [diagnostic.is_parse_error for diagnostic in parse_diagnostics(line)] == [is_parse_error]


def test_parse_diagnostics_accepts_path_without_extension_but_not_timestamp():
    text = "bin/deploy:3:1: warning: quote this [SC2086]\nMakefile:9:TODO\n2027-01-05T12:30:45 done\n"
    locations = [(diagnostic.path, diagnostic.line) for diagnostic in parse_diagnostics(text)]
    assert locations == [("bin/deploy", 3), ("Makefile", 9)]


@pytest.mark.parametrize("text", ['[{"filename": "a.py", "loca', '{"errors": 3}'])
def test_parse_diagnostics_rejects_truncated_or_unknown_json(text):
    with pytest.raises(OutputParseError):
        parse_diagnostics(text)


def test_parse_diagnostics_defaults_missing_line_to_zero():
    text = '{"generalDiagnostics": [{"file": "a.py", "severity": "error", "message": "Cycle", "rule": "cycles"}]}'
    assert parse_diagnostics(text) == [("a.py", 0, "cycles", "Cycle")]
