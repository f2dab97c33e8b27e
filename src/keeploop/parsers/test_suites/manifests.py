"""Detects the suites whose manifest and directory layout determine the command."""

from pathlib import Path

from keeploop.parsers.test_suites.suite import (
    Suite,
    has_any_file,
    iter_project_files,
    list_ancestors,
    read_optional_text,
    require_program,
)

JVM_SUFFIXES = frozenset({".java", ".kt", ".scala", ".groovy"})

_GRADLE_SETTINGS_NAMES = ("settings.gradle", "settings.gradle.kts")
_GRADLE_BUILD_NAMES = ("build.gradle", "build.gradle.kts")


def detect_cargo_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite of the package or workspace in `directory`."""
    if not has_any_file(directory, "Cargo.toml"):
        return None
    workspace_option = " --workspace" if "[workspace]" in read_optional_text(directory / "Cargo.toml") else ""
    return require_program("cargo", f"cargo test --no-fail-fast{workspace_option}")


def detect_go_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite of the module in `directory`, if it has a test file."""
    paths = iter_project_files(directory) if has_any_file(directory, "go.mod") else ()
    return require_program("go", "go test -v ./...") if any(path.name.endswith("_test.go") for path in paths) else None


def detect_maven_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite of the top-level project in `directory`. A module cannot resolve its siblings by itself."""
    parents = list_ancestors(directory, repository_root)[1:]
    is_module = any("<module>" in read_optional_text(parent / "pom.xml") for parent in parents)
    if not has_any_file(directory, "pom.xml") or is_module or not _has_jvm_tests(directory):
        return None
    return _select_wrapper(directory, "mvn", "--batch-mode --fail-at-end test")


def detect_gradle_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite of the root project in `directory`."""
    parents = list_ancestors(directory, repository_root)[1:]
    is_subproject = any(has_any_file(parent, *_GRADLE_SETTINGS_NAMES) for parent in parents)
    is_root_project = has_any_file(directory, *_GRADLE_SETTINGS_NAMES) or (
        has_any_file(directory, *_GRADLE_BUILD_NAMES) and not is_subproject
    )
    if not is_root_project or not _has_jvm_tests(directory):
        return None
    return _select_wrapper(directory, "gradle", "--no-daemon --console=plain --continue test")


def detect_rspec_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite in `directory`, under Bundler if it has a Gemfile."""
    search_directory = directory if has_any_file(directory, ".rspec") else directory / "spec"
    if not any(path.name.endswith("_spec.rb") for path in iter_project_files(search_directory)):
        return None
    command = "rspec --no-fail-fast --format json"
    if has_any_file(directory, "Gemfile", "gems.rb"):
        return require_program("bundle", f"bundle exec {command}")
    return require_program("rspec", command)


def _has_jvm_tests(directory: Path) -> bool:
    sources = (path for path in iter_project_files(directory) if path.suffix in JVM_SUFFIXES)
    return any("test" in path.relative_to(directory).as_posix().lower() for path in sources)


def _select_wrapper(directory: Path, program: str, arguments: str) -> Suite:
    """Prefer the project's wrapper script, which pins the version of `program`."""
    if has_any_file(directory, f"{program}w"):
        return Suite(f"bash ./{program}w {arguments}")  # a checkout can lose its executable bit
    return require_program(program, f"{program} {arguments}")
