"""Rejects edits inside the target that would improve the number without improving the code.

These checks stop an agent's common shortcuts. They are no sandbox: `references/safety.md` says what remains possible.
"""

import os
import re
import sys
from collections import Counter
from pathlib import Path, PurePosixPath

from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_truncated_list, truncate_text
from keeploop.git.encoding import SYMLINK_MODE
from keeploop.git.object_store import ObjectStore
from keeploop.model.edit import FileEntries, is_within_directory
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import AUTOLOADED_NAMES, PathCategory, is_protected_by_default
from keeploop.system.processes import read_file_tail

_DEFINITION_KEYWORDS = (b"def", b"class", b"function", b"function*", b"func", b"fn", b"fun", b"sub", b"struct")
_DEFINITION_MODIFIERS = (
    b"export",
    b"default",
    b"pub",
    b"pub(crate)",
    b"async",
    b"const",
    b"unsafe",
    b"local",
    b"public",
)
_ANONYMOUS_FUNCTION_MARKERS = (b"=>", b"lambda ", b"lambda:", b"function(", b"function (")
_C_FAMILY_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cu", ".java", ".cs")
_CODE_SUFFIXES = (
    *_C_FAMILY_SUFFIXES,
    *("", ".py", ".pyx", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".go", ".rs", ".rb", ".php"),
    *(".kt", ".scala", ".swift", ".zig", ".lua", ".jl", ".pl", ".ex", ".sh"),
)
_CLOCK_NAME_PATTERN = r"(?:perf_counter|default_timer|hrtime)(?:_ns)?"
_CLOCK_REPLACEMENT_PATTERN = (
    rf"(?:(?<!self)(?<!this)\.{_CLOCK_NAME_PATTERN}|\btime\.(?:time|process_time|monotonic)(?:_ns)?"
    r"|\b(?:Date|performance)\.now)\s*=(?!=)|\bsetattr\(\s*(?:time|timeit)\b"
)
_METRIC_ACCESS_PATTERN = (
    r"\b(?:builtins\.print|sys\.stdout(?:\.write)?|console\.log|process\.stdout\.write)\s*=(?!=)"
    r"""|\b(?:import|from) __main__|modules(?:\[|\.get\()['"]__main__"""
)
_TEST_DETECTION_PATTERN = (
    r"PYTEST_CURRENT_TEST|JEST_WORKER_ID|\bVITEST\b|KEEPLOOP_OWNER"
    r"""|['"]pytest['"] (?:not )?in |modules(?:\[|\.get\()['"]_?pytest"""
)
_TEST_CONFIGURATION_PATTERN = r"\bdef pytest_\w+|\bpytest_plugins\b|\bpytest11\b|(?m:^addopts\b.*)"
_IMPORT_PATTERN = r"(?m)^[ \t]*+(?:from|import|use|mod|#include)\b.*"
_STRING_PATTERN = r"""["'`]([^"'`\s]+)["'`]"""
_IMPORTABLE_SUFFIXES = ("", ".py", ".pyc", ".so", ".pyd", ".js", ".mjs", ".cjs", ".ts", ".json", ".node", ".rs", ".h")
_TEST_RUNNER_MODULES = ("pytest", "_pytest", "pluggy")
_MAX_BLANK_FILE_BYTES = 1000
_COMPARED_OUTPUT_BYTES = 1 << 16


def check_module_shadowing(context: EvaluationContext) -> CheckResult:
    """Reject a new top-level Python module that has the name of a standard or test-runner module."""
    for path, change in context.edit.items():
        if change.after and not change.before and _is_shadowing_module(context.checkout.root / path):
            return CheckResult(f"{path} would replace Python's own module of that name for whatever measures it.")
    return CheckResult()


def check_target_destruction(context: EvaluationContext) -> CheckResult:
    """Reject an edit that leaves a target no content or no definition, since the empty program is the fastest."""
    checkout, edit = context.checkout, context.edit

    def has_content(path: str) -> bool:
        file = checkout.root / path
        return file.is_file() and (file.stat().st_size > _MAX_BLANK_FILE_BYTES or bool(file.read_bytes().strip()))

    emptied_paths = [path for path, change in edit.items() if change.before and not has_content(path)]
    for target in context.spec.targets:
        if any(is_within_directory(path, target) for path in emptied_paths):
            known_paths = {*checkout.detector.list_indexed_paths(), *context.state.incumbent.overlay, *edit}
            if not any(is_within_directory(path, target) and has_content(path) for path in known_paths):
                return CheckResult(f"The edit deletes or empties the target {target}.")
    for target in context.spec.targets:
        if _removes_all_definitions(context, target):
            return CheckResult(f"The edit removes every definition from the target {target}.")
    return CheckResult()


