"""Builds a spec from a profile, the flags and the project's tools. A flag overrides the profile."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from keeploop.engine.repository import CampaignRepository
from keeploop.errors import InvalidInputError, InvalidTargetError, MissingDependencyError
from keeploop.formatting import create_slug, format_truncated_list
from keeploop.git.client import GitClient
from keeploop.git.paths import to_repository_path
from keeploop.model.spec import CampaignSpec, CommandSpec, Direction, WorkflowName
from keeploop.system import schemas
from keeploop.system.assets import ASSETS_DIRECTORY
from keeploop.system.schemas import JsonSchema
from keeploop.workflows.config import CommonFlags, load_common_flag_schemas
from keeploop.workflows.profiles.axes import Axis, AxisKind, build_judged_fallback
from keeploop.workflows.profiles.codec import decode_scoring, encode_options
from keeploop.workflows.profiles.errors import ArtifactConflictError, ProfileNotFoundError
from keeploop.workflows.profiles.model import EditMode, ProfileOptions
from keeploop.workflows.profiles.paths import ARTIFACT_PATHS, PROFILES_DIRECTORY
from keeploop.workflows.profiles.project import Project, inspect_project
from keeploop.workflows.profiles.records import ScoringRecord
from keeploop.workflows.profiles.tools import LINTER_EXIT_CODES, SUPPORTED_TOOLS, StandardAxis, Tool, find_tool

DEFAULT_PROFILE_NAME = "quality"
PROFILE_SUFFIXES = (".json", ".yaml", ".yml")
_STANDARD_AXIS_KINDS: dict[str, AxisKind] = {
    StandardAxis.LINT: AxisKind.FINDINGS,
    StandardAxis.TYPES: AxisKind.FINDINGS,
    StandardAxis.TESTS: AxisKind.TESTS,
    StandardAxis.COVERAGE: AxisKind.COVERAGE,
    StandardAxis.BENCHMARK: AxisKind.TIME,
    StandardAxis.JUDGE: AxisKind.JUDGE,
}
_DEFAULT_EXIT_CODES = {AxisKind.FINDINGS: LINTER_EXIT_CODES, AxisKind.COVERAGE: (0, 1)}
_LIMIT_FLAGS = ("max_iterations", "minutes", "time_box", "token_budget", "patience")
_GUARD_COMMAND_NAME = "guard"
_RESERVED_AXIS_NAMES = (_GUARD_COMMAND_NAME, "metric", "build", "holdout")  # the engine's own commands


class ProfileFlags(CommonFlags, total=False):
    """The flags of `campaign autoresearch` for a profile. Each mapping is by axis name."""

    scope: Sequence[str]
    profile: str
    max_iterations: int
    minutes: float
    time_box: float
    token_budget: int
    patience: int
    command: Mapping[str, str]
    weight: Mapping[str, float | str]  # the schema rejects a string
    reads: Mapping[str, str]
    key: Mapping[str, str]
    drop: Sequence[str]
    deny: Sequence[str]
    no_judge: bool
    readonly: Sequence[str]
    hint: list[str]
    name: str
    dry_run: bool
    resume: bool


class _AxisSettings(TypedDict):
    """An axis in schemas/profile.json, with its defaults."""

    weight: float
    required: bool
    dimensions: dict[str, str]
    command: NotRequired[str]
    reads: NotRequired[str]
    key: NotRequired[str]
    ok_exit: NotRequired[list[int]]


class _Profile(TypedDict):
    """schemas/profile.json, with its defaults except those of the axes."""

    description: str
    edits: str
    axes: dict[str, Mapping[str, object]]
    scoring: ScoringRecord
    max_iterations: int
    minutes: float
    time_box: float
    patience: int
    token_budget: NotRequired[int]


class _AxisSelection(NamedTuple):
    """The axes that can be scored, their locked commands, and how they differ from the profile's."""

    axes: list[Axis]
    commands: list[CommandSpec]
    adjustments: list[str]


def load_flag_schemas() -> dict[str, JsonSchema]:
    """Return the schema of each flag that has limits."""
    profile_properties, common_schemas = schemas.load_schema("profile")["properties"], load_common_flag_schemas()
    limit_schemas = {flag: profile_properties[flag] for flag in _LIMIT_FLAGS}
    return limit_schemas | {flag: common_schemas[flag] for flag in ("name", "hint")}


