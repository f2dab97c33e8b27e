"""The text of `--dry-run`: what would be evaluated, and which permissions that needs."""

import re
from pathlib import Path

from keeploop.engine.campaign import Campaign
from keeploop.formatting import format_duration, format_truncated_list, truncate_text
from keeploop.measurement.command_analysis import read_package_scripts
from keeploop.model.state import CampaignState
from keeploop.workflows.profiles.codec import decode_options
from keeploop.workflows.profiles.console import format_axis, format_setup_notices
from keeploop.workflows.profiles.state import get_axes, get_incumbent_readings, get_measured_axes

_SCRIPT_INVOCATION_PATTERN = r"\b(?:npm|pnpm|yarn|bun)(?: +(?:run|run-script|-\S+)(?= ))* +([\w:.-]+)"


def format_dry_run(state: CampaignState) -> list[str]:
    """Return the scope, the baseline of each axis and the budget. The baseline of `state` need not be recorded."""
    spec, options, readings = state.spec, decode_options(state.spec), get_incumbent_readings(state)
    file_counts = ", ".join(f"{count} {language}" for language, count in options.file_counts_by_language.items())
    scope = format_truncated_list(options.scope, 6)
    lines = [f"Profile {options.profile_name} for {scope} (source files: {file_counts or 'none recognised'})."]
    for axis in get_axes(state):
        detail = ", ".join(axis.dimensions) if axis.is_judged else format_duration(axis.run_seconds)
        lines.append(f"{format_axis(axis, readings[axis.name])} ({detail})")
    run_seconds, time_box_seconds = state.baseline.run_seconds, options.time_box_seconds
    lines.append(
        f"Composite: {state.baseline.value:.1f}. The commands take {format_duration(run_seconds)}, "
        f"{run_seconds / time_box_seconds:.0%} of the time box of {time_box_seconds:g}s. "
        f"Budget: {spec.max_iterations} iterations, {spec.max_minutes:g} min."
    )
    return lines + format_setup_notices(state)


def format_permission_checklist(campaign: Campaign, permission_rules: list[str]) -> list[str]:
    """Return everything that `campaign` would run and write, and the `permission_rules` that allow it."""
    working_directory = campaign.root / campaign.spec.working_directory
    lines = ["Pre-Flight Permission Checklist:", "Evaluation (each ran just now; the helper runs nothing else):"]
    for axis in get_measured_axes(campaign.state):
        lines.append(f"- bash: {axis.command} (for eval-{axis.name})")
        scripts = _find_invoked_scripts(axis.command, working_directory)
        lines += [f"  which runs {name}: {truncate_text(script, 200)}" for name, script in scripts.items()]
    return [
        *lines,
        f"Improvement: read the project; write {format_truncated_list(campaign.spec.targets, 10)}",
        "Git: a new branch, and a commit for each keep, by the helper",
        "State: write .keeploop/ and .autoresearch/",
        f"Rules that allow all of it in Claude Code: {' '.join(permission_rules)}",
    ]


def _find_invoked_scripts(command: str, working_directory: Path) -> dict[str, str]:
    """Return the package.json scripts that `command` runs, directly or not, with their pre and post scripts."""
    defined_scripts = read_package_scripts(working_directory)
    invoked_scripts: dict[str, str] = {}
    pending_commands = [command]
    while pending_commands:
        for invoked_name in re.findall(_SCRIPT_INVOCATION_PATTERN, pending_commands.pop(0)):
            for name in (f"pre{invoked_name}", invoked_name, f"post{invoked_name}"):
                if name in defined_scripts and name not in invoked_scripts:
                    invoked_scripts[name] = defined_scripts[name]
                    pending_commands.append(defined_scripts[name])
    return invoked_scripts
