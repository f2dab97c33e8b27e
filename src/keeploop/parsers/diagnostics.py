"""Parses the diagnostics of linters and type checkers, from JSON or from `file:line: message` lines."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from keeploop.errors import OutputParseError
from keeploop.parsers.terminal import render_terminal_line

type _ToolRecord = dict[str, Any]  # unvalidated: `parse_diagnostics` catches the errors of an unexpected shape

_DIAGNOSTIC_LINE = (
    # Before the path: go vet's name, ruff's or rustc's title, or pyright's indent. tsc's summary is excluded.
    r"(?m)^(?:(?P<vet_prefix>vet: )|(?P<title>.*)\n *--> |  (?=.* - (?:error|warning): ))?(?!Found \d+ error)"
    r"(?P<path>[^\s:(][^:(\n]*\.\w+|[A-Za-z_./][\w./-]*(?=:\d+:))"
    r"(?::(?P<line>\d+)(?::\d+)?|\((?P<parenthesized_line>\d+),\d+\))"
    r"(?::| -|$) ?(?P<message>.*)"
)
_ESLINT_LINE = r"(?m)^ +(\d+):\d+ +(?:error|warning) +(.*)"
_RULE_IN_MESSAGE = r"\b(TS\d+|[A-Z]+\d{3,4}|^invalid-syntax|^syntax(?= error))\b|\[([\w-]+)\]$"
# The codes of TypeScript's parser errors are below 1162, and 1434.
_PARSE_ERROR_RULE = r"syntax|invalid-syntax|E999|E0001|parse|TS1(0\d\d|1[0-5]\d|16[01]|434)"


class Diagnostic(NamedTuple):
    """One reported problem. `line` is 0, and `path` or `rule` is empty, if the tool gave none."""

    path: str
    line: int
    rule: str
    message: str

    @property
    def is_parse_error(self) -> bool:
        """Whether the tool could not parse the file. It then skips code, so a lower count is not an improvement."""
        return bool(re.fullmatch(_PARSE_ERROR_RULE, self.rule))


def parse_diagnostics(text: str) -> list[Diagnostic]:
    """Return the diagnostics in `text`.

    Supports SARIF, compiler-style lines, and the JSON of ruff, mypy, pylint, pyright, eslint, biome, cargo and go vet.

    Raises:
        OutputParseError: `text` contains JSON that is malformed or in an unknown format.
    """
    text = "\n".join(map(render_terminal_line, text.split("\n")))
    documents = list(_decode_documents(text))
    if not documents:
        return _parse_compiler_lines(text) or _parse_eslint_lines(text)
    try:
        diagnostics = _parse_document(documents)
    except KeyError, IndexError, TypeError, AttributeError:
        raise OutputParseError("its JSON is in no known format. Have it print SARIF or `file:line: message`.") from None
    # Between its JSON documents, go vet prints one plain line for a package that does not compile.
    vet_lines = re.findall(r"(?m)^vet: .*", text)
    return diagnostics + _parse_compiler_lines("\n".join(vet_lines))


def _decode_documents(text: str) -> Iterator[object]:
    """Yield each JSON value that starts a line. Package managers and `go vet` print other lines around them."""
    decoder, end_index = json.JSONDecoder(), 0
    for match in re.finditer(r'(?m)^(?:\{\s*["}]|\[\s*[{\]])', text):
        if match.start() >= end_index:
            try:
                document, end_index = decoder.raw_decode(text, match.start())
            except ValueError:
                raise OutputParseError("its JSON is truncated or malformed.") from None
            yield document


def _parse_document(document: Any) -> list[Diagnostic]:
    match document:
        case list():
            return [diagnostic for item in document for diagnostic in _parse_document(item)]
        case {"runs": runs}:  # SARIF also lists suppressed results, which are counted
            results = [result for run in runs for result in run["results"]]
            return [_parse_sarif_result(result) for result in results if result.get("kind", "fail") == "fail"]
        case {"filePath": path, "messages": records}:
            return [_parse_eslint_record(path, record) for record in records + document.get("suppressedMessages", [])]
        case {"messages": records, "statistics": _}:  # pylint's json2
            return _parse_document(records)
        case {"filename": path, "location": {"row": line}}:  # ruff
            return [Diagnostic(path, line, document["code"] or "syntax", document["message"])]
        case {"file": path, "line": line, "severity": severity}:  # mypy
            return [] if severity == "note" else [Diagnostic(path, line, document["code"] or "", document["message"])]
        case {"path": path, "line": line, "symbol": rule}:  # pylint
            return [Diagnostic(path, line, rule.replace("syntax-error", "syntax"), document["message"])]
        case {"generalDiagnostics": records}:
            return [_parse_pyright_record(record) for record in records if record["severity"] != "information"]
        case {"diagnostics": records}:
            return [_parse_biome_record(record) for record in records]
        case {"reason": "compiler-message", "message": record}:
            return _parse_cargo_record(record)
        case {"reason": _}:  # cargo's other events
            return []
    return [
        _parse_go_vet_record(rule, record)
        for package in document.values()
        for rule, records in package.items()
        for record in records
    ]


def _parse_sarif_result(result: _ToolRecord) -> Diagnostic:
    location = (result.get("locations") or [{}])[0].get("physicalLocation", {})
    path = unquote(location.get("artifactLocation", {}).get("uri", "")).removeprefix("file://")
    line = location.get("region", {}).get("startLine", 0)
    return Diagnostic(path, line, result.get("ruleId") or "", result["message"].get("text", ""))


def _parse_eslint_record(path: str, record: _ToolRecord) -> Diagnostic:
    rule = "parse" if record.get("fatal") else record["ruleId"]
    return Diagnostic(path, record.get("line", 0), rule or "", record["message"])


def _parse_pyright_record(record: _ToolRecord) -> Diagnostic:
    line = record["range"]["start"]["line"] + 1 if "range" in record else 0  # an import cycle has no range
    return Diagnostic(record["file"], line, record.get("rule", "syntax"), record["message"])


def _parse_biome_record(record: _ToolRecord) -> Diagnostic:
    location = record["location"]
    path = location["path"]["file"] if isinstance(location["path"], dict) else location["path"]
    line = location.get("start", {}).get("line", 0)
    return Diagnostic(path, line, record["category"], record.get("description") or record["message"])


def _parse_cargo_record(record: _ToolRecord) -> list[Diagnostic]:
    """Return the diagnostic at the first primary span of `record`, or nothing if it has none."""
    code = (record["code"] or {}).get("code", "")
    is_compile_error = record["level"] == "error" and re.fullmatch(r"(E\d+)?", code)
    rule = "parse" if is_compile_error else code
    primary_spans = [span for span in record["spans"] if span["is_primary"]]
    return [Diagnostic(span["file_name"], span["line_start"], rule, record["message"]) for span in primary_spans[:1]]


def _parse_go_vet_record(rule: str, record: _ToolRecord) -> Diagnostic:
    path, line, _column = record["posn"].rsplit(":", 2)
    return Diagnostic(path, int(line), rule, record["message"])


def _parse_compiler_lines(text: str) -> list[Diagnostic]:
    diagnostics = []
    for match in re.finditer(_DIAGNOSTIC_LINE, text):
        message = match["title"] or match["message"]
        if message.startswith("note:"):
            continue
        if match["vet_prefix"]:
            rule = "parse"
        elif rule_match := re.search(_RULE_IN_MESSAGE, message):
            rule = rule_match[1] or rule_match[2]
        else:
            rule = ""
        diagnostics.append(Diagnostic(match["path"], int(match["line"] or match["parenthesized_line"]), rule, message))
    return diagnostics


def _parse_eslint_lines(text: str) -> list[Diagnostic]:
    return [
        Diagnostic("", int(line), "parse" if message.startswith("Parsing error") else message.split()[-1], message)
        for line, message in re.findall(_ESLINT_LINE, text)
    ]
