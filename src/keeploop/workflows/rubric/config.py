"""Builds a frozen spec from a rubric file and the command-line flags."""

from collections import Counter
from pathlib import Path, PurePosixPath

from keeploop.engine.campaign import Campaign
from keeploop.engine.repository import CampaignRepository
from keeploop.errors import InvalidInputError, PathNotFoundError
from keeploop.formatting import format_truncated_list
from keeploop.git.paths import to_repository_path
from keeploop.model.samples import SamplingMode
from keeploop.model.spec import CampaignSpec, CommandSpec, Direction, WorkflowName
from keeploop.system import schemas
from keeploop.system.schemas import JsonSchema
from keeploop.workflows.config import DEFAULT_RUBRIC_PATH, CommonFlags
from keeploop.workflows.rubric import prompts
from keeploop.workflows.rubric.errors import RubricChangedError
from keeploop.workflows.rubric.factors import COMPLIANCE_COMMAND_NAME
from keeploop.workflows.rubric.generation import build_room_commands
from keeploop.workflows.rubric.records import LayerConfig, Rubric, RubricOptions
from keeploop.workflows.rubric.results_log import RESULTS_FILE_NAME, list_columns, read_prior_log

DEFAULT_TAG = "rubric"
SETTINGS_DIRECTORY_NAME = ".autoresearch"
_WEIGHT_SUM_TOLERANCE = 1e-6


class RubricFlags(CommonFlags, total=False):
    """The arguments of `campaign autoresearch` in rubric mode."""

    tag: str
    rubric: Path
    threshold: float
    pattern: str
    max_iterations: int
    minutes: float
    resume: bool


def load_flag_schemas() -> dict[str, JsonSchema]:
    """Return, for each flag that overrides a key of the rubric, the schema of that key."""
    properties = schemas.load_schema("rubric")["properties"]
    return {
        "threshold": properties["threshold"],
        "max_iterations": properties["iterations"],
        "minutes": properties["minutes"],
    }


def validate_tag(tag: str) -> None:
    """Raise SchemaValidationError unless `tag` can name a campaign and its branch."""
    schemas.validate_option("TAG", tag, schemas.load_schema("rubric")["$defs"]["tag"])


def build_spec(repository: CampaignRepository, flags: RubricFlags) -> CampaignSpec:
    """Return the spec for the rubric file of `flags`, with its keys overridden by the other flags."""
    root, tag = repository.root, flags.get("tag", DEFAULT_TAG)
    rubric_path = flags.get("rubric", root / DEFAULT_RUBRIC_PATH)
    rubric = load_rubric(rubric_path)
    rubric["threshold"] = flags.get("threshold", rubric["threshold"])
    rubric["iterations"] = flags.get("max_iterations", rubric["iterations"])
    rubric["minutes"] = flags.get("minutes", rubric["minutes"])

    relative_rubric_path = to_repository_path(root, rubric_path)
    project_directory = (root / relative_rubric_path).parent
    if project_directory.name == SETTINGS_DIRECTORY_NAME:
        project_directory = project_directory.parent

    def resolve_file(path: str) -> str:
        if not (project_directory / path).is_file():
            raise PathNotFoundError(
                f"{rubric_path} names {path}, which is not a file in {project_directory}. Correct the path."
            )
        return to_repository_path(root, project_directory / path)

    clean_room = rubric["clean_room"]
    for target in rubric["targets"].values():
        target["file"] = resolve_file(target["file"])
    clean_room["context"] = [resolve_file(path) for path in clean_room["context"]]
    clean_room["inputs"] = [resolve_file(path) for path in clean_room["inputs"]]
    priorities_paths = [resolve_file(rubric["priorities"])] if "priorities" in rubric else []
    target_paths = [target["file"] for target in rubric["targets"].values()]
    _validate_file_names(rubric_path, rubric, target_paths, priorities_paths)

    commands = build_room_commands(clean_room)
    if "compliance" in rubric:
        commands.insert(0, CommandSpec.create_locked(COMPLIANCE_COMMAND_NAME, rubric["compliance"]))
    log_path = to_repository_path(root, project_directory / RESULTS_FILE_NAME)
    return CampaignSpec(
        name=tag,
        workflow=WorkflowName.RUBRIC,
        requested_branch=f"autoresearch/{tag}",
        targets=target_paths,
        direction=Direction.MAXIMIZE,
        max_iterations=int(rubric["iterations"]),
        max_minutes=rubric["minutes"],
        max_consecutive_rejections=0,
        working_directory=to_repository_path(root, project_directory),
        description=rubric["description"],
        readonly_patterns=[relative_rubric_path, *clean_room["context"], *clean_room["inputs"]],
        artifact_patterns=[log_path, *priorities_paths],  # the user may change their priorities at any time
        workflow_commands=commands,
        timeout_seconds=rubric["timeout"],
        sampling=SamplingMode(rubric["sampling"]),
        workflow_options=RubricOptions(
            rubric=rubric,
            only=resolve_target_name(rubric, flags["pattern"]) if "pattern" in flags else None,
            priorities=priorities_paths,
            log=log_path,
            earlier=read_prior_log(root / log_path, rubric),
        ),
    )


