"""Discovering a project's test command and parsing its results, with the real test runners."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from support import Repository

from keeploop import errors
from keeploop.parsers.test_discovery import discover_test_command
from keeploop.parsers.test_results import build_reporting_environment, parse_test_results
from keeploop.parsers.test_suites.python import PYTEST_ARGUMENTS

TOOLS_DIRECTORY = Path(os.environ.get("READER_TOOLS", "/nonexistent"))  # see .ci/setup/readers.sh
PYTHON_TESTS = """\
import unittest, calc
class Calc(unittest.TestCase):
    def test_adds(self):
        "Has a docstring, which unittest prints."
        self.assertEqual(calc.add(1, 2), 3)
    def test_known_failure(self):
        self.fail()
    @unittest.skipIf(calc.SKIP, "not ok")
    def test_skippable(self):
        import sys; print("noise", file=sys.stderr)
"""
JS_TESTS = """\
describe('calc', () => {
  it('adds', () => { if (calc.add(1, 2) !== 3) throw new Error('wrong') });
  it('known failure', () => { throw new Error('always') });
  (calc.SKIP ? it.skip : it)('skippable', () => new Promise(done => setTimeout(done, 80)));
});
"""
RUST_SOURCE = """\
/// ```
/// assert!(true);
/// ```
pub fn add(a: i32, b: i32) -> i32 { a + b }
#[test] fn adds() { assert_eq!(add(1, 2), 3) }
#[test] fn known_failure() { panic!() }
#[cfg_attr(not(all()), ignore)] #[test] fn skippable() {}
"""
GO_TESTS = """\
package calc
import "testing"
func TestAdds(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }
func TestKnownFailure(t *testing.T) { t.Fail() }
func TestSkippable(t *testing.T) { if Skip { t.Skip() }; print("noise") }
"""


def build_npm_project(script, header="const calc = require('../calc.js');\n"):
    return {
        "calc.js": "exports.SKIP = false; exports.add = (a, b) => a + b;\n",
        "package.json": json.dumps({"scripts": {"test": script}}),
        "test/calc.test.js": header + JS_TESTS,
    }


NODE_TEST_IMPORTS = "const calc = require('../calc.js'); const {describe, it} = require('node:test');\n"
PYTHON_PROJECT = {"calc.py": "SKIP = False\ndef add(a, b): return a + b\n", "tests/test_calc.py": PYTHON_TESTS}
PROJECTS = {  # the first file is the source
    "pytest": PYTHON_PROJECT,
    "unittest": PYTHON_PROJECT,
    "node": build_npm_project("node --test", NODE_TEST_IMPORTS),
    "node-spec": build_npm_project("node --test --test-reporter=spec", NODE_TEST_IMPORTS),
    "jest": build_npm_project("jest"),
    "mocha": build_npm_project("mocha"),
    "vitest": build_npm_project("vitest", "import calc from '../calc.js'; import {describe, it} from 'vitest';\n"),
    "cargo": {
        "src/lib.rs": RUST_SOURCE,
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    },
    "go": {
        "calc.go": "package calc\nconst Skip = false\nfunc Add(a, b int) int { return a + b }\n",
        "calc_test.go": GO_TESTS,
        "go.mod": "module example.com/calc\ngo 1.19\n",
    },
}


@pytest.fixture(autouse=True)
def pytest_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def run_suite(project_directory, output_directory):
    """Run the discovered test command in `project_directory` and return its parsed results."""
    report_path, stdout_path, stderr_path = (output_directory / name for name in ("report.xml", "stdout", "stderr"))
    report_path.unlink(missing_ok=True)
    environment = os.environ | build_reporting_environment(report_path) | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = ["bash", "-c", discover_test_command(project_directory, project_directory)]
    with stdout_path.open("wb") as stdout, stderr_path.open("wb") as stderr:
        subprocess.run(
            command, cwd=project_directory, env=environment, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
    return parse_test_results(report_path, stdout_path, stderr_path).test_results


@pytest.mark.parametrize(
    "runner",
    [pytest.param(name, marks=[] if "calc.py" in files else pytest.mark.slow) for name, files in PROJECTS.items()],
)
def test_discovered_command_reports_newly_failed_and_skipped_tests_by_name(empty_repository, tmp_path, runner):
    empty_repository.write_files(PROJECTS[runner])
    if runner == "unittest":
        venv.create(empty_repository.path / ".venv", symlinks=True)
    elif runner in ("jest", "mocha", "vitest"):
        (empty_repository.path / "node_modules").symlink_to(TOOLS_DIRECTORY / "node_modules")
    results_before = run_suite(empty_repository.path, tmp_path)
    assert str(tmp_path) not in str(results_before)
    assert not any(has_passed for name, has_passed in results_before.items() if "known" in name.lower())

    source_path = next(iter(PROJECTS[runner]))
    source = empty_repository.read_file(source_path).replace("a + b", "a - b").replace("not(all())", "all()")
    empty_repository.write_files({source_path: "\n" + source.replace("= False", "= True").replace("= false", "= true")})
    results_after = run_suite(empty_repository.path, tmp_path)

    regressed_tests = sorted(
        name.lower() for name, has_passed in results_before.items() if has_passed and not results_after.get(name)
    )
    assert len(regressed_tests) == 2, (results_before, results_after)
    assert regressed_tests[0].endswith("adds")
    assert regressed_tests[1].endswith("skippable")


def test_default_guard_fails_if_test_is_deleted(tmp_path):
    test_source = "def test_one(): pass\ndef test_two(): pass\n"
    repository = Repository(tmp_path / "repo", {"src/value.txt": "100\n", "tests/test_it.py": test_source})
    repository.start_campaign(targets=("src/value.txt", "tests/test_it.py"))

    trial = repository.run_trial({"src/value.txt": "90\n", "tests/test_it.py": "def test_one(): pass\n"})

    assert trial["reason"] == "guard_failed"
    assert "test_two" in trial["detail"]
    assert "test_one" not in trial["detail"]


def test_reporting_environment_preserves_user_pytest_options(empty_repository, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k 'adds or nothing'")
    empty_repository.write_files(PYTHON_PROJECT)
    assert run_suite(empty_repository.path, tmp_path) == {"tests.test_calc.Calc::test_adds": True}


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1'}})},
        {"package.json": json.dumps({"scripts": {"test": "echo 'none; yet'"}})},
        {"package.json": "[not json"},
        {"test.py": "print(accuracy())\n", "train.py": ""},
        {
            "node_modules/x/test_x.py": "def test_x(): pass",
            "env/pyvenv.cfg": "",
            "env/lib/test_y.py": "def test_y(): pass",
        },
        {"go.mod": "module m\n", "main.go": "package main\n"},
    ],
)
def test_discover_test_command_returns_none_without_real_tests(empty_repository, files):
    empty_repository.write_files(files)
    assert discover_test_command(empty_repository.path, empty_repository.path) is None


def test_discover_test_command_uses_project_of_each_monorepo_target(empty_repository):
    root = empty_repository.path
    empty_repository.write_files({f"web app/{name}": text for name, text in build_npm_project("node --test").items()})
    empty_repository.write_files({f"core/{name}": text for name, text in PROJECTS["cargo"].items()})
    assert discover_test_command(root, root, ["web app/calc.js"]) == "cd 'web app' && npm test"
    assert discover_test_command(root / "core/src", root) == "cd .. && cargo test --no-fail-fast"
    combined_command = discover_test_command(root, root, ["web app/calc.js", "core/src", "core/src/lib.rs"])
    assert combined_command.count("npm test") == combined_command.count("cargo test") == 1


def test_discover_test_command_selects_language_of_target(empty_repository):
    empty_repository.write_files(PYTHON_PROJECT | build_npm_project("node --test"))
    assert discover_test_command(empty_repository.path, empty_repository.path, ["calc.js"]) == "npm test"
    assert (
        discover_test_command(empty_repository.path, empty_repository.path, ["calc.py"]) == f"python {PYTEST_ARGUMENTS}"
    )


@pytest.mark.slow
def test_discover_test_command_uses_environment_of_uv_project(empty_repository, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{TOOLS_DIRECTORY / 'venv/bin'}")
    pyproject = '[project]\nname = "calc"\nversion = "1"\n[dependency-groups]\ndev = ["pytest"]\n'
    empty_repository.write_files(PYTHON_PROJECT | {"pyproject.toml": pyproject})
    subprocess.run([shutil.which("uv"), "lock", "-q"], cwd=empty_repository.path, check=True)
    assert discover_test_command(empty_repository.path, empty_repository.path).startswith("uv run")
    assert run_suite(empty_repository.path, tmp_path)["tests.test_calc.Calc::test_adds"]
    assert discover_test_command(empty_repository.path, empty_repository.path).startswith(".venv/bin/python -m pytest")


def test_discover_test_command_requests_tap_from_vitest(empty_repository):
    empty_repository.write_files(PROJECTS["vitest"])
    assert (
        discover_test_command(empty_repository.path, empty_repository.path) == "npm test -- --reporter=tap-flat --run"
    )


def test_discover_test_command_follows_python_files_of_pytest(empty_repository, tmp_path):
    configuration = "[pytest]\npython_files = Check*.py\naddopts = -x\n"
    tests = "def test_first(): assert False\ndef test_second(): pass\n"
    empty_repository.write_files({"pytest.ini": configuration, "checks/CheckCalc.py": tests})

    results = run_suite(empty_repository.path, tmp_path)

    assert results == {"checks.CheckCalc::test_first": False, "checks.CheckCalc::test_second": True}


def test_discover_test_command_uses_unittest_if_pytest_collects_nothing(empty_repository):
    empty_repository.write_files({"calc.py": PYTHON_PROJECT["calc.py"], "tests.py": PYTHON_TESTS})
    assert discover_test_command(empty_repository.path, empty_repository.path) == "python -m unittest discover -v"


@pytest.mark.parametrize(
    ("makefile", "expected_command"),
    [
        (".PHONY: test\nall:\n\ttrue\ntest: all\n\tsh run.sh\n", "make test"),
        ("NAME = check\n$(NAME):\n\tsh run.sh\n", "make check"),
        ("tests:\n\tsh run.sh\n", "make -B tests"),
        ("test: main.c\n\tcc main.c -o test\n\t./test\n", "make -B test"),
        ("test: main.c\n\tcc main.c -o test\n", None),
        (".PHONY: test\nall:\n\ttrue\n", None),
        ("%:\n\ttrue\n", None),
    ],
)
def test_discover_test_command_asks_make_for_target(empty_repository, makefile, expected_command):
    empty_repository.write_files({"Makefile": makefile, "main.c": "", "tests/data.txt": ""})
    assert discover_test_command(empty_repository.path, empty_repository.path, ["main.c"]) == expected_command


@pytest.mark.parametrize("path", ["tests/run.sh", "src/calc.test.js", "test_calc.c", "src/CalcTest.php"])
def test_discover_test_command_rejects_tests_without_runner(empty_repository, path):
    empty_repository.write_files({path: ""})
    with pytest.raises(errors.TestSuiteUnavailableError, match=path):
        discover_test_command(empty_repository.path, empty_repository.path)


@pytest.mark.parametrize(
    "arguments",
    [
        ("start", "src/value.txt", "--metric", "cat src/value.txt", "--minimize"),
        ("check", "src/value.txt", "--metric", "cat src/value.txt", "--minimize"),
        ("research", "Why?", "--file", "src/value.txt", "--metric", "cat src/value.txt", "--direction", "lower"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_requires_guard_option_if_tests_cannot_run(repository, arguments):
    repository.commit_files({"tests/calc_test.exs": ""})

    message = repository.run_failing(*arguments, error_code="test_suite_unavailable")

    assert "--guard" in message
    assert "--no-guard" in message
    repository.run_json(*arguments, "--no-guard")
