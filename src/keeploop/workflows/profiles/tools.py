"""Discovers the command of each standard axis among the project's tools. Nothing is installed or downloaded."""

import os
import re
import shlex
import shutil
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from keeploop.measurement.command_analysis import read_package_scripts
from keeploop.parsers.python_environment import has_module, select_python_command
from keeploop.parsers.test_discovery import discover_test_command
from keeploop.parsers.test_suites.python import PYTEST_ARGUMENTS
from keeploop.workflows.profiles.project import Language, Project

_REPORT_ARGUMENT = '"$KEEPLOOP_REPORT"'
_MISSING_SUITE_ADVICE = (
    'Nothing was started. Name a test command with --command tests="CMD", or go without one with --drop tests.'
)
_CARGO_FAILURE_EXIT_CODE = 101
LINTER_EXIT_CODES = (*range(32), _CARGO_FAILURE_EXIT_CODE)  # pylint's are bit flags


class StandardAxis(StrEnum):
    """The names of the axes that need no command in a profile."""

    LINT = "lint"
    TYPES = "types"
    TESTS = "tests"
    COVERAGE = "coverage"
    BENCHMARK = "benchmark"
    JUDGE = "judge"


SUPPORTED_TOOLS: dict[str, str] = {
    StandardAxis.LINT: "ruff, flake8, eslint, biome, clippy or go vet",
    StandardAxis.TYPES: "mypy, pyright, tsc, cargo check or go build",
    StandardAxis.TESTS: "test suite",
    StandardAxis.COVERAGE: "pytest-cov, coverage, jest, vitest with a coverage provider, cargo-llvm-cov or go test",
    StandardAxis.BENCHMARK: "bench.py, bench.js or `bench` script",
}


class Tool(NamedTuple):
    """A command, and the exit codes with which it gives a reading."""

    command: str
    ok_exit_codes: tuple[int, ...] = (0, 1)  # 1 usually means that it reported findings


def find_tool(project: Project, axis: StandardAxis, targets: list[str]) -> Tool | None:
    """Return the tool for `axis` of the scope's most common language that has one. It checks `targets`."""
    if axis is StandardAxis.TESTS:
        command = discover_test_command(project.directory, project.root, project.scope, _MISSING_SUITE_ADVICE)
        return Tool(command) if command else None
    if axis is StandardAxis.BENCHMARK:
        return _find_benchmark(project)
    for language in project.file_counts_by_language:
        match language:
            case Language.PYTHON:
                tool = _find_python_tool(project, axis, targets)
            case Language.JAVASCRIPT | Language.TYPESCRIPT:
                tool = _find_node_tool(project, axis, targets)
            case Language.RUST:
                tool = _find_rust_tool(axis)
            case Language.GO:
                tool = _find_go_tool(project, axis)
        if tool:
            return tool
    return None


def _find_python_tool(project: Project, axis: StandardAxis, targets: list[str]) -> Tool | None:
    python_targets = [path for path in targets if path.endswith(".py") or (project.root / path).is_dir()]
    paths = _format_path_arguments(project, python_targets)
    if axis is StandardAxis.LINT:
        ruff = ("ruff", f"check --ignore-noqa --no-fix --no-fix-only --no-cache --output-format json {paths}")
        flake8 = ("flake8", f"--disable-noqa --format default {paths}")
        prefers_flake8 = _is_tool_configured(project, "flake8") and not _is_tool_configured(project, "ruff")
        return _select_installed_python_tool(project, [flake8, ruff] if prefers_flake8 else [ruff, flake8])
    if axis is StandardAxis.TYPES:
        is_mypy_configured = _is_tool_configured(project, "mypy")
        # By default mypy skips untyped code, so removing annotations would raise the score.
        strictness = "--check-untyped-defs" if is_mypy_configured else "--strict --ignore-missing-imports"
        mypy, pyright = ("mypy", f"{strictness} --no-pretty {paths}"), ("pyright", f"--outputjson {paths}")
        prefers_pyright = _is_tool_configured(project, "pyright") and not is_mypy_configured
        return _select_installed_python_tool(project, [pyright, mypy] if prefers_pyright else [mypy, pyright])
    return _find_python_coverage_tool(project) if axis is StandardAxis.COVERAGE else None


