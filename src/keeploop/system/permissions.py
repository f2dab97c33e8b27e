"""Builds the Claude Code permission rules that let a loop run without permission prompts."""

import re
from collections.abc import Sequence
from pathlib import Path

from keeploop.system.assets import ASSETS_DIRECTORY

_COMMAND_RULES = ("Bash(campaign *)", "Bash(ablation)", "Bash(ablation *)")


def build_loop_rules(root: Path, targets: Sequence[str]) -> list[str]:
    """Return every rule that a skill's loop needs. `targets` are relative to `root`."""
    assets_rule = build_path_rule("Read", ASSETS_DIRECTORY)
    return [*_COMMAND_RULES, assets_rule, *build_edit_rules(root, targets), build_inbox_rule(root)]


def build_edit_rules(root: Path, targets: Sequence[str]) -> list[str]:
    """Return the rules that allow editing `targets`, which are relative to `root`."""
    return [build_path_rule("Edit", root / target) for target in targets]


def build_inbox_rule(root: Path) -> str:
    """Return the rule that allows writing submissions to the inbox of any campaign in `root`."""
    return build_path_rule("Edit", root / ".keeploop", "/*/inbox/**")


def build_path_rule(tool: str, path: Path, glob_suffix: str | None = None) -> str:
    """Return a rule for `tool` on the file or directory `path`, or on `glob_suffix` under it.

    The rule is absolute, so that it does not depend on the host's working directory.
    """
    posix_path = re.sub(r"^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", path.as_posix())
    escaped_path = re.sub(r"[\[\]*?]", r"\\\g<0>", posix_path)
    escaped_path = re.sub(r"[()]", "?", escaped_path)  # --allowedTools ends a rule at a parenthesis, escaped or not
    glob_suffix = glob_suffix or ("" if path.is_file() else "/**")
    return f"{tool}(/{escaped_path}{glob_suffix})"
