"""Excludes a workflow's output files from `git status` and `git add .`."""

import os
from collections.abc import Iterable
from pathlib import Path


def add_exclude_patterns(common_directory: Path, globs: Iterable[str]) -> None:
    """Append the missing `globs`, anchored at the repository root, to `info/exclude` in git's `common_directory`.

    No `.gitignore` is modified, because those files belong to the user.
    """
    exclude_path = common_directory / "info" / "exclude"
    existing_patterns = exclude_path.read_bytes().splitlines() if exclude_path.exists() else []
    patterns = [os.fsencode(f"/{glob}") for glob in globs]
    if new_patterns := [pattern for pattern in patterns if pattern not in existing_patterns]:
        exclude_path.parent.mkdir(exist_ok=True)
        with exclude_path.open("ab") as stream:
            stream.write(b"\n".join([b"", b"# keeploop", *new_patterns, b""]))