def load_rubric(path: Path) -> Rubric:
    """Return the validated rubric in `path`, with its defaults applied."""
    schema = schemas.load_schema("rubric")
    rubric = schemas.apply_defaults(schemas.load_validated_file(path, schema, Rubric), schema, Rubric)
    layer_schema = schemas.get_additional_properties_schema(schema["properties"]["layers"])
    rubric["layers"] = layers = {
        name: schemas.apply_defaults(layer, layer_schema, LayerConfig) for name, layer in rubric["layers"].items()
    }

    weight_sum = sum(layer["weight"] for layer in layers.values())
    if abs(weight_sum - 1) > _WEIGHT_SUM_TOLERANCE:
        raise InvalidInputError(f"{path}: the layers' weights add up to {weight_sum:g}. Make them add up to 1.")
    checks = [check for layer in layers.values() for check in layer["checks"]]
    _require_distinct(path, "the check", checks)
    _require_distinct(path, f"the {RESULTS_FILE_NAME} column", list_columns(rubric))
    for name, layer in layers.items():
        _require_known_checks(path, f"layers.{name}.rare", layer["rare"], list(layer["checks"]))
    for name, red_flag in rubric["red_flags"].items():
        _require_known_checks(path, f"red_flags.{name}.zeroes", [red_flag["zeroes"]], checks)
    return rubric


def resolve_target_name(rubric: Rubric, pattern: str) -> str:
    """Return the name of the target that `--pattern` selects, in any letter case."""
    for name in rubric["targets"]:
        if name.lower() == pattern.lower():
            return name
    choices = format_truncated_list(rubric["targets"], 20)
    raise InvalidInputError(f"--pattern {pattern} is not a target of the rubric. Choose from {choices}.")


def require_unchanged_rubric(campaign: Campaign, rubric_path: Path | None) -> None:
    """Raise RubricChangedError if `rubric_path`, by default the campaign's own file, differs from the frozen rubric.

    Otherwise a resumed campaign would silently ignore the user's changes to it.
    """
    original_path = campaign.spec.readonly_patterns[0]
    path = to_repository_path(campaign.root, rubric_path) if rubric_path else original_path
    original_entry = campaign.checkout.store.reader.read_tree_entries(campaign.state.base.tree, [original_path])[
        original_path
    ]
    current_entry = campaign.checkout.store.hash_file(path)
    is_original_missing = path == original_path and current_entry is None  # as it may be on another branch
    if current_entry != original_entry and not is_original_missing:
        raise RubricChangedError(
            f"{path} is not the rubric that {campaign.spec.name} began with, so its scores would not compare. "
            "Nothing was changed. Run `campaign finish`, then start under a new TAG."
        )


def _validate_file_names(
    rubric_path: Path, rubric: Rubric, target_paths: list[str], priorities_paths: list[str]
) -> None:
    """Require that no file has two roles, and that no two files have the same name in a clean room."""
    clean_room = rubric["clean_room"]
    all_paths = [*target_paths, *clean_room["context"], *clean_room["inputs"], *priorities_paths]
    _require_distinct(rubric_path, "the file", all_paths)
    for target_path in target_paths:
        _require_distinct(rubric_path, "the file name", _list_file_names([target_path, *clean_room["context"]]))
    reserved_names = [prompts.TASK_FILE_NAME, prompts.REQUEST_FILE_NAME, prompts.INSTRUCTIONS_DIRECTORY_NAME]
    room_names = [clean_room["writes"], *clean_room["outputs"], *_list_file_names(clean_room["inputs"])]
    _require_distinct(rubric_path, "the file name", reserved_names + room_names)


def _list_file_names(paths: list[str]) -> list[str]:
    return [PurePosixPath(path).name for path in paths]


def _require_distinct(rubric_path: Path, label: str, names: list[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInputError(f"{rubric_path}: {label} {duplicates[0]} would be used twice. Rename or remove one.")


def _require_known_checks(rubric_path: Path, field: str, names: list[str], checks: list[str]) -> None:
    if unknown_names := [name for name in names if name not in checks]:
        raise InvalidInputError(
            f"{rubric_path}: `{field}` names {unknown_names[0]}, which is not among the checks "
            f"{format_truncated_list(checks, 30)}."
        )
