"""The commands that set up an experiment: `start` and `check`."""

import time
from contextlib import suppress

import click

from keeploop.cli import session
from keeploop.cli.background import allow_detach_at_start
from keeploop.cli.options import PATH_TYPE, collect_flags, combine_options
from keeploop.cli.output import CommandResult, print_result, register_notices
from keeploop.cli.progress import publish_progress
from keeploop.engine.setup_check import check_target_sensitivity
from keeploop.engine.start import prepare_campaign
from keeploop.errors import CheckoutLockedError
from keeploop.evaluation.checks.sensitivity import SensitivityResult
from keeploop.formatting import format_quantity
from keeploop.journal.codec import encode_baseline
from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.model.state import CampaignState
from keeploop.reporting.console import format_setup
from keeploop.stats.planning import compute_forecast
from keeploop.system.supervisor import run_if_killed
from keeploop.workflows.config import build_campaign_spec
from keeploop.workflows.experiment import config
from keeploop.workflows.experiment.prior_results import read_prior_trials
from keeploop.workflows.experiment.workflow import get_results_log_path
from keeploop.workflows.registry import open_repository


def _parse_exit_codes(context: click.Context, parameter: click.Parameter, value: str | None) -> list[int] | None:
    try:
        return None if value is None else [int(code) for code in value.split(",")]
    except ValueError:
        raise click.BadParameter(f"{value!r} is not a list of whole numbers, such as 0,1") from None


_EXPERIMENT_OPTIONS = [
    click.argument("targets", nargs=-1, metavar="[TARGET]..."),
    click.option("--metric", metavar="CMD", help="Prints the number to improve."),
    click.option("--time", metavar="CMD", help="In place of --metric: the number is this command's wall time."),
    click.option("--minimize", is_flag=True, help="Lower is better."),
    click.option("--maximize", is_flag=True, help="Higher is better."),
    click.option("--key", metavar="NAME", help="Read this labelled number or JSON field instead of the last line."),
    click.option("--extract", metavar="CMD", help="Gets the metric's output on stdin and prints the number."),
    click.option(
        "--ok-exit", metavar="0,1", callback=_parse_exit_codes, help="The metric's exit codes that are no failure."
    ),
    click.option("--unit", metavar="LABEL", help="Such as ms or bytes."),
    click.option("--goal", type=float, help="Stop at this value."),
    click.option("--guard", metavar="CMD", help="Must pass on every keep. Default: the project's test suite."),
    click.option("--no-guard", is_flag=True, help="Go without a guard."),
    click.option("--build", metavar="CMD", help="Runs untimed after each switch between the two sides."),
    click.option("--holdout", metavar="CMD", help="The metric on other inputs, run only at the start and the finish."),
    click.option("--readonly", metavar="PATH,...", multiple=True, help="Protect these too."),
    click.option("--iterations", type=int, help="Budget in trials. Default 20, at most 100."),
    click.option("--minutes", type=float, help="Budget in time. Default 60, at most 480."),
    click.option("--overnight", is_flag=True, help="480 minutes, 100 iterations, never stuck."),
    click.option("--patience", type=int, help="Misses in a row before the strategy reset. Default 5; 0: never."),
    click.option("--checkpoint", type=int, help="Pause for review every N trials."),
    click.option("--timeout", type=float, metavar="SECONDS", help="For one run. Default: ten times the baseline's."),
    click.option("--min-gain", type=float, metavar="PCT", help="Discard smaller gains."),
    click.option("--sampling", metavar="auto|thorough|frugal", help="How many runs a verdict may cost."),
    click.option("--name", metavar="NAME", help="Names the branch and the results."),
    click.option("--hint", metavar="TEXT", multiple=True, help="Guidance for the agent, shown in every status."),
    click.option("--prior", type=PATH_TYPE, metavar="FILE", help="An earlier results log to learn from."),
    click.option("--config", type=PATH_TYPE, metavar="FILE", help="Default: .experiment/config.yaml."),
    click.option("--status-protocol", is_flag=True, help="Print [EXPERIMENT_*] events."),
]


