"""Relates dependency lock files to the manifests that they lock, including those of workspace members."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from keeploop.model.scope import MANIFEST_SUFFIXES, MANIFESTS_BY_LOCK_FILE

_SINGLE_PROJECT_LOCK_FILES = ("Pipfile.lock", "composer.lock")  # these lock no manifest in a subdirectory


def _find_lock_paths(manifest_path: str, known_paths: Collection[str]) -> list[str]:
    """Return the lock files of `manifest_path`: the nearest in `known_paths`, or else those that could be created."""
    manifest = PurePosixPath(manifest_path)
    names = [
        name
        for name, patterns in MANIFESTS_BY_LOCK_FILE.items()
        if any(fnmatchcase(manifest.name, pattern) for pattern in patterns)
    ]
    if "go.work.sum" in names:  # unlike other workspace lock files, it supplements each member's own
        workspaces = [directory for directory in manifest.parents if str(directory / "go.work") in known_paths]
        module_paths = [str(manifest.with_name("go.sum"))] if "go.sum" in names else []
        return module_paths + [str(directory / "go.work.sum") for directory in workspaces[:1]]
    for directory in manifest.parents:
        lock_paths = [
            str(directory / name)
            for name in names
            if directory == manifest.parent or name not in _SINGLE_PROJECT_LOCK_FILES
        ]
        if existing_paths := [path for path in lock_paths if path in known_paths]:
            return existing_paths
    return [str(manifest.with_name(name)) for name in names]


def find_editable_lock_paths(paths: Iterable[str], is_editable: Callable[[str], bool]) -> set[str]:
    """Return the lock files of the manifests in `paths` for which `is_editable` is true."""
    known_paths = set(paths)
    manifest_paths = [path for path in known_paths if path.endswith(MANIFEST_SUFFIXES) and is_editable(path)]
    return {lock_path for path in manifest_paths for lock_path in _find_lock_paths(path, known_paths)}
