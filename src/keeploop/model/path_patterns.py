"""Matches paths against files, directories and globs."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate

from keeploop.model.edit import is_within_directory


def match_path(path: str, patterns: Iterable[str]) -> bool:
    """Return whether any of the files, directories or globs in `patterns` covers `path`."""
    return any(is_within_directory(path, pattern) or fnmatchcase(path, pattern) for pattern in patterns)


def filter_unmatched_paths(paths: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Return the paths for which `match_path` is false. Fast for thousands of `patterns` if few are globs."""
    literal_patterns = set(patterns)
    globs = [pattern for pattern in patterns if pattern == "." or set(pattern) & set("*?[")]

    def has_listed_ancestor(path: str) -> bool:
        return not literal_patterns.isdisjoint(accumulate(path.split("/"), "{}/{}".format))

    return [path for path in paths if not has_listed_ancestor(path) and not match_path(path, globs)]
