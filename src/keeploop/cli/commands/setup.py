"""The commands that prepare a machine and a host: `doctor` and `install`."""

from pathlib import Path

import click

from keeploop.agents.hosts import Host, detect_hosts
from keeploop.cli.options import PATH_TYPE
from keeploop.cli.output import CommandResult, print_result
from keeploop.formatting import format_truncated_list
from keeploop.git.paths import find_repository_root

_HOST_TYPE = click.Choice(Host, case_sensitive=False)


@click.command("doctor")
@click.argument("targets", nargs=-1, type=PATH_TYPE, metavar="[TARGET]...")
@click.option("--host", type=_HOST_TYPE, help="Default: those found here.")
@print_result
def run_doctor_command(targets: tuple[Path, ...], host: Host | None) -> CommandResult:
    """Check the machine, the repository and the host's settings, and give each fix.

    The permission rules that it prints allow edits to each TARGET, or else to the whole repository.
    """
    from keeploop.agents.diagnostics import Severity, run_diagnostics

    findings, permission_rules = run_diagnostics([host] if host else detect_hosts(), targets)
    passed = [f"{finding.subject} {finding.message}" for finding in findings if finding.severity is Severity.OK]
    issue_lines = [
        f"{finding.severity} ({finding.subject}): {finding.message}"
        for finding in findings
        if finding.severity is not Severity.OK
    ]
    is_ready = all(finding.severity is not Severity.PROBLEM for finding in findings)
    next_step = "Ready for a campaign." if is_ready else "Next: fix each problem, then run `campaign doctor` again."
    checks = [{"subject": finding.subject, "level": finding.severity, "text": finding.message} for finding in findings]
    return CommandResult(
        {"ok": is_ready, "checks": checks, "rules": permission_rules, "next": next_step},
        [f"ok: {'; '.join(passed)}", *issue_lines, next_step],
        exit_code=0 if is_ready else 1,
    )


@click.command("install")
@click.option("--host", required=True, type=_HOST_TYPE)
@click.option("--project", is_flag=True, help="For this repository, instead of for all of yours.")
@click.option("--undo", is_flag=True, help="Remove what this installed, except files that you have changed.")
@print_result
def run_install_command(host: Host, project: bool, undo: bool) -> CommandResult:
    """Install or update the skills for a host. Nothing of yours is overwritten."""
    from keeploop.agents.installer import Installation

    installation = Installation(host, find_repository_root(Path.cwd()) if project else None)
    directory = str(installation.host_directory)
    if undo:
        modified_paths = installation.uninstall_files()
        lines = [f"Removed keeploop from {directory}."]
        if modified_paths:
            lines.append(f"Not removed, because you changed it: {format_truncated_list(modified_paths, 10)}")
        return CommandResult({"host": host, "folder": directory, "left": modified_paths}, lines)

    installation.install_files()
    skill_names, program = installation.list_skill_names(), str(installation.program_path)
    lines = [f"Installed {', '.join(skill_names)} in {directory}."]
    can_start = installation.install_dependencies()
    if not can_start:
        lines.append("The installed `campaign` does not start yet.")
    next_step = f"Next: {program} doctor --host {host}, in your repository."
    return CommandResult(
        {"host": host, "folder": directory, "skills": skill_names, "helper": program, "next": next_step},
        [*lines, next_step],
        exit_code=0 if can_start else 1,
    )