def build_spec(repository: CampaignRepository, flags: ProfileFlags) -> CampaignSpec:
    """Return the spec for the profile that `flags` names, with the tools that `repository` has."""
    root = repository.root
    _require_no_conflicting_artifacts(root)
    profile_path = _find_profile(root, flags.get("profile", DEFAULT_PROFILE_NAME))
    schema = schemas.load_schema("profile")
    profile = schemas.apply_defaults(schemas.load_validated_file(profile_path, schema, _Profile), schema, _Profile)
    settings_by_axis = _merge_axis_flags(profile, flags, schema)

    edit_mode = EditMode(profile["edits"])
    adds_tests = edit_mode is EditMode.TESTS
    project = inspect_project(root, flags.get("scope", []), adds_tests)
    targets = project.test_directories if adds_tests else project.scope
    if not targets:
        raise InvalidTargetError(
            f"The profile {profile_path.stem} adds tests, and the project has none. Write a first test, then start."
        )
    selection = _select_axes(settings_by_axis, flags, project, targets)

    readonly_paths = [to_repository_path(root, Path(path)) for path in flags.get("readonly", [])]
    if adds_tests:
        readonly_paths += [path for path in project.scope if (root / path).is_file()]
    for path in (root / PROFILES_DIRECTORY, profile_path):
        if path.is_relative_to(root) and path.exists():
            readonly_paths.append(to_repository_path(root, path))

    options = ProfileOptions(
        profile_name=profile_path.stem,
        edit_mode=edit_mode,
        scope=project.scope,
        file_counts_by_language={language.value: count for language, count in project.file_counts_by_language.items()},
        axes=selection.axes,
        axis_adjustments=selection.adjustments,
        scoring=decode_scoring(profile["scoring"]),
        time_box_seconds=flags.get("time_box", profile["time_box"]),
        allows_judge=not flags.get("no_judge"),
        token_budget=flags.get("token_budget", profile.get("token_budget")),
    )
    default_name = create_slug(f"{profile_path.stem}-{Path(project.scope[0]).stem}") or DEFAULT_PROFILE_NAME
    scope_slug = create_slug("-".join(project.scope)) or create_slug(root.name) or "all"
    return CampaignSpec(
        name=flags.get("name") or default_name,
        workflow=WorkflowName.PROFILES,
        requested_branch=f"autoresearch/{time.strftime('%Y%m%dT%H%M%S')}-{scope_slug}",
        description=profile["description"],
        working_directory=to_repository_path(root, project.directory),
        targets=targets,
        readonly_patterns=readonly_paths,
        artifact_patterns=ARTIFACT_PATHS,
        direction=Direction.MAXIMIZE,
        guard=next((command for command in selection.commands if command.name == _GUARD_COMMAND_NAME), None),
        workflow_commands=[command for command in selection.commands if command.name != _GUARD_COMMAND_NAME],
        # JSON Schema accepts 3.0 as an integer.
        max_iterations=int(flags.get("max_iterations", profile["max_iterations"])),
        max_minutes=flags.get("minutes", profile["minutes"]),
        max_consecutive_rejections=int(flags.get("patience", profile["patience"])),
        timeout_seconds=options.time_box_seconds,
        hints=flags.get("hint", []),
        workflow_options=encode_options(options),
    )


def _require_no_conflicting_artifacts(root: Path) -> None:
    """The workflow's own copies are excluded from git, so any that git lists is the user's."""
    paths = GitClient(root).read_fields("ls-files", "-z", "--cached", "--others", "--exclude-standard", *ARTIFACT_PATHS)
    if paths:
        raise ArtifactConflictError(
            f"A run would overwrite {format_truncated_list(paths)}. Move that away first, with `git mv` if it is "
            "tracked."
        )


def _find_profile(root: Path, name: str) -> Path:
    """Return the file `name`, or else the project's profile of that name, or else the bundled one."""
    if Path(name).suffix.lower() in PROFILE_SUFFIXES:
        return Path(name).resolve()
    paths_by_name = {
        path.stem.lower(): path
        for directory in (ASSETS_DIRECTORY / "references" / "profiles", root / PROFILES_DIRECTORY)
        for path in directory.glob("*")
        if path.suffix.lower() in PROFILE_SUFFIXES
    }
    if name.lower() not in paths_by_name:
        raise ProfileNotFoundError(
            f"There is no profile named {name}. Choose one of {format_truncated_list(sorted(paths_by_name), 10)}, "
            f"or write {PROFILES_DIRECTORY}/{name}.json."
        )
    return paths_by_name[name.lower()]


