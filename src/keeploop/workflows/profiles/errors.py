"""The errors that only the profiles workflow raises."""

from keeploop.errors import KeeploopError


class ArtifactConflictError(KeeploopError, error_code="artifact_conflict"):
    """A file of the user's is at a path that the workflow writes."""


class ProfileNotFoundError(KeeploopError, error_code="profile_not_found"):
    """Neither the project nor keeploop has a profile of that name."""


class NothingToImproveError(KeeploopError, error_code="nothing_to_improve"):
    """No remaining axis has a score that an edit could raise."""


class TimeBoxExceededError(KeeploopError, error_code="time_box_exceeded"):
    """The essential commands take more than their share of the time box."""