def _find_python_coverage_tool(project: Project) -> Tool | None:
    directories = _list_source_directories(project)
    if python := _find_python_with_module(project, "pytest_cov"):
        source_options = shlex.join(f"--cov={directory}" for directory in directories)
        return Tool(f"{python} {PYTEST_ARGUMENTS} {source_options} --cov-branch --cov-report=xml:{_REPORT_ARGUMENT}")
    if python := _find_python_with_module(project, "coverage"):
        has_pytest = _find_python_with_module(project, "pytest") == python
        test_arguments = PYTEST_ARGUMENTS if has_pytest else "-m unittest discover"
        source_option = shlex.quote("--source=" + ",".join(directories))
        run_command = f"{python} -m coverage run --branch {source_option} {test_arguments}"
        return Tool(f"{run_command}; {python} -m coverage xml --fail-under=0 -o {_REPORT_ARGUMENT}")
    return None


def _select_installed_python_tool(project: Project, choices: list[tuple[str, str]]) -> Tool | None:
    """Return the first of `choices`, each a program name and its arguments, that is a module or is on PATH."""
    for name, arguments in choices:
        if python := _find_python_with_module(project, name):
            return Tool(f"{python} -m {name} {arguments}")
        if shutil.which(name):
            return Tool(f"{name} {arguments}")
    return None


def _find_python_with_module(project: Project, module_name: str) -> str | None:
    python = select_python_command(project.directory, project.root, module_name)
    return python if has_module(python, module_name, project.directory) else None


