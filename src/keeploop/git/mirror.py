"""Copies the checkout's unversioned dependencies, build output and data into a worktree, rewriting absolute paths.

The worktree shares no writable storage with the checkout: every file is reflinked or copied. No copied build rule
names the checkout, and no copied output is as new as the worktree's source.
"""

import errno
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from keeploop.git import build_directories
from keeploop.git.build_directories import BuildSystem
from keeploop.git.client import LIST_UNTRACKED_ARGS, GitClient
from keeploop.git.encoding import SUBMODULE_MODE, SYMLINK_MODE
from keeploop.git.errors import InsufficientDiskSpaceError, SharedSymlinkError
from keeploop.git.path_rewriter import PathRewriter
from keeploop.git.paths import has_symlink_ancestor
from keeploop.system import platform

MAX_FREE_SPACE_FRACTION = 0.9  # the remainder is reserved for the commands' output
MAX_REWRITTEN_FILE_BYTES = 1 << 20
MAX_BUILD_FILE_BYTES = 1 << 29
_BINARY_PROBE_BYTES = 8000
_MTIME_RESOLUTION_NS = 2_000_000_000  # of the coarsest file system
DEPENDENCY_DIRECTORIES = ("node_modules", "site-packages")
_BUILD_CACHE_DIRECTORIES = (".cache", ".vite")  # inside a dependency directory, but derived from the project
# The files in which installers record the checkout's absolute path.
_INSTALLER_FILE_PATTERN = (
    r"\.pth$|\.egg-link$|/(__editable__|_editable_impl_)[^/]*\.py$|/direct_url\.json$|/(bin|\.bin|Scripts)/[^/]+$"
)


def list_unversioned_paths(git: GitClient) -> list[str]:
    """Return the checkout's ignored paths, empty directories, nested repositories and submodules, sorted."""
    paths = git.read_fields(*LIST_UNTRACKED_ARGS, "--ignored", "--directory") + git.list_empty_directories()
    paths += [path for path in git.read_fields(*LIST_UNTRACKED_ARGS) if path.endswith("/")]
    paths += _select_paths_by_mode(git.read_fields("ls-files", "-sz"), SUBMODULE_MODE)
    return sorted({path.rstrip("/") for path in paths})


class _PendingFile(NamedTuple):
    source: str
    destination: str
    size: int
    mtime_ns: int


class _DirectoryRole(NamedTuple):
    """What a directory of the checkout is part of."""

    is_dependency: bool = False
    is_fetched: bool = False  # downloaded by CMake, whose update step needs the `.git` directory
    build_system: BuildSystem | None = None
    build_directory: str = ""  # the outermost one, relative to the checkout