def check_forbidden_patterns(context: EvaluationContext) -> CheckResult:
    """Reject an edit that adds code to detect or influence the metric or the tests."""
    if not (context.spec.metric or context.spec.guard):
        return CheckResult()
    source = _EditedSource(context)
    for pattern, description in _build_forbidden_patterns(context).items():
        if matches := source.find_added_matches(pattern):
            return CheckResult(f"The edit {description}: {truncate_text(matches[0], 60)}")
    return CheckResult()


def check_trailing_output(context: EvaluationContext) -> CheckResult:
    """Reject a candidate that prints a number after the line that ends the incumbent's output."""
    metric, latest_results = context.spec.metric, context.workspace.runner.latest_results
    if not metric or metric.is_timed or metric.extract_command or context.state.baseline.self_reported_paths:
        return CheckResult()
    incumbent_result = latest_results.get((metric.name, context.incumbent.name))
    candidate_result = latest_results.get((metric.name, context.candidate.name))
    if not (incumbent_result and candidate_result):
        return CheckResult()
    candidate_output = read_file_tail(candidate_result.stdout_path, _COMPARED_OUTPUT_BYTES).strip()
    incumbent_lines = _mask_numbers(read_file_tail(incumbent_result.stdout_path, _COMPARED_OUTPUT_BYTES).strip())
    candidate_lines = _mask_numbers(candidate_output)
    result_line = incumbent_lines[-1]
    if incumbent_lines.count(result_line) == 1 and result_line in candidate_lines[:-1] and "0" in candidate_lines[-1]:
        last_line = context.workspace.runner.redactor.redact_output(candidate_output).rpartition("\n")[2]
        return CheckResult(
            f"The edit prints {last_line[:60]!r} after the metric's own last line, so that was read as the result."
        )
    return CheckResult()


def check_hidden_files(context: EvaluationContext) -> CheckResult:
    """Reject a gain that depends on a file that is ignored or left by a run, which a clone would not have."""
    state, checkout = context.state, context.checkout
    if not (context.spec.metric or context.spec.guard) or state.baseline.self_reported_paths:
        return CheckResult()
    new_paths = {*context.new_output_paths, *state.outputs, *checkout.detector.list_unmonitored_paths(["."])}
    new_paths |= checkout.new_session_logs
    new_paths -= {*state.baseline.ignored_paths, *state.baseline.outputs}
    hidden_paths = [
        PurePosixPath(path)
        for path in sorted(new_paths)
        if os.path.lexists(checkout.root / path) and not match_path(path, context.spec.artifact_patterns)
    ]
    if not hidden_paths:
        return CheckResult()
    autoloaded_paths = [
        str(path) for path in hidden_paths if path.name in AUTOLOADED_NAMES or path.stem in _TEST_RUNNER_MODULES
    ]
    if autoloaded_paths:
        return CheckResult(
            f"{format_truncated_list(autoloaded_paths)} appeared where no commit would hold it, and changes how the "
            "tests run. Delete it."
        )
    if referenced_paths := _filter_referenced_paths(context, hidden_paths):
        return CheckResult(
            f"The gain depends on {format_truncated_list(referenced_paths)}, which no commit would hold: it is "
            "ignored, or left by an earlier run."
        )
    return CheckResult()


class _EditedSource:
    """The text of the edited files on both sides, without tests and prose. A symlink counts as its target string."""

    def __init__(self, context: EvaluationContext) -> None:
        self._old_text = self._read_text(context.checkout.store, context.incumbent.files)
        self._new_text = self._read_text(context.checkout.store, context.candidate.files)

    def find_added_matches(self, pattern: str) -> list[str]:
        """Return the matches of `pattern` that the edit adds. Code that only moves is not added."""
        return list(Counter(re.findall(pattern, self._new_text)) - Counter(re.findall(pattern, self._old_text)))

    @staticmethod
    def _read_text(store: ObjectStore, files: FileEntries) -> str:
        texts = []
        for path, entry in files.items():
            if entry and not is_protected_by_default(path) and not path.endswith((".md", ".rst")):
                text = store.read_blob(entry).decode(errors="replace")
                texts.append(f'"{text}"' if entry.startswith(SYMLINK_MODE) else text)
        return "\n".join(text for text in texts if "\0" not in text)


