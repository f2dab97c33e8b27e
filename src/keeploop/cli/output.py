"""What every command shares: `--json`, exit codes, and errors without a traceback."""

import errno
import functools
import json
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import click

from keeploop.errors import InterruptedCommandError, KeeploopError, LocaleEncodingError, OperatingSystemError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_notice_lists: list[list[str]] = []


class CommandResult(NamedTuple):
    """A command's result, both as the JSON object `data` and as text `lines`."""

    data: Mapping[str, object]
    lines: Sequence[str] = ()
    exit_code: int = 0

    def add_data(self, **data: object) -> CommandResult:
        """Return this result with `data` added to its JSON."""
        return self._replace(data={**self.data, **data})

    def prepend_lines(self, lines: Sequence[str]) -> CommandResult:
        """Return this result with `lines` before its text."""
        return self._replace(lines=[*lines, *self.lines])


def register_notices(notices: list[str]) -> None:
    """Print whatever `notices` holds when the command ends, even if it fails."""
    _notice_lists.append(notices)


def print_result(function: Callable[..., CommandResult]) -> Callable[..., None]:
    """Decorate a command: add `--json`, print what `function` returns or raises, and exit with its code."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @functools.wraps(function)
    def run_command(as_json: bool, **options: object) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # hosts send it shortly before they kill
        result = capture_result(lambda: function(**options))
        if as_json:
            click.echo(json.dumps(result.data))
            if isinstance(status_events := result.data.get("events"), list):
                print_lines(status_events, to_stderr=True)
        else:
            print_lines(["\n".join(result.lines)], to_stderr="error" in result.data)
        sys.exit(result.exit_code)

    return run_command


def capture_result(function: Callable[[], CommandResult]) -> CommandResult:
    """Call `function`, convert an expected exception to a failure, and add the registered notices."""
    try:
        result = function()
    except (KeeploopError, KeyboardInterrupt, UnicodeEncodeError, OSError) as error:
        result = build_error_result(_convert_exception(error))
    if notices := [notice for notice_list in _notice_lists for notice in notice_list]:
        result = result.add_data(notices=notices).prepend_lines(notices)
    _notice_lists.clear()
    return result


def build_error_result(error: KeeploopError) -> CommandResult:
    """Return the result of a command that failed with `error`."""
    return CommandResult({"error": str(error), "error_code": error.error_code}, [str(error)], exit_code=1)


def print_lines(lines: Sequence[str], to_stderr: bool = False) -> None:
    """Print `lines` as UTF-8, whatever the locale."""
    for line in lines:
        click.echo(line.encode(errors="replace"), err=to_stderr)


def _convert_exception(error: KeeploopError | KeyboardInterrupt | UnicodeEncodeError | OSError) -> KeeploopError:
    match error:
        case KeyboardInterrupt():
            return InterruptedCommandError("Interrupted. Nothing is lost. Next: campaign status")
        case UnicodeEncodeError():
            return LocaleEncodingError(
                f"{error.object[error.start : error.end]!a} cannot be encoded as {error.encoding}. Nothing is lost. "
                "Use a UTF-8 locale, such as LC_ALL=C.UTF-8, and run this again."
            )
        case OSError():
            fix = "Free some space" if error.errno in _DISK_FULL_ERRNOS else "Fix that"
            return OperatingSystemError(
                f"{error}. Nothing is lost. {fix}, then run `campaign status`, which completes this step."
            )
    return error
