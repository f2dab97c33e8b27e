"""Finds the tests in a source file, and whether each has an assertion that can fail.

Python is parsed. Other languages are scanned by matching brackets.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from keeploop.workflows.profiles.project import Language

type FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

_ASSERTION_FUNCTION_PATTERN = r"_?assert.*|raises|warns|deprecated_call|fail"
_COMMENT_OR_STRING_PATTERN = r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|(?<!\\)"(?:\\.|[^"\\\n])*"|(?<!\\)`(?:\\.|[^`\\])*`"""
_SINGLE_QUOTED_STRING_PATTERN = r"(?<!\\)'(?:\\.|[^'\\\n])*'"
_CHARACTER_LITERAL_PATTERN = r"'(?:\\.|[^'\\\n])'"  # in Rust, an unpaired quote is a lifetime
_TEST_START_PATTERNS = {
    Language.JAVASCRIPT: r"(?<![\w.])(?:it|test)(?:\.\w+)*\s*(?=[(`])",
    Language.GO: r"\bfunc (?!TestMain\b)Test\w*\([^)]*\)\s*(?=\{)",
    Language.RUST: r"#\[(?:\w+::)?test\b[^{]*(?=\{)",
}
_LITERAL_PATTERN = r"""(?:true|false|null|undefined|[\d.]+|"[^"]*"|'[^']*')"""
_EXPECT_CALL_PATTERN = rf"\bexpect(?:\.soft)?\s*\((?!\s*+{_LITERAL_PATTERN}?\s*\))"
_MATCHER_PATTERN = r"\)\s*\.\w"
_ASSERTION_PATTERN = (
    r"\b(?:assert\w*|require)(?:\.\w+)*!?\s*\("
    rf"(?!\s*(?:t,\s*)?{_LITERAL_PATTERN}\s*(?:,\s*{_LITERAL_PATTERN}\s*)?\))(?!\s*['\"])"
    r"|\b(?:expect|check|verify)[A-Z_]\w*\s*[(<]|\.should\b|\bt\.(?:Error|Fatal|Fail|is\b|deepEqual|throws)|should_panic"
)


class ParsedTest(NamedTuple):
    """One test in a source file."""

    name: str
    body: str  # for Python, a dump of its syntax tree
    has_assertion: bool


def parse_tests(path: str, text: str) -> list[ParsedTest]:
    """Return the tests in `text`. The suffix of `path` selects the language, which is JavaScript by default."""
    if path.endswith(".py"):
        return _parse_python_tests(text)
    language = {".go": Language.GO, ".rs": Language.RUST}.get(path[-3:], Language.JAVASCRIPT)
    return list(_scan_bracketed_tests(language, text))


def parse_python_functions(text: str) -> list[tuple[str, FunctionNode]]:
    """Return the functions and methods in `text`, with their qualified names. Empty if it does not parse."""
    try:
        return list(_iterate_functions(ast.parse(text), prefix=""))
    except SyntaxError, ValueError:
        return []


def _iterate_functions(parent: ast.Module | ast.ClassDef, prefix: str) -> Iterator[tuple[str, FunctionNode]]:
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            yield from _iterate_functions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + node.name, node


def _parse_python_tests(text: str) -> list[ParsedTest]:
    functions = parse_python_functions(text)
    helpers = {node.name: _has_assertion(node, {}) for _, node in functions if not node.name.startswith("test")}
    return [
        ParsedTest(name, ast.dump(node), _has_assertion(node, helpers))
        for name, node in functions
        if node.name.startswith("test")
    ]


def _has_assertion(node: ast.AST, helpers: dict[str, bool]) -> bool:
    """Return whether running `node` can fail an assertion. `helpers` holds that for the file's other functions."""
    match node:
        case ast.Assert(test=condition):
            return not _is_always_true(condition)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in helpers:
            return helpers[name]
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if _is_assertion_function(name):
            return _can_assertion_call_fail(name, node.args)
        case ast.If(test=ast.Constant(value=value)) if not value:
            return any(_has_assertion(statement, helpers) for statement in node.orelse)
        case ast.Try(handlers=handlers) if any(map(_is_assertion_error_suppressed, handlers)):
            return any(_has_assertion(child, helpers) for child in (*handlers, *node.orelse, *node.finalbody))
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            return _has_assertion(child, helpers)  # what follows it is unreachable
        if _has_assertion(child, helpers):
            return True
    return False


