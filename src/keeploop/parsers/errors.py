"""Builds the error for a `--key` that matches several values."""

from collections.abc import Iterable

from keeploop.errors import OutputParseError
from keeploop.formatting import format_truncated_list


def build_ambiguous_key_error(key: str, matching_keys: Iterable[str], max_items: int = 10) -> OutputParseError:
    """Return the error for a `key` that matches all of `matching_keys`, listing at most `max_items` of them."""
    return OutputParseError(
        f"{key} matches several keys. Select one with --key: {format_truncated_list(matching_keys, max_items)}."
    )
