"""Detects edits that would raise a score by hiding code or problems from a tool.

Each `find_` function returns the problem as a message, or None. `ast` is imported only for edits that need it.
"""

import re
from collections import Counter
from pathlib import PurePosixPath
from typing import NamedTuple

from keeploop.checkout.checkout import Checkout
from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_truncated_list, truncate_text
from keeploop.model.edit import Edit, GitEntry
from keeploop.workflows.profiles.codec import decode_options
from keeploop.workflows.profiles.model import EditMode
from keeploop.workflows.profiles.project import Language, detect_language
from keeploop.workflows.profiles.state import get_measured_axes

_SUPPRESSION_PATTERN = r"""(?xi)
    \#\s*(?:(?:ruff|flake8):\s*)?noqa\b.* | \#\s*(?:type|pyright|ty):\s*(?:ignore|basic|report).*
    | \#\s*(?:mypy:|pylint:\s*(?:disable|skip)|ruff:\s*(?:disable|ignore|file-ignore)|isort:\s*(?:skip|off)|nosec\b).*
    | \#\s*pragma[:\s]?\s*no\s*(?:cover|branch) | @(?:typing\.)?no_type_check
    | (?://|/\*)\s*(?:eslint-disable|eslint\s+[@\w/-]+\s*:|(?:biome|deno-lint)-ignore|oxlint-disable).*
    | @ts-(?:ignore|nocheck|expect-error) | \b(?:istanbul|c8|v8)\s+ignore.* | node:coverage\s+(?:ignore|disable).*
    | \#!?\[\s*(?:allow|expect|coverage)\s*\(.*
    | \#!?\[\s*cfg(?:_attr)?\s*\(.*(?:clippy|allow\s*\(|coverage|tarpaulin).*
    | //\s*(?:nolint|lint:(?:file-)?ignore|go:build\s+ignore).*"""
_TYPE_ESCAPE_PATTERN = (
    r"(?m)\bas any(?= *(?:[^\w\s]|$|as ))|\bas unknown as\b|(?<!\w)<any>(?=[\w(])"
    r"|\bcast\(\s*['\"]?(?:\w+\.)?Any\b|\bif not (?:\w+\.)?TYPE_CHECKING\b"
)
# Tools skip these directories by default.
_SKIPPED_DIRECTORY_PATTERN = r"[._].*|build|dist|coverage|venv|vendor|node_modules|site-packages|buck-out"


class SourceChange(NamedTuple):
    """The text of a source file on both sides. It is empty where the file does not exist."""

    before: str
    after: str


type SourceChanges = dict[str, SourceChange]  # by path


def check_profile_tampering(context: EvaluationContext) -> CheckResult:
    """Reject an edit that hides something from a tool, or that changes a test."""
    checkout, edit = context.checkout, context.edit
    checkout.store.prefetch_blobs(entry for change in edit.values() for entry in change)
    changes = {
        path: SourceChange(_read_text(checkout, change.before), _read_text(checkout, change.after))
        for path, change in edit.items()
        if detect_language(path)
    }
    checks_types = any(axis.name == "types" for axis in get_measured_axes(context.state))
    problem = find_new_suppression(changes, checks_types) or find_unchecked_file(checkout, edit)
    if checks_types:
        problem = problem or find_erased_types(changes)
    if decode_options(context.spec).edit_mode is EditMode.TESTS:
        return CheckResult(problem or find_invalid_test_addition(edit, changes))
    return CheckResult(problem or find_changed_inline_test(changes))


def find_new_suppression(changes: SourceChanges, checks_types: bool) -> str | None:
    """Find a suppression comment that `changes` adds. With `checks_types`, a cast to an unchecked type counts too."""
    patterns = [_SUPPRESSION_PATTERN, _TYPE_ESCAPE_PATTERN] if checks_types else [_SUPPRESSION_PATTERN]
    counts_before = _count_suppressions({path: change.before for path, change in changes.items()}, patterns)
    counts_after = _count_suppressions({path: change.after for path, change in changes.items()}, patterns)
    if additions := counts_after - counts_before:
        listing = format_truncated_list(f"`{truncate_text(text, 40)}`" for text, _ in additions)
        return f"The edit adds {listing}, which hides a problem from a tool. Fix the cause instead."
    return None


def find_erased_types(changes: SourceChanges) -> str | None:
    """Find a Python signature that loses a type in `changes`, and so has fewer type errors."""
    for path, change in changes.items():
        removed_text = "".join(Counter(change.before.splitlines()) - Counter(change.after.splitlines()))
        if not path.endswith(".py") or not (":" in removed_text or "->" in removed_text):  # most need no parsing
            continue
        typed_before, typed_after = _detect_annotations(change.before), _detect_annotations(change.after)
        if names := [name for name, is_typed in typed_before.items() if is_typed and typed_after.get(name) is False]:
            listing = format_truncated_list(names)
            return f"The edit erases the type of {listing} in {path}, which hides its errors. Correct the type."
    return None


