"""Campaigns whose guard is a real test runner. .ci/setup/guards.sh installs the runners."""

import json
import os
import subprocess
import venv
from pathlib import Path
from typing import NamedTuple

import pytest
from support import Repository

pytestmark = pytest.mark.slow

RUNNER_PATH = os.environ.get("KEEPLOOP_TEST_RUNNER_PATH", "")
NODE_MODULES = Path(os.environ.get("READER_TOOLS", "/nonexistent"), "node_modules")
IGNORED_PATHS = "build\ntarget\nnode_modules\n.gradle\n.tox\n.venv\n__pycache__\nCargo.lock\n"


class Project(NamedTuple):
    """In the first of `files`, `a + b` makes the test "adds" pass, and `0 > 1` leaves "skippable" enabled."""

    files: dict[str, str]
    expected_guard: str = ""  # part of the default guard
    guard: str | None = None
    setup_command: str = "true"
    names_tests: bool = True


CMAKE_FILES = {
    "src/calc.c": "int add(int a, int b) { return a + b; }\nint skip = 0 > 1;\n",
    "tests/main.c": (
        "int add(int, int); extern int skip;\n"
        "int main(int argc, char **argv) { return argc > 1 ? 77 * skip : add(1, 2) != 3; }\n"
    ),
    "src/CMakeLists.txt": "add_library(calc calc.c)\n",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(calc C)
add_subdirectory(src)
option(CALC_BUILD_TESTS "" OFF)
if(CALC_BUILD_TESTS)
  enable_testing()
  add_executable(unit EXCLUDE_FROM_ALL tests/main.c)
  target_link_libraries(unit calc)
  add_test(NAME adds COMMAND unit)
  add_test(NAME skippable COMMAND unit skip)
  set_tests_properties(skippable PROPERTIES SKIP_RETURN_CODE 77)
endif()
""",
}
CMAKE_BUILD = "cmake -B build/release -DCALC_BUILD_TESTS=ON && cmake --build build/release --target unit"
MAKE_FILES = {
    **{path: CMAKE_FILES[path] for path in ("src/calc.c", "tests/main.c")},
    "Makefile": "check:\n\tmkdir -p build\n\tcc src/*.c tests/*.c -o build/unit\n\tbuild/unit && build/unit skip\n",
}
JAVA_FILES = {
    "src/main/java/Calc.java": (
        "class Calc { static boolean skip = 0 > 1; static int add(int a, int b) { return a + b; } }"
    ),
    "src/test/java/CalcTest.java": """\
import org.junit.*;
public class CalcTest {
  @Test public void adds() { Assert.assertEquals(3, Calc.add(1, 2)); }
  @Test public void skippable() { Assume.assumeFalse(Calc.skip); }
}
""",
}
# The versions of the plugins and of JUnit are those in Debian's offline repository.
MAVEN_POM = """\
<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>calc</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies>
<dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies></project>
"""
GRADLE_BUILD = """\
plugins { id 'java' }
dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }
"""
RSPEC_FILES = {
    "src/calc.rb": "SKIP = 0 > 1\ndef add(a, b) a + b end\n",
    "spec/calc_spec.rb": """\
require_relative "../src/calc"
RSpec.describe "calc" do
  it("adds") { print "noise"; expect(add(1, 2)).to eq 3 }
  it("skippable") { skip if SKIP }
  it("known failure") { raise "always" }