class CheckoutMirror:
    """Populates `worktree_root` from `checkout_root`, so that no write in the worktree reaches the user's files.

    Write the worktree's source first. Then call `copy_path` for each path, and `configure_build_directories` once.

    Args:
        is_excluded: Receives a file's path relative to the checkout, and returns whether to omit it. It is not called
            for dependency directories, nor for a build directory's configuration, such as `CMakeCache.txt`.
    """

    def __init__(
        self, checkout_root: Path, worktree_root: Path, is_excluded: Callable[[str], bool] = lambda _: False
    ) -> None:
        self.checkout_root = checkout_root
        self.worktree_root = worktree_root
        self._is_excluded = is_excluded
        # Maps the checkout, and the external targets of its symlinks.
        self._rewriter = PathRewriter()
        for root in _list_root_aliases(checkout_root):
            self._rewriter.add_mapping(root, worktree_root)
        git_file = worktree_root / ".git"  # created before the source
        creation_time_ns = git_file.stat().st_mtime_ns if git_file.exists() else time.time_ns()
        self._max_output_mtime_ns = creation_time_ns - _MTIME_RESOLUTION_NS
        self._roles: dict[str, _DirectoryRole] = {}
        self._pending_files: list[_PendingFile] = []
        self._unconfigured_directories: dict[str, BuildSystem] = {}

    def rewrite_paths(self, text: str) -> str:
        """Return `text` with each occurrence of `checkout_root` replaced by `worktree_root`."""
        return self._rewriter.rewrite_text(text)

    def copy_path(self, path: str) -> None:
        """Copy the file or directory `path` to the worktree, without overwriting existing files.

        Raises:
            InsufficientDiskSpaceError: If the copy does not fit on the disk.
        """
        source = f"{self.checkout_root}/{path}"
        if os.path.lexists(source) and not has_symlink_ancestor(self.worktree_root, path):
            os.makedirs(os.path.dirname(f"{self.worktree_root}/{path}"), exist_ok=True)
            self._mirror_path(source, path)
            self._copy_pending_files(path)

    def configure_build_directories(self, environment: Mapping[str, str] | None = None) -> list[str]:
        """Regenerate each copied build directory that lacks files, from the options that the user configured it with.

        A complete CMake or autotools directory needs no command: its rules are older than the source, so its first
        build regenerates them. The commands get `environment` besides the user's.

        Returns:
            A message for each directory that could not be regenerated.
        """
        directories, self._unconfigured_directories = self._unconfigured_directories, {}
        failures = []
        for path, system in directories.items():
            source, destination = self.checkout_root / path, self.worktree_root / path
            commands = build_directories.list_configure_commands(system, source, destination, self.rewrite_paths)
            with tempfile.TemporaryDirectory(dir=self.worktree_root.parent) as log_directory:
                failure = build_directories.run_configure_commands(
                    commands, destination, self.worktree_root, Path(log_directory, "configure"), environment or {}
                )
            if failure:
                failures.append(f"The build directory {path or '.'} could not be configured in a worktree. {failure}")
        return failures

    def reject_shared_symlinks(self, git: GitClient, tree: str) -> None:
        """Raise SharedSymlinkError if a symlink in `tree` resolves to writable storage outside the worktree.

        Such a symlink is source, so replacing it with its target would change the tree that is measured.
        """
        for path in _select_paths_by_mode(git.read_fields("ls-tree", "-rz", tree), SYMLINK_MODE):
            symlink = self.worktree_root / path
            target = Path(os.path.realpath(symlink))
            is_external = not target.is_relative_to(self.worktree_root)
            if is_external and _is_writable_storage(str(target)) and not _is_venv_interpreter(symlink):
                raise SharedSymlinkError(
                    f"The symlink {path} resolves to {target}, which a command in a worktree could overwrite. "
                    "Your checkout is untouched. Make it a relative symlink inside the repository, or untrack and "
                    "ignore it so that its target is copied. Then start a new campaign."
                )

    def _get_role(self, directory: str) -> _DirectoryRole:
        """Return the role of `directory`, which is relative to the checkout and empty for its root."""
        if directory in self._roles:
            return self._roles[directory]
        parent, _, name = directory.rpartition("/")
        role = self._get_role(parent) if directory else _DirectoryRole()
        source = f"{self.checkout_root}/{directory}"
        if role.is_dependency:
            role = role._replace(is_dependency=role.is_fetched or name not in _BUILD_CACHE_DIRECTORIES)
        elif role.build_system and re.search(build_directories.FETCHED_DIRECTORY_PATTERN, directory):
            role = role._replace(is_dependency=True, is_fetched=True)
        elif name in DEPENDENCY_DIRECTORIES or (directory and _is_python_environment(source)):
            role = role._replace(is_dependency=True)
        elif system := build_directories.detect_build_system(source):
            if system is BuildSystem.CMAKE:
                self._map_cmake_aliases(directory)
            is_nested = role.build_system and role.build_directory  # the outer directory's build configures it
            role = role if is_nested else role._replace(build_system=system, build_directory=directory)
        self._roles[directory] = role
        return role

    def _map_cmake_aliases(self, directory: str) -> None:
        """Map the paths in the cache of `directory`, which CMake records without resolving symlinks."""
        source = self.checkout_root / directory
        if recorded_directory := build_directories.read_cmake_variable(source, "CMAKE_CACHEFILE_DIR"):
            self._rewriter.add_mapping(Path(recorded_directory), self.worktree_root / directory)
        home_directory = build_directories.read_cmake_variable(source, "CMAKE_HOME_DIRECTORY")
        if home_directory and (destination := self._rewriter.find_destination(os.path.realpath(home_directory))):
            self._rewriter.add_mapping(Path(home_directory), destination)

    def _mirror_path(self, source: str, path: str) -> None:
        """Mirror `source` to `path` in the worktree. It is `path` in the checkout, or the target of that symlink."""
        directory, _, name = path.rpartition("/")
        source_stat, role, destination = os.lstat(source), self._get_role(directory), f"{self.worktree_root}/{path}"
        is_directory = stat.S_ISDIR(source_stat.st_mode)
        # The project's own bytecode was compiled from whichever variant the checkout last ran.
        is_project_bytecode = name == "__pycache__" and not role.is_dependency
        is_git_metadata = name == ".git" and not (role.is_fetched and is_directory)
        if is_git_metadata or is_project_bytecode or os.path.islink(destination):
            return
        if is_directory:
            self._mirror_directory(source, path)
        elif os.path.exists(destination) or (not os.path.isdir(source) and self._should_omit_file(path, role)):
            return
        elif stat.S_ISLNK(source_stat.st_mode):
            self._mirror_symlink(source, path)
        elif stat.S_ISREG(source_stat.st_mode) and os.access(source, os.R_OK):
            mtime_ns = source_stat.st_mtime_ns
            if not role.is_dependency:
                mtime_ns = min(mtime_ns, self._max_output_mtime_ns)
            self._mirror_file(_PendingFile(source, destination, source_stat.st_size, mtime_ns), path, role)

    def _should_omit_file(self, path: str, role: _DirectoryRole) -> bool:
        """Return whether to omit the file `path`. If so, mark its build directory for regeneration."""
        if re.search(build_directories.BUILD_STATE_PATTERN, f"/{path}"):
            # Without its log, Ninja repeats a download. Only our own configure command has an offline fallback.
            is_omitted, needs_configuration = True, role.is_fetched and path.endswith(".ninja_log")
        elif role.is_dependency or re.search(build_directories.CONFIGURATION_FILE_PATTERN, f"/{path}"):
            return False
        elif role.build_system is BuildSystem.MESON and re.search(build_directories.MESON_STATE_PATTERN, path):
            is_omitted = needs_configuration = True
        else:
            is_omitted = needs_configuration = self._is_excluded(path)
        if needs_configuration and role.build_system:
            self._unconfigured_directories[role.build_directory] = role.build_system
        return is_omitted

    def _mirror_directory(self, source: str, path: str) -> None:
        destination = f"{self.worktree_root}/{path}"
        contains_worktree = self.worktree_root.is_relative_to(source)  # TMPDIR is an ignored directory of the checkout
        if contains_worktree or os.path.isfile(destination) or not os.access(source, os.R_OK | os.X_OK):
            return
        os.makedirs(destination, exist_ok=True)
        for child_name in os.listdir(source):
            self._mirror_path(f"{source}/{child_name}", f"{path}/{child_name}")

    def _mirror_file(self, file: _PendingFile, path: str, role: _DirectoryRole) -> None:
        """Write `file` with rewritten paths if a tool recorded the checkout in it; otherwise queue its copy."""
        if _may_record_paths(path, file.size, role) and (text := _read_text_file(file.source)):
            rewritten_text = self.rewrite_paths(text)
            if rewritten_text != text:
                Path(file.destination).write_bytes(os.fsencode(rewritten_text))
                _copy_metadata(file)
                return
        self._pending_files.append(file)

    def _mirror_symlink(self, source: str, path: str) -> None:
        """Redirect the symlink `source` into the worktree, or replace it with a copy of its external target.

        A dangling external symlink is omitted, because a write through it would create the user's file.
        """
        destination, find_destination = f"{self.worktree_root}/{path}", self._rewriter.find_destination
        direct_target = os.path.normpath(os.path.join(os.path.dirname(source), os.readlink(source)))
        final_target = os.path.realpath(source)
        mirrored_target = find_destination(direct_target) or find_destination(final_target)
        if mirrored_target and mirrored_target != Path(destination):
            os.symlink(os.path.relpath(mirrored_target, os.path.dirname(destination)), destination)
        elif not os.path.exists(final_target):
            return
        elif _is_venv_interpreter(Path(source)) or not _is_writable_storage(final_target):
            os.symlink(direct_target, destination)
        else:
            self._rewriter.add_mapping(Path(final_target), Path(destination))
            self._mirror_path(final_target, path)

    def _copy_pending_files(self, path: str) -> None:
        """Reflink or copy the files queued for `path`. Raises InsufficientDiskSpaceError if they do not fit."""
        pending_files, self._pending_files = self._pending_files, []
        files_to_copy = []
        for file in pending_files:
            if platform.try_reflink(file.source, file.destination):
                _copy_metadata(file)
            else:
                files_to_copy.append(file)
        required_bytes = sum(file.size for file in files_to_copy)
        free_bytes = shutil.disk_usage(self.worktree_root).free
        disk_space_error = InsufficientDiskSpaceError(
            f"{path} cannot be reflinked, and copying it needs {required_bytes / 1e6:,.1f} MB. {self.worktree_root} "
            f"has {free_bytes / 1e6:,.1f} MB free, of which a copy may use {MAX_FREE_SPACE_FRACTION:.0%}. Your "
            "checkout is untouched. Set TMPDIR to a file system with more space, or lower --jobs."
        )
        if required_bytes > MAX_FREE_SPACE_FRACTION * free_bytes:
            raise disk_space_error
        try:
            for file in files_to_copy:
                shutil.copyfile(file.source, file.destination)
                _copy_metadata(file)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # a quota, or a concurrent copy
                raise disk_space_error from error
            raise