def _is_assertion_function(name: str) -> bool:
    return bool(re.fullmatch(_ASSERTION_FUNCTION_PATTERN, name))


def _can_assertion_call_fail(function_name: str, arguments: list[ast.expr]) -> bool:
    if function_name == "fail":
        return True
    if len(arguments) == 2 and _are_expressions_equal(*arguments):
        return False
    has_only_literals = bool(arguments) and all(map(_is_literal, arguments))
    return not has_only_literals or "called" in function_name  # a mock compares the literals with its calls


def _is_assertion_error_suppressed(handler: ast.ExceptHandler) -> bool:
    caught_types = ast.unparse(handler.type) if handler.type else "Exception"
    has_raise = any(isinstance(node, ast.Raise) for node in ast.walk(handler))
    return bool(re.search(r"\b(Base)?Exception\b|AssertionError", caught_types)) and not has_raise


def _is_always_true(condition: ast.expr) -> bool:
    match condition:
        case ast.BoolOp(op=ast.Or(), values=operands):
            return any(map(_is_always_true, operands))
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]) if _are_expressions_equal(
            left, right
        ):
            return True
        case ast.Tuple() | ast.Call(func=ast.Name(id="isinstance"), args=[_, ast.Name(id="object")]):
            return True
        case ast.Constant(value=value):
            return bool(value)
    return _is_literal(condition)


def _are_expressions_equal(left: ast.expr, right: ast.expr) -> bool:
    return ast.dump(left) == ast.dump(right)


def _is_literal(expression: ast.expr) -> bool:
    return not any(isinstance(node, ast.Name) for node in ast.walk(expression))


def _scan_bracketed_tests(language: Language, text: str) -> Iterator[ParsedTest]:
    is_javascript = language is Language.JAVASCRIPT
    quote_pattern = _SINGLE_QUOTED_STRING_PATTERN if is_javascript else _CHARACTER_LITERAL_PATTERN
    name_pattern = r"""\(\s*["'`](.{0,1000}?)["'`]\s*,""" if is_javascript else r"(?:func|fn) (\w+)"
    # As long as `text`, with no bracket or keyword left in strings and comments.
    code = re.sub(f"{_COMMENT_OR_STRING_PATTERN}|{quote_pattern}", _mask_string_or_comment, text)
    for header in re.finditer(_TEST_START_PATTERNS[language], code):
        start, end = header.span()
        if code[end] == "`":  # test.each`table`(...)
            closing_index = code.find("`", end + 1)
            end = len(code) if closing_index < 0 else closing_index + 1
        while code[end : end + 1] == "(" or (end == header.end() and code[end] == "{"):  # test.each(table)(...)
            end = _find_bracket_end(code, end)
        body = text[start:end]
        name_match = re.search(name_pattern, body)
        has_assertion = _has_assertion_call(code[start:end])
        yield ParsedTest(name_match[1] if name_match else body[:40], body, has_assertion)


def _has_assertion_call(code: str) -> bool:
    """Return whether `code` calls an assertion function, or `expect` followed by a matcher."""
    expect_call = re.search(_EXPECT_CALL_PATTERN, code)
    has_matcher = expect_call and re.search(_MATCHER_PATTERN, code[expect_call.end() :])
    return bool(has_matcher or re.search(_ASSERTION_PATTERN, code))


def _mask_string_or_comment(match: re.Match[str]) -> str:
    delimiter = " " if match[0].startswith("/") else match[0][0]
    return delimiter + " " * (len(match[0]) - 2) + delimiter


def _find_bracket_end(code: str, start: int) -> int:
    """Return the index after the bracket that closes the one at `start`, or the length of `code`."""
    depth = 0
    for index in range(start, len(code)):
        if code[index] in "({":
            depth += 1
        elif code[index] in ")}":
            depth -= 1
        if not depth:
            return index + 1
    return len(code)