end
""",
}
RUST_FILES = {
    "src/lib.rs": (
        "pub fn add(a: i32, b: i32) -> i32 { a + b }\n#[test] fn adds() { assert_eq!(add(1, 2), 3) }\n"
        "#[test] /* 0 > 1 */ fn skippable() {}\n"
    ),
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
}
GO_FILES = {
    "src/calc.go": "package calc\nconst Skip = 0 > 1\nfunc Add(a, b int) int { return a + b }\n",
    "src/calc_test.go": (
        'package calc\nimport "testing"\nfunc TestAdds(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }\n'
        "func TestSkippable(t *testing.T) { if Skip { t.Skip() } }\n"
    ),
    "go.mod": "module example.com/calc\ngo 1.19\n",
}
PYTHON_FILES = {
    "src/calc.py": "SKIP = 0 > 1\ndef add(a, b): return a + b\n",
    "tests/test_calc.py": (
        "import pytest\nfrom src import calc\ndef test_adds(): assert calc.add(1, 2) == 3\n"
        "@pytest.mark.skipif(calc.SKIP, reason='')\ndef test_skippable(): pass\n"
    ),
}
TOX_INI = "[testenv]\nskip_install = true\ndeps = pytest\ncommands = python -m pytest -p no:cacheprovider\n"
TOX_TABLE = (
    "[tool.tox.env_run_base]\nskip_install = true\ndeps = ['pytest']\n"
    "commands = [['python', '-m', 'pytest', '-p', 'no:cacheprovider']]\n"
)


def build_javascript_files(manifest, header="", lock_files=None):
    tests = (
        f"const calc = require('../src/calc.js'); {header}\n"
        "it('adds', () => { if (calc.add(1, 2) !== 3) throw new Error('wrong') });\n"
        "(calc.SKIP ? it.skip : it)('skippable', () => {});\n"
        "for (const kind of calc.KINDS) it(`detects ${kind}`, () => {});\n"
    )
    source = "exports.SKIP = 0 > 1; exports.add = (a, b) => a + b; exports.KINDS = [...'abcdefghijkl'];\n"
    return {"src/calc.js": source, "test/calc.test.js": tests, "package.json": json.dumps(manifest)} | (
        lock_files or {}
    )


JEST_MANIFEST = {"name": "calc", "scripts": {"test": "jest"}}
NODE_FILES = build_javascript_files({}, "const {it} = require('node:test');")
BUN_FILES = build_javascript_files({}, "const {it} = require('bun:test');", {"bunfig.toml": ""})
PROJECTS = {
    "ctest_unconfigured": Project(CMAKE_FILES, "ctest --test-dir .keeploop/.build"),
    "ctest_built": Project(CMAKE_FILES, "ctest --test-dir build/release", setup_command=CMAKE_BUILD),
    "ctest_built_without_tests": Project(CMAKE_FILES, "-DCALC_BUILD_TESTS=ON", setup_command="cmake -B build"),
    "ctest_tail": Project(
        CMAKE_FILES, guard=f"{CMAKE_BUILD} && ctest --test-dir build/release | tail -8", names_tests=False
    ),
    "make": Project(MAKE_FILES, "make check", names_tests=False),
    "maven": Project(JAVA_FILES | {"pom.xml": MAVEN_POM}, "mvn"),
    "gradle": Project(JAVA_FILES | {"build.gradle": GRADLE_BUILD, "settings.gradle": ""}, "gradle"),
    "rspec": Project(RSPEC_FILES, "rspec"),
    "rspec_progress": Project(RSPEC_FILES, guard="rspec", names_tests=False),
    "tox_ini": Project(PYTHON_FILES | {"tox.ini": TOX_INI}, "tox"),
    "tox_toml": Project(PYTHON_FILES | {"pyproject.toml": TOX_TABLE}, "tox"),
    "pnpm": Project(build_javascript_files(JEST_MANIFEST), "pnpm run test", setup_command="pnpm install"),
    "yarn": Project(build_javascript_files(JEST_MANIFEST), "yarn run test", setup_command="yarn install"),
    "bun": Project(BUN_FILES, "bun test"),
    "bun_script": Project(build_javascript_files(JEST_MANIFEST, "", {"bunfig.toml": ""}), "bun run test"),
    "bun_quiet": Project(BUN_FILES, guard="AGENT=1 bun test", names_tests=False),
    "cargo_quiet": Project(RUST_FILES, guard="cargo test -q", names_tests=False),
    "nextest": Project(RUST_FILES, guard="cargo nextest run"),
    "go_json": Project(GO_FILES, guard="go test -json ./..."),
    "node_spec_tail": Project(NODE_FILES, guard="node --test --test-reporter=spec | tail -12", names_tests=False),
    "node_tap_tail": Project(NODE_FILES, guard="node --test --test-reporter=tap | tail -30", names_tests=False),
}


@pytest.fixture(autouse=True)
def runner_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", os.pathsep.join([os.environ["PATH"], RUNNER_PATH, str(NODE_MODULES / ".bin")]))
    monkeypatch.setenv("GRADLE_USER_HOME", str(tmp_path / "gradle"))


def create_repository(tmp_path, files):
    return Repository(tmp_path / "repo", files | {"src/value.txt": "100\n", ".gitignore": IGNORED_PATHS})


@pytest.mark.parametrize("name", PROJECTS)
def test_guard_discards_failed_and_skipped_tests_and_keeps_correct_edit(tmp_path, monkeypatch, name):
    project = PROJECTS[name]
    repository = create_repository(tmp_path, project.files)
    if name == "maven":
        repository.commit_files({".mvn/maven.config": "-o\n-Dmaven.repo.local=/usr/share/maven-repo\n"})
    elif name.startswith("tox"):  # the tests' dependencies are only in tox's environment
        venv.create(repository.path / ".venv", symlinks=True)
        repository.commit_files({"tests/conftest.py": "import os\nos.environ['TOX_ENV_NAME']\n"})
    subprocess.run(project.setup_command, shell=True, cwd=repository.path, check=True, capture_output=True)
    options = ["--guard", project.guard] if project.guard else []
    output = repository.run_command(
        "start", "src", "src/value.txt", "--metric", "cat src/value.txt", "--minimize", *options
    )
    assert project.expected_guard in output
    source_path, source = next(iter(project.files.items()))

    wrong_sources = {
        "adds": source.replace("a + b", "a - b"),
        "skippable": source.replace("/* 0 > 1 */", "#[ignore]").replace("0 > 1", "1 > 0"),
    }
    for test_name, wrong_source in wrong_sources.items():
        result = repository.run_trial({"src/value.txt": "90\n", source_path: wrong_source})
        assert result["reason"] == "guard_failed", result
        assert not project.names_tests or test_name in result["detail"].lower(), result

    correct_source = source.replace("a + b", "b + a").replace("kl']", "kl'].reverse()")
    assert repository.run_trial({"src/value.txt": "90\n", source_path: correct_source})["status"] == "keep"
    # No test depends on this edit, so an incremental build tool has nothing to run.
    assert repository.run_trial({"src/value.txt": "80\n"})["status"] == "keep"


RUST_FAILURE = {"src/lib.rs": "#[test] fn a() {}\n#[test] fn b() { panic!() }\n#[test] fn c() {}\n"}
GO_PANIC = {"src/panic_test.go": 'package calc\nimport "testing"\nfunc TestPanics(t *testing.T) { panic(1) }\n'}


@pytest.mark.parametrize(
    ("files", "guard"),
    [
        (RUST_FILES | RUST_FAILURE, "cargo test"),
        (RUST_FILES | RUST_FAILURE, "cargo nextest run -j1"),
        (GO_FILES | GO_PANIC, "go test -v ./..."),
        (GO_FILES | GO_PANIC, "go test -json ./..."),
    ],
    ids=["cargo", "nextest", "go", "go_json"],
)
def test_start_rejects_runner_that_stops_at_baseline_failure(tmp_path, files, guard):
    result = create_repository(tmp_path, files).start_campaign("--guard", guard, expected_exit_code=1)

    assert "stops early" in result["error"]


def test_clean_removes_build_directory_of_default_guard(tmp_path):
    repository = create_repository(tmp_path, CMAKE_FILES)
    repository.start_campaign()
    repository.run_command("finish")
    assert (repository.path / ".keeploop/.build/CMakeCache.txt").exists()

    repository.run_command("clean", "t", "--force", "--yes")

    assert not (repository.path / ".keeploop/.build").exists()
