"""`campaign run`: drives a campaign with a new agent process for each step."""

import shutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NotRequired, TypedDict

import click

from keeploop.cli.commands.batch import BATCH_OPTION_NAMES, BatchFlags, batch_options, prepare_batch_runner
from keeploop.cli.commands.lifecycle import finish_and_report
from keeploop.cli.options import collect_flags, name_option
from keeploop.cli.output import CommandResult, build_error_result, print_lines, print_result
from keeploop.cli.session import build_campaign_result, open_campaign
from keeploop.engine.campaign import Campaign
from keeploop.errors import InvalidInputError, KeeploopError, MissingDependencyError

if TYPE_CHECKING:
    from keeploop.agents.adapters import AgentAdapter
    from keeploop.agents.driver import DriverOutcome, DriverSettings


class RunFlags(TypedDict):
    """The options of `campaign run`, with the defaults of `schemas/run-options.json`."""

    agent: str
    agent_timeout: float
    back_off: float
    batch: NotRequired[int]
    max_cost: NotRequired[float]
    max_tokens: NotRequired[int]


@click.command("run")
@click.option("--agent", required=True, metavar="claude|codex|CMD", help="CMD gets a prompt on stdin, in the root.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop after spending this much (claude).")
@click.option("--max-tokens", type=int, metavar="N", help="Stop after this many tokens (claude, codex).")
@click.option("--agent-timeout", type=float, metavar="SECONDS", help="Kill an agent that takes longer. Default 1200.")
@click.option("--back-off", type=float, metavar="SECONDS", help="The first wait after a rate limit. Default 30.")
@click.option("--batch", type=int, metavar="N", help="Queue N edits, then run them as `campaign batch` does.")
@batch_options
@click.argument("agent_arguments", nargs=-1, metavar="[-- AGENT_ARGUMENT...]")
@name_option
@print_result
def drive_campaign(agent_arguments: tuple[str, ...], name: str | None, **options: object) -> CommandResult:
    """Drive the campaign to its end, with a fresh agent for each step.

    The agent edits, and the last line that it prints is the hypothesis.
    """
    from keeploop.agents.driver import Driver, DriverCallbacks
    from keeploop.agents.usage import format_total_usage

    flags, batch_flags = _parse_flags(options)
    adapter = _create_validated_adapter(flags, agent_arguments)
    callbacks = DriverCallbacks(open_campaign, lambda lines: print_lines(lines, to_stderr=True), _build_outcome_result)
    driver = Driver(name, adapter, _build_settings(flags, batch_flags), callbacks)
    with driver.acquire_run_lock():
        try:
            result = driver.run_campaign()
        except KeeploopError as error:  # a failed run reports its usage too
            result = build_error_result(error)
    total_usage = driver.usage.compute_total()
    return result.add_data(usage=total_usage).prepend_lines([format_total_usage(total_usage)] if total_usage else [])


def _parse_flags(options: Mapping[str, object]) -> tuple[RunFlags, BatchFlags]:
    """Split `options` into the validated flags of the run and the flags of its batches."""
    from keeploop.system import schemas

    batch_flags = collect_flags({name: options[name] for name in BATCH_OPTION_NAMES}, BatchFlags)
    if batch_flags and options["batch"] is None:
        raise InvalidInputError(f"--{min(batch_flags)} is for batches. Add --batch N: how many edits each one screens.")
    run_options = {
        name: value for name, value in options.items() if value is not None and name not in BATCH_OPTION_NAMES
    }
    schema = schemas.load_schema("run-options")
    flags = schemas.apply_defaults(run_options, schema, RunFlags)
    schemas.validate_data(flags, schema, "campaign run")
    return flags, batch_flags


def _create_validated_adapter(flags: RunFlags, agent_arguments: Sequence[str]) -> AgentAdapter:
    """Return the adapter for `--agent`. Raise if its program is missing, or it cannot enforce a limit in `flags`."""
    from keeploop.agents.adapters import PRESET_ADAPTERS, create_adapter

    adapter = create_adapter(flags["agent"], agent_arguments)
    if "max_tokens" in flags and not adapter.reports_tokens:
        raise InvalidInputError("--max-tokens needs --agent claude or codex, which report tokens. Leave it out.")
    if "max_cost" in flags and not adapter.reports_cost:
        raise InvalidInputError("--max-cost needs --agent claude, which reports a cost. Codex has --max-tokens.")
    if adapter.program in PRESET_ADAPTERS and not shutil.which(adapter.program):
        raise MissingDependencyError(
            f"{adapter.program} is not on PATH. Install it and sign in, or give another --agent."
        )
    return adapter


def _build_settings(flags: RunFlags, batch_flags: BatchFlags) -> DriverSettings:
    from keeploop.agents.driver import BatchSettings, DriverSettings

    batch_settings = None
    if "batch" in flags:
        run_batch = prepare_batch_runner(batch_flags)
        # The last line of a result is the next step, which the driver takes itself.
        batch_settings = BatchSettings(flags["batch"], lambda campaign: run_batch(campaign).lines[:-1])
    return DriverSettings(
        agent_timeout_seconds=flags["agent_timeout"],
        initial_backoff_seconds=flags["back_off"],
        max_cost_usd=flags.get("max_cost"),
        max_tokens=flags.get("max_tokens"),
        batch=batch_settings,
    )


def _build_outcome_result(campaign: Campaign, outcome: DriverOutcome) -> CommandResult:
    """Return the result of a run that ended with `outcome`, after finishing a campaign that is ready to."""
    from keeploop.agents.driver import DriverOutcome

    match outcome:
        case DriverOutcome.READY_TO_FINISH:
            return finish_and_report(campaign)
        case DriverOutcome.PAUSED:
            lines = ["Paused. To continue: `campaign resume`, then `campaign run` again."]
        case DriverOutcome.USAGE_LIMIT_REACHED:
            lines = ["--max-cost or --max-tokens is reached, and this step needs an agent. Run this again."]
        case DriverOutcome.NO_AGENT_NEEDED:
            lines = []
    return build_campaign_result(campaign, lines)