@click.command("start")
@combine_options(_EXPERIMENT_OPTIONS)
@print_result
@allow_detach_at_start
def start_experiment(**options: object) -> CommandResult:
    """Freeze the set-up, measure the baseline, and switch to a new branch."""
    repository, flags = open_repository(), collect_flags(options, config.ExperimentFlags)
    spec = build_campaign_spec(config, repository, flags)
    own_log_path = get_results_log_path(repository.root, spec.name)
    log_paths = [own_log_path] if own_log_path.exists() else []
    if "prior" in flags and flags["prior"].resolve() not in log_paths:
        log_paths.append(flags["prior"])
    return session.start_campaign(spec, [trial for path in log_paths for trial in read_prior_trials(path)])


@click.command("check")
@combine_options(_EXPERIMENT_OPTIONS)
@print_result
@allow_detach_at_start
def check_setup(**options: object) -> CommandResult:
    """Test a set-up without starting: its output, its noise, and a broken target."""
    repository, flags = open_repository(), collect_flags(options, config.ExperimentFlags)
    spec = build_campaign_spec(config, repository, flags)
    prior_trials = read_prior_trials(flags["prior"]) if "prior" in flags else []
    with (
        publish_progress(repository.directory) as on_progress,
        prepare_campaign(repository, spec, prior_trials, on_progress) as (campaign, baseline),
    ):
        register_notices(campaign.notices)
        campaign.journal.preview_event(encode_baseline(baseline))  # recording it would start the campaign
        with run_if_killed(recover_killed_check):  # nobody expects to need another command after a mere check
            results = check_target_sensitivity(campaign)
    repository.remove_directory_if_unused()
    return _build_check_result(campaign.state, results)


def recover_killed_check() -> None:
    """Take the checkout's lock, which undoes what a killed command left. A dying one may hold it a moment longer."""
    repository = open_repository()
    for _ in range(50):
        with suppress(CheckoutLockedError), repository.lock_checkout():
            break
        time.sleep(0.1)
    repository.remove_directory_if_unused()


def _build_check_result(state: CampaignState, results: dict[str, SensitivityResult]) -> CommandResult:
    guard, value = state.spec.guard, state.incumbent.value
    is_metric_sensitive = any(result.metric_reaction for result in results.values())
    is_guard_sensitive = any(result.guard_reaction for result in results.values()) if guard else None
    lines = [f"The metric reads {format_quantity(value, state.unit)}.", *format_setup(state)]
    for target, (metric_reaction, guard_reaction) in results.items():
        reactions = [f"the metric notices ({metric_reaction})" if metric_reaction else "the metric does not notice"]
        if guard:
            reactions.append("the guard notices" if guard_reaction else "the guard does not notice")
        lines.append(f"With {target} broken on purpose, {' and '.join(reactions)}.")

    if not results:
        next_step = "The target holds no file to break. Next: name the files to edit, and check again."
    elif not is_metric_sensitive:
        next_step = (
            "No edit could move this metric: it may run an installed or prebuilt copy, or a server. "
            "Next: point it at the working tree or add --build, and check again."
        )
    elif is_guard_sensitive is False:
        next_step = "This guard would pass a wrong edit. Next: give --guard a command that tests the target."
    else:
        next_step = "Nothing was started. Next: campaign start, with the same arguments."

    is_usable = is_metric_sensitive and is_guard_sensitive is not False
    forecast = compute_forecast(build_comparison_config(state))
    data = {
        "ok": is_usable,
        "value": value,
        "unit": state.unit,
        "exact": state.is_exact,
        "samples": state.baseline.samples,
        "sampling": state.baseline.sampling,
        "noise_pct": forecast.noise_pct,
        "detectable_pct": forecast.detectable_pct,
        "runs": forecast.run_count,
        "guard": guard.command if guard else None,
        "metric_notices": is_metric_sensitive,
        "guard_notices": is_guard_sensitive,
        "targets": [
            {"target": target, "metric": result.metric_reaction, "guard": result.guard_reaction}
            for target, result in results.items()
        ],
        "next": next_step,
    }
    return CommandResult(data, [*lines, next_step], exit_code=0 if is_usable else 1)
