"""Tests of tool discovery, and a few trials, with the real tools that .ci/setup/profiles.sh installs."""

import os
import shutil
from pathlib import Path

import pytest
from support import Repository

pytestmark = pytest.mark.slow

PYTHON_SOURCE = (
    "import os\ndef sign(n: int) -> int:\n    if n < 0:\n        return -1\n    return 1\nNAME: int = 'app'\n"
)
PYTHON_TEST = "from app import sign\n\n\ndef test_positive():\n    assert sign(2) == 1\n"
TYPESCRIPT_SOURCE = (
    "export function sign(n: number): number {\nvar one = 1;\nif (n < 0) {\nreturn -1;\n}\nreturn one;\n}\n"
)
TYPESCRIPT_TEST = (
    'import { expect, test } from "vitest";\nimport { sign } from "../src/app";\n'
    'test("+", () => expect(sign(2)).toBe(1));\n'
)
RUST_SOURCE = (
    "pub fn one() -> i32 {\n    return 1;\n}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {\n"
    "        assert_eq!(super::one(), 1);\n    }\n}\n"
)
GO_SOURCE = "package m\n\nfunc One(n int) int {\n\tn = n\n\tif n < 0 {\n\t\treturn 0\n\t}\n\treturn 1\n}\n"
GO_TEST = 'package m\n\nimport "testing"\n\nfunc TestOne(t *testing.T) {\n\tif One(1) != 1 {\n\t\tt.Fail()\n\t}\n}\n'


@pytest.fixture
def tools_directory():
    if "KEEPLOOP_TEST_TOOLS" not in os.environ:
        pytest.skip("source .ci/setup/profiles.sh first")
    return Path(os.environ["KEEPLOOP_TEST_TOOLS"])


def get_axis_values(result):
    return {name: axis["value"] for name, axis in result["axes"].items()}


def start_profile(repository, profile_name):
    """Start a campaign with `profile_name`, and return the baseline's value of each axis."""
    options = ["--no-judge", "--patience", 0, "--time-box", 600]
    return get_axis_values(repository.run_json("autoresearch", "--profile", profile_name, *options))


def test_python_profiles_use_ruff_mypy_pytest_and_coverage(tmp_path, tools_directory, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools_directory}/py/bin{os.pathsep}{os.environ['PATH']}")
    files = {
        "pyproject.toml": "[tool.ruff.lint]\nselect = ['F']\n",
        "app.py": PYTHON_SOURCE,
        "tests/test_app.py": PYTHON_TEST,
    }
    repository = Repository(tmp_path / "repo", files)
    assert start_profile(repository, "quality") == {"lint": 1, "types": 1, "tests": 100}
    suppression = repository.run_trial({"app.py": PYTHON_SOURCE.replace("os", "os  # noqa: F401")})
    assert suppression["status"] == "constraint_violation"
    assert repository.run_trial({"app.py": "def (" + PYTHON_SOURCE})["reason"] == "guard_failed"
    fix = repository.run_trial({"app.py": PYTHON_SOURCE.replace("import os", "").replace("NAME: int", "NAME")})
    assert (fix["status"], fix["value"]) == ("keep", pytest.approx(100))
    repository.run_command("stop")

    assert 50 < start_profile(repository, "coverage")["coverage"] < 100
    assert repository.run_trial({"app.py": "def sign(n):\n    return 1\n"})["status"] == "constraint_violation"
    test_template = PYTHON_TEST + "\n\ndef test_negative():\n    assert sign(-2) == {}\n"
    assert repository.run_trial({"tests/test_app.py": test_template.format(5)})["reason"] == "guard_failed"
    assert get_axis_values(repository.run_trial({"tests/test_app.py": test_template.format(-1)}))["coverage"] == 100


def test_typescript_profiles_use_eslint_tsc_and_vitest(tmp_path, tools_directory):
    files = {
        ".gitignore": "node_modules\n",
        "package.json": '{"type": "module", "scripts": {"test": "vitest run"}}',
        "tsconfig.json": '{"compilerOptions": {"strict": true, "lib": ["es5"], "types": []}, "include": ["src"]}',
        "eslint.config.js": 'import ts from "typescript-eslint";\n'
        'export default [{ ...ts.configs.base, files: ["**/*.ts"], rules: { "no-var": "error" } }];\n',
        "src/app.ts": TYPESCRIPT_SOURCE + 'export const size: number = "1";\n',
        "tests/app.test.ts": TYPESCRIPT_TEST,
    }
    repository = Repository(tmp_path / "repo", files)
    (repository.path / "node_modules").symlink_to(tools_directory / "js/node_modules")
    assert start_profile(repository, "quality") == {"lint": 1, "types": 1, "tests": 100}
    fix = repository.run_trial({"src/app.ts": TYPESCRIPT_SOURCE.replace("var", "const")})
    assert get_axis_values(fix) == {"lint": 0, "types": 0, "tests": 100}
    repository.run_command("stop")

    assert 50 < start_profile(repository, "coverage")["coverage"] < 100
    new_test = 'test("-", () => expect(sign(-2)).toBe(-1));\n'
    assert get_axis_values(repository.run_trial({"tests/app.test.ts": TYPESCRIPT_TEST + new_test}))["coverage"] == 100


def test_tsc_checks_the_projects_that_a_tsconfig_only_references(tmp_path, tools_directory):
    files = {
        ".gitignore": "node_modules\n",
        "package.json": "{}",
        "tsconfig.json": '{\n// as Vite does\n"files": [], "references": [{"path": "a.json"}, {"path": "b.json"}]}',
    }
    for name in "ab":
        files[f"{name}.json"] = f'{{"compilerOptions": {{"lib": ["es5"], "types": []}}, "include": ["src/{name}.ts"]}}'
        files[f"src/{name}.ts"] = 'let n: number = "1";\n'
    repository = Repository(tmp_path / "repo", files)
    (repository.path / "node_modules").symlink_to(tools_directory / "js/node_modules")

    assert start_profile(repository, "quality")["types"] == 2


@pytest.mark.skipif(not shutil.which("cargo-clippy"), reason="needs cargo with clippy")
def test_rust_profile_uses_cargo_and_protects_inline_tests(tmp_path):
    manifest = '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"\n'
    files = {"Cargo.toml": manifest, ".gitignore": "target\n", "src/lib.rs": RUST_SOURCE}
    repository = Repository(tmp_path / "repo", files)
    assert start_profile(repository, "quality") == {"lint": 1, "types": 0, "tests": 100}
    source_with_changed_test = RUST_SOURCE.replace("return 1;", "2").replace("one(), 1", "one(), 2")
    assert repository.run_trial({"src/lib.rs": source_with_changed_test})["status"] == "constraint_violation"
    assert get_axis_values(repository.run_trial({"src/lib.rs": RUST_SOURCE.replace("return 1;", "1")}))["lint"] == 0


@pytest.mark.skipif(not shutil.which("go"), reason="needs go")
def test_go_profiles_use_vet_build_and_test(tmp_path):
    files = {"go.mod": "module example.com/m\n\ngo 1.19\n", "m.go": GO_SOURCE, "m_test.go": GO_TEST}
    repository = Repository(tmp_path / "repo", files)
    assert start_profile(repository, "quality") == {"lint": 1, "types": 0, "tests": 100}
    assert get_axis_values(repository.run_trial({"m.go": GO_SOURCE.replace("\tn = n\n", "")}))["lint"] == 0
    repository.run_command("stop")

    assert start_profile(repository, "coverage")["coverage"] == pytest.approx(200 / 3)
