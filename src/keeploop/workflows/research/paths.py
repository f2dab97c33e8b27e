"""The paths of the workflow's files, which are under the directory that the campaign was started in."""

import glob
import posixpath
from pathlib import Path

from keeploop.checkout.checkout import Checkout

NOTES_DIRECTORY_NAME = "research"
BRIEF_FILE_NAME = "brief.md"
FINDINGS_FILE_NAME = "synthesis.md"
SUMMARY_FILE_NAME = "summary.md"
CYCLE_NUMBER_GLOB = "[0-9]"


def format_state_file_name(campaign_name: str) -> str:
    """Return the name of the YAML state file of `campaign_name`."""
    return f"{campaign_name}-protocol-state.yaml"


def format_cycle_directory(campaign_name: str, cycle_number: int | str) -> str:
    """Return a cycle's directory, relative to the working directory. `cycle_number` may be a glob."""
    return f"{NOTES_DIRECTORY_NAME}/{campaign_name}-cycle-{cycle_number}/"


def build_artifact_patterns(working_directory: str, campaign_name: str) -> list[str]:
    """Return globs, from the repository root, of the cycle directories, the state file and its temporary file."""
    prefixes = (format_state_file_name(campaign_name), format_cycle_directory(campaign_name, CYCLE_NUMBER_GLOB))
    return [posixpath.normpath(f"{glob.escape(working_directory)}/{prefix}*") for prefix in prefixes]


def get_state_file_path(checkout: Checkout) -> Path:
    """Return the absolute path of the YAML state file."""
    spec = checkout.state.spec
    return checkout.root / spec.working_directory / format_state_file_name(spec.name)


def get_cycle_directory(checkout: Checkout, cycle_number: int) -> Path:
    """Return the absolute path of the directory of cycle `cycle_number`."""
    spec = checkout.state.spec
    return checkout.root / spec.working_directory / format_cycle_directory(spec.name, cycle_number)
