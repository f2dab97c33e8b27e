"""Numeric constraints that a kept candidate must satisfy."""

import pytest

CONFIG = """
metric: {command: "echo time: $(cat src/value.txt); echo memory: $(cat src/memory.txt)", key: time}
constraints:
  - {name: memory, max_increase_pct: 5}
  - {name: size, command: wc -c < src/other.txt, max: 10}
"""


@pytest.fixture
def constrained_campaign(repository):
    """A campaign with a relative limit on `memory`, whose baseline is 200, and an absolute limit on `size`."""
    repository.commit_files({".experiment/config.yaml": CONFIG, "src/memory.txt": "200"})
    repository.run_command("start", "src/value.txt", "src/memory.txt", "src/other.txt", "--minimize")
    return repository


def test_relative_constraint_compares_with_baseline_not_incumbent(constrained_campaign):
    assert constrained_campaign.run_trial({"src/value.txt": "90", "src/memory.txt": "208"})["status"] == "keep"

    result = constrained_campaign.run_trial({"src/value.txt": "80", "src/memory.txt": "212"})

    assert (result["reason"], result["check"]) == ("guard_failed", "constraints")
    assert all(fragment in result["detail"] for fragment in ("memory", "212", "210"))


def test_absolute_constraint_runs_its_own_command(constrained_campaign):
    result = constrained_campaign.run_trial({"src/value.txt": "80", "src/other.txt": "x" * 11})

    assert (result["reason"], result["check"]) == ("guard_failed", "constraints")
