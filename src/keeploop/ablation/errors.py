"""Errors that only the `ablation` package raises."""

from keeploop.errors import KeeploopError


class InvalidComponentError(KeeploopError, error_code="invalid_component"):
    """A component has a duplicate name, an invalid trial, or a patch that does not apply or is out of scope."""


class NoComponentsError(KeeploopError, error_code="no_components"):
    """There is no component to remove, or none could be measured."""


class InvalidReceiptError(KeeploopError, error_code="invalid_receipt"):
    """A field of the receipts contradicts another field or a retained output."""
