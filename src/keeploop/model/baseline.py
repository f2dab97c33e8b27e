"""What `start` measured and observed on the unedited code."""

from typing import NamedTuple

from keeploop.model.edit import Edit, FileEntries
from keeploop.model.json_types import WorkflowData
from keeploop.model.samples import SamplingMode

UNNAMED_TEST_PREFIX = "(unnamed test"  # starts the name of a test that only a runner's summary reported


class GuardBaseline(NamedTuple):
    """The guard's result before any edit.

    Attributes:
        variable_prefixes: The tests whose names start with one of these are counted, because their names vary between
            runs. The empty prefix means that the output names only some of the tests.
        failed_tests: The tests that failed or were skipped.
    """

    passed_tests: list[str]
    test_count: int
    exit_code: int
    variable_prefixes: list[str] = []
    failed_tests: list[str] = []


class Baseline(NamedTuple):
    """The baseline. An evaluator sets the first group of fields, and `engine/baseline.py` the rest."""

    value: float = 0.0
    samples: list[float] = []
    is_exact: bool = False  # repeated runs gave the same value
    sampling: SamplingMode = SamplingMode.THOROUGH
    run_seconds: float = 0.0
    build_seconds: float = 0.0
    workflow_data: WorkflowData = {}

    # The other commands
    guard: GuardBaseline | None = None
    constraint_values: dict[str, float] = {}  # by name
    holdout_value: float | None = None
    command_seconds: dict[str, float] = {}  # by command name
    command_units: dict[str, str] = {}  # the unit that each command prints

    # The files
    result_paths: list[str] = []  # the metric must rewrite these on every run
    self_reported_paths: list[str] = []  # targets that print the metric
    outputs: FileEntries = {}  # files that commands wrote, with their snapshot entries
    touched_paths: list[str] = []  # source that a command rewrote with the same content
    ignored_paths: list[str] = []  # git-ignored paths and nested repositories
    untracked_targets: list[str] = []

    # The user's index
    staged_edit: Edit = {}
    intent_to_add_paths: list[str] = []

    measured_at: float = 0.0

    @property
    def seconds_per_run(self) -> float:
        """The time of one run, with its share of the builds, which occur about once a pair."""
        return max(0.001, self.run_seconds + self.build_seconds / 2)
