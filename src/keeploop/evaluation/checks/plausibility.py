"""Flags gains that a reviewer should look at. Each sign has honest causes too, so none rejects a candidate."""

import re

from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_number
from keeploop.measurement.runner import Measurement
from keeploop.parsers.units import UNITS_PER_SECOND

IMPLAUSIBLE_FACTOR = 10
PATCH_FILE_NAME = "edit.patch"  # in a trial's log directory
_MIN_SAVED_SHARE = 0.2  # of the command's wall time, below which noise could hide where the time went

_SUSPICIOUS_PATTERNS = {
    r"\bfunctools\.cache\b|\blru_cache\b|@cache\b|\b[mM]emoize": "adds a cache, which repeated calls may favour",
    r"/tmp/|/dev/shm|gettempdir|tmpdir\(|~/|\.home\(\)|homedir\(|__pycache__|\.keeploop|\.git/": (
        "uses a path that persists between runs"
    ),
    r"\bos\._exit\(|\bprocess\.exit\(": "exits the process early",
    r"\b_getframe\(|\binspect\.stack\(|\.f_back\b": "inspects its caller",
}


def flag_implausible_gain(old_value: float, new_value: float) -> list[str]:
    """Return a flag if the two values differ by more than `IMPLAUSIBLE_FACTOR`."""
    smaller, larger = sorted((abs(old_value), abs(new_value)))
    # Small counts often fall to zero legitimately.
    if old_value * new_value < 0 or larger <= IMPLAUSIBLE_FACTOR * (smaller or 1):
        return []
    change = f"{format_number(old_value)} to {format_number(new_value)}"
    return [f"Implausibly large gain ({change}): check that the work is still done."]


def check_suspicious_patterns(context: EvaluationContext) -> CheckResult:
    """Flag each suspicious pattern that the patch adds and does not also remove."""
    patch = (context.workspace.runner.log_directory / PATCH_FILE_NAME).read_bytes().decode(errors="replace")
    added_text = "\n".join(re.findall(r"(?m)^\+(?!\+\+ )(.*)", patch))
    removed_text = "\n".join(re.findall(r"(?m)^-(?!-- )(.*)", patch))
    flags = [
        f"The edit {description}: {match[0]}"
        for pattern, description in _SUSPICIOUS_PATTERNS.items()
        if (match := re.search(pattern, added_text)) and not re.search(pattern, removed_text)
    ]
    return CheckResult(flags=tuple(flags))


def check_untimed_work(context: EvaluationContext) -> CheckResult:
    """Flag a metric that reports a large saving while the command's wall time barely changes."""
    units_per_second = UNITS_PER_SECOND.get(context.state.unit)
    history = context.workspace.metric_history
    if not units_per_second or len(history) < 2:
        return CheckResult()
    timed_before, untimed_before = _split_wall_time(history[context.incumbent.name], units_per_second)
    timed_after, untimed_after = _split_wall_time(history[context.candidate.name], units_per_second)
    saved_seconds = timed_before - timed_after
    is_large_saving = untimed_before >= 0 and saved_seconds >= _MIN_SAVED_SHARE * (timed_before + untimed_before)
    if not is_large_saving or untimed_after - untimed_before < saved_seconds / 2:
        return CheckResult()
    flag = "The command as a whole saves under half the time that it reports: check for work outside the timed part."
    return CheckResult(flags=(flag,))


def _split_wall_time(measurements: list[Measurement], units_per_second: float) -> tuple[float, float]:
    """Return the shortest reported time and the shortest remainder of the wall time, in seconds."""
    timed_seconds = min(measurement.value / units_per_second for measurement in measurements)
    untimed_seconds = min(
        measurement.process.duration_seconds - measurement.value / units_per_second for measurement in measurements
    )
    return timed_seconds, untimed_seconds
