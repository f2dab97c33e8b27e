"""Detects the `test` script of a package.json, and the package manager that runs it."""

import json
import re
import shutil
from pathlib import Path

from keeploop.parsers.test_suites.suite import (
    Suite,
    has_any_file,
    iter_project_files,
    list_ancestors,
    read_optional_text,
    require_program,
)

_LOCK_FILES_BY_MANAGER = {
    "pnpm": ("pnpm-lock.yaml", "pnpm-workspace.yaml"),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb", "bunfig.toml"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_BUN_ENVIRONMENT = "AGENT=0"  # under a coding agent, `bun test` otherwise omits the tests that pass
_BUN_TEST_FILE_NAME = r".+[._](test|spec)\.[cm]?[jt]sx?"


def detect_javascript_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite of the package in `directory`, with the options that make its runner name each test."""
    if not has_any_file(directory, "package.json"):
        return None
    manager = _detect_package_manager(directory, repository_root)
    script = _read_manifest_field(directory, "scripts", "test")
    script_without_strings = re.sub(r"\"[^\"]*\"|'[^']*'", "", script)
    steps = [step.strip() for step in re.split(r"&&|;", script_without_strings)]
    if all(re.fullmatch(r"(echo\b.*|exit( \d+)?|true|:)?", step) for step in steps):  # the placeholder of `npm init`
        paths = iter_project_files(directory) if manager == "bun" else ()
        has_bun_tests = any(re.fullmatch(_BUN_TEST_FILE_NAME, path.name) for path in paths)
        return require_program("bun", f"{_BUN_ENVIRONMENT} bun test") if has_bun_tests else None

    options = _select_reporter_options(steps[-1])  # a package manager passes arguments to the last step
    if manager == "npm" or not shutil.which(manager):
        manager, command = "npm", f"npm test -- {options}" if options else "npm test"
    else:
        command = f"{manager} run test {options}".rstrip()
    return require_program(manager, f"{_BUN_ENVIRONMENT} {command}" if "bun test" in script else command)


def _select_reporter_options(step: str) -> str:
    words = set(re.split(r"[\s/]", step))
    if "react-scripts" in words:
        return "--json --watchAll=false"
    if words & {"jest", "jest.js"}:
        return "--json"
    if "vitest" in words:  # from version 5, its JSON reporter writes to a file in the project
        return "--reporter=tap-flat" if words & {"run", "--run"} else "--reporter=tap-flat --run"
    return ""


def _detect_package_manager(directory: Path, repository_root: Path) -> str:
    """Return the manager that the nearest `packageManager` field or lock file names, or else npm."""
    for ancestor in list_ancestors(directory, repository_root):
        declared_manager = _read_manifest_field(ancestor, "packageManager").partition("@")[0]
        if declared_manager in _LOCK_FILES_BY_MANAGER:
            return declared_manager
        for manager, lock_names in _LOCK_FILES_BY_MANAGER.items():
            if has_any_file(ancestor, *lock_names):
                return manager
    return "npm"


def _read_manifest_field(directory: Path, *keys: str) -> str:
    """Return the value at `keys` in the package.json of `directory`. Empty if it is missing or invalid."""
    try:
        value = json.loads(read_optional_text(directory / "package.json").removeprefix("\ufeff"))
        for key in keys:
            value = value[key]
    except ValueError, LookupError, TypeError:
        return ""
    return str(value)
