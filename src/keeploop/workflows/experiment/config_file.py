"""Finds and loads `.experiment/config.yaml`. `schemas/experiment-config.json` defines its fields."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from keeploop.errors import InvalidFileError
from keeploop.model.json_types import JsonValue
from keeploop.system import schemas

CONFIG_PATH = ".experiment/config.yaml"
SCHEMA_NAME = "experiment-config"
_CASE_INSENSITIVE_FIELDS = ("direction", "sampling")


class CommandSection(TypedDict, total=False):
    """A command, and how to read its number."""

    command: str
    key: str
    extract: str
    ok_exit: list[int]


class MetricSection(CommandSection, total=False):
    """The `metric` section."""

    time: str
    direction: str
    unit: str
    goal: float
    min_gain: float
    sampling: str


class ConstraintSection(CommandSection, total=False):
    """One item of `constraints`."""

    name: str
    min: float
    max: float
    max_increase_pct: float
    max_decrease_pct: float


class BudgetSection(TypedDict, total=False):
    """The `budget` section."""

    max_iterations: int
    max_minutes: float
    checkpoint_every: int
    patience: int
    timeout_seconds: float
    iteration_timeout_minutes: float


class ExperimentConfig(TypedDict, total=False):
    """The whole file."""

    name: str
    description: str
    target: str | list[str]
    readonly: str | list[str]
    metric: MetricSection
    guard: str | bool
    build: str
    holdout: CommandSection
    constraints: list[ConstraintSection]
    budget: BudgetSection
    hints: str | list[str]
    status_protocol: bool


def find_config_file(root: Path, start_directory: Path, explicit_path: Path | None) -> Path | None:
    """Return `explicit_path`, or else the nearest config file from `start_directory` up to `root`."""
    if explicit_path:
        return Path(os.path.abspath(explicit_path))
    directories = [path for path in (start_directory, *start_directory.parents) if path.is_relative_to(root)]
    paths = ((directory / CONFIG_PATH).with_suffix(suffix) for directory in directories for suffix in (".yaml", ".yml"))
    return next(filter(Path.exists, paths), None)


def load_config_file(path: Path) -> ExperimentConfig:
    """Return the validated content of `path`, without defaults."""
    data = schemas.load_data_file(path)
    schemas.validate_data(data, {}, path)  # its size and depth, before it is traversed
    return schemas.parse_data({} if data is None else _normalize_value(data, path), SCHEMA_NAME, path, ExperimentConfig)


def _normalize_value(value: JsonValue, path: Path) -> JsonValue:
    """Drop keys and items without a value, and lower the case of keys and of enumerated values."""
    if isinstance(value, list):
        return [_normalize_value(item, path) for item in value if item is not None]
    if not isinstance(value, Mapping):
        return value
    normalized: dict[str, JsonValue] = {}
    for raw_key, item in value.items():
        key = str(raw_key).lower()
        if item is None:
            continue
        if key in normalized:
            raise InvalidFileError(f"{path} has the key `{key}` twice, in different letter case. Remove one.")
        is_choice = key in _CASE_INSENSITIVE_FIELDS
        normalized[key] = item.lower() if is_choice and isinstance(item, str) else _normalize_value(item, path)
    return normalized
