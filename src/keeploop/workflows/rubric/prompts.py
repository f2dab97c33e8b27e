"""The instructions for the writer in a clean room and for the judge, and the format of the judge's answer."""

from pathlib import Path
from typing import TYPE_CHECKING

from keeploop.model.json_types import JsonObject
from keeploop.workflows.rubric.records import Rubric

if TYPE_CHECKING:
    from keeploop.system.schemas import JsonSchema

TASK_FILE_NAME = "TASK.md"
REQUEST_FILE_NAME = "request.md"
INSTRUCTIONS_DIRECTORY_NAME = "instructions"


def format_writer_task(
    rubric: Rubric, prompt: str, instruction_paths: list[str], input_names: list[str], project_directory: Path
) -> str:
    """Return the Markdown that tells a writer to answer `prompt`. Paths and names are relative to its clean room."""
    config = rubric["clean_room"]
    run_command = config.get("run", "").replace("$KEEPLOOP_PROJECT", str(project_directory))
    paragraphs = [
        "# Task",
        f"Write `{config['writes']}` in this folder, to answer the request below. "
        f"First read {_format_names(instruction_paths)}, and work as described there.",
        config["task"],
        f"You may use {_format_names(input_names)}." if input_names else "",
        f"Your file will be run in a new folder with those inputs alone, by `{run_command}`." if run_command else "",
        f"The result must be {_format_names(config['outputs'])}." if config["outputs"] else "",
        "Open and change no file outside this folder.",
        "## Request",
        prompt,
    ]
    return _join_paragraphs(paragraphs) + "\n"


def format_judge_task(rubric: Rubric) -> str:
    """Return the Markdown that tells a judge how to score an item by `rubric`."""
    config = rubric["clean_room"]
    paragraphs = [
        f"Each item answers the `{REQUEST_FILE_NAME}` of its case. Open all of its files, "
        f"{_format_names([config['writes'], *config['outputs']])}, and look at any picture yourself. "
        "Give every check a whole number. Do not add anything up."
    ]
    for name, layer in rubric["layers"].items():
        paragraphs += [f"## {name}: 0 to {layer['max']} for each check", layer["guidance"]]
        paragraphs.append("\n".join(f"- `{check}`: {text.strip()}" for check, text in layer["checks"].items()))
        if layer["rare"]:
            paragraphs.append(
                f"A {layer['max']} for {_format_names(layer['rare'])} is rare. Back each one with a specific "
                "observation, in `why` under the check's name."
            )
    if flag_list := "".join(f"\n- `{name}`: {flag['text'].strip()}" for name, flag in rubric["red_flags"].items()):
        paragraphs += ["## Red flags", f"In `red_flags`, list those that apply:\n{flag_list}"]
    paragraphs += ["## Issues", "In `issues`, name up to three faults of the item, the worst first, in a line each."]
    return _join_paragraphs(paragraphs)


def build_example_item(rubric: Rubric) -> JsonObject:
    """Return an example answer for one item. It has ranges instead of numbers, which would bias the judge."""
    scores = {check: f"<0 to {layer['max']}>" for layer in rubric["layers"].values() for check in layer["checks"]}
    return {"scores": scores, "why": {}, "red_flags": [], "issues": ["<a fault>"]}


def build_item_schema(rubric: Rubric) -> JsonSchema:
    """Return the schema of a `JudgedItem` for `rubric`. The maximum score on a rare check requires a `why`."""
    from keeploop.system import schemas

    schema, layers = schemas.load_schema("rubric-scores"), rubric["layers"].values()
    properties = schema["properties"]
    max_scores = {check: layer["max"] for layer in layers for check in layer["checks"]}
    properties["scores"]["properties"] = {
        check: {"type": "integer", "minimum": 0, "maximum": max_score} for check, max_score in max_scores.items()
    }
    properties["scores"]["required"] = list(max_scores)
    properties["red_flags"]["items"] = {"enum": list(rubric["red_flags"])}
    schema["allOf"] = [
        {
            "if": {
                "properties": {"scores": {"properties": {check: {"const": max_scores[check]}}, "required": [check]}}
            },
            "then": {"properties": {"why": {"required": [check]}}},
        }
        for layer in layers
        for check in layer["rare"]
    ]
    return schema


def _format_names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _join_paragraphs(paragraphs: list[str]) -> str:
    return "\n\n".join(paragraph.strip() for paragraph in paragraphs if paragraph)
