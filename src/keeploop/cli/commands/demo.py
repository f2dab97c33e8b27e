"""`campaign demo`: a real campaign on a bundled example."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TypedDict

import click

from keeploop.cli.commands.lifecycle import finish_and_report
from keeploop.cli.output import CommandResult, print_lines, print_result
from keeploop.cli.session import build_trial_fields, open_campaign, start_campaign
from keeploop.engine.trial import run_trial
from keeploop.git.client import GitClient
from keeploop.reporting.console import format_setup, format_start, format_trial
from keeploop.system.assets import ASSETS_DIRECTORY
from keeploop.workflows.config import build_campaign_spec
from keeploop.workflows.experiment import config
from keeploop.workflows.registry import open_repository

_EXAMPLE_DIRECTORY = ASSETS_DIRECTORY / "examples" / "demo"


class _PreparedEdit(TypedDict):
    hypothesis: str
    file: str
    old: str
    new: str


@click.command("demo")
@print_result
def run_demo() -> CommandResult:
    """Run a real campaign on a bundled example, with prepared edits in place of an agent."""
    root, python = _create_example_repository(), shlex.quote(sys.executable)
    os.chdir(root)
    flags = config.ExperimentFlags(
        targets=["wordcount.py"],
        metric=f"{python} bench.py",
        direction="minimize",
        unit="ms",
        guard=f"{python} -m unittest discover -v -s tests",
    )
    start_campaign(build_campaign_spec(config, open_repository(), flags))
    prepared_edits: list[_PreparedEdit] = json.loads((_EXAMPLE_DIRECTORY / "edits.json").read_bytes())
    with open_campaign(None) as campaign:
        state = campaign.state
        _print_narration(f"A campaign in {root}. The four edits are prepared; every number is measured.", "")
        _print_narration(format_start(state)[0], *format_setup(state), "")
        for edit in prepared_edits:
            file = root / edit["file"]
            file.write_text(file.read_text().replace(edit["old"], edit["new"]))
            run_trial(campaign, edit["hypothesis"])
            _print_narration(f'$ campaign try "{edit["hypothesis"]}"', *format_trial(state, state.trials[-1]), "")
        _print_narration("$ campaign finish")
        result = finish_and_report(campaign)
    return result.add_data(root=str(root), trials=[build_trial_fields(trial) for trial in state.trials])


def _create_example_repository() -> Path:
    root = Path(tempfile.mkdtemp(prefix="keeploop-demo-")).resolve()
    ignore_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(_EXAMPLE_DIRECTORY / "project", root, dirs_exist_ok=True, ignore=ignore_bytecode)
    (root / ".gitignore").write_text("__pycache__/\n")
    git = GitClient(root)
    git.run_command("init", "--quiet")
    git.run_command("add", ".")
    identity = ["-c", "user.name=keeploop", "-c", "user.email=keeploop@localhost"]
    git.run_command(*identity, "commit", "--no-gpg-sign", "-m", "Count words")
    return root


def _print_narration(*lines: str) -> None:
    print_lines(lines, to_stderr=click.get_current_context().params["as_json"])
