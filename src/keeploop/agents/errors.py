"""The errors of `campaign run` and `campaign install`."""

from keeploop.errors import KeeploopError


class DriverActiveError(KeeploopError, error_code="driver_active"):
    """Another `campaign run` is running in the checkout."""


class AgentFailedError(KeeploopError, error_code="agent_failed"):
    """An agent's turn ended in an error, or produced no submission."""


class NoProgressError(KeeploopError, error_code="no_progress"):
    """Several consecutive agent turns did not advance the campaign."""


class InstallConflictError(KeeploopError, error_code="install_conflict"):
    """Installing would overwrite a file that the user created or modified."""


class NotInstalledError(KeeploopError, error_code="not_installed"):
    """The host's directory has no installation receipt."""
