"""Measures variants of the best source in a worktree, and retains each output untruncated."""

import random
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low

from keeploop.ablation.bundle import SourceBundle
from keeploop.errors import CommandFailedError, IncumbentFailedError, ReferenceMismatchError
from keeploop.evaluation.checks.pipeline import GUARD_CHECK, CheckStage, run_checks, select_checks
from keeploop.evaluation.checks.sensitivity import SensitivityResult, measure_worktree_sensitivity
from keeploop.evaluation.context import EvaluationContext
from keeploop.formatting import create_slug
from keeploop.git.fingerprint import ABSENT, Inventory
from keeploop.measurement.runner import Measurement
from keeploop.measurement.workspace import Variant
from keeploop.measurement.worktree_workspace import WorktreeWorkspace
from keeploop.model.edit import FileEntries
from keeploop.model.progress import ProgressCallback
from keeploop.model.spec import CommandSpec
from keeploop.model.state import CampaignState
from keeploop.stats.sampling import PairedSampler, generate_seed
from keeploop.system.processes import ProcessResult
from keeploop.system.slots import Slot

MIN_DEFAULT_ROUND_COUNT = 7
MAX_DEFAULT_ROUND_COUNT = 31
SAMPLING_SECONDS_PER_VARIANT = 20  # limits the rounds beyond the minimum
MAX_WARM_UP_RUN_SECONDS = 5  # in a longer run, compilation and cold caches are negligible

# What the checks compare a failing variant with. No slug has an underscore, so its logs replace no variant's.
_CONTROL_VARIANT = Variant("reference_control", {})
_SAMPLING_PERIOD = "while samples were taken"


@dataclass
class MeasuredVariant:
    """A variant of the best source, and its measurements."""

    name: str
    files: FileEntries  # where it differs from the best source
    working_directory: Path = Path()
    inventory: Inventory = field(default_factory=dict)  # must be the same before and after each measurement
    runs: list[Measurement] = field(default_factory=list)
    metric_failure: str = ""  # why the metric gave no value
    failed_process: ProcessResult | None = None
    check_failure: str = ""  # why the guard or a constraint failed
    guard_process: ProcessResult | None = None
    sensitivity: SensitivityResult | None = None

    @property
    def label(self) -> str:
        """The name in a form that is safe for file names."""
        return create_slug(self.name) or "variant"

    @property
    def workspace_variant(self) -> Variant:
        """The variant for a workspace to activate."""
        return Variant(self.label, self.files)

    @property
    def values(self) -> list[float]:
        """The value of each run."""
        return [run.value for run in self.runs]

    @property
    def median_run(self) -> Measurement:
        """The run with the lower median value, which therefore has a retained output."""
        return self.runs[self.values.index(median_low(self.values))]

    @property
    def is_passing(self) -> bool:
        """Whether the metric gave a value and every check passed."""
        return not (self.metric_failure or self.check_failure)

    @property
    def is_constant(self) -> bool:
        """Whether all runs gave the same value."""
        return len(set(self.values)) <= 1

    def has_file(self, path: str) -> bool:
        """Return whether the source of this evaluated variant has the file `path`."""
        return self.files[path] is not None if path in self.files else self.inventory.get(path, ABSENT) != ABSENT

    def require_value(self) -> None:
        """Raise ReferenceMismatchError if the metric failed. The reference and the baseline must have a value."""
        if self.metric_failure:
            raise ReferenceMismatchError(f"In a worktree, the {self.name} gave no value: {self.metric_failure}")


def get_initial_run_count(state: CampaignState) -> int:
    """Return how often `evaluate_variant` runs the metric. An exact value must repeat; a noisy one is sampled later."""
    return 2 if state.is_exact else 1


def get_warm_up_count(state: CampaignState) -> int:
    """Return the number of rounds that are discarded before sampling."""
    return 1 if state.baseline.run_seconds < MAX_WARM_UP_RUN_SECONDS else 0


def choose_round_count(state: CampaignState, requested_count: int | None) -> int:
    """Return `requested_count` or a count that suits the run time, rounded up to odd so that the median is a run."""
    affordable_count = int(SAMPLING_SECONDS_PER_VARIANT / (state.baseline.run_seconds + state.baseline.build_seconds))
    default_count = max(MIN_DEFAULT_ROUND_COUNT, min(affordable_count, MAX_DEFAULT_ROUND_COUNT))
    return (requested_count or default_count) | 1


def evaluate_variant(bundle: SourceBundle, variant: MeasuredVariant, run_count: int | None = None) -> None:
    """Run the metric `run_count` times and then the checks, record both in `variant`, and verify its source."""
    with bundle.open_workspace(variant.label, files=variant.files) as workspace:
        _evaluate_in_workspace(bundle, workspace, variant, run_count)


def evaluate_removal(
    bundle: SourceBundle,
    slot: Slot,
    on_progress: ProgressCallback,
    variant: MeasuredVariant,
    reference_values: list[float],
) -> None:
    """As `evaluate_variant` in `slot`. Then record whether the commands react when its files are broken."""
    with bundle.open_workspace(variant.label, slot, variant.files) as workspace:
        workspace.on_progress = on_progress
        _evaluate_in_workspace(bundle, workspace, variant)
        if variant.files and not variant.metric_failure:  # last, because broken files may leave broken caches
            paths, has_guard = list(variant.files), workspace.spec.guard is not None
            variant.sensitivity = measure_worktree_sensitivity(workspace, paths, reference_values, has_guard)