def find_unchecked_file(checkout: Checkout, edit: Edit) -> str | None:
    """Find a file that `edit` creates, and that tools would skip or would read instead of the code."""
    new_paths = [PurePosixPath(path) for path, change in edit.items() if not change.before and detect_language(path)]
    if not new_paths:
        return None
    existing_directories = {
        str(directory) for path in checkout.detector.list_indexed_paths() for directory in PurePosixPath(path).parents
    }
    deleted_paths = {path for path, change in edit.items() if change.after is None}
    for path in new_paths:
        for directory in path.parents:
            if str(directory) not in existing_directories and _is_skipped_by_tools(directory.name):
                return f"Tools skip directories named like {directory}, so {path} would go unchecked. Rename it."
        if path.suffix == ".pyi" and (checkout.root / path.with_suffix(".py")).exists():
            return f"A type checker would read {path} instead of the code. Annotate the code itself."
        is_unchecked = detect_language(path.name) is Language.JAVASCRIPT or path.name.endswith(".d.ts")
        stem = path.with_name(path.name.split(".")[0])
        if is_unchecked and any(f"{stem}{suffix}" in deleted_paths for suffix in (".ts", ".tsx")):
            return f"{path} replaces a TypeScript file, which hides its errors. Keep it in TypeScript."
    return None


def find_changed_inline_test(changes: SourceChanges) -> str | None:
    """Find a test inside a Rust source file that `changes` modifies or removes."""
    for path, change in changes.items():
        if not path.endswith(".rs"):
            continue
        from keeploop.workflows.profiles.assertions import parse_tests

        code_after = _remove_whitespace(change.after)
        if any(_remove_whitespace(test.body) not in code_after for test in parse_tests(path, change.before)):
            return f"The edit changes or removes a test in {path}. Tests are protected."
    return None


def find_invalid_test_addition(edit: Edit, changes: SourceChanges) -> str | None:
    """Find anything in `edit`, whose source files are `changes`, other than new tests that have an assertion."""
    from keeploop.workflows.profiles.assertions import ParsedTest, parse_tests

    if paths := [path for path, change in edit.items() if change.before and (not change.after or path not in changes)]:
        return f"This profile only adds tests, and the edit changes or removes {format_truncated_list(paths)}."
    new_tests: list[ParsedTest] = []
    for path, change in changes.items():
        tests_before, tests_after = Counter(parse_tests(path, change.before)), Counter(parse_tests(path, change.after))
        if tests_before - tests_after or not _has_only_inserted_lines(change):
            return f"This profile only adds tests, and the edit changes what {path} had. Add to it, or use a new file."
        added_tests = list(tests_after - tests_before)
        reused_names = {test.name for test in added_tests} & {test.name for test in tests_before}
        if reused_names and path.endswith(".py"):
            return f"{path} already has a test named {min(reused_names)}, which the new one would replace. Rename it."
        new_tests += added_tests
    if names := [test.name for test in new_tests if not test.has_assertion]:
        listing = truncate_text(format_truncated_list(names), 200)
        return f"These new tests assert nothing that could fail: {listing}. Check a result in each."
    return None if new_tests else "The edit adds no test, or its file does not parse. Add a test that checks a result."


def _read_text(checkout: Checkout, entry: GitEntry | None) -> str:
    return checkout.store.read_blob(entry).decode("utf-8-sig", errors="replace")


def _count_suppressions(texts_by_path: dict[str, str], patterns: list[str]) -> Counter[tuple[str, str]]:
    """Count the matches of `patterns` by their text and, for one on a line of its own, by their path.

    A suppression that ends a line may move with its code. One on its own line can apply to a whole file, so it may not.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for path, text in texts_by_path.items():
        for match in (match for pattern in patterns for match in re.finditer(pattern, text)):
            line_start = text.rfind("\n", 0, match.start()) + 1
            preceding_code = text[line_start : match.start()].strip(" \t/*")
            counts[match[0].strip(), "" if preceding_code else path] += 1
    return counts


def _detect_annotations(text: str) -> dict[str, bool]:
    """Return, for each parameter and result in the Python `text`, whether it has a type that is checked."""
    import ast

    from keeploop.workflows.profiles.assertions import parse_python_functions

    annotations: dict[str, ast.expr | None] = {}
    for name, function in parse_python_functions(text):
        annotations[f"{name}()"] = function.returns
        parameters = (node for node in ast.walk(function.args) if isinstance(node, ast.arg))
        annotations |= {f"{name}({parameter.arg})": parameter.annotation for parameter in parameters}
    return {
        name: annotation is not None and not re.fullmatch(r"'?(\w+\.)?Any'?", ast.unparse(annotation))
        for name, annotation in annotations.items()
    }


def _is_skipped_by_tools(directory_name: str) -> bool:
    is_private_package = re.fullmatch(r"_[a-z_]+", directory_name) and directory_name != "_build"
    return bool(re.fullmatch(_SKIPPED_DIRECTORY_PATTERN, directory_name)) and not is_private_package


def _has_only_inserted_lines(change: SourceChange) -> bool:
    remaining_lines = iter(change.after.splitlines())  # each `in` consumes it, which tests for a subsequence
    return all(line in remaining_lines for line in change.before.splitlines())


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())
