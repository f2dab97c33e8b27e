"""Rules for the source as a whole. docs/architecture.md explains them."""

import ast
import graphlib
import re
import subprocess
import sys
from functools import cache

import pytest
from support import PROJECT_ROOT

SOURCE_ROOT = PROJECT_ROOT / "src"
# Each layer may import only those before it.
LAYERS = [
    *("errors", "formatting", "launcher", "model", "stats", "system", "git", "journal", "checkout", "parsers"),
    *("measurement", "evaluation", "engine", "execution", "reporting", "ablation", "workflows", "agents", "cli"),
    "__main__",
]
WORKFLOW_PACKAGES = {"experiment", "profiles", "research", "rubric"}
MAX_ANY_COUNT = 50


@cache
def parse_modules():
    """Return each module's syntax tree by its dotted name."""
    return {
        ".".join(path.relative_to(SOURCE_ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_bytes()
        )
        for path in SOURCE_ROOT.rglob("*.py")
    }


@cache
def build_import_graph():
    """Return the project's modules that each module imports, also inside functions and under TYPE_CHECKING."""
    modules, graph = parse_modules(), {}
    for module_name, tree in modules.items():
        imported_names = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imported_names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module_name} has a relative import"
                submodules = (f"{node.module}.{alias.name}" for alias in node.names)
                imported_names |= {name if name in modules else node.module for name in submodules}
        graph[module_name] = (imported_names & modules.keys()) - {"keeploop"}
    return graph


def list_import_pairs():
    """Return (importer, imported) for every import, each as the parts of its name after `keeploop`."""
    graph = build_import_graph()
    return [(importer.split(".")[1:], name.split(".")[1:]) for importer, names in graph.items() for name in names]


def test_imports_have_no_cycle():
    order = list(graphlib.TopologicalSorter(build_import_graph()).static_order())

    assert order.index("keeploop.model.state") < order.index("keeploop.engine.trial")


def test_imports_point_to_lower_layers():
    pairs = [pair for pair in list_import_pairs() if pair != (["launcher"], ["cli"])]  # bin/ starts there

    assert [pair for pair in pairs if LAYERS.index(pair[1][0]) > LAYERS.index(pair[0][0])] == []


def test_imports_of_a_workflow_come_only_from_itself_or_the_cli():
    def get_workflow(parts):
        return parts[1] if parts[0] == "workflows" and parts[1:] and parts[1] in WORKFLOW_PACKAGES else None

    pairs = [(importer, imported) for importer, imported in list_import_pairs() if get_workflow(imported)]

    assert [pair for pair in pairs if pair[0][0] != "cli" and get_workflow(pair[0]) != get_workflow(pair[1])] == []


def test_campaign_state_is_assigned_only_by_replay():
    def is_state(node):
        return getattr(node, "id", None) == "state" or getattr(node, "attr", None) == "state"

    assigning_modules = {
        module_name
        for module_name, tree in parse_modules().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_state(node.value)
    }

    assert assigning_modules == {"keeploop.journal.replay"}


def test_any_is_used_within_its_limit():
    nodes = [node for tree in parse_modules().values() for node in ast.walk(tree)]

    assert sum(isinstance(node, ast.Name) and node.id == "Any" for node in nodes) <= MAX_ANY_COUNT


def test_source_files_have_at_most_400_lines():
    assert [path.name for path in SOURCE_ROOT.rglob("*.py") if path.read_bytes().count(b"\n") > 400] == []


def test_error_codes_are_unique_and_documented():
    codes = [
        node.value.value
        for tree in parse_modules().values()
        for node in ast.walk(tree)
        if isinstance(node, ast.keyword) and node.arg == "error_code" and isinstance(node.value, ast.Constant)
    ]
    documented_codes = re.findall(r"(?m)^\| `(\w+)` \|", (PROJECT_ROOT / "references/errors.md").read_text())

    assert len(set(codes)) == len(codes)
    assert sorted(documented_codes) == sorted(codes)


def test_try_imports_no_heavy_library(started_campaign):
    heavy_libraries = {"jsonschema", "ruamel", "jinja2", "rich", "junitparser", "markdown_it", "scipy", "numpy", "ray"}
    if sys.platform == "linux":
        heavy_libraries.add("psutil")
    started_campaign.write_files({"src/value.txt": "200\n"})

    output = started_campaign.run_command("try", "worse", env={"PYTHONPROFILEIMPORTTIME": "1"})

    imported_names = set(re.findall(r"\| +(\w+)", output))
    assert "click" in imported_names
    assert imported_names & heavy_libraries == set()


MISSPELLED_STATEMENTS = [
    'journal.append_event(StoppedEvent(event="stoped", reason="stuck"))',
    'journal.append_event(StoppedEvent(event="stopped", reson="stuck"))',
    'print([event for event in journal.state.events if event["event"] == "stoped"])',
    'print([event["reson"] for event in journal.state.events if event["event"] == "stopped"])',
    'match journal.state.events[0]["event"]:\n        case "stoped": print()',
]


@pytest.mark.slow
def test_mypy_rejects_misspelled_events_and_keys(tmp_path):
    header = "from keeploop.journal.journal import Journal\nfrom keeploop.model.events.lifecycle import StoppedEvent\n"
    statements = [*MISSPELLED_STATEMENTS, 'journal.append_event(StoppedEvent(event="stopped", reason="stuck"))']
    paths = [tmp_path / f"case_{index}.py" for index in range(len(statements))]
    for path, statement in zip(paths, statements, strict=True):
        path.write_text(f"{header}def use_journal(journal: Journal) -> None:\n    {statement}\n")

    result = subprocess.run([sys.executable, "-m", "mypy", *paths], cwd=PROJECT_ROOT, capture_output=True, text=True)

    rejected_indexes = {int(index) for index in re.findall(r"case_(\d+)\.py:\d+: error", result.stdout)}
    assert rejected_indexes == set(range(len(MISSPELLED_STATEMENTS))), result.stdout
