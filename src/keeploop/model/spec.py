"""The settings that `start` freezes. `schemas/` defines their limits and defaults."""

import hashlib
import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from keeploop.model.json_types import WorkflowData
from keeploop.model.samples import SamplingMode


class WorkflowName(StrEnum):
    """The workflows. Each value is also the name of its package."""

    EXPERIMENT = "experiment"
    PROFILES = "profiles"
    RUBRIC = "rubric"
    RESEARCH = "research"


class Direction(StrEnum):
    """Which way a metric improves."""

    MINIMIZE = "minimize"
    MAXIMIZE = "maximize"


def hash_command(command: str) -> str:
    """Return the SHA-256 of `command`, in hexadecimal."""
    return hashlib.sha256(command.encode(errors="surrogateescape")).hexdigest()


class CommandSpec(NamedTuple):
    """A shell command, locked by its hash, and how to read a number from it."""

    name: str  # metric, guard, build, holdout, or the name of a constraint or a workflow's own command
    command: str
    command_hash: str
    key: str | None = None  # the label or JSON path of the number
    extract_command: str | None = None  # reads the output on stdin and prints the number
    is_timed: bool = False  # the number is the command's wall time
    ok_exit_codes: Sequence[int] = (0,)

    @classmethod
    def create_locked(
        cls,
        name: str,
        command: str,
        *,
        key: str | None = None,
        extract_command: str | None = None,
        is_timed: bool = False,
        ok_exit_codes: Sequence[int] = (0,),
    ) -> CommandSpec:
        """Return the spec of `command`, with its hash computed."""
        return cls(name, command, hash_command(command), key, extract_command, is_timed, tuple(ok_exit_codes))


class Constraint(NamedTuple):
    """Limits on a second number: absolute, or in percent of its baseline value. None is no limit."""

    command: CommandSpec
    minimum: float | None = None
    maximum: float | None = None
    max_increase_pct: float | None = None
    max_decrease_pct: float | None = None

    def compute_bounds(self, baseline_value: float) -> tuple[float, float]:
        """Return the lowest and the highest allowed value."""
        one_percent = abs(baseline_value) / 100
        lower_bound = -math.inf if self.minimum is None else self.minimum
        upper_bound = math.inf if self.maximum is None else self.maximum
        if self.max_decrease_pct is not None:
            lower_bound = max(lower_bound, baseline_value - one_percent * self.max_decrease_pct)
        if self.max_increase_pct is not None:
            upper_bound = min(upper_bound, baseline_value + one_percent * self.max_increase_pct)
        return lower_bound, upper_bound


class CampaignSpec(NamedTuple):
    """All the settings of a campaign."""

    name: str
    workflow: WorkflowName
    requested_branch: str  # `CampaignState.branch` is the name that was free
    targets: list[str]
    direction: Direction
    max_iterations: int
    max_minutes: float
    max_consecutive_rejections: int  # `--patience`; 0 is no limit
    working_directory: str = "."  # where commands run, relative to the repository root
    description: str = ""
    readonly_patterns: list[str] = []
    artifact_patterns: list[str] = []  # what the workflow writes: never part of an edit
    metric: CommandSpec | None = None
    guard: CommandSpec | None = None
    build: CommandSpec | None = None
    holdout: CommandSpec | None = None
    constraints: list[Constraint] = []
    workflow_commands: list[CommandSpec] = []  # such as a profile's axes
    unit: str = ""
    goal: float | None = None
    timeout_seconds: float | None = None  # for one run
    checkpoint_interval: int = 0  # in trials; 0 is none
    min_gain_pct: float = 0.0
    sampling: SamplingMode | None = None  # None: chosen from the baseline's run time
    hints: list[str] = []
    emits_status_events: bool = False
    detach_after_seconds: float = 0.0
    workflow_options: WorkflowData = {}

    @property
    def commands(self) -> list[CommandSpec]:
        """Every command of the campaign."""
        engine_commands = [self.metric, self.guard, self.build, self.holdout]
        constraint_commands = [constraint.command for constraint in self.constraints]
        return [*filter(None, engine_commands), *constraint_commands, *self.workflow_commands]

    @property
    def shell_scripts(self) -> list[str]:
        """The text of every command and of every extract command."""
        return [script for command in self.commands for script in (command.command, command.extract_command) if script]

    @property
    def sign(self) -> int:
        """The factor that turns a value of the metric into a score, of which more is better."""
        return 1 if self.direction is Direction.MAXIMIZE else -1
