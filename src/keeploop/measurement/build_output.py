"""Decides which of the checkout's unversioned files a clean workspace omits as build output."""

import os
from collections.abc import Callable
from pathlib import Path

from keeploop.checkout.checkout import Checkout
from keeploop.git.client import LIST_UNTRACKED_ARGS
from keeploop.model.scope import is_in_submodule

type PathFilter = Callable[[str], bool]


def build_output_filters(checkout: Checkout) -> list[PathFilter]:
    """Return the predicates for build output, the strictest first.

    A file is output if it was written after `start`. The first predicate also takes the rest of its ignored directory,
    where an orphaned artefact would be. The second is for a directory that holds data beside its output.
    """
    state, root = checkout.state, checkout.root
    # The campaign itself restores or adopts these, which updates their change time.
    input_paths = {*state.base.ignored_paths, *state.base.unstored_entries} - state.outputs.keys()

    def is_written_file(path: str) -> bool:
        if path in input_paths or (
            is_in_submodule(state, path) and path not in state.outputs and path in indexed_paths
        ):
            return False
        return path in state.outputs or os.lstat(root / path).st_ctime >= state.started_at

    indexed_paths = set(checkout.detector.list_indexed_paths()) if state.base.submodules else set()
    ignored_paths = checkout.git.read_fields(*LIST_UNTRACKED_ARGS, "--ignored", "--directory")
    is_written_by_directory: dict[str, bool | None] = dict.fromkeys(
        path for path in ignored_paths if path.endswith("/")
    )

    def has_written_file(directory: str) -> bool:
        if is_written_by_directory[directory] is None:
            files = (Path(parent, name) for parent, _, names in os.walk(root / directory) for name in names)
            is_written_by_directory[directory] = any(
                is_written_file(file.relative_to(root).as_posix()) for file in files
            )
        return bool(is_written_by_directory[directory])

    def is_in_written_directory(path: str) -> bool:
        # Git also lists a directory whose only entries are ignored, so the innermost one decides.
        for parent in Path(path).parents:
            if (directory := f"{parent.as_posix()}/") in is_written_by_directory:
                return has_written_file(directory)
        return is_written_file(path)

    return [is_in_written_directory, is_written_file]
