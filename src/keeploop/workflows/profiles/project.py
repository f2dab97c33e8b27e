"""Detects a project's languages, and which of its files are source, tests and tool configuration."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from keeploop.errors import InvalidTargetError, PathNotFoundError
from keeploop.formatting import format_truncated_list
from keeploop.git.client import GitClient
from keeploop.git.paths import to_repository_path
from keeploop.model.edit import is_within_directory
from keeploop.model.path_patterns import match_path
from keeploop.model.scope import is_protected_by_default


class Language(StrEnum):
    """The languages whose tools are discovered. The values are journal format 1 and JSON output."""

    PYTHON = "Python"
    JAVASCRIPT = "JavaScript"
    TYPESCRIPT = "TypeScript"
    RUST = "Rust"
    GO = "Go"


LANGUAGES_BY_SUFFIX = {
    **dict.fromkeys((".py", ".pyi"), Language.PYTHON),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), Language.JAVASCRIPT),
    **dict.fromkeys((".ts", ".tsx", ".mts", ".cts"), Language.TYPESCRIPT),
    ".rs": Language.RUST,
    ".go": Language.GO,
}
MANIFEST_NAMES = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", "Cargo.toml", "go.mod")
# The files from which a linter, a type checker or a coverage tool reads its rules and exclusions.
TOOL_CONFIG_PATTERNS = (
    *(name.lower() for name in MANIFEST_NAMES),
    *("ruff.toml", ".ruff.toml", ".flake8", "*pylintrc*", "*mypy.ini", "pyrightconfig.json", ".coveragerc*", ".ignore"),
    *("tsconfig*.json", "jsconfig.json", "eslint.config.*", ".eslint*", "eslint-suppressions.json", "biome.json*"),
    *("vite.config.*", "vitest.*.*", "babel.config.*", ".babelrc*", ".nycrc*", ".c8rc*", ".npmrc", "conftest.py"),
    *("*clippy.toml", "rust-toolchain*", ".golangci.*", "staticcheck.conf", "go.work"),
)
TEST_DIRECTORY_NAMES = ("test", "tests", "__tests__", "__snapshots__", "testdata")
_TEST_FILE_PATTERNS = ("test_*.py", "*_test.py", "tests.py", "*.test.*", "*.spec.*", "*_test.go")
_EXCLUDED_FROM_DEFAULT_SCOPE = (
    *("doc", "docs", "example", "examples", "scripts", "vendor", "node_modules", "noxfile.py", "build.rs"),
    *("coverage", "htmlcov", "dist"),
)


class Project(NamedTuple):
    """The part of a repository that a campaign improves."""

    root: Path  # of the repository
    directory: Path  # holds the manifest; commands run here
    scope: list[str]  # the source to improve
    test_directories: list[str]
    file_counts_by_language: dict[Language, int]  # in the scope, the most common first


def is_tool_config_path(path: str) -> bool:
    """Return whether a linter, a type checker or a coverage tool reads its configuration from `path`."""
    *directories, name = path.lower().split("/")
    return ".cargo" in directories or any(_match_name(name, pattern) for pattern in TOOL_CONFIG_PATTERNS)


def is_test_path(path: str) -> bool:
    """Return whether `path` is in a test directory or is named like a test."""
    *directories, name = path.lower().split("/")
    is_in_test_directory = any(directory in TEST_DIRECTORY_NAMES for directory in directories)
    return is_in_test_directory or any(_match_name(name, pattern) for pattern in _TEST_FILE_PATTERNS)


def detect_language(path: str) -> Language | None:
    """Return the language that the suffix of `path` indicates, if it is a supported one."""
    return LANGUAGES_BY_SUFFIX.get(PurePosixPath(path).suffix)


def inspect_project(root: Path, scope_arguments: Sequence[str], adds_tests: bool) -> Project:
    """Return the project that contains `scope_arguments`, or else the working directory.

    With `adds_tests`, a test path among `scope_arguments` says where new tests go.
    """
    paths = [to_repository_path(root, Path(argument)) for argument in scope_arguments]
    if missing_paths := [path for path in paths if not (root / path).exists()]:
        raise PathNotFoundError(
            f"The scope {missing_paths[0]} does not exist in {root}. Name a file or directory to improve, "
            "or add --rubric FILE if it is a tag."
        )
    directory = _find_project_directory(root, root / paths[0] if paths else Path.cwd().resolve())
    relative_directory = to_repository_path(root, directory)
    git = GitClient(root)
    code_paths = [
        path
        for path in git.list_unignored_files()
        if detect_language(path) and not is_tool_config_path(path) and (root / path).is_file()
    ]
    source_paths = [path for path in code_paths if not is_protected_by_default(path)]

    test_paths = []
    if adds_tests:
        test_paths = [path for path in paths if is_test_path(f"{path}/x" if (root / path).is_dir() else path)]
    scope = [path for path in paths if path not in test_paths]
    if not scope:  # an untracked file may be a tool's output
        tracked_source_paths = set(git.read_fields("ls-files", "-z")).intersection(source_paths)
        scope = _select_default_scope(tracked_source_paths, relative_directory)
    if not scope:
        languages = format_truncated_list(sorted(Language), len(Language))
        raise InvalidTargetError(f"{directory} has no tracked source in {languages}. Name the scope.")

    scope_languages = (detect_language(path) for path in source_paths if match_path(path, scope))
    file_counts = dict(Counter(filter(None, scope_languages)).most_common())
    test_directories = test_paths or _find_test_directories(code_paths, relative_directory)
    return Project(root, directory, scope, test_directories, file_counts)


def _match_name(name: str, pattern: str) -> bool:
    """The substring test comes first so that a trial does not compile forty patterns."""
    return all(part in name for part in pattern.split("*")) and fnmatchcase(name, pattern)


def _find_project_directory(root: Path, start: Path) -> Path:
    for directory in (start, *start.parents):
        if directory.is_relative_to(root) and any((directory / name).is_file() for name in MANIFEST_NAMES):
            return directory
    return root


def _select_default_scope(source_paths: set[str], project_directory: str) -> list[str]:
    top_level_names = {
        PurePosixPath(path).relative_to(project_directory).parts[0]
        for path in source_paths
        if is_within_directory(path, project_directory)
    }
    names = sorted(
        name
        for name in top_level_names
        if name not in _EXCLUDED_FROM_DEFAULT_SCOPE and not name.startswith(".") and ".config." not in name
    )
    return [str(PurePosixPath(project_directory, name)) for name in (["src"] if "src" in names else names)]


def _find_test_directories(code_paths: list[str], project_directory: str) -> list[str]:
    """Return the outermost directories under `project_directory` that hold tests."""
    directories = {
        _get_test_directory(path)
        for path in code_paths
        if is_within_directory(path, project_directory) and is_test_path(path)
    }
    return sorted(
        directory
        for directory in directories
        if not any(is_within_directory(directory, other) for other in directories - {directory})
    )


def _get_test_directory(path: str) -> str:
    """Return the outermost ancestor of `path` that is named like a test directory, or else its parent."""
    names = PurePosixPath(path).parent.parts
    depth = next((index + 1 for index, name in enumerate(names) if name.lower() in TEST_DIRECTORY_NAMES), len(names))
    return str(PurePosixPath(*names[:depth]))
