"""The entry point of the plugin's hooks.

It runs in every host session, so it imports nothing until it finds an open campaign. It must run on Python 3.8.
"""

import os
import sys


def main() -> None:
    """Read a hook's JSON input from stdin, and print the response if there is one."""
    input_text = sys.stdin.buffer.read().decode()
    root = _find_repository_root(_parse_working_directory(input_text))
    if not _has_open_campaign(os.path.join(root, ".keeploop")):
        return
    from keeploop.launcher import require_python

    require_python(input_text.encode())
    import json

    from keeploop.agents.hooks import handle_hook

    if response := handle_hook(root, json.loads(input_text)):
        print(json.dumps(response))


def _parse_working_directory(input_text: str) -> str:
    """Return the `cwd` of the JSON object `input_text`.

    Importing `json` takes nearly as long as starting Python, so it is used only for an escape other than a backslash.
    """
    raw_value = input_text.partition('"cwd"')[2].split('"', 2)[1]
    segments = raw_value.split("\\\\")
    if not any("\\" in segment for segment in segments):
        return "\\".join(segments)
    import json

    return str(json.loads(input_text)["cwd"])


def _find_repository_root(directory: str) -> str:
    """Return the nearest ancestor of `directory` that has a `.git`, or else the file system's root."""
    while not os.path.exists(os.path.join(directory, ".git")) and directory != os.path.dirname(directory):
        directory = os.path.dirname(directory)
    return directory


def _has_open_campaign(campaigns_directory: str) -> bool:
    """Return whether there is a current campaign that is neither finished nor aborted, without parsing its journal."""
    try:
        with open(os.path.join(campaigns_directory, ".current"), encoding="utf-8") as current_file:
            name = current_file.read()
        with open(os.path.join(campaigns_directory, name, "journal.jsonl"), "rb") as journal_file:
            journal = journal_file.read()
    except OSError:
        return False
    last_end_offset = max(journal.rfind(b'"event":"finished"'), journal.rfind(b'"event":"aborted"'))
    return last_end_offset <= journal.rfind(b'"event":"resumed"')
