"""The errors of the research workflow."""

from collections.abc import Callable

from keeploop.errors import IncumbentFailedError, KeeploopError


class DuplicateHypothesisError(KeeploopError, error_code="duplicate_hypothesis"):
    """A submitted hypothesis repeats another entry, or one that was tested or dropped."""


class HypothesisNotFoundError(KeeploopError, error_code="hypothesis_not_found"):
    """`--drop` names a hypothesis that is not awaiting approval."""


class SubmissionChangedError(KeeploopError, error_code="submission_changed"):
    """The file that awaits approval has changed since it was submitted."""


class HypothesisStartError(IncumbentFailedError, error_code="hypothesis_start_failed"):
    """A command fails without the edit in the first trial of a hypothesis, which ends that hypothesis."""

    def __init__(self, message: str, format_advice: Callable[[], str] | None = None) -> None:
        super().__init__(message)
        self._format_advice = format_advice

    def get_advice(self) -> str:
        """Return the next step. It is computed only now, because the engine may have recorded a stop."""
        return self._format_advice() if self._format_advice else super().get_advice()