def _merge_axis_flags(profile: _Profile, flags: ProfileFlags, schema: JsonSchema) -> dict[str, _AxisSettings]:
    """Return the validated settings of each axis by name, from `profile`, `flags` and the defaults in `schema`."""
    unvalidated_axes = {name: dict(settings) for name, settings in profile["axes"].items()}
    for name in flags.get("command", {}):
        unvalidated_axes.setdefault(name, {})
    # A profile that does not score the tests still runs them, as an axis with no weight.
    has_test_axis = StandardAxis.TESTS in unvalidated_axes or AxisKind.TESTS in (
        flags.get("reads", {}).get(name, settings.get("reads")) for name, settings in unvalidated_axes.items()
    )
    if not has_test_axis:
        unvalidated_axes[StandardAxis.TESTS.value] = {}
    overrides: dict[str, Mapping[str, object]] = {
        "command": flags.get("command", {}),
        "weight": flags.get("weight", {}),
        "reads": flags.get("reads", {}),
        "key": flags.get("key", {}),
    }
    for flag, names in [*overrides.items(), ("drop", flags.get("drop", ())), ("deny", flags.get("deny", ()))]:
        if unknown_names := [name for name in names if name not in unvalidated_axes]:
            known_names = format_truncated_list(unvalidated_axes, 12)
            raise InvalidInputError(
                f"--{flag} names {unknown_names[0]}, but the axes are {known_names}. --command adds one."
            )
    for key, values_by_axis in overrides.items():
        for name, value in values_by_axis.items():
            unvalidated_axes[name][key] = value

    schemas.validate_data({"axes": unvalidated_axes}, schema, schemas.COMMAND_LINE_SOURCE)
    if reserved_names := [name for name in unvalidated_axes if name in _RESERVED_AXIS_NAMES]:
        raise InvalidInputError(f"The axis name {reserved_names[0]} is reserved. Give the axis another name.")
    axis_schema = schemas.get_additional_properties_schema(schema["properties"]["axes"])
    axes = {name: schemas.apply_defaults(axis, axis_schema, _AxisSettings) for name, axis in unvalidated_axes.items()}
    if not has_test_axis and StandardAxis.TESTS not in flags.get("weight", {}):
        axes[StandardAxis.TESTS]["weight"] = 0
    return axes


def _select_axes(
    settings_by_axis: dict[str, _AxisSettings], flags: ProfileFlags, project: Project, targets: list[str]
) -> _AxisSelection:
    selection = _AxisSelection([], [], [])
    allows_judge = not flags.get("no_judge")
    for name, settings in settings_by_axis.items():
        axis = Axis(name, _resolve_axis_kind(name, settings), settings["weight"])
        is_denied = name in flags.get("deny", ())
        if name in flags.get("drop", ()) or (axis.is_judged and (is_denied or not allows_judge)):
            continue
        if axis.is_judged:
            if "command" in settings:
                raise InvalidInputError(f"A judge scores the axis {name}, so it takes no command. Use another name.")
            selection.axes.append(replace(axis, dimensions=settings["dimensions"]))
        elif is_denied and allows_judge:
            selection.axes.append(build_judged_fallback(axis))
            selection.adjustments.append(f"{name}: denied, so a judge scores it.")
        elif is_denied:
            selection.adjustments.append(f"{name}: denied, so dropped.")
        elif tool := _resolve_tool(axis, settings, project, targets):
            is_essential = settings["required"] or "command" in settings or axis.kind is AxisKind.TESTS
            selection.axes.append(replace(axis, command=tool.command, is_essential=is_essential))
            selection.commands.append(_lock_command(axis, settings, tool))
        elif axis.weight:
            cause = f"found no {SUPPORTED_TOOLS.get(name, 'command')}"
            if settings["required"] or name not in StandardAxis:
                raise MissingDependencyError(
                    f'This profile needs {name}, and {cause}. Give one with --command {name}="CMD".'
                )
            selection.adjustments.append(f"{name}: dropped, {cause}.")
    _validate_axes(selection.axes)
    return selection


def _resolve_axis_kind(name: str, settings: _AxisSettings) -> AxisKind:
    if "reads" in settings:
        return AxisKind(settings["reads"])
    if name == StandardAxis.BENCHMARK and "key" in settings:
        return AxisKind.LOWER
    return _STANDARD_AXIS_KINDS.get(name, AxisKind.SCORE)


def _resolve_tool(axis: Axis, settings: _AxisSettings, project: Project, targets: list[str]) -> Tool | None:
    if "command" in settings:
        return Tool(settings["command"], tuple(settings.get("ok_exit", _DEFAULT_EXIT_CODES.get(axis.kind, (0,)))))
    return find_tool(project, StandardAxis(axis.name), targets) if axis.name in StandardAxis else None


def _lock_command(axis: Axis, settings: _AxisSettings, tool: Tool) -> CommandSpec:
    return CommandSpec.create_locked(
        _GUARD_COMMAND_NAME if axis.kind is AxisKind.TESTS else axis.name,
        tool.command,
        key=settings.get("key"),
        is_timed=axis.kind is AxisKind.TIME,
        ok_exit_codes=tool.ok_exit_codes,
    )


def _validate_axes(axes: list[Axis]) -> None:
    test_axis_names = [axis.name for axis in axes if axis.kind is AxisKind.TESTS]
    if len(test_axis_names) > 1:
        names = format_truncated_list(test_axis_names)
        raise InvalidInputError(f"Only one axis can read `tests`, but {names} do. Join their commands with &&.")
    dimensions = [name for axis in axes for name in axis.dimensions]
    if duplicates := [name for name in dimensions if dimensions.count(name) > 1]:
        raise InvalidInputError(f"Two judged axes have a dimension named {duplicates[0]}. Rename one.")
