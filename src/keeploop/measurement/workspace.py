"""A directory tree in which any variant of the code can be written, built and measured."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from keeploop.errors import CommandFailedError
from keeploop.git.object_store import ObjectStore
from keeploop.measurement.runner import CommandRunner, Measurement
from keeploop.model.edit import FileEntries
from keeploop.model.progress import Progress, ProgressCallback
from keeploop.model.samples import SamplingMode
from keeploop.model.spec import CommandSpec
from keeploop.model.state import CampaignState
from keeploop.stats.sampling import compute_median

MAX_RUNS_PER_SAMPLE = 5


class Variant(NamedTuple):
    """A version of the code: the workspace's tree with `files` replaced. `name` labels its logs and progress."""

    name: str
    files: FileEntries


class Workspace(ABC):
    """Switches between variants, builds each once per switch, and runs commands on the active one.

    `CheckoutWorkspace` does that in the user's checkout, and `WorktreeWorkspace` in an isolated copy. They differ only
    in how they write files.

    Attributes:
        active_files: The files of the variant that is on disk.
        run_count: How often the metric has run.
        planned_run_count: How many runs the current comparison is likely to take, for progress reports.
        metric_history: Every measurement of the metric, by variant name.
    """

    def __init__(
        self,
        state: CampaignState,
        store: ObjectStore,
        runner: CommandRunner,
        active_files: FileEntries,
        on_progress: ProgressCallback,
    ) -> None:
        self.state = state
        self.spec = state.spec
        self.root = runner.root
        self.store = store
        self.runner = runner
        self.active_files = active_files
        self.on_progress = on_progress
        self.run_count = 0
        self.planned_run_count = 0
        self.metric_history: dict[str, list[Measurement]] = {}
        self._is_built = False
        self._has_metric_run = False

    def invalidate_build(self) -> None:
        """Make the next command run after a new build, as if the active variant had just been written."""
        self._is_built = self._has_metric_run = False

    def write_variant(self, variant: Variant) -> None:
        """Put `variant` on disk, without building it."""
        if variant.files != self.active_files:
            self._write_files(variant.files)
            self.active_files = variant.files
            self.invalidate_build()

    @contextmanager
    def activate_variant(self, variant: Variant) -> Iterator[CommandRunner]:
        """Write and build `variant`. A CommandFailedError from the build or the block gets its `variant_name`."""
        self._verify_active_files()
        try:
            self.write_variant(variant)
            if self.spec.build and not self._is_built:
                self.report_progress(self.spec.build.name, variant)
                self.runner.run_checked_command(self.spec.build, variant.name)
                self._is_built = True
            yield self.runner
        except CommandFailedError as error:
            error.variant_name = error.variant_name or variant.name
            raise

    @contextmanager
    def prepare_variant(self, variant: Variant, seed: int = 0) -> Iterator[CommandRunner]:
        """As `activate_variant`, but also run the metric, unless it has run since `variant` was written.

        Many metric scripts build or save a result, which the guard then reads. That run is no sample.
        """
        with self.activate_variant(variant) as runner:
            if self.spec.metric and not self._has_metric_run:
                self.measure_command(self.spec.metric, variant, seed)
            yield runner

    def measure_command(self, command: CommandSpec, variant: Variant, seed: int = 0) -> Measurement:
        """Run `command` once on `variant`, and read its number. Any other command runs after the metric."""
        is_metric = command == self.spec.metric
        with self.activate_variant(variant) if is_metric else self.prepare_variant(variant, seed) as runner:
            self._has_metric_run |= is_metric
            self.report_progress(command.name, variant)
            return runner.measure_command(command, variant.name, seed)

    def measure_metric(self, variant: Variant, seed: int = 0) -> Measurement:
        """Run the campaign's metric once on `variant`."""
        assert self.spec.metric
        self.run_count += 1
        measurement = self.measure_command(self.spec.metric, variant, seed)
        self.metric_history.setdefault(variant.name, []).append(measurement)
        return measurement

    def sample_metric(self, variant: Variant, seed: int) -> float:
        """Return one sample of the metric: the median of a few runs, where they cost little beside the build."""
        values = [self.measure_metric(variant, seed).value]
        values += [self.measure_metric(variant, seed).value for _ in range(1, self._runs_per_sample)]
        return compute_median(values)

    def report_progress(self, command_name: str, variant: Variant) -> None:
        """Tell `on_progress` that `command_name` is about to run on `variant`."""
        expected_seconds = self.runner.get_expected_seconds(command_name)
        self.on_progress(Progress(command_name, variant.name, self.run_count, self.planned_run_count, expected_seconds))

    @cached_property
    def _runs_per_sample(self) -> int:
        """Fixed after the first build, so that both sides get as many. `frugal` ranks single runs."""
        baseline = self.state.baseline
        if self.state.is_exact or baseline.sampling is not SamplingMode.THOROUGH or not baseline.run_seconds:
            return 1
        build_seconds = self.runner.latest_seconds.get("build", 0)
        return min(MAX_RUNS_PER_SAMPLE, int(build_seconds / 2 / baseline.run_seconds))

    @abstractmethod
    def _write_files(self, files: FileEntries) -> None:
        """Replace `active_files` on disk with `files`."""

    def _verify_active_files(self) -> None:  # noqa: B027  # an optional hook
        """Raise ConcurrentModificationError if someone else has changed a file of the active variant."""
