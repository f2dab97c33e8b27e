"""Finds the files that a shell command refers to: directly, through a package.json script, or in a script it runs.

The analysis is static. Returned paths are relative to the repository root, and paths outside it are omitted.
"""

import glob
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

MAX_SCRIPT_LENGTH = 256 << 10  # characters that are searched in each script
MAX_GLOB_MATCHES = 1000
MAX_PATH_LENGTH = 249

_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_COMMAND_SEPARATORS = {"&&", "||", ";", "|", "(", "&"}
_INTERPRETER_NAME = (
    r"(python|pypy)[\d.]*|node|deno|bun|tsx|ts-node|(ba|z)?sh|ruby|perl|julia|Rscript|torchrun|run|source|exec|time"
)
_SHELL_SHEBANG = r"#!.*\b(ba|z|da)?sh\b"
_SCRIPT_DIRECTORY_EXPRESSION = r"""\$\(dirname "?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)"""
_DATA_FILE_NAME = (
    r"(?i).+\.(txt|csv|tsv|jsonl?|ndjson|md|xml|html|ya?ml|npy|npz|parquet|arrow|h5|pkl|bin|dat|db|sqlite3?|gz|zip|log)"
)
_STRING_LITERAL = r"""["'`]([^"'`\n]{1,250})["'`]"""
# As in HERE / "data" / "input.txt".
_JOINED_STRING_LITERALS = rf"{_STRING_LITERAL}(?:\)? ?[/,] ?{_STRING_LITERAL}){{0,5}}"


class _Invocation(NamedTuple):
    """The words of a command, and one directory in which they may be resolved."""

    directory: Path
    words: list[str]


def find_mentioned_paths(command: str, working_directory: Path, repository_root: Path) -> list[str]:
    """Return each word of `command` that could be a path, existing or not, and the data files that its scripts name."""
    paths = []
    for invocation in _expand_command(command, working_directory, set()):
        for previous_word, word in pairwise(["", *invocation.words]):
            if previous_word == "-m":
                module_path = word.replace(".", "/")
                names = [f"{module_path}.py", f"{module_path}/__main__.py"]
            else:
                names = re.split(r"=|::", word)
            paths += [invocation.directory / name for name in names if 0 < len(name) <= MAX_PATH_LENGTH]
        for script_path in _find_executed_files(invocation):
            if _get_relative_path(script_path, repository_root):
                paths += _find_data_files(script_path, invocation.directory)
    return _list_unique_relative_paths(paths, repository_root)


def find_definition_files(command: str, working_directory: Path, repository_root: Path) -> list[str]:
    """Return the package.json files and Makefiles that define the scripts and make targets that `command` runs."""
    paths = []
    for invocation in _expand_command(command, working_directory, set()):
        if _PACKAGE_MANAGERS.intersection(invocation.words):
            paths.append(invocation.directory / "package.json")
        if "make" in invocation.words:
            paths.append(invocation.directory / "Makefile")
    relative_paths = (_get_relative_path(path, repository_root) for path in paths if os.path.isfile(path))
    return [path for path in relative_paths if path]


def find_executed_scripts(command: str, working_directory: Path, repository_root: Path) -> list[str]:
    """Return the files that `command` executes, excluding those that it only reads."""
    invocations = _expand_command(command, working_directory, set())
    paths = [path for invocation in invocations for path in _find_executed_files(invocation)]
    return _list_unique_relative_paths(paths, repository_root)


def list_command_words(command: str, working_directory: Path) -> list[str]:
    """Return the words of `command`, and of the package.json scripts and shell scripts that it runs."""
    return [word for invocation in _expand_command(command, working_directory, set()) for word in invocation.words]


def read_package_scripts(directory: Path) -> dict[str, str]:
    """Return the scripts of the package.json in `directory`, by name. Empty if the file is missing or invalid."""
    try:
        scripts = json.loads((directory / "package.json").read_bytes())["scripts"]
        return {name: script for name, script in scripts.items() if isinstance(script, str)}
    except OSError, ValueError, LookupError, TypeError, AttributeError:  # the package manager reports an invalid file
        return {}


