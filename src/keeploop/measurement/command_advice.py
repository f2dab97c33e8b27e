"""Recognises commands that cannot work as they are usually typed, and suggests ones that do."""

import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from keeploop.errors import CommandFailedError, StaleServerError
from keeploop.measurement.command_analysis import list_command_words, read_package_scripts
from keeploop.model.spec import CampaignSpec

_LOCAL_URL = re.compile(r"(?:https?://|(?<![\w/.@]))(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::\d+|(?=/|$))")
_SERVER_STARTING_WORDS = {"&", "start-server-and-test", "server-test", "concurrently"}


class _Correction(NamedTuple):
    output_pattern: str  # what the failed command printed
    command_pattern: str
    replacement: str
    explanation: str


_CORRECTIONS = [
    _Correction(
        r"parse error|JSONDecodeError|not valid JSON",
        r"\b(npm|pnpm|yarn)(?![^|;&]*\s(?:-s|--silent)\b)(?=\s)",
        r"\1 --silent",
        "The package manager prints a banner, which is not JSON.",
    ),
    _Correction(
        r"\bstat: ",
        r"""\bstat +(?:-f *["']?%z|-c *["']?%s|--(?:format|printf)=["']?%s)["']? +""",
        "wc -c < ",
        "stat takes other options on macOS than on Linux; wc works on both.",
    ),
    _Correction(
        r"\bpython: command not found", r"(?<![\w./-])python(?=\s)", "python3", "Python is called python3 here."
    ),
    _Correction(
        r"Unable to connect to Chrome|ChromeLauncher|chrome-launcher|Missing X server",
        r"(?<![\w./-])lighthouse(?![^|;&]*--chrome-flags)(?=\s)",
        "lighthouse --chrome-flags=--headless",
        "Chrome needs a display unless it is headless.",
    ),
]


def suggest_correction(spec: CampaignSpec, error: CommandFailedError) -> str:
    """Return the next step after a command failed with `error` on the unedited code."""
    if spec.metric and error.command_name == spec.metric.name:
        command, explanations = spec.metric.command, []
        for correction in _CORRECTIONS:
            if re.search(correction.output_pattern, error.output) and re.search(correction.command_pattern, command):
                command = re.sub(correction.command_pattern, correction.replacement, command)
                explanations.append(correction.explanation)
        if explanations and ("python3" not in command or shutil.which("python3")):
            flag = "--time" if spec.metric.is_timed else "--metric"
            return f"{' '.join(explanations)} Start again with:\n{flag} {_quote_command(command)}"
        if "jq: command not found" in error.output:
            return "Install jq, or leave it out: --key reads a JSON path such as results[0].mean."
    return "Correct the command and start again."


def require_fresh_server(spec: CampaignSpec, root: Path) -> None:
    """Raise StaleServerError if the metric calls a local server that no command starts.

    A server that was started before an edit keeps serving the old code, so every trial would be a tie.
    """
    if not spec.metric or spec.build:
        return
    working_directory = root / spec.working_directory
    words = list_command_words(spec.metric.command, working_directory)
    url_match = next(filter(None, map(_LOCAL_URL.search, words)), None)
    if not url_match or _SERVER_STARTING_WORDS.intersection(words):
        return
    url = url_match[0] if "://" in url_match[0] else f"http://{url_match[0]}"
    wait_command = f"curl -sk -o /dev/null --retry 30 --retry-connrefused --retry-delay 1 {url}"
    per_run_alternative = ""
    if not spec.metric.is_timed:  # otherwise the server's start-up would count as the metric's time
        package_scripts = read_package_scripts(working_directory)
        serve_command = "npm start" if "start" in package_scripts else "YOUR_SERVER"
        metric_command = _quote_command(f"{serve_command} >/dev/null 2>&1 & {wait_command} && {spec.metric.command}")
        build_flag = ' --build "npm run build"' if "build" in package_scripts else ""
        per_run_alternative = f"Or stop it, and let each run start its own:\n--metric {metric_command}{build_flag}\n"
    raise StaleServerError(
        f"The metric calls {url}, and a server that is already running may keep serving the old code. Nothing was "
        f"started. If it reloads by itself, wait for that:\n--build {_quote_command(f'sleep 2; {wait_command}')}\n"
        f"{per_run_alternative}Any --build that restarts it works too, or `--build true` if it does not run the target."
    )


def _quote_command(command: str) -> str:
    """Quote `command` for a shell, with double quotes where they are safe."""
    return shlex.quote(command) if re.search(r'["$`\\!]', command) else f'"{command}"'
