"""The matplotlib example, set up as its README says. The charts are rendered; the writers and judge are scripted."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from rubric_support import complete_model_tasks, parse_task_path
from support import PROJECT_ROOT, Repository

from keeploop.workflows.rubric.config import load_rubric

EXAMPLE_DIRECTORY = PROJECT_ROOT / "examples/matplotlib"
RANKING_TARGET = "patterns/P1-ranking.md"
SCRIPT_PREAMBLE = """\
import datasets
data = datasets.{}()
category, value = data.columns[0], data.select_dtypes("number").columns[-1]
data = data.groupby(data[category].astype(str))[value].mean().nlargest(12).sort_index().reset_index()
"""
EDITS = [  # description, old text, new text
    ("fit long labels and sort the bars", "4.5))\n", '4.5), layout="constrained")\ndata = data.sort_values(value)\n'),
    ("add a legend", "sns.despine()", "ax.legend()\nsns.despine()"),
    ("call a helper that does not exist", "ax.barh(", "ax.bars("),
    ("hide the spines' ticks", "sns.despine()", "sns.despine(trim=True)"),
    ("drop vague advice", "- Make sure that the chart looks good.\n", ""),
]


@pytest.fixture
def example_repository(tmp_path):
    """A repository with the example committed."""
    repository = Repository(shutil.copytree(EXAMPLE_DIRECTORY, tmp_path / "charts"))
    repository.run_git("add", ".")
    repository.run_git("commit", "-qm", "Add the charting skill")
    return repository


def write_chart_script(task):
    """Write a script that runs the target's unmodified template on the prompt's data set."""
    room_directory = parse_task_path(task).parent
    template = re.search(r"(?s)```python\n(.*?)```", (room_directory / "instructions/P1-ranking.md").read_text())[1]
    dataset_name = re.search(r"datasets\.(\w+)\(\)", (room_directory / "TASK.md").read_text())[1]
    (room_directory / "chart.py").write_text(SCRIPT_PREAMBLE.format(dataset_name) + template)


def judge_charts(task):
    """Score the packet of `task` by its scripts' source, and return the answer's path."""
    packet_directory, items = parse_task_path(task).parent, {}
    layers = load_rubric(EXAMPLE_DIRECTORY / "rubric.yaml")["layers"].values()
    checks = [check for layer in layers for check in layer["checks"]]
    for script_path in packet_directory.glob("*/*/chart.py"):
        assert script_path.with_name("chart.png").read_bytes().startswith(b"\x89PNG")
        source = script_path.read_text()
        is_sorted = "sort_values" in source
        items[script_path.parent.relative_to(packet_directory).as_posix()] = {
            "scores": dict.fromkeys(checks, 1) | {"marks": 2 if is_sorted else 0},
            "why": {},
            "red_flags": [] if "constrained" in source else ["clipped"],
            "issues": [] if is_sorted else ["The bars are in no useful order."],
        }
    answer_path = packet_directory.parents[1] / "inbox/scores.json"
    answer_path.write_text(json.dumps({"packet": packet_directory.name, "items": items}))
    return answer_path


def complete_chart_tasks(repository, result):
    complete_model_tasks(result, lambda path: repository.run_json("tell", path), write_chart_script, judge_charts)


def test_example_rubric_has_twenty_checks():
    layers = load_rubric(EXAMPLE_DIRECTORY / "rubric.yaml")["layers"].values()
    assert [len(layer["checks"]) for layer in layers] == [10, 5, 5]


def test_example_starts_with_three_compliant_targets(example_repository):
    assert len(example_repository.run_json("autoresearch", "t", "--rubric", "rubric.yaml")["tasks"]) == 9
    assert example_repository.read_file(".keeploop/t/journal.jsonl").count('"compliance":1.0') == 3


@pytest.mark.slow
def test_example_runs_five_trials_on_rendered_charts(example_repository):
    repository = example_repository
    subprocess.run([sys.executable, "-m", "venv", ".venv"], cwd=repository.path, check=True)
    subprocess.run([".venv/bin/pip", "install", "-qr", "requirements.txt"], cwd=repository.path, check=True)

    result = repository.run_json("autoresearch", "t", "--rubric", "rubric.yaml", "--pattern", "P1", "--iterations", "5")
    complete_chart_tasks(repository, result)
    for description, old, new in EDITS:
        text = repository.read_file(RANKING_TARGET).replace(old, new)
        complete_chart_tasks(repository, repository.run_trial({RANKING_TARGET: text}, description))
    statuses = [line.split("\t")[8] for line in repository.read_file("results.tsv").splitlines()[1:]]
    assert statuses == ["baseline", "keep", "discard", "error", "discard", "keep"]

    result = repository.run_json("finish")
    assert result["after"] - result["before"] == pytest.approx(0.5 * 3 / 20)
    assert Path(result["html"]).read_text().count("data:image/png") >= 6
    report_path = Path(result["report"])
    image_links = set(re.findall(r"results/\w+/chart\.png", report_path.read_text()))
    assert len(image_links) == 6
    assert all((report_path.parent / link).is_file() for link in image_links)
