"""Shows that the commands read a workspace's files, by breaking those files and requiring a reaction.

A command that does not react measures something else: the checkout, an installed package, a server or git's index.
This checks a set-up and not a candidate, so it is not in `pipeline.CHECKS`.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from keeploop.errors import CommandFailedError, InsensitiveCommandError, NonPortableCommandError
from keeploop.evaluation.checks.guard import run_guard
from keeploop.formatting import format_number, format_truncated_list
from keeploop.git.object_store import ObjectStore
from keeploop.measurement.workspace import Variant, Workspace
from keeploop.measurement.worktree_workspace import WorktreeWorkspace
from keeploop.model.edit import FileEntries
from keeploop.model.spec import CampaignSpec

FAULT_VARIANT_NAME = "broken"
_FAULT_MESSAGE = "keeploop broke this file on purpose"
_UNPARSABLE_CONTENT = f")]}} <{_FAULT_MESSAGE}> \"'\n".encode()  # no parser accepts it, and it holds no number
# For languages whose programs can catch a syntax error, or continue after one.
_FATAL_CONTENT_BY_SUFFIXES = {
    (".py", ".pyx"): f"__import__('os').write(2, b'{_FAULT_MESSAGE}\\n')\n__import__('os')._exit(97)\n",
    (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx"): (
        f"console.error('{_FAULT_MESSAGE}');\nprocess.exit(97);\n"
    ),
    (".sh", ".bash", ".zsh"): f"#!/bin/sh\necho '{_FAULT_MESSAGE}' >&2\nexit 97\n",
    (".rb",): f"warn '{_FAULT_MESSAGE}'\nexit!(97)\n",
}
_ARGUMENTS = r"[^;&|\n]*"
# Joined to a command that does read the files, these would pass the sensitivity test.
_NON_PORTABLE_PATTERNS = {
    rf"\bpre-commit\s+run\b(?!{_ARGUMENTS}\s(-a|--all-files|--files)\b)": "checks only staged files",
    r"\blint-staged\b": "checks only staged files",
    rf"\bgit\b{_ARGUMENTS}\s(--cached|--staged|(show|cat-file){_ARGUMENTS}\s['\"]?:)": "reads git's index",
    rf"\bgit\b{_ARGUMENTS}\s(--show-current|--abbrev-ref|symbolic-ref)\b": "reads the branch's name",
}


class SensitivityResult(NamedTuple):
    """How each command reacted to broken files. None: it did not, or it was not run."""

    metric_reaction: str | None = None
    guard_reaction: str | None = None


def require_portable_commands(spec: CampaignSpec, checkout_root: Path) -> None:
    """Raise NonPortableCommandError if a command's text shows that it would not read a worktree's files."""
    checkout_pattern = rf"(\bcd|\s-C|--prefix)[\s=]+['\"]?{re.escape(str(checkout_root))}(?![\w.-])"
    patterns = _NON_PORTABLE_PATTERNS | {checkout_pattern: "enters the checkout by its absolute path"}
    for command in spec.commands:
        for pattern, description in patterns.items():
            if re.search(pattern, command.command):
                raise NonPortableCommandError(
                    f"The {command.name} `{command.command}` {description}, so it cannot judge a worktree's files. "
                    "Nothing was changed. Start a campaign whose commands read the files under their working directory."
                )


def build_fault_variants(store: ObjectStore, files: FileEntries) -> list[Variant]:
    """Return the distinct ways to break `files`: fatal code, unparsable text and deletion. Nothing is written."""

    def replace_contents(get_content: Callable[[str], bytes]) -> FileEntries:
        contents = {path: get_content(path) for path in files}
        blob_ids = {content: store.write_blob(content) for content in set(contents.values())}
        # A script stays executable, so that it fails because of its content.
        modes = {path: "100755" if (entry or "").startswith("100755") else "100644" for path, entry in files.items()}
        return {path: f"{modes[path]} {blob_ids[content]}" for path, content in contents.items()}

    faults = [replace_contents(_get_fatal_content), replace_contents(lambda _: _UNPARSABLE_CONTENT)]
    faults.append(dict.fromkeys(files))
    distinct_faults = [fault for index, fault in enumerate(faults) if fault not in [files, *faults[:index]]]
    return [Variant(FAULT_VARIANT_NAME, fault) for fault in distinct_faults]


def measure_sensitivity(
    workspace: Workspace, fault_variants: Sequence[Variant], reference_values: Sequence[float], include_guard: bool
) -> SensitivityResult:
    """Return the first reaction of the metric and of the guard to any of `fault_variants`.

    `reference_values` are the metric's values on the intact files. The last variant that was run stays on disk.
    """
    metric_reaction = guard_reaction = None
    for variant in fault_variants:
        if workspace.spec.metric and not metric_reaction:
            metric_reaction = detect_metric_reaction(workspace, variant, reference_values)
        if include_guard and not guard_reaction:
            guard_reaction = _detect_guard_reaction(workspace, variant)
    return SensitivityResult(metric_reaction, guard_reaction)


def measure_worktree_sensitivity(
    workspace: WorktreeWorkspace, paths: list[str], reference_values: Sequence[float], include_guard: bool
) -> SensitivityResult:
    """Break `paths` in the worktree's own tree, return the reactions, and restore that tree."""
    entries = workspace.store.reader.read_tree_entries(workspace.tree, paths)
    # A missing file is broken by creating it, but only if there is nothing else to break.
    existing_entries: FileEntries = {path: entry for path, entry in entries.items() if entry}
    fault_variants = build_fault_variants(workspace.store, existing_entries or entries)
    result = measure_sensitivity(workspace, fault_variants, reference_values, include_guard)
    workspace.write_variant(Variant("intact", {}))
    return result