def sample_rounds(
    bundle: SourceBundle, slot: Slot, on_progress: ProgressCallback, variants: list[MeasuredVariant], round_count: int
) -> None:
    """Replace the runs of `variants` with `round_count` paired ones in `slot`.

    Drift affects all variants of a round alike, so one set of reference samples pairs with every variant's. Builds
    are incremental, except that a switch which deletes a source file resets the worktree, and so its output.
    """
    warm_up_count = get_warm_up_count(bundle.campaign.state)
    stack = ExitStack()
    workspace: WorktreeWorkspace | None = None
    previous_variant = variants[0]

    def measure_variant(index: int, seed: int) -> Measurement | None:
        nonlocal workspace, previous_variant
        variant = variants[index]
        if variant.metric_failure:
            return None
        if not workspace or _has_deleted_source(previous_variant, variant):
            is_first_run = workspace is None
            if workspace:
                _verify_source(bundle, workspace, previous_variant, _SAMPLING_PERIOD)
                stack.close()
            workspace = stack.enter_context(bundle.open_workspace("rounds", slot, variant.files))
            workspace.on_progress = on_progress
            for _ in range(0 if is_first_run else warm_up_count):  # the reset removed the caches too
                _run_metric(workspace, variant, seed)
        previous_variant = variant
        return _run_metric(workspace, variant, seed)

    with stack:
        sampler = PairedSampler[int, Measurement | None](range(len(variants)), measure_variant, random.Random())
        runs_by_index = sampler.measure_rounds(round_count, warm_up_count)
        if workspace:  # each switch has verified the files that it replaced
            _verify_source(bundle, workspace, previous_variant, _SAMPLING_PERIOD)
    for index, variant in enumerate(variants):
        variant.runs = [run for run in runs_by_index[index] if run]


def _has_deleted_source(previous_variant: MeasuredVariant, variant: MeasuredVariant) -> bool:
    """Return whether `previous_variant` has a source file that `variant` lacks."""
    return any(
        previous_variant.has_file(path) and not variant.has_file(path)
        for path in previous_variant.files.keys() | variant.files.keys()
    )


def _evaluate_in_workspace(
    bundle: SourceBundle, workspace: WorktreeWorkspace, variant: MeasuredVariant, run_count: int | None = None
) -> None:
    workspace.write_variant(variant.workspace_variant)
    variant.working_directory = workspace.root / workspace.spec.working_directory
    variant.inventory = bundle.read_variant_inventory(workspace)
    rng = random.Random()
    for _ in range(run_count or get_initial_run_count(workspace.state)):
        if run := _run_metric(workspace, variant, generate_seed(rng)):
            variant.runs.append(run)
    _run_correctness_checks(bundle, workspace, variant)
    _verify_source(bundle, workspace, variant, f"while {variant.name} was measured")


def _verify_source(bundle: SourceBundle, workspace: WorktreeWorkspace, variant: MeasuredVariant, period: str) -> None:
    workspace.write_variant(variant.workspace_variant)
    bundle.require_inventory(workspace, variant.inventory, period)


def _run_metric(workspace: WorktreeWorkspace, variant: MeasuredVariant, seed: int) -> Measurement | None:
    """Return one run, or record its failure. A variant that has failed once has no value, and is not run again."""
    if variant.metric_failure:
        return None
    metric, build = workspace.spec.metric, workspace.spec.build
    try:
        measurement = workspace.measure_metric(variant.workspace_variant, seed)
    except CommandFailedError as error:
        variant.metric_failure = str(error)
        metric_process = _retain_output(workspace, metric, variant.label)
        variant.failed_process = metric_process or _retain_output(workspace, build, variant.label)
        return None
    _retain_output(workspace, metric, variant.label)
    _retain_output(workspace, metric, "extract")
    return measurement


def _run_correctness_checks(bundle: SourceBundle, workspace: WorktreeWorkspace, variant: MeasuredVariant) -> None:
    """Check `variant` as a keep is checked. Without a value it cannot be ranked, so only its guard is recorded."""
    checks = [GUARD_CHECK] if variant.metric_failure else select_checks(CheckStage.CORRECTNESS)
    context = EvaluationContext(bundle.campaign.checkout, workspace, _CONTROL_VARIANT, variant.workspace_variant)
    try:
        rejection = run_checks(checks, context)
        variant.check_failure = rejection.detail if rejection else ""
    except IncumbentFailedError as error:  # the variant is not shown to be correct, though it may not be the cause
        variant.check_failure = str(error)
    except CommandFailedError as error:
        variant.check_failure = error.summary
    variant.guard_process = _retain_output(workspace, workspace.spec.guard, variant.label)


def _retain_output(workspace: WorktreeWorkspace, command: CommandSpec | None, label: str) -> ProcessResult | None:
    """Return the latest run of `command` under `label`, and remove it from the runner, which would truncate it."""
    return workspace.runner.latest_results.pop((command.name, label), None) if command else None
