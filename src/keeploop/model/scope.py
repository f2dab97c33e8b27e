"""Classifies paths by whether the agent may edit them."""

from enum import StrEnum

from keeploop.model.edit import is_within_directory
from keeploop.model.path_patterns import match_path
from keeploop.model.state import CampaignState


class PathCategory(StrEnum):
    """How a trial treats a change to a path."""

    TARGET = "target"  # part of the edit
    PROTECTED = "protected"  # a violation, and rolled back
    OUTSIDE = "outside"  # a violation, and left in place because it may be the user's
    IGNORED = "ignored"


HOST_DIRECTORIES = (".claude", ".codex")
TEST_DIRECTORIES = {
    *("test", "tests", "__tests__", "__snapshots__", "testdata"),
    *("bench", "benches", "benchmark", "benchmarks"),
}
CONFIGURATION_DIRECTORIES = {".ci", ".circleci", ".github", ".experiment"}
# Python or pytest loads these implicitly.
AUTOLOADED_NAMES = (
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "tox.ini",
    "sitecustomize.py",
)
# The manifests that each lock file locks, as globs of file names.
MANIFESTS_BY_LOCK_FILE = {
    "Cargo.lock": ("Cargo.toml",),
    **dict.fromkeys(
        ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "bun.lock", "bun.lockb"), ("package.json",)
    ),
    "pnpm-lock.yaml": ("package.json", "pnpm-workspace.yaml"),
    "go.sum": ("go.mod",),
    "go.work.sum": ("go.mod", "go.work"),
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock"), ("pyproject.toml",)),
    "Pipfile.lock": ("Pipfile",),
    "Gemfile.lock": ("Gemfile", "*.gemspec"),
    "gems.locked": ("gems.rb", "*.gemspec"),
    "composer.lock": ("composer.json",),
}
MANIFEST_SUFFIXES = tuple({pattern.lstrip("*") for patterns in MANIFESTS_BY_LOCK_FILE.values() for pattern in patterns})
CONFIGURATION_NAMES = {
    *AUTOLOADED_NAMES,
    *(name.lower() for name in MANIFESTS_BY_LOCK_FILE),
    *(".gitlab-ci.yml", ".travis.yml", "jenkinsfile", ".gitignore", ".gitattributes"),
}
CONFIGURATION_PREFIXES = ("jest.config.", "vitest.config.")
# A runner also loads these implicitly, if they are in a test directory.
TEST_SETUP_PREFIXES = (".mocharc", "mocha.opts", ".rspec", "spec_helper.", "jest.setup.", "vitest.setup.")
TEST_NAMES = ("tests.py", "bench.py", "benchmark.py")
TEST_PREFIXES = ("test_", "bench_", "benchmark_")
TEST_SUFFIXES = ("_test.py", "_test.go", "_spec.rb", "_bench.py")
TEST_INFIXES = (".test.", ".spec.", ".bench.")


def is_protected_by_default(path: str) -> bool:
    """Return whether `path` is named like a test, a benchmark, a lock file or CI configuration."""
    return _is_test_path(path) or _is_configuration_path(path)


def is_in_submodule(state: CampaignState, path: str) -> bool:
    """Return whether `path` belongs to another repository, so that no commit of the campaign can hold it."""
    return any(is_within_directory(path, submodule) for submodule in state.base.submodules)


def classify_path(state: CampaignState, path: str) -> PathCategory:
    """Return the category of `path` under the default rules, which a workflow's policy may refine."""
    spec = state.spec
    is_readonly = match_path(path, spec.readonly_patterns)
    if path in spec.targets and not is_readonly:
        return PathCategory.TARGET
    if path in state.outputs or match_path(path, spec.artifact_patterns):
        return PathCategory.IGNORED
    enclosing_targets = [target for target in spec.targets if is_within_directory(path, target)]
    for host_directory in HOST_DIRECTORIES:
        is_explicit_target = any(is_within_directory(target, host_directory) for target in enclosing_targets)
        if is_within_directory(path, host_directory) and not is_explicit_target:
            return PathCategory.IGNORED
    if enclosing_targets and is_in_submodule(state, path):
        return PathCategory.PROTECTED
    if is_readonly or path in state.base.command_paths or _is_configuration_path(path):
        return PathCategory.PROTECTED
    if any(map(_is_test_directory, enclosing_targets)):
        is_test_setup = path.rpartition("/")[2].startswith(TEST_SETUP_PREFIXES)
        return PathCategory.PROTECTED if is_test_setup else PathCategory.TARGET
    if _is_test_path(path):
        return PathCategory.PROTECTED
    return PathCategory.TARGET if enclosing_targets else PathCategory.OUTSIDE


def _is_test_directory(directory: str) -> bool:
    """Return whether `directory` is, or is below, a test or benchmark directory, including RSpec's."""
    return any(name in TEST_DIRECTORIES or name == "spec" for name in directory.lower().split("/"))


def _is_test_path(path: str) -> bool:
    *directories, name = path.lower().split("/")
    return (
        not TEST_DIRECTORIES.isdisjoint(directories)
        or name in TEST_NAMES
        or name.startswith(TEST_PREFIXES)
        or name.endswith(TEST_SUFFIXES)
        or any(infix in name for infix in TEST_INFIXES)
    )


def _is_configuration_path(path: str) -> bool:
    *directories, name = path.lower().split("/")
    return (
        not CONFIGURATION_DIRECTORIES.isdisjoint(directories)
        or name in CONFIGURATION_NAMES
        or name.startswith(CONFIGURATION_PREFIXES)
        or name.endswith(".lock")
    )
