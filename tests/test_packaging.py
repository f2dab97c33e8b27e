"""The shipped files: schemas, the manual, and the installed programs."""

import json
import re
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator
from support import PROJECT_ROOT


@pytest.mark.parametrize("schema_path", sorted((PROJECT_ROOT / "schemas").iterdir()), ids=lambda path: path.stem)
def test_schema_matches_metaschema(schema_path):
    schema = json.loads(schema_path.read_bytes())

    Draft202012Validator.check_schema(schema)
    assert schema["$schema"] == "https://json-schema.org/draft/2020-12/schema"


def test_manual_links_resolve():
    nested_pages = [page for name in ("docs", "references", "skills") for page in (PROJECT_ROOT / name).rglob("*.md")]
    pages = [*PROJECT_ROOT.glob("*.md"), *nested_pages]

    links = {(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())}

    assert links
    assert {(page.name, link) for page, link in links if not (page.parent / link).exists()} == set()


def test_architecture_page_names_existing_modules():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (PROJECT_ROOT / "docs/architecture.md").read_text())
    roots = (PROJECT_ROOT, PROJECT_ROOT / "src/keeploop")

    assert paths
    assert [path for path in paths if "/" in path and not any((root / path).exists() for root in roots)] == []


def assert_demo_succeeds(command, working_directory):
    process = subprocess.run([*command, "demo", "--json"], cwd=working_directory, stdout=subprocess.PIPE, check=True)
    result = json.loads(process.stdout)
    outcomes = [(trial["status"], trial["check"]) for trial in result["trials"]]
    # The first edit is a no-op under a real timer, so like any no-op it is kept up to once in a hundred.
    assert outcomes[1:] == [("keep", None), ("discard", "guard"), ("constraint_violation", "scope")]
    assert result["interval_pct"][0] > 20


def test_demo_runs_from_source():
    assert_demo_succeeds([sys.executable, "-m", "keeploop"], PROJECT_ROOT / "src")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_runs_from_installed_package(tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    scripts_directory, package = tmp_path / "venv/bin", f"git+file://{PROJECT_ROOT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, PROJECT_ROOT], check=True)
        [package] = tmp_path.glob("*.whl")
    subprocess.run([scripts_directory / "pip", "install", "--quiet", package], check=True)

    assert_demo_succeeds([scripts_directory / "campaign"], tmp_path)
