"""The checks of `campaign doctor`. They change nothing."""

import json
import platform
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, TypedDict

from keeploop.agents.hosts import Host, get_host_directory, list_calling_hosts
from keeploop.agents.installer import get_programs_directory
from keeploop.errors import KeeploopError
from keeploop.git.client import GitClient, Head, require_idle_repository
from keeploop.git.paths import find_repository_root, to_repository_path
from keeploop.system import schemas
from keeploop.system.permissions import build_loop_rules
from keeploop.system.platform import get_bash_path

MIN_GIT_VERSION = (2, 30)


class Severity(StrEnum):
    """How a finding affects a campaign. The values are `level` in JSON output."""

    OK = "ok"
    ADVICE = "advice"
    PROBLEM = "problem"


class Finding(NamedTuple):
    """The result of one check. Unless `severity` is OK, `message` ends with the fix."""

    subject: str
    severity: Severity
    message: str


class Diagnosis(NamedTuple):
    """All findings, and the Claude Code permission rules that a loop needs."""

    findings: list[Finding]
    permission_rules: list[str]


class _ClaudePermissions(TypedDict):
    allow: list[str]
    ask: list[str]
    deny: list[str]


class _ClaudeSettings(TypedDict, total=False):
    disableAllHooks: bool
    permissions: _ClaudePermissions


def run_diagnostics(hosts: Sequence[Host], targets: Sequence[Path]) -> Diagnosis:
    """Check the machine, the repository of the working directory, and the settings of `hosts`.

    The permission rules allow edits to `targets` or, if there are none, to the whole repository.
    """
    findings = list(_check_machine())
    rules: list[str] = []
    try:
        root = find_repository_root(Path.cwd().resolve())
        rules = build_loop_rules(root, [to_repository_path(root, target) for target in targets] or ["."])
        if Host.CLAUDE in hosts:
            findings += _check_claude_settings(root, rules)
        head = GitClient(root).read_head()
        repository_finding = _check_repository(head)
    except KeeploopError as error:
        return Diagnosis([*findings, Finding("repository", Severity.PROBLEM, str(error))], rules)
    findings.append(repository_finding)
    # Inside Codex, `_check_repository` has tested the sandbox.
    if repository_finding.severity is Severity.OK and Host.CODEX in hosts and Host.CODEX not in list_calling_hosts():
        fix = f"Start it with `{_format_codex_command(head)}`, or use `campaign run`."
        findings.append(Finding(Host.CODEX, Severity.ADVICE, f"Its sandbox makes .git read-only. {fix}"))
    return Diagnosis(findings, rules)


def _check_machine() -> Iterator[Finding]:
    yield Finding("python", Severity.OK, platform.python_version())
    yield _check_git_version()
    if not shutil.which(get_bash_path()):
        message = "Commands run in bash, which is missing. Install it; on Windows, Git has it."
        yield Finding("bash", Severity.PROBLEM, message)
    program = shutil.which("campaign")
    if program and not _is_keeploop_program(Path(program)):
        message = f"`campaign` is another program, {program}. Put {get_programs_directory()} before it."
        yield Finding("PATH", Severity.ADVICE, message)


def _is_keeploop_program(path: Path) -> bool:
    """Return whether `path` runs keeploop. A version manager's shim or a Windows launcher is assumed to."""
    return b"keeploop" in path.read_bytes() or path.parent.name in ("shims", "Scripts")


def _check_git_version() -> Finding:
    try:
        version = GitClient(Path.cwd()).run_command("version").split()[2]
    except KeeploopError as error:
        return Finding("git", Severity.PROBLEM, str(error))
    if tuple(map(int, version.split(".")[:2])) < MIN_GIT_VERSION:
        major, minor = MIN_GIT_VERSION
        return Finding("git", Severity.PROBLEM, f"{version} is too old. Install git {major}.{minor} or later.")
    return Finding("git", Severity.OK, version)


def _check_repository(head: Head) -> Finding:
    """Check that the git directory is writable. Raise if git is not idle."""
    require_idle_repository(head)
    try:
        tempfile.TemporaryFile(dir=head.common_directory).close()
    except OSError:
        message = (
            f"{head.common_directory} is read-only, so nothing could be kept. In Codex's sandbox, start again with "
            f"`{_format_codex_command(head)}`. Otherwise check who owns it."
        )
        return Finding("repository", Severity.PROBLEM, message)
    return Finding("repository", Severity.OK, f"on {head.branch or 'a detached HEAD'}")


def _check_claude_settings(root: Path, required_rules: Sequence[str]) -> Iterator[Finding]:
    """Check that the user's and the project's settings enable hooks and allow `required_rules`."""
    project_directory = get_host_directory(Host.CLAUDE, root)
    local_path = project_directory / "settings.local.json"
    schema = schemas.load_schema("claude-settings")
    allowed_rules: list[str] = []
    hooks_disabled_by: Path | None = None
    for path in (get_host_directory(Host.CLAUDE) / "settings.json", project_directory / "settings.json", local_path):
        if not path.exists():
            continue
        try:
            settings = schemas.load_validated_file(path, schema, _ClaudeSettings)
        except schemas.LOAD_ERRORS as error:
            yield Finding(Host.CLAUDE, Severity.PROBLEM, str(error))
            continue
        if "disableAllHooks" in settings:  # a later file takes precedence
            hooks_disabled_by = path if settings["disableAllHooks"] else None
        permissions = schemas.apply_defaults(settings, schema, _ClaudeSettings)["permissions"]
        allowed_rules += permissions["allow"]
        for list_name, rules in (("deny", permissions["deny"]), ("ask", permissions["ask"])):
            for rule in filter(_matches_campaign_command, rules):
                message = f"{rule} under `{list_name}` in {path} overrides any allow rule. Remove it."
                yield Finding(Host.CLAUDE, Severity.PROBLEM, message)
    if hooks_disabled_by:
        message = f"disableAllHooks in {hooks_disabled_by} lets the agent stop early. Remove it, or use `campaign run`."
        yield Finding(Host.CLAUDE, Severity.ADVICE, message)
    if missing_rules := [rule for rule in required_rules if rule not in allowed_rules]:
        snippet = json.dumps({"permissions": {"allow": missing_rules}}, ensure_ascii=False)
        message = (
            f"So that a long loop never stops to ask, the user can add to {local_path}:\n{snippet}\n"
            "Allowing `campaign` allows any shell command, as a metric."
        )
        yield Finding(Host.CLAUDE, Severity.ADVICE, message)
    else:
        yield Finding(Host.CLAUDE, Severity.OK, "the settings allow a long loop")


def _format_codex_command(head: Head) -> str:
    """Return the command that starts Codex with the git directories of `head` writable."""
    directories = dict.fromkeys(directory.resolve() for directory in (head.common_directory, head.git_directory))
    return "codex " + " ".join(f"--add-dir {shlex.quote(str(directory))}" for directory in directories)


def _matches_campaign_command(rule: str) -> bool:
    """Return whether the permission rule `rule` applies to `campaign try`."""
    match = re.fullmatch(r"Bash(?:\((.*)\))?", rule)
    if not match:
        return False
    command_pattern = (match[1] or "*").replace(":*", " *")
    return fnmatchcase("campaign try idea", command_pattern)
