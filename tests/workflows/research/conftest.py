"""Fixtures of the research workflow's tests."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support import Repository

from keeploop.workflows.config import build_campaign_spec
from keeploop.workflows.registry import open_repository
from keeploop.workflows.research import config


class ResearchRepository(Repository):
    """A repository with the steps of a research campaign. `status` is the JSON result of the previous command."""

    def start_research(self, *args, question="Why so high?", metric="cat value.txt", file="value.txt", **options):
        """Run `campaign research` to minimize `metric`, and return the JSON result."""
        flags = ("--file", file, "--metric", metric, "--direction", "lower")
        return self.run_json("research", question, *flags, *args, **options)

    def submit_file(self, status, file_name, content, **options):
        """Write `content` to the current cycle's directory, and run `campaign tell` on it."""
        path = Path(status["research_dir"], file_name)
        path.write_text(content)
        return self.run_json("tell", path, **options)

    def submit_plan(self, status):
        """Submit a valid plan."""
        return self.submit_file(status, "plan.yaml", "summary: One number.\nquestions:\n  - Why that one?\n")

    def submit_findings(self, status):
        """Submit valid findings."""
        return self.submit_file(status, "synthesis.md", "Guess: it could be lower.\n")

    def submit_hypotheses(self, status, *descriptions, **options):
        """Submit one hypothesis for each of `descriptions`."""
        records = [{"description": text, "expected_impact": "down 5%", "rationale": "a guess"} for text in descriptions]
        return self.submit_file(status, "hypotheses.yaml", json.dumps(records), **options)

    def advance_to_testing(self, status, *descriptions):
        """Submit a plan, findings and hypotheses to a campaign that was started with --yes."""
        return self.submit_hypotheses(self.submit_findings(self.submit_plan(status)), *descriptions)

    def try_value(self, value):
        """Run a trial that writes `value` to value.txt."""
        return self.run_trial({"value.txt": f"{value}\n"}, "an edit")

    def read_state_file(self):
        """Return the parsed YAML state file."""
        (path,) = self.path.glob("*-protocol-state.yaml")
        return YAML(typ="safe").load(path)


@pytest.fixture(scope="session")
def create_project(tmp_path_factory):
    """A function that creates a repository whose exact metric is the number in value.txt."""
    return lambda: ResearchRepository(tmp_path_factory.mktemp("research"), {"value.txt": "100\n", "notes.txt": "n\n"})


@pytest.fixture
def project(create_project):
    """A repository whose exact metric is the number in value.txt."""
    return create_project()


@pytest.fixture
def build_spec(project, monkeypatch):
    """A function that builds the spec for `project` from valid flags and its keyword arguments."""
    monkeypatch.chdir(project.path)
    flags = {"question": "Why?", "file": "value.txt", "metric": "cat value.txt", "direction": "lower"}
    return lambda **overrides: build_campaign_spec(config, open_repository(), flags | overrides)
