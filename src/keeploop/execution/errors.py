"""Errors of batches."""

from keeploop.errors import KeeploopError


class ClusterError(KeeploopError, error_code="cluster_failed"):
    """The Ray cluster cannot be reached, has no capacity, or cannot set up a worker."""
