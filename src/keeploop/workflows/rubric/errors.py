"""The errors of the rubric workflow."""

from keeploop.errors import KeeploopError
from keeploop.model.trial import TrialStatus


class WrongTargetError(KeeploopError, error_code="wrong_target"):
    """The edit changes a file other than the scheduled target."""


class PruningRequiredError(KeeploopError, error_code="pruning_required"):
    """The edit of a pruning trial does not shorten the target."""


class RubricChangedError(KeeploopError, error_code="rubric_changed"):
    """The rubric file differs from the one that the campaign started with."""


class GenerationFailedError(KeeploopError, error_code="generation_failed"):
    """Most of one side's clean rooms produced nothing to judge.

    Attributes:
        status: CRASH or TIMEOUT.
        responsible_side: The side whose scripts failed, or None if the cause may be the environment.
    """

    def __init__(self, cause: str, status: TrialStatus, responsible_side: str | None) -> None:
        super().__init__(f"two or more of three clean rooms failed: {cause}")
        self.status = status
        self.responsible_side = responsible_side
