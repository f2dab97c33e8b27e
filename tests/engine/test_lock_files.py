"""Edits that change a dependency manifest and its lock file."""

import subprocess

import pytest
from support import Repository

from keeploop.checkout.lock_files import find_editable_lock_paths


@pytest.mark.parametrize(
    ("manifest_path", "other_paths", "expected_paths"),
    [
        ("crates/a/Cargo.toml", ["Cargo.toml", "Cargo.lock", "yarn.lock"], {"Cargo.lock"}),
        ("fuzz/Cargo.toml", ["fuzz/Cargo.lock", "Cargo.lock"], {"fuzz/Cargo.lock"}),
        ("packages/a/package.json", ["pnpm-lock.yaml"], {"pnpm-lock.yaml"}),
        ("package.json", ["bun.lock", "docs/package.json", "docs/package-lock.json"], {"bun.lock"}),
        ("a/go.mod", ["go.work", "go.sum"], {"a/go.sum", "go.work.sum"}),
        ("libs/a/pyproject.toml", ["uv.lock"], {"uv.lock"}),
        ("a/Pipfile", ["Pipfile.lock"], {"a/Pipfile.lock"}),
        ("a.gemspec", ["Gemfile.lock"], {"Gemfile.lock"}),
        ("composer.json", ["composer.lock"], {"composer.lock"}),
        ("my-package.json", ["yarn.lock"], set()),
    ],
)
def test_find_editable_lock_paths_returns_nearest_lock_file(manifest_path, other_paths, expected_paths):
    assert find_editable_lock_paths([manifest_path, *other_paths], manifest_path.__eq__) == expected_paths


@pytest.mark.parametrize("arguments", [[], ["Cargo.toml", "--readonly", "Cargo.lock"]], ids=["no-manifest", "readonly"])
def test_lock_file_stays_protected(repository, arguments):
    repository.commit_files({"Cargo.toml": "", "Cargo.lock": ""})
    repository.start_campaign("--no-guard", *arguments)

    result = repository.run_trial({"src/value.txt": "50\n", "Cargo.lock": "changed"})

    assert (result["status"], result["check"]) == ("constraint_violation", "scope")


@pytest.mark.parametrize("locking_option", ["--build", "--guard"])
def test_lock_file_that_command_updates_is_rolled_back_or_kept_with_edit(repository, locking_option):
    repository.commit_files({"src/Cargo.toml": "a\n", "Cargo.lock": "a\n"})
    repository.start_campaign("--guard", "true", locking_option, "cat src/Cargo.* > Cargo.lock")

    assert repository.run_trial({"src/value.txt": "150\n", "src/Cargo.toml": "b\n"})["status"] == "discard"
    assert repository.run_git("status", "--short") == ""
    result = repository.run_trial({"src/value.txt": "50\n", "src/Cargo.toml": "c\n"})

    assert (result["status"], result["iteration"]) == ("keep", 2)
    assert repository.run_git("show", "HEAD:Cargo.lock") == "c"
    assert repository.run_git("status", "--short") == ""


@pytest.mark.slow
@pytest.mark.parametrize("is_built_by_agent", [True, False])
def test_new_cargo_dependency_is_committed_with_workspace_lock_file(tmp_path, is_built_by_agent):
    manifest = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
    files = {
        ".gitignore": "target\n",
        "Cargo.toml": '[workspace]\nmembers = ["app", "fast"]\nresolver = "2"\n',
        "app/Cargo.toml": manifest.format("app"),
        "app/src/main.rs": 'fn main() { println!("100") }\n',
        "fast/Cargo.toml": manifest.format("fast"),
        "fast/src/lib.rs": "pub const COST: u32 = 50;\n",
    }
    repository = Repository(tmp_path / "repo", files)
    build_command = ["cargo", "build", "--quiet", "--offline"]
    subprocess.run(build_command, cwd=repository.path, check=True)
    repository.commit_files({"Cargo.lock": repository.read_file("Cargo.lock")})
    repository.start_campaign("--no-guard", metric="cargo run --quiet --offline", targets=["app"])
    repository.write_files(
        {
            "app/Cargo.toml": files["app/Cargo.toml"] + 'fast = { path = "../fast" }\n',
            "app/src/main.rs": 'fn main() { println!("{}", fast::COST) }\n',
        }
    )
    if is_built_by_agent:
        subprocess.run(build_command, cwd=repository.path, check=True)

    assert repository.run_json("try", "add a dependency")["status"] == "keep"

    repository.run_git("clone", "--quiet", ".", tmp_path / "clone")
    subprocess.run([*build_command, "--locked"], cwd=tmp_path / "clone", check=True)