def require_worktree_sensitivity(
    workspace: WorktreeWorkspace, paths: list[str], reference_values: Sequence[float], include_guard: bool
) -> SensitivityResult:
    """As `measure_worktree_sensitivity`, but raise InsensitiveCommandError unless every command reacts."""
    result = measure_worktree_sensitivity(workspace, paths, reference_values, include_guard)
    guard = workspace.spec.guard if include_guard else None
    for command, reaction in ((workspace.spec.metric, result.metric_reaction), (guard, result.guard_reaction)):
        if command and not reaction:
            raise InsensitiveCommandError(
                f"The {command.name} `{command.command}` did not react when {format_truncated_list(paths)} was broken "
                "on purpose in a worktree, so it does not measure the worktree's files. It may read the checkout by an "
                "absolute path, an installed or prebuilt copy, a running server or git's index. Your checkout is "
                "untouched. Start a campaign whose commands read those files by relative paths, with --build if they "
                "need building."
            )
    return result


def detect_metric_reaction(workspace: Workspace, variant: Variant, reference_values: Sequence[float]) -> str | None:
    """Return how the metric on `variant` departs from `reference_values`, or None if it does not."""
    lowest, highest = min(reference_values), max(reference_values)
    # Noise must never pass for a reaction, so a noisy value has to be far outside the range, twice.
    margin = 0 if workspace.state.is_exact else max(5 * (highest - lowest), abs(lowest + highest) / 4)
    try:
        for _ in range(2):
            value = workspace.measure_metric(variant).value
            if lowest - margin <= value <= highest + margin:
                return None
    except CommandFailedError as error:
        return error.summary
    return f"its value moved to {format_number(value)}"


def _detect_guard_reaction(workspace: Workspace, variant: Variant) -> str | None:
    baseline = workspace.state.baseline.guard
    with suppress(CommandFailedError), workspace.prepare_variant(variant):
        pass  # a failure of the metric is not the guard's reaction
    try:
        return "it failed" if baseline and run_guard(workspace, variant).list_failures(baseline) else None
    except CommandFailedError as error:  # the build that precedes it
        return error.summary


def _get_fatal_content(path: str) -> bytes:
    suffix = PurePosixPath(path).suffix.lower()
    for suffixes, content in _FATAL_CONTENT_BY_SUFFIXES.items():
        if suffix in suffixes:
            return content.encode()
    return _UNPARSABLE_CONTENT
