"""A small rubric project, and scripted replacements for the writers and the judge.

A target contains `quality N`. A writer copies N into its answer, and the judge gives N to every check.
"""

import json
import re
from pathlib import Path

from support import Repository

VERDICT_KEYS = {"status", "reason", "runs", "simplify", "text"}


def build_target_text(quality, guidance="Be brief and be kind."):
    """Return the Markdown of a target whose results score `quality` out of 10."""
    return (
        f"# Pattern\n\n## Purpose\n\nFixed.\n\n## Signature\n\n- one\n- two\n\n"
        f"## Guidance\n\nquality {quality}\n{guidance}\n\n```python\nsetup(a, (1, 2))\n```\n"
    )


def build_rubric(target_names=("P1", "P2"), **overrides):
    """Return a rubric with ten prompts for each of `target_names`, and with the top-level keys of `overrides`."""
    return {
        "priorities": "program.md",
        "targets": {
            name: {"file": f"{name}.md", "prompts": [f"{name} ask {index}" for index in range(10)]}
            for name in target_names
        },
        "clean_room": {"writes": "answer.txt", "context": ["style.md"]},
        "immutable": {"sections": ["Purpose"], "calls": ["setup"]},
        "layers": {
            "visual": {"weight": 0.5, "max": 10, "combine": "worst", "checks": {"look": "?"}, "rare": ["look"]},
            "refinement": {"weight": 0.25, "max": 10, "checks": {"code": "?"}},
            "adaptiveness": {"weight": 0.25, "max": 10, "checks": {"fit": "?"}},
        },
        "red_flags": {"clipped": {"text": "Cut off.", "zeroes": "look"}},
    } | overrides


def create_rubric_repository(path, qualities, files=None, **overrides):
    """Create a repository with rubric.json, `files`, and a target for each name and quality in `qualities`."""
    targets = {f"{name}.md": build_target_text(quality) for name, quality in qualities.items()}
    rubric_files = {
        "rubric.json": json.dumps(build_rubric(qualities, **overrides)),
        "program.md": "Clarity first.\n",
        "style.md": "Plain.\n",
    }
    return Repository(path, targets | rubric_files | (files or {}))


def parse_task_path(task):
    """Return the file that `task` tells a model to read."""
    return Path(re.match(r"Read (.*?) and ", task)[1])


def is_judge_task(task):
    """Return whether `task` is for the judge rather than a writer."""
    return parse_task_path(task).name == "README.md"


def write_room(task):
    """Perform the writer's `task`."""
    room_directory = parse_task_path(task).parent
    target_text = next((room_directory / "instructions").glob("P*.md")).read_text()
    (room_directory / "answer.txt").write_text(re.search(r"quality (\d+)", target_text)[1])


def build_judged_item(score):
    """Return a judge's answer that gives `score` to every check."""
    scores = dict.fromkeys(("look", "code", "fit"), score)
    return {"scores": scores, "why": {}, "red_flags": [], "issues": [f"only {score}"]}


def judge_packet(task, get_score=None):
    """Perform the judge's `task`, and return the answer's path. `get_score(quality, request)` overrides the scores."""
    packet_directory, items = parse_task_path(task).parent, {}
    for path in packet_directory.glob("*/*/answer.txt"):
        quality, request = int(path.read_text()), (path.parents[1] / "request.md").read_text()
        label = path.parent.relative_to(packet_directory).as_posix()
        items[label] = build_judged_item(get_score(quality, request) if get_score else quality)
    answer_path = Path(re.search(r"answer to (.*?), then", task)[1])
    answer_path.write_text(json.dumps({"packet": packet_directory.name, "items": items}))
    return answer_path


def complete_model_tasks(result, submit, write=write_room, judge=judge_packet):
    """Perform the tasks of `result` and of each later result of `submit(path)`.

    Returns the last result, with the VERDICT_KEYS of any verdict on the way.
    """
    verdict = {}
    while result["needs"] in ("judge", "tell"):
        if result["tasks"] and is_judge_task(result["tasks"][0]):
            result = submit(judge(result["tasks"][0]))
        else:
            for task in result["tasks"]:
                write(task)
            result = submit("inbox")
        if "description" in result:
            verdict = result
    return result | {key: verdict[key] for key in verdict.keys() & VERDICT_KEYS}
