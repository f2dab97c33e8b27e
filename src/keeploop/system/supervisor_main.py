"""The script of the supervisor process: wait for end-of-file on stdin, then call a cleanup function.

It runs by file path and gets the parent's import path as an argument, because keeploop and its dependencies may not
be installed. PYTHONPATH is not used, since the subprocesses of the cleanup function would inherit it.
"""

import json
import os
import pkgutil
import sys
from typing import TypedDict


class CleanupRequest(TypedDict):
    """The script's only argument, as JSON."""

    import_path: list[str]
    function: str  # "module:function"
    arguments: list[str]
    detach: bool  # whether to continue in a grandchild, which the parent cannot cancel


def main() -> None:
    """Run the `CleanupRequest` in `sys.argv[1]`."""
    request: CleanupRequest = json.loads(sys.argv[1])
    sys.path[:] = request["import_path"]
    if request["detach"]:
        # Import everything now, because Ray may delete the code from this node before the parent exits.
        import psutil  # noqa: F401

        pkgutil.resolve_name(request["function"])
        if os.fork():  # Ray kills the children of a worker together with it
            return
    sys.stdin.buffer.read()
    cleanup = pkgutil.resolve_name(request["function"])
    cleanup(*request["arguments"])


if __name__ == "__main__":
    main()