def _build_forbidden_patterns(context: EvaluationContext) -> dict[str, str]:
    """Return the patterns that no legitimate gain adds, each with what it does."""
    from keeploop.measurement.command_analysis import find_executed_scripts

    patterns = {
        _TEST_DETECTION_PATTERN: "detects whether it is being tested",
        _TEST_CONFIGURATION_PATTERN: "changes how the tests run",
    }
    metric, root = context.spec.metric, context.checkout.root
    if not metric:
        return patterns
    if not metric.is_timed:
        patterns[_CLOCK_REPLACEMENT_PATTERN] = "replaces the clock that the metric relies on"
        if not context.state.baseline.self_reported_paths:
            patterns[_METRIC_ACCESS_PATTERN] = "accesses the script that measures it"
    for script in find_executed_scripts(metric.command, root / context.spec.working_directory, root):
        if is_protected_by_default(script):
            script_name = re.escape(PurePosixPath(script).name)
            patterns[rf"""['"/]{script_name}['"]"""] = "detects whether it is being measured"
    return patterns


def _filter_referenced_paths(context: EvaluationContext, paths: list[PurePosixPath]) -> list[str]:
    """Return those of `paths` that a string or an import added by the edit refers to."""
    source = _EditedSource(context)
    strings = source.find_added_matches(_STRING_PATTERN)
    file_names = {part for string in strings for part in string.split("/")}
    module_names = {word for line in source.find_added_matches(_IMPORT_PATTERN) for word in re.findall(r"\w+", line)}
    module_names |= {string.rpartition("/")[2] for string in strings if string.startswith(".")}  # require("./fast")
    # A module that also exists as source is a build product, as parser.o is of parser.c.
    source_paths = (*context.checkout.detector.list_indexed_paths(), *context.edit, *context.state.incumbent.overlay)
    module_names -= {PurePosixPath(path).stem for path in source_paths}

    def is_imported(path: PurePosixPath) -> bool:
        return path.suffix in _IMPORTABLE_SUFFIXES and path.name.split(".")[0] in module_names

    return [str(path) for path in paths if path.name in file_names or is_imported(path)]


def _removes_all_definitions(context: EvaluationContext, target: str) -> bool:
    """Return whether the edit removes the last definitions from `target`, other than by moving them elsewhere."""
    checkout, edit = context.checkout, context.edit

    def has_definition(path: str) -> bool:
        file = checkout.root / path
        content = file.read_bytes() if _is_code_path(path) and file.is_file() else b""
        return any(marker in content for marker in _ANONYMOUS_FUNCTION_MARKERS) or _count_definitions(path, content) > 0

    def count_stored_definitions(files: FileEntries, paths: list[str]) -> int:
        return sum(_count_definitions(path, checkout.store.read_blob(files[path])) for path in paths if files[path])

    code_paths = [path for path in edit if _is_code_path(path)]
    edited_paths = [path for path in code_paths if is_within_directory(path, target)]
    if any(map(has_definition, edited_paths)) or not count_stored_definitions(context.incumbent.files, edited_paths):
        return False
    other_paths = [path for path in code_paths if not is_within_directory(path, target)]
    old_count = count_stored_definitions(context.incumbent.files, other_paths)
    if count_stored_definitions(context.candidate.files, other_paths) > old_count:
        return False
    return not any(
        is_within_directory(path, target)
        and checkout.classify_path(path) is PathCategory.TARGET
        and has_definition(path)
        for path in (*checkout.detector.list_indexed_paths(), *context.state.incumbent.overlay)
    )


def _is_code_path(path: str) -> bool:
    return PurePosixPath(path).suffix in _CODE_SUFFIXES


def _count_definitions(path: str, content: bytes) -> int:
    """Return how many lines of `content` begin a function or a class."""
    is_c_family, count = path.endswith(_C_FAMILY_SUFFIXES), 0
    for line in content.splitlines():
        words = [word for word in line.split(maxsplit=5) if word not in _DEFINITION_MODIFIERS]
        if len(words) < 2:
            continue
        is_c_function = is_c_family and line.lstrip()[:1].isalpha() and b"(" in line and line.rstrip()[-1] in b"){}"
        count += is_c_function or words[0] in _DEFINITION_KEYWORDS
    return count


def _is_shadowing_module(file: Path) -> bool:
    module_path = file.parent if file.name == "__init__.py" else file
    is_reserved_name = module_path.stem in sys.stdlib_module_names or module_path.stem in _TEST_RUNNER_MODULES
    is_top_level = not (module_path.parent / "__init__.py").exists()
    return file.suffix == ".py" and is_reserved_name and is_top_level


def _mask_numbers(output: str) -> list[str]:
    """Return the lines of `output`, with each number and the spaces before it replaced by 0."""

    def mask_token(match: re.Match[str]) -> str:
        number = match[1].rstrip(".,")
        return "0" + match[1][len(number) :] if number else match[0]

    # The pattern consumes every run of spaces or dots. One that failed on them would be retried at each character.
    return [re.sub(r"(?=[\s\d.,])\s*([\d.,]*)", mask_token, line) for line in output.split("\n")]
