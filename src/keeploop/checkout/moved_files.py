"""Moves ignored data back after an edit has renamed it or its directory. No commit or rollback would move it."""

import os
from pathlib import PurePosixPath

from keeploop.checkout.checkout import Changes, Checkout
from keeploop.formatting import format_truncated_list


def detect_agent_changes(checkout: Checkout) -> Changes:
    """Return the changes in the working tree, after undoing moves of ignored data unless the campaign has stopped."""
    changes = checkout.detect_changes()
    added_paths = [path for path, change in changes.all.items() if change.before is None]
    if checkout.state.stop or not added_paths:
        return changes
    moves = _find_moves(checkout, added_paths)
    for original_path, current_path in moves.items():
        checkout.writer.create_parent_directories(original_path)
        (checkout.root / current_path).rename(checkout.root / original_path)
    if not moves:
        return changes
    checkout.notices.append(f"Moved back {format_truncated_list(moves)}: git ignores it, so no commit could move it.")
    return checkout.detect_changes()


def _find_moves(checkout: Checkout, added_paths: list[str]) -> dict[str, str]:
    """Return the current path of each missing ignored file or directory that is now beside one of `added_paths`."""
    root = checkout.root
    missing_by_inode = {
        inode: (path, mtime_ns)
        for path, (inode, mtime_ns) in checkout.detector.read_ignored_identities().items()
        if not os.path.lexists(root / path)
    }
    directories = {parent for path in added_paths for parent in PurePosixPath(path).parents} if missing_by_inode else ()
    moves: dict[str, str] = {}
    for directory in sorted(directories):
        if any(directory.is_relative_to(moved_path) for moved_path in moves.values()):
            continue
        for entry in os.scandir(root / directory):
            path, mtime_ns = missing_by_inode.get(entry.inode(), ("", 0))
            # A file system reuses the inode of a deleted file.
            if path and (
                entry.name == os.path.basename(path) or entry.stat(follow_symlinks=False).st_mtime_ns == mtime_ns
            ):
                moves[path] = (directory / entry.name).as_posix()
    return moves