def _list_root_aliases(checkout_root: Path) -> list[Path]:
    """Return `checkout_root`, its real path, and the path through a symlink by which the user's shell entered it."""
    real_root, shell_directory = checkout_root.resolve(), Path(os.environ.get("PWD", checkout_root)).absolute()
    shell_roots = [path for path in (shell_directory, *shell_directory.parents) if path.resolve() == real_root]
    return [checkout_root, real_root, *shell_roots]


def _is_python_environment(directory: str) -> bool:
    """Return whether `directory` is a virtual environment or a conda environment."""
    return os.path.isfile(f"{directory}/pyvenv.cfg") or os.path.isdir(f"{directory}/conda-meta")


def _may_record_paths(path: str, size: int, role: _DirectoryRole) -> bool:
    """Return whether an installer or a build system may have written absolute paths to the file `path`."""
    if size <= MAX_BUILD_FILE_BYTES and re.search(build_directories.BUILD_FILE_PATTERN, f"/{path}"):
        return True
    is_build_output = role.build_system is not None and (role.is_fetched or not role.is_dependency)
    return size <= MAX_REWRITTEN_FILE_BYTES and bool(is_build_output or re.search(_INSTALLER_FILE_PATTERN, f"/{path}"))


def _read_text_file(path: str) -> str | None:
    """Return the content of `path`, or None if it is binary."""
    with open(path, "rb") as stream:
        content = stream.read(_BINARY_PROBE_BYTES)
        if b"\0" not in content:
            content += stream.read()
    return None if b"\0" in content else os.fsdecode(content)


def _copy_metadata(file: _PendingFile) -> None:
    shutil.copymode(file.source, file.destination)
    os.utime(file.destination, ns=(file.mtime_ns, file.mtime_ns))


def _select_paths_by_mode(rows: list[str], mode: str) -> list[str]:
    """Return the paths of those `ls-tree` or `ls-files -s` `rows` that have `mode`."""
    return [row.partition("\t")[2] for row in rows if row.startswith(mode)]


def _is_writable_storage(path: str) -> bool:
    """Return whether `path` is a writable regular file, or a directory on a writable file system."""
    if os.path.isdir(path):
        return not platform.is_read_only_mount(path)
    return os.path.isfile(path) and os.access(path, os.W_OK)


def _is_venv_interpreter(symlink: Path) -> bool:
    """Return whether `symlink` is a virtual environment's interpreter, which finds its libraries by its real path."""
    is_in_venv = symlink.parent.name in ("bin", "Scripts") and (symlink.parent.parent / "pyvenv.cfg").is_file()
    return is_in_venv and symlink.resolve().name.lower().startswith(("python", "pypy", "graalpy"))
