"""Builds an experiment's spec. Flags override the config file, and the file overrides the defaults."""

import os
from collections.abc import Mapping
from pathlib import Path

from keeploop.engine.repository import CampaignRepository
from keeploop.errors import InvalidInputError
from keeploop.formatting import create_slug
from keeploop.git.paths import to_repository_path
from keeploop.journal.spec_codec import decode_sampling
from keeploop.model.spec import CampaignSpec, CommandSpec, Constraint, Direction, WorkflowName
from keeploop.parsers.units import UNITS_PER_SECOND
from keeploop.system import schemas
from keeploop.system.schemas import JsonSchema
from keeploop.workflows.config import (
    CONFIG_FIELDS_BY_FLAG,
    CommonFlags,
    load_common_flag_schemas,
    resolve_guard_command,
)
from keeploop.workflows.experiment.config_file import (
    CONFIG_PATH,
    SCHEMA_NAME,
    BudgetSection,
    CommandSection,
    ConstraintSection,
    ExperimentConfig,
    MetricSection,
    find_config_file,
    load_config_file,
)
from keeploop.workflows.experiment.workflow import RESULTS_DIRECTORY

_OVERNIGHT_BUDGET = BudgetSection(max_minutes=480, max_iterations=100, patience=0)
_GENERIC_NAMES = ("src", "source", "lib", "app", "init", "index", "main", "mod")
_LIMIT_FIELDS = ("min", "max", "max_increase_pct", "max_decrease_pct")
# The fields of the file's `metric` section that a flag makes obsolete, besides its own.
_REPLACED_METRIC_FIELDS = {
    "metric": {"time"},
    "time": {"command", "key", "extract"},
    "key": {"extract"},
    "extract": {"key"},
}


class ExperimentFlags(CommonFlags, total=False):
    """The flags of `start` and `check` that code reads by name. `CONFIG_FIELDS_BY_FLAG` maps the others."""

    targets: list[str]
    readonly: list[str]
    config: Path
    prior: Path
    overnight: bool
    metric: str
    time: str
    direction: str
    unit: str
    guard: str | bool


def load_flag_schemas() -> Mapping[str, JsonSchema]:
    """Return the schema of each flag that has limits."""
    return load_common_flag_schemas()


def build_spec(repository: CampaignRepository, flags: ExperimentFlags) -> CampaignSpec:
    """Combine `flags` with the nearest config file."""
    root, current_directory = repository.root, Path.cwd().resolve()
    config_path = find_config_file(root, current_directory, flags.get("config"))
    file_config = load_config_file(config_path) if config_path else ExperimentConfig()
    config = _apply_flags(file_config, flags)
    metric_section, budget = config["metric"], config["budget"]

    # Paths and commands on the command line start at the current directory, and those in the file at its project.
    project_directory, own_paths = current_directory, []
    if config_path and config_path.is_relative_to(root):
        own_paths = [to_repository_path(root, config_path)]
        if config_path.parent.name == ".experiment":
            project_directory = config_path.parents[1]

    def resolve_paths(flag_paths: list[str] | None, file_paths: str | list[str]) -> list[str]:
        base, paths = (current_directory, flag_paths) if flag_paths is not None else (project_directory, file_paths)
        return [to_repository_path(root, _join_typed_path(base, path)) for path in _convert_to_list(paths)]

    targets = resolve_paths(flags.get("targets"), config.get("target", []))
    _validate_required_settings(targets, metric_section)
    working_directory = current_directory if "metric" in flags or "time" in flags else project_directory
    name = config.get("name") or _derive_campaign_name(root, Path(targets[0]))
    metric = _build_metric(metric_section)
    guard_command = resolve_guard_command(config.get("guard", True), working_directory, root, targets, metric.command)
    timeout_minutes = budget.get("iteration_timeout_minutes")
    return CampaignSpec(
        name=name,
        workflow=WorkflowName.EXPERIMENT,
        requested_branch=f"experiment/{name}",
        description=config.get("description", ""),
        working_directory=to_repository_path(root, working_directory),
        targets=targets,
        readonly_patterns=resolve_paths(flags.get("readonly"), config.get("readonly", [])) + own_paths,
        artifact_patterns=[RESULTS_DIRECTORY],
        metric=metric,
        direction=Direction(metric_section.get("direction", Direction.MINIMIZE)),
        unit=metric_section.get("unit") or ("s" if metric.is_timed else ""),
        goal=metric_section.get("goal"),
        min_gain_pct=metric_section["min_gain"],
        sampling=decode_sampling(metric_section["sampling"]),
        guard=CommandSpec.create_locked("guard", guard_command) if guard_command else None,
        build=CommandSpec.create_locked("build", config["build"]) if "build" in config else None,
        holdout=_build_holdout(config["holdout"], metric) if config.get("holdout") else None,
        constraints=_build_constraints(config["constraints"], metric),
        max_iterations=int(budget["max_iterations"]),
        max_minutes=budget["max_minutes"],
        max_consecutive_rejections=int(budget["patience"]),
        checkpoint_interval=int(budget["checkpoint_every"]),
        timeout_seconds=budget.get("timeout_seconds") or (60 * timeout_minutes if timeout_minutes else None),
        hints=_convert_to_list(config["hints"]),
        emits_status_events=config["status_protocol"],
    )


