"""The `hashcmd` program."""

import click

from keeploop.cli.output import CommandResult, print_result
from keeploop.errors import CommandHashMismatchError
from keeploop.model.spec import hash_command
from keeploop.system import schemas


@click.command("hashcmd")
@click.argument("cmd")
@click.option("--verify", metavar="HASH", help="Exit 1 unless CMD has this hash.")
@print_result
def print_command_hash(cmd: str, verify: str | None) -> CommandResult:
    """Print the SHA-256 that locks CMD, as `printf %s CMD | sha256sum` gives it."""
    arguments = {"command": cmd} if verify is None else {"command": cmd, "hash": verify}
    schemas.validate_data(arguments, "command-lock", "hashcmd")
    command_hash = hash_command(cmd)
    if verify is not None and verify.lower() != command_hash:
        raise CommandHashMismatchError(
            f"The command is not the one that was locked: its hash is {command_hash}, not {verify}. Do not run it."
        )
    return CommandResult({"hash": command_hash}, [command_hash])
