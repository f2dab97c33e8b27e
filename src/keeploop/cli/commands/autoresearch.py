"""`campaign autoresearch`: parses the flags of both modes, and dispatches to `profiles.py` or `rubric.py`."""

from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import click

from keeploop.cli.background import allow_detach_at_start
from keeploop.cli.options import PATH_TYPE, collect_flags
from keeploop.cli.output import CommandResult, print_result
from keeploop.engine.repository import CampaignRepository
from keeploop.model.spec import WorkflowName
from keeploop.workflows.config import DEFAULT_RUBRIC_PATH, format_option_name
from keeploop.workflows.registry import open_repository

_RUBRIC_FLAGS = {"rubric", "threshold", "pattern"}
_SHARED_FLAGS = {"scope", "max_iterations", "minutes", "resume", "detach_after"}
_PROFILE_RESUME_FLAGS = {"profile", "token_budget", "hint", "name"}


class _ModeFlags(TypedDict, total=False):
    """The flags that select the mode."""

    scope: list[str]
    profile: str
    rubric: Path
    resume: bool


def _parse_axis_values(
    context: click.Context, parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, str | float] | None:
    values: dict[str, str | float] = {}
    for assignment in assignments:
        typed_name, separator, value = assignment.partition("=")
        axis_name = typed_name.strip().lower()
        if not separator or " " in axis_name:
            raise click.BadParameter(f"give {parameter.metavar}")
        values[axis_name] = value.strip()
        if parameter.name == "weight":
            with suppress(ValueError):  # the schema reports any other value
                values[axis_name] = float(value)
    return values or None


def _parse_axis_names(context: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> list[str] | None:
    return [name.strip().lower() for names in lists for name in names.split(",")] or None


@click.command("autoresearch")
@click.argument("scope", nargs=-1, metavar="[SCOPE... | TAG]")
@click.option("--profile", metavar="NAME|FILE", help="quality (the default), performance, coverage, or your own.")
@click.option("--max-iterations", "--iterations", type=int, help="Default 20, at most 100.")
@click.option("--minutes", type=float, help="Budget in time. Default 60, at most 480.")
@click.option("--time-box", type=float, metavar="SECONDS", help="For one evaluation. Default 120.")
@click.option("--token-budget", type=int, help="Stop after this many tokens.")
@click.option("--patience", type=int, help="Misses in a row that end the run. Default 3; 0: never.")
@click.option(
    "--command", metavar="AXIS=CMD", multiple=True, callback=_parse_axis_values, help="Replace or add an axis."
)
@click.option(
    "--weight", metavar="AXIS=N", multiple=True, callback=_parse_axis_values, help="Weights are scaled to sum to 1."
)
@click.option(
    "--reads", metavar="AXIS=KIND", multiple=True, callback=_parse_axis_values, help="Such as score, lower or higher."
)
@click.option(
    "--key", metavar="AXIS=NAME", multiple=True, callback=_parse_axis_values, help="Read this labelled number."
)
@click.option("--drop", metavar="AXIS", multiple=True, callback=_parse_axis_names, help="Go without this axis.")
@click.option(
    "--deny",
    metavar="AXIS",
    multiple=True,
    callback=_parse_axis_names,
    help="Never run its command: a judge stands in.",
)
@click.option("--no-judge", is_flag=True, help="Score with commands only.")
@click.option("--readonly", metavar="PATH", multiple=True, help="Protect this too.")
@click.option("--hint", metavar="TEXT", multiple=True, help="Guidance for the agent, shown in every status.")
@click.option("--name", metavar="NAME", help="Names the campaign.")
@click.option("--dry-run", is_flag=True, help="Show what would be evaluated and which permissions it needs.")
@click.option("--resume", is_flag=True, help="Go on with the last run.")
@click.option("--rubric", type=PATH_TYPE, metavar="FILE", help=f"Rubric mode. Default: {DEFAULT_RUBRIC_PATH}.")
@click.option("--threshold", type=float, help="Rubric mode: the score at which a target is done.")
@click.option("--pattern", metavar="ID", help="Rubric mode: work on this target only.")
@print_result
@allow_detach_at_start
def run_autoresearch(**options: object) -> CommandResult:
    """Improve code on several axes at once, or prompt files against a rubric."""
    flags = collect_flags(options, _ModeFlags)
    if _is_rubric_mode(open_repository(), flags):
        from keeploop.cli.commands.rubric import start_or_resume_rubric_campaign
        from keeploop.workflows.rubric.config import RubricFlags

        profile_flags = flags.keys() - _RUBRIC_FLAGS - _SHARED_FLAGS
        _reject_flags(profile_flags, "is for profiles, not rubric mode. Give --profile NAME and no --rubric")
        tags = flags.get("scope", [])
        if len(tags) > 1:
            raise click.UsageError("Rubric mode takes one TAG. The rubric names its targets.")
        rubric_options = options | {"scope": None, "tag": tags[0] if tags else None}
        return start_or_resume_rubric_campaign(collect_flags(rubric_options, RubricFlags))

    from keeploop.cli.commands.profiles import resume_profile_campaign, start_profile_campaign
    from keeploop.workflows.profiles.config import ProfileFlags

    _reject_flags(flags.keys() & _RUBRIC_FLAGS, "is for rubric mode. Add --rubric FILE")
    if "resume" not in flags:
        return start_profile_campaign(collect_flags(options, ProfileFlags))
    frozen_flags = flags.keys() - _SHARED_FLAGS - _PROFILE_RESUME_FLAGS
    _reject_flags(frozen_flags, "cannot go with --resume, because a run's set-up is locked. Start a new run")
    return resume_profile_campaign(collect_flags(options, ProfileFlags))


def _is_rubric_mode(repository: CampaignRepository, flags: _ModeFlags) -> bool:
    """Decide by the flags, else by the campaign that TAG or a bare --resume names, else by the default rubric file."""
    if "rubric" in flags or "profile" in flags:
        return "rubric" in flags
    name = repository.read_current_name() if "resume" in flags else None
    if "scope" in flags:
        name = flags["scope"][0]
    if name in repository.list_names():
        return repository.load_campaign(name).spec.workflow is WorkflowName.RUBRIC
    return (repository.root / DEFAULT_RUBRIC_PATH).is_file()


def _reject_flags(flags: Set[str], reason: str) -> None:
    if flags:
        raise click.UsageError(f"{format_option_name(min(flags))} {reason}, or leave it out.")
