"""The one path from command-line flags to a frozen spec. It writes nothing, so an error leaves nothing behind."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypedDict

from keeploop.engine.repository import CampaignRepository
from keeploop.measurement.command_advice import require_fresh_server
from keeploop.measurement.command_analysis import find_executed_scripts
from keeploop.model.spec import CampaignSpec
from keeploop.system import schemas
from keeploop.system.schemas import JsonSchema

DEFAULT_RUBRIC_PATH = ".autoresearch/rubric.yaml"  # if it exists, `campaign autoresearch` is in rubric mode

# The field of schemas/experiment-config.json that holds each flag's value, and so defines its limits.
CONFIG_FIELDS_BY_FLAG = {
    "name": "name",
    "hint": "hints",
    "guard": "guard",
    "build": "build",
    "holdout": "holdout.command",
    "status_protocol": "status_protocol",
    "metric": "metric.command",
    "time": "metric.time",
    "extract": "metric.extract",
    "key": "metric.key",
    "ok_exit": "metric.ok_exit",
    "direction": "metric.direction",
    "unit": "metric.unit",
    "goal": "metric.goal",
    "min_gain": "metric.min_gain",
    "sampling": "metric.sampling",
    "iterations": "budget.max_iterations",
    "minutes": "budget.max_minutes",
    "checkpoint": "budget.checkpoint_every",
    "patience": "budget.patience",
    "timeout": "budget.timeout_seconds",
}


class CommonFlags(TypedDict, total=False):
    """The base of each workflow's flags. A key is a flag's name with underscores, and is present only if given."""

    detach_after: float


class SpecBuilder[Flags: CommonFlags](Protocol):
    """What a workflow's `config` module defines."""

    def load_flag_schemas(self) -> Mapping[str, JsonSchema]:
        """Return the schema of each flag that has limits."""

    def build_spec(self, repository: CampaignRepository, flags: Flags) -> CampaignSpec:
        """Combine the validated `flags` with the workflow's files and defaults."""


def build_campaign_spec[Flags: CommonFlags](
    builder: SpecBuilder[Flags], repository: CampaignRepository, flags: Flags
) -> CampaignSpec:
    """Validate `flags`, have `builder` make the spec, and apply the settings and checks of every workflow."""
    validate_flags(flags, builder.load_flag_schemas())
    spec = builder.build_spec(repository, flags)
    require_fresh_server(spec, repository.root)
    common_flags: CommonFlags = flags
    return spec._replace(detach_after_seconds=common_flags.get("detach_after", 0))


def load_common_flag_schemas() -> dict[str, JsonSchema]:
    """Return the schema of each flag of `campaign start`, for any command that shares some of them."""
    config_schema = schemas.load_schema("experiment-config")
    return {flag: schemas.get_property_schema(config_schema, field) for flag, field in CONFIG_FIELDS_BY_FLAG.items()}


def validate_flags(flags: Mapping[str, object], flag_schemas: Mapping[str, JsonSchema]) -> None:
    """Raise SchemaValidationError, naming the option, if a flag's value does not match its schema."""
    for flag, value in flags.items():
        if flag in flag_schemas:
            schemas.validate_option(format_option_name(flag), value, flag_schemas[flag])


def format_option_name(flag: str) -> str:
    """Return `flag` as it is typed, such as --min-gain for min_gain."""
    return f"--{flag.replace('_', '-')}"


def resolve_guard_command(
    setting: str | bool, working_directory: Path, root: Path, targets: list[str], metric_command: str
) -> str | None:
    """Return the guard that `setting` asks for: a command, False for none, or True for the project's test suite.

    Raises:
        TestSuiteUnavailableError: `setting` is True, and the repository has tests that cannot be run.
    """
    if setting is not True:
        return setting or None
    from keeploop.parsers.test_discovery import discover_test_command

    advice = "Nothing was started. Name a test command with --guard CMD, or go without one with --no-guard."
    metric_paths = find_executed_scripts(metric_command, working_directory, root)
    return discover_test_command(working_directory, root, targets, advice, metric_paths)
