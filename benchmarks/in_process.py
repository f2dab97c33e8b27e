"""Run `campaign` in the benchmark's own process, to build long histories without the start-up cost."""

import json
from contextlib import chdir

from click.testing import CliRunner

from keeploop.cli.main import campaign_group


def run_in_process(root, subcommand, *args):
    """Run `campaign subcommand` with `args` in `root`, assert that it succeeds, and return its JSON result."""
    foreground_options = ["--detach-after", "0"] if subcommand in ("try", "tell") else []
    arguments = [subcommand, *map(str, args), *foreground_options, "--json"]
    with chdir(root):
        result = CliRunner().invoke(campaign_group, arguments)
    assert result.exit_code == 0, (arguments, result.output, result.exception)
    return json.loads(result.stdout)


def list_subcommands():
    """Return the names of all `campaign` subcommands."""
    return campaign_group.list_commands(None)