def _expand_command(command: str, working_directory: Path, visited_commands: set[str]) -> list[_Invocation]:
    """Return the invocations of `command`, then those of its nested commands, which are added to `visited_commands`."""
    words = _split_words(command)
    entered_paths = [working_directory / word for option, word in pairwise(words) if option in ("cd", "--prefix", "-C")]
    directories = dict.fromkeys([working_directory, *filter(os.path.isdir, entered_paths)])
    invocations = [_Invocation(directory, words) for directory in directories]
    nested_invocations = []
    for invocation in invocations:
        for nested_command in _list_nested_commands(invocation):
            if nested_command not in visited_commands:
                visited_commands.add(nested_command)
                nested_invocations += _expand_command(nested_command, invocation.directory, visited_commands)
    return invocations + nested_invocations


def _split_words(command: str) -> list[str]:
    command_with_separators = re.sub(r"(?<!\\)\n", "\n; ", command)
    lexer = shlex.shlex(command_with_separators, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [word for word in lexer if "\0" not in word]
    except ValueError:  # a here-document or an unbalanced quote; bash decides whether it is valid
        return command.replace("\0", " ").split()


def _list_nested_commands(invocation: _Invocation) -> list[str]:
    """Return the text of the quoted commands, package.json scripts and shell scripts that `invocation` runs."""
    commands = [word for word in invocation.words if " " in word]  # as in hyperfine 'python bench.py'
    if _PACKAGE_MANAGERS.intersection(invocation.words):
        scripts = read_package_scripts(invocation.directory)
        for word in invocation.words:
            commands += [scripts[name] for name in (f"pre{word}", word, f"post{word}") if name in scripts]
    for script_path in _find_executed_files(invocation):
        source = _read_script(script_path)
        if script_path.suffix in (".sh", ".bash", ".zsh") or re.match(_SHELL_SHEBANG, source):
            script_directory = script_path.parent.as_posix()
            commands.append(script_directory.join(re.split(_SCRIPT_DIRECTORY_EXPRESSION, source)))
    return commands


def _find_executed_files(invocation: _Invocation) -> list[Path]:
    """Return the existing files, or Python modules, that start a command or follow an interpreter."""
    positional_words = [word for word in invocation.words if not re.match(r"-|\w+=", word)]
    paths = []
    for previous_word, word in pairwise([";", *positional_words]):
        if previous_word in _COMMAND_SEPARATORS or re.fullmatch(_INTERPRETER_NAME, os.path.basename(previous_word)):
            paths += [invocation.directory / word, invocation.directory / f"{word.replace('.', '/')}.py"]
    return [path for path in paths if os.path.isfile(path)]


def _find_data_files(script_path: Path, working_directory: Path) -> Iterator[Path]:
    """Yield the existing files that a string or glob in the script names, relative to it or to `working_directory`."""
    names = set()
    for match in re.finditer(_JOINED_STRING_LITERALS, _read_script(script_path)):
        literals = re.findall(_STRING_LITERAL, match[0])
        for end_index, literal in enumerate(literals, start=1):
            if re.fullmatch(_DATA_FILE_NAME, literal):
                names |= {"/".join(literals[start_index:end_index]).lstrip("/") for start_index in range(end_index)}
    for name in sorted(names):
        # A glob without a directory, such as `*.txt`, applies to a directory that the script computes.
        is_resolvable_glob = "*" in name and "/" in name
        for base_directory in {working_directory, script_path.parent}:
            matching_names = glob.iglob(name, root_dir=base_directory) if is_resolvable_glob else [name]
            paths = (base_directory / matching_name for matching_name in islice(matching_names, MAX_GLOB_MATCHES))
            yield from filter(os.path.isfile, paths)


def _read_script(script_path: Path) -> str:
    """Return the start of the script's source. Empty for a binary or unreadable file."""
    try:
        with script_path.open(encoding="utf-8", errors="replace") as file:
            source = file.read(MAX_SCRIPT_LENGTH)
    except OSError:
        return ""
    return "" if "\0" in source else source


def _list_unique_relative_paths(paths: Iterable[Path], repository_root: Path) -> list[str]:
    relative_paths = (_get_relative_path(path, repository_root) for path in paths)
    return list(dict.fromkeys(path for path in relative_paths if path))


def _get_relative_path(path: Path, repository_root: Path) -> str | None:
    """Return `path` relative to `repository_root`, or None unless it is below that directory."""
    normalized_path = Path(os.path.normpath(path))
    if normalized_path == repository_root or not normalized_path.is_relative_to(repository_root):
        return None
    return normalized_path.relative_to(repository_root).as_posix()