def _is_tool_configured(project: Project, tool: str) -> bool:
    dedicated_names = (f"{tool}.toml", f".{tool}.toml", f"{tool}.ini", f".{tool}.ini", f".{tool}", f"{tool}config.json")
    if any((project.directory / name).is_file() for name in dedicated_names):
        return True
    shared_paths = (project.directory / name for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    content = b"".join(path.read_bytes() for path in shared_paths if path.is_file())
    return any(f"[{prefix}{tool}".encode() in content for prefix in ("", "tool."))


def _find_node_tool(project: Project, axis: StandardAxis, targets: list[str]) -> Tool | None:
    if axis is StandardAxis.LINT:
        paths = _format_path_arguments(project, targets)
        if eslint := _find_node_program(project, "eslint", "eslint.config.*", ".eslintrc*"):
            return Tool(f"{eslint} --no-inline-config --no-error-on-unmatched-pattern --format json {paths}")
        if biome := _find_node_program(project, "biome"):
            return Tool(f"{biome} lint --reporter=json --max-diagnostics=none {paths}")
    if axis is StandardAxis.TYPES and (tsc := _find_node_program(project, "tsc", "tsconfig.json")):
        invocations = [f"{tsc} -p {shlex.quote(path)}" for path in _list_referenced_ts_projects(project)] or [tsc]
        return Tool("; ".join(f"{invocation} --noEmit --pretty false" for invocation in invocations), (0, 1, 2))
    return _find_node_coverage_tool(project) if axis is StandardAxis.COVERAGE else None


def _find_node_coverage_tool(project: Project) -> Tool | None:
    scope_paths = [os.path.relpath(project.root / path, project.directory) for path in project.scope]
    patterns = [
        os.path.normpath(f"{path}/**/*.{{js,jsx,mjs,cjs,ts,tsx}}") if (project.directory / path).is_dir() else path
        for path in scope_paths
    ]
    if "jest" not in _read_package_script(project, "test") and (vitest := _find_node_program(project, "vitest")):
        options = ["enabled", "reportOnFailure", "reporter=lcovonly", f"reportsDirectory={_REPORT_ARGUMENT}"]
        options += [f"include={shlex.quote(pattern)}" for pattern in patterns]
        return Tool(f"{vitest} run " + " ".join(f"--coverage.{option}" for option in options))
    if jest := _find_node_program(project, "jest"):
        sources = " ".join(f"--collectCoverageFrom={shlex.quote(pattern)}" for pattern in patterns)
        return Tool(f"{jest} --coverage --coverageReporters=lcovonly --coverageDirectory={_REPORT_ARGUMENT} {sources}")
    return None


def _find_node_program(project: Project, name: str, *config_patterns: str) -> str | None:
    """Return the command that starts `name`, if it is installed and a file matches one of `config_patterns`, if any."""
    directories = [
        path for path in (project.directory, *project.directory.parents) if path.is_relative_to(project.root)
    ]
    has_config = any(any(directory.glob(pattern)) for directory in directories for pattern in config_patterns)
    if config_patterns and not has_config:
        return None
    for directory in directories:
        if (path := directory / "node_modules" / ".bin" / name).exists():
            return shlex.quote(os.path.relpath(path, project.directory))
    return name if shutil.which(name) else None


def _list_referenced_ts_projects(project: Project) -> list[str]:
    """Return the references of a tsconfig.json that checks no file itself, as Vite's. It may contain comments."""
    path = project.directory / "tsconfig.json"
    text = re.sub(r"(?m)^[ \t]*//.*", "", path.read_text("utf-8", "replace")) if path.is_file() else ""
    has_empty_file_list = re.search(r'"files"\s*:\s*\[\s*]', text)
    return re.findall(r'"path"\s*:\s*"([^"]+)"', text) if has_empty_file_list else []


def _find_rust_tool(axis: StandardAxis) -> Tool | None:
    invocations = {
        StandardAxis.LINT: ("cargo-clippy", "clippy --all-targets --message-format json -- --cap-lints warn"),
        StandardAxis.TYPES: ("cargo", "check --all-targets --message-format json"),
        StandardAxis.COVERAGE: (
            "cargo-llvm-cov",
            f"llvm-cov --ignore-run-fail --lcov --output-path {_REPORT_ARGUMENT}",
        ),
    }
    if axis not in invocations:
        return None
    program, arguments = invocations[axis]
    return Tool(f"cargo {arguments}", (0, _CARGO_FAILURE_EXIT_CODE)) if shutil.which(program) else None


def _find_go_tool(project: Project, axis: StandardAxis) -> Tool | None:
    package_patterns = (f"./{directory}/...".replace("/./", "/") for directory in _list_source_directories(project))
    packages = shlex.quote(",".join(package_patterns))
    command = {
        StandardAxis.LINT: "go vet -json ./... 2>&1",
        StandardAxis.TYPES: f"go build -gcflags=-e -o {os.devnull} ./... 2>&1",
        StandardAxis.COVERAGE: f"go test -coverpkg={packages} -coverprofile={_REPORT_ARGUMENT} ./...",
    }.get(axis)
    return Tool(command) if command and shutil.which("go") else None


def _find_benchmark(project: Project) -> Tool | None:
    """Return a script that does a fixed amount of work. A harness that runs for a fixed time cannot be timed."""
    for pattern in ("bench.*", "benchmark.*", "bench*/*.*"):
        scripts = [
            path
            for path in project.directory.glob(pattern)
            if path.suffix in (".py", ".js", ".mjs", ".cjs") and not path.name.startswith(("_", "test_", "conftest"))
        ]
        if len(scripts) == 1:
            return Tool(_format_benchmark_command(project, scripts[0]), (0,))
    package_script = _read_package_script(project, "bench")
    return Tool("npm run --silent bench", (0,)) if package_script and "vitest" not in package_script else None


def _format_benchmark_command(project: Project, script: Path) -> str:
    argument = shlex.quote(script.relative_to(project.directory).as_posix())
    if script.suffix != ".py":
        return f"node {argument}"
    # The project comes first on the import path, so that an installed copy is not timed instead.
    import_directory = "src" if (project.directory / "src").is_dir() else "."
    python = select_python_command(project.directory, project.root, "sys")
    return f"PYTHONPATH={import_directory}${{PYTHONPATH:+:$PYTHONPATH}} {python} {argument}"


def _list_source_directories(project: Project) -> list[str]:
    paths = [project.root / path for path in project.scope]
    return sorted({os.path.relpath(path if path.is_dir() else path.parent, project.directory) for path in paths})


def _read_package_script(project: Project, name: str) -> str:
    return read_package_scripts(project.directory).get(name, "")


def _format_path_arguments(project: Project, paths: list[str]) -> str:
    return shlex.join(Path(os.path.relpath(project.root / path, project.directory)).as_posix() for path in paths)
