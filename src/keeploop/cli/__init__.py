"""The entry points of the four programs. Each imports only what its call needs, because every call is a new process.

Their names are those of the programs, as `[project.scripts]` and installed launchers refer to them.
"""

import gc
import importlib


def campaign() -> None:
    """Run `campaign`."""
    _run_program("campaign", "main", "campaign_group")


def ablation() -> None:
    """Run `ablation`."""
    _run_program("ablation", "commands.ablation", "run_ablation_command")


def hashcmd() -> None:
    """Run `hashcmd`."""
    _run_program("hashcmd", "commands.hashcmd", "print_command_hash")


def tsv_append() -> None:
    """Run `tsv-append`."""
    _run_program("tsv-append", "commands.tsv_append", "append_tsv_row")


def _run_program(program_name: str, module_name: str, command_name: str) -> None:
    # Imports and the journal create many objects and no garbage, so collecting is wasted time, at exit too.
    gc.set_threshold(200_000)
    try:
        getattr(importlib.import_module(f"{__name__}.{module_name}"), command_name)(prog_name=program_name)
    finally:
        gc.freeze()