def _apply_flags(config: ExperimentConfig, flags: ExperimentFlags) -> ExperimentConfig:
    """Return `config` with `flags` in place of their fields, and with the schema's defaults."""
    replaced_fields = {field for flag in flags for field in _REPLACED_METRIC_FIELDS.get(flag, ())}
    sections: dict[str, dict[str, object]] = {
        "": dict(config),
        "metric": {key: value for key, value in config.get("metric", {}).items() if key not in replaced_fields},
        "budget": {**config.get("budget", {}), **(_OVERNIGHT_BUDGET if flags.get("overnight") else {})},
        "holdout": dict(config.get("holdout", {})),
    }
    for flag, value in flags.items():
        if flag in CONFIG_FIELDS_BY_FLAG:
            section_name, _, key = CONFIG_FIELDS_BY_FLAG[flag].rpartition(".")
            sections[section_name][key] = value
    top_level = sections.pop("")
    return schemas.apply_defaults(top_level | sections, SCHEMA_NAME, ExperimentConfig)


def _validate_required_settings(targets: list[str], metric: MetricSection) -> None:
    example = f'For example: campaign start src/ --metric "python bench.py" --minimize. Or write {CONFIG_PATH}.'
    if not targets:
        raise InvalidInputError(f"Name the file or directory to edit. {example}")
    if ("command" in metric) == ("time" in metric):
        raise InvalidInputError(
            f"Give one of --metric CMD (it prints a number) and --time CMD (its wall time). {example}"
        )
    if "command" in metric and "direction" not in metric:
        raise InvalidInputError(f"Say which way is better, with --minimize or --maximize. {example}")
    if "time" in metric and ("key" in metric or "extract" in metric):
        raise InvalidInputError(
            "--time reads no output, so it takes no key or extract. To read a printed number, use --metric."
        )
    if "time" in metric and (unit := metric.get("unit", "s")) not in UNITS_PER_SECOND:
        raise InvalidInputError(f"--unit is {unit}, but with --time it must be one of {', '.join(UNITS_PER_SECOND)}.")


def _derive_campaign_name(root: Path, target: Path) -> str:
    """Return the target's name, or its nearest directory's where that name says nothing about the project."""
    slugs = map(create_slug, [target.stem, *reversed(target.parent.parts)])
    specific_slugs = (slug for slug in slugs if slug and slug not in _GENERIC_NAMES)
    return next(specific_slugs, create_slug(root.name) or "experiment")


def _convert_to_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _join_typed_path(base: Path, typed_path: str) -> Path:
    """Return `typed_path` under `base`, reading backslashes as separators unless a file has that very name."""
    if any(character < " " for character in typed_path):  # a read-only path that matched nothing would protect nothing
        raise InvalidInputError(
            f"The path {typed_path!r} holds a backslash escape. Write it with / or in single quotes."
        )
    return base / (typed_path if os.path.exists(base / typed_path) else typed_path.replace("\\", "/"))


def _build_command(name: str, command: str, section: CommandSection, is_timed: bool = False) -> CommandSpec:
    return CommandSpec.create_locked(
        name,
        command,
        key=section.get("key"),
        extract_command=section.get("extract"),
        is_timed=is_timed,
        ok_exit_codes=section.get("ok_exit", (0,)),
    )


def _build_metric(section: MetricSection) -> CommandSpec:
    is_timed = "command" not in section
    return _build_command("metric", section["time"] if is_timed else section["command"], section, is_timed)


def _build_holdout(section: CommandSection, metric: CommandSpec) -> CommandSpec:
    """Return the holdout command, which is read as the metric is unless `section` says how."""
    holdout = _build_command("holdout", section["command"], section)
    if "key" in section or "extract" in section:
        return holdout
    return metric._replace(name=holdout.name, command=holdout.command, command_hash=holdout.command_hash)


def _build_constraints(sections: list[ConstraintSection], metric: CommandSpec) -> list[Constraint]:
    names = [section["name"] for section in sections]
    if duplicate_names := [name for name in names if names.count(name) > 1]:
        raise InvalidInputError(f"Two constraints are named {duplicate_names[0]}. Rename one, or give one both limits.")
    return [_build_constraint(section, metric) for section in sections]


def _build_constraint(section: ConstraintSection, metric: CommandSpec) -> Constraint:
    """Return the constraint of `section`. By default it is the number with its name in the metric's output."""
    name = section["name"]
    if section.keys().isdisjoint(_LIMIT_FIELDS):
        raise InvalidInputError(f"The constraint {name} has no limit. Give it one of {', '.join(_LIMIT_FIELDS)}.")
    command = _build_command(name, section.get("command", metric.command), section)
    if "command" not in section and "extract" not in section:
        command = command._replace(key=section.get("key", name))
    return Constraint(
        command,
        minimum=section.get("min"),
        maximum=section.get("max"),
        max_increase_pct=section.get("max_increase_pct"),
        max_decrease_pct=section.get("max_decrease_pct"),
    )
