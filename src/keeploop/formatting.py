"""Formats numbers, lists and free text for messages and reports."""

import time
from collections.abc import Iterable, Sequence


def format_truncated_list(items: Iterable[str], max_items: int = 3) -> str:
    """Join the first `max_items` items with commas and append the count of omitted items."""
    all_items = list(items)
    omitted_count = len(all_items) - max_items
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(all_items[:max_items]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, in the plural unless `count` is 1."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_restore_hint(commit: str) -> str:
    """Return the sentence that says how to restore a file from `commit`."""
    return f"`git restore --source {commit[:10]} -- PATH` restores a file."


def normalize_whitespace(text: str) -> str:
    """Replace each run of whitespace and unprintable characters with one space, and strip both ends."""
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable_text.split())


def truncate_text(text: str, max_bytes: int) -> str:
    """Return `text` as one line of at most `max_bytes` UTF-8 bytes, with an ellipsis if it was cut."""
    encoded = normalize_whitespace(text).encode()
    if len(encoded) <= max_bytes:
        return encoded.decode()
    return encoded[: max_bytes - 3].decode(errors="ignore") + "..."


def format_number(value: float | None, signed: bool = False, digits: int = 6) -> str:
    """Format `value` to `digits` significant digits, or "-" for None. A large integer keeps all its digits."""
    if value is None:
        return "-"
    is_large = 10**digits <= abs(value) < 1e15
    sign_option = "+" if signed else ""
    precision = ".0f" if is_large else f".{digits}g"
    return format(value + 0.0, sign_option + precision)  # adding 0.0 turns -0.0 into 0.0


def format_quantity(value: float | None, unit: str, signed: bool = False) -> str:
    """Format `value` followed by `unit`, or "-" for None."""
    if value is None:
        return "-"
    return f"{format_number(value, signed)} {unit}".rstrip()


def format_percent(value: float | None) -> str:
    """Format a signed percentage, or "-" for None. A magnitude under 0.1 keeps two significant digits."""
    if value is None:
        return "-"
    return f"{value:+.2g}%" if 0 < abs(value) < 0.1 else f"{value + 0.0:+.1f}%"


def format_interval(bounds_pct: Sequence[float] | None) -> str:
    """Format the lower and upper bound of an interval in percent."""
    if not bounds_pct:
        return "not available"
    return f"{format_percent(bounds_pct[0])} to {format_percent(bounds_pct[1])}"


def format_duration(seconds: float) -> str:
    """Format `seconds` as "1.5s" or "2m 5s"."""
    if seconds < 59.5:
        return f"{seconds:.2g}s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return f"{minutes}m {remaining_seconds}s"


def format_timestamp(unix_time: float) -> str:
    """Format `unix_time` as ISO 8601 in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(unix_time))


def create_slug(text: str, max_length: int = 40) -> str:
    """Return a name that is safe for a directory and a branch. Empty if `text` has no letter or digit."""
    words = "".join(character if character.isalnum() else " " for character in text.lower()).split()
    return "-".join(words)[:max_length].strip("-")
