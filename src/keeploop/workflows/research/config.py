"""Builds a spec from the flags of `campaign research`. It writes nothing, so an error leaves nothing behind."""

import itertools
import re
import unicodedata
from pathlib import Path
from typing import Required, TypedDict

from keeploop.engine.repository import CampaignRepository
from keeploop.errors import InvalidInputError, InvalidTargetError
from keeploop.formatting import create_slug, normalize_whitespace
from keeploop.git.client import GitClient
from keeploop.git.paths import to_repository_path
from keeploop.journal.spec_codec import decode_sampling
from keeploop.model.spec import CampaignSpec, CommandSpec, WorkflowName
from keeploop.system import schemas
from keeploop.system.schemas import JsonSchema
from keeploop.workflows.config import CommonFlags, format_option_name, load_common_flag_schemas, resolve_guard_command
from keeploop.workflows.research import paths
from keeploop.workflows.research.options import DIRECTION_NAMES, ResearchOptions, encode_options

MAX_NAME_LENGTH = 40
_OPTIONS_SCHEMA_NAME = "research-options"
_FLAGS_WITH_OWN_LIMITS = ("direction", "outer_iterations", "inner_iterations", "hypotheses")
_SHELL_OPERATOR_PATTERN = r";|&&|\|\||`|\$\(|>|<|\n"
_DIRECTIONS_BY_NAME = {name: direction for direction, name in DIRECTION_NAMES.items()}

_OptionDefaults = TypedDict(
    "_OptionDefaults",
    {"--outer-iterations": int, "--inner-iterations": int, "--hypotheses": int, "--patience": int, "--minutes": float},
)


class ResearchFlags(CommonFlags, total=False):
    """The arguments of `campaign research`."""

    question: Required[str]
    file: Required[str]
    metric: Required[str]
    direction: Required[str]
    outer_iterations: int
    inner_iterations: int
    hypotheses: int
    yes: bool
    goal: float
    minutes: float
    patience: int
    key: str
    unit: str
    guard: str | bool
    build: str
    holdout: str
    timeout: float
    sampling: str


def load_flag_schemas() -> dict[str, JsonSchema]:
    """Return the schema of each flag that has limits. Those shared with `campaign start` have its limits."""
    option_schemas = schemas.load_schema(_OPTIONS_SCHEMA_NAME)["properties"]
    research_schemas = {flag: option_schemas[format_option_name(flag)] for flag in _FLAGS_WITH_OWN_LIMITS}
    return load_common_flag_schemas() | research_schemas


def build_spec(repository: CampaignRepository, flags: ResearchFlags) -> CampaignSpec:
    """Combine the validated `flags` with the defaults. Paths in `flags` are relative to the working directory."""
    root, current_directory = repository.root, Path.cwd().resolve()
    _reject_shell_operators(flags["metric"])
    question = validate_question(flags["question"])
    target = _resolve_target(root, current_directory / flags["file"])
    name = _find_unused_name(repository, current_directory, question)
    working_directory = to_repository_path(root, current_directory)
    guard = resolve_guard_command(flags.get("guard", True), current_directory, root, [target], flags["metric"])
    key = flags.get("key")
    defaults = schemas.apply_defaults({}, _OPTIONS_SCHEMA_NAME, _OptionDefaults)
    options = ResearchOptions(
        max_cycles=flags.get("outer_iterations", defaults["--outer-iterations"]),
        max_trials_per_hypothesis=flags.get("inner_iterations", defaults["--inner-iterations"]),
        max_hypotheses_per_cycle=flags.get("hypotheses", defaults["--hypotheses"]),
        is_unattended=flags.get("yes", False),
    )
    return CampaignSpec(
        name=name,
        workflow=WorkflowName.RESEARCH,
        requested_branch=f"research/{name}",
        description=question,
        working_directory=working_directory,
        targets=[target],
        artifact_patterns=paths.build_artifact_patterns(working_directory, name),
        metric=CommandSpec.create_locked("metric", flags["metric"], key=key),
        direction=_DIRECTIONS_BY_NAME[flags["direction"]],
        guard=CommandSpec.create_locked("guard", guard) if guard else None,
        build=CommandSpec.create_locked("build", flags["build"]) if "build" in flags else None,
        holdout=CommandSpec.create_locked("holdout", flags["holdout"], key=key) if "holdout" in flags else None,
        max_iterations=options.max_cycles * options.max_hypotheses_per_cycle * options.max_trials_per_hypothesis,
        max_minutes=flags.get("minutes", defaults["--minutes"]),
        max_consecutive_rejections=flags.get("patience", defaults["--patience"]),
        goal=flags.get("goal"),
        unit=flags.get("unit", ""),
        timeout_seconds=flags.get("timeout"),
        sampling=decode_sampling(flags["sampling"]) if "sampling" in flags else None,
        workflow_options=encode_options(options),
    )


def validate_question(text: str) -> str:
    """Return `text` as one line. Raise SchemaValidationError if it is blank or too long."""
    question = normalize_whitespace(text)
    schemas.validate_data({"QUESTION": question}, _OPTIONS_SCHEMA_NAME, schemas.COMMAND_LINE_SOURCE)
    return question


def _reject_shell_operators(metric_command: str) -> None:
    if operator_match := re.search(_SHELL_OPERATOR_PATTERN, metric_command):
        raise InvalidInputError(
            f"--metric contains the shell operator {operator_match[0]!r}. Nothing was started. "
            "Put the logic in a script, and pass that: --metric ./metric.sh"
        )


def _resolve_target(root: Path, file: Path) -> str:
    """Return `file` relative to `root`. Raise InvalidTargetError unless it is a tracked text file."""
    git, path = GitClient(root), to_repository_path(root, file)
    if not file.is_file():
        raise InvalidTargetError(
            f"--file {path} is not a file. Name the one file to improve; `campaign start` takes directories."
        )
    if not git.run_command("ls-files", "--", path):
        raise InvalidTargetError(f"--file {path} is not tracked by git. Commit it first.")
    empty_tree = git.run_command("hash-object", "-t", "tree", "--stdin")
    if git.run_command("diff", "--numstat", empty_tree, "--", path).startswith("-"):
        raise InvalidTargetError(f"--file {path} is binary to git. Name a text file, saved as UTF-8.")
    return path


def _find_unused_name(repository: CampaignRepository, current_directory: Path, question: str) -> str:
    """Return the slug of `question`, with a numeric suffix if an earlier campaign or a user's file has that name."""
    notes_directory = current_directory / paths.NOTES_DIRECTORY_NAME
    if notes_directory.is_file():
        raise InvalidInputError(
            f"{notes_directory} is a file, and the notes need a directory of that name. Start from another directory."
        )

    def is_unused(name: str) -> bool:
        reserved_paths = [
            repository.directory / name,
            current_directory / paths.format_state_file_name(name),
            *current_directory.glob(paths.format_cycle_directory(name, paths.CYCLE_NUMBER_GLOB)),
        ]
        return not any(path.exists() for path in reserved_paths)

    unpunctuated_question = re.sub(r"[^\w\s-]|_", "", unicodedata.normalize("NFC", question))
    base_name = create_slug(unpunctuated_question, MAX_NAME_LENGTH) or "research"
    suffixes = (f"-{number}" for number in itertools.count(2))
    numbered_names = (create_slug(base_name, MAX_NAME_LENGTH - len(suffix)) + suffix for suffix in suffixes)
    return next(filter(is_unused, itertools.chain([base_name], numbered_names)))
