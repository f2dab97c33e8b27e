"""`campaign`: the command group. A command's module is imported only when the command is called."""

import importlib
from typing import override

import click

from keeploop.cli.options import CONTEXT_SETTINGS
from keeploop.system.assets import VERSION

# The sections of `campaign --help`. Each maps a command's name to its module in `commands/`.
COMMAND_SECTIONS = {
    "A whole campaign": {"start": "start", "try": "trials", "status": "inspection", "finish": "lifecycle"},
    "During a campaign": {
        "retry": "trials",
        "restore": "changes",
        "adopt": "changes",
        "note": "changes",
        "wait": "inspection",
        "stop": "lifecycle",
        "resume": "lifecycle",
        "abort": "lifecycle",
    },
    "Many edits at once, or unattended": {"queue": "batch", "batch": "batch", "run": "run"},
    "Review": {"show": "inspection", "watch": "watch", "report": "history", "list": "history", "clean": "history"},
    "/autoresearch": {"autoresearch": "autoresearch", "tell": "trials"},
    "/research-protocol": {"research": "research", "approve": "research", "conclude": "research", "reword": "research"},
    "Ablation evidence": {"snapshot": "evidence", "ablation": "evidence"},
    "Set-up": {"check": "start", "doctor": "setup", "install": "setup", "demo": "demo"},
}
_MODULES_BY_COMMAND = {name: module for section in COMMAND_SECTIONS.values() for name, module in section.items()}


class LazyGroup(click.Group):
    """The commands of `COMMAND_SECTIONS`."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names of the commands."""
        return list(_MODULES_BY_COMMAND)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import the module of `cmd_name`, and return its command of that name."""
        if cmd_name not in _MODULES_BY_COMMAND:
            return None
        module = importlib.import_module(f"keeploop.cli.commands.{_MODULES_BY_COMMAND[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the commands to `formatter`, grouped by task."""
        name_width = max(map(len, _MODULES_BY_COMMAND))
        for title, section in COMMAND_SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in section}
            rows = [
                (name.ljust(name_width), command.get_short_help_str(80))
                for name, command in commands.items()
                if command
            ]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(cls=LazyGroup, context_settings=CONTEXT_SETTINGS)
@click.version_option(VERSION, message="keeploop %(version)s")
def campaign_group() -> None:
    """You edit; this measures, keeps or rolls back, and records."""
