"""What an evaluator or a check may use."""

import random
from typing import Final, NamedTuple

from keeploop.checkout.checkout import Changes, Checkout
from keeploop.measurement.workspace import Variant, Workspace
from keeploop.model.edit import Edit
from keeploop.model.samples import Side


class CheckResult(NamedTuple):
    """The result of one check."""

    problem: str | None = None  # why the candidate may not be kept
    flags: tuple[str, ...] = ()  # warnings for a reviewer


class EvaluationContext[WorkspaceType: Workspace = Workspace]:
    """Two variants, and the workspace in which to compare them.

    For a baseline both variants are the unedited code. For `finish` the incumbent is the baseline, and the candidate
    is the best code. For an ablation the incumbent is the best code, and the candidate lacks one of its changes.

    Attributes:
        edit: In a trial, the candidate as an edit of the incumbent.
        changes: In a trial, every change in the working tree, including those that `edit` cannot roll back.
        new_output_paths: In a trial, the files that appeared during the measurement.
        check_results: By check name. A check that has a result here is not run again.
    """

    def __init__(
        self,
        checkout: Checkout,
        workspace: WorkspaceType,
        incumbent: Variant,
        candidate: Variant,
        edit: Edit | None = None,
        changes: Changes | None = None,
    ) -> None:
        self.checkout = checkout
        self.journal = checkout.journal
        self.state = checkout.state
        self.spec = checkout.state.spec
        self.workspace: Final = workspace
        self.incumbent = incumbent
        self.candidate = candidate
        self.edit = edit or {}
        self.changes = changes or Changes({}, {}, {}, {})
        self.new_output_paths: list[str] = []
        self.check_results: dict[str, CheckResult] = {}
        self.rng = random.Random()

    def get_variant(self, side: Side) -> Variant:
        """Return the variant of `side`."""
        return self.candidate if side is Side.CANDIDATE else self.incumbent

    def sample_metric(self, side: Side, seed: int) -> float:
        """Return one sample of the metric on `side`."""
        return self.workspace.sample_metric(self.get_variant(side), seed)
