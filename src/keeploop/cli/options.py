"""Options that several commands share, and the conversion of click's values to typed flags."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import cast

import click

from keeploop.errors import NotARepositoryError

CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
PATH_TYPE = click.Path(path_type=Path)
_EXCLUSIVE_FLAGS = (("minimize", "maximize"), ("guard", "no_guard"), ("metric", "time"), ("key", "extract"))

type CommandFunction = Callable[..., None]


def _complete_campaign_name(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    from keeploop.workflows.registry import open_repository

    try:
        return [name for name in open_repository().list_names() if name.startswith(prefix)]
    except NotARepositoryError:
        return []


name_option = click.option(
    "--name",
    metavar="NAME",
    shell_complete=_complete_campaign_name,
    help="Act on this campaign instead of the current one.",
)


def combine_options(
    options: Sequence[Callable[[CommandFunction], CommandFunction]],
) -> Callable[[CommandFunction], CommandFunction]:
    """Return one decorator that adds all of `options`, in that order."""

    def add_options(function: CommandFunction) -> CommandFunction:
        for option in reversed(options):
            function = option(function)
        return function

    return add_options


def collect_flags[Flags](options: Mapping[str, object], flags_type: type[Flags]) -> Flags:
    """Return the `options` that were given on the command line, as the TypedDict `flags_type`.

    Repeated options become lists, --minimize and --maximize become `direction`, --no-guard becomes `guard=False`, and
    --readonly is split at commas.
    """
    flags = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in options.items()
        if value is not None and value is not False and value != ()
    }
    for first, second in _EXCLUSIVE_FLAGS:
        if first in flags and second in flags:
            raise click.UsageError(f"Give --{first} or --{second}, not both.".replace("_", "-"))
    for direction in ("minimize", "maximize"):
        if flags.pop(direction, False):
            flags["direction"] = direction
    if flags.pop("no_guard", False):
        flags["guard"] = False
    if isinstance(readonly := flags.get("readonly"), list):
        flags["readonly"] = [path.strip() for paths in readonly for path in paths.split(",") if path.strip()]
    return cast(Flags, flags)
