"""Matching repository paths against directories and globs."""

import pytest

from keeploop.model.path_patterns import filter_unmatched_paths, match_path


@pytest.mark.parametrize("patterns", [[], ["."], ["a"], ["a/b", "ab"], ["*.o", "c"], ["[x]"], ["a/?/c"]])
def test_filter_unmatched_paths_agrees_with_match_path(patterns):
    paths = ["a", "ab", "a/b", "a/bc", "a/b/c", "a/b/", "d/e.o", "[x]/y", "x"]

    assert filter_unmatched_paths(paths, patterns) == [path for path in paths if not match_path(path, patterns)]
