"""Replaces absolute paths in text, in each spelling that build files use."""

import re
from pathlib import Path

_SPACE_ESCAPES = (" ", "\\ ", "$ ")  # literal, in Make and shells, and in Ninja
_PATH_END_PATTERN = r"""(?![^/\\\s:;,"'`=|&>)\]}])"""
# Text after which a match is the tail of another path, as `/app` is in `/usr/src/app` and in `$(srcdir)/app`.
_PATH_PREFIX_PATTERN = r"(?:[\w.]|(?<!DESTDIR)[)}])\Z"
_OPTION_PATTERN = r"(?<![\w./-])-[A-Za-z]+\Z"  # as in `-I/app`
_LOOKBEHIND_LENGTH = 24


class PathRewriter:
    """Maps directories, and the paths under them, to their copies."""

    def __init__(self) -> None:
        self._destinations: dict[Path, Path] = {}
        self._replacements: dict[str, str] = {}
        self._source_regex: re.Pattern[str] | None = None

    def add_mapping(self, source: Path, destination: Path) -> None:
        """Map the absolute path `source` to `destination`."""
        self._destinations[source] = destination
        for escape in reversed(_SPACE_ESCAPES):  # the literal spelling wins where they are equal
            self._replacements[str(source).replace(" ", escape)] = str(destination).replace(" ", escape)
        self._source_regex = None

    def find_destination(self, path: str) -> Path | None:
        """Return the counterpart of the absolute `path`, or None if no mapped directory contains it."""
        for root in (Path(path), *Path(path).parents):
            if root in self._destinations:
                return self._destinations[root] / Path(path).relative_to(root)
        return None

    def rewrite_text(self, text: str) -> str:
        """Return `text` with each mapped path replaced by its destination."""
        if not self._source_regex:
            longest_first = sorted(self._replacements, key=len, reverse=True)
            self._source_regex = re.compile(f"(?:{'|'.join(map(re.escape, longest_first))}){_PATH_END_PATTERN}")
        return self._source_regex.sub(self._replace_match, text)

    def _replace_match(self, match: re.Match[str]) -> str:
        prefix = match.string[max(0, match.start() - _LOOKBEHIND_LENGTH) : match.start()]
        is_path_tail = re.search(_PATH_PREFIX_PATTERN, prefix) and not re.search(_OPTION_PATTERN, prefix)
        return match[0] if is_path_tail else self._replacements[match[0]]
