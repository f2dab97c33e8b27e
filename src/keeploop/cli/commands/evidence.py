"""The commands that check an ablation's evidence: `snapshot` and `ablation`."""

import json
from pathlib import Path

import click

from keeploop.cli.options import PATH_TYPE
from keeploop.cli.output import CommandResult, print_result


@click.command("snapshot")
@click.option("--run-dir", type=PATH_TYPE, help="A directory of results, which is excluded if it is in the checkout.")
@click.option("--root", type=PATH_TYPE, default=".", help="The checkout's top-level directory. Default: this one.")
@click.option("--config", type=PATH_TYPE, help="JSON or YAML with a `scope`, a config.yaml or a campaign's spec.json.")
@print_result
def print_snapshot(run_dir: Path | None, root: Path, config: Path | None) -> CommandResult:
    """Print the SHA-256 fingerprint of a checkout's source."""
    from keeploop.ablation.snapshot import take_snapshot

    snapshot = take_snapshot(root, config, run_dir)
    return CommandResult(snapshot, [json.dumps(snapshot)])


@click.command("ablation")
@click.option("--run-dir", type=PATH_TYPE, required=True, help="The directory that holds the retained outputs.")
@click.option("--input", "receipts_path", type=PATH_TYPE, help="The receipts. Default: ablation-input.json there.")
@print_result
def validate_receipts(run_dir: Path, receipts_path: Path | None) -> CommandResult:
    """Validate an ablation's receipts and rank its variants."""
    from keeploop.ablation.receipts import summarize_receipts
    from keeploop.ablation.records import RECEIPTS_FILE_NAME

    summary = summarize_receipts(run_dir, receipts_path or run_dir / RECEIPTS_FILE_NAME)
    return CommandResult(summary, [json.dumps(summary)])
