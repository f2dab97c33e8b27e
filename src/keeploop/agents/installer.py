"""Installs the skills where a host looks for them, next to a copy of keeploop, and uninstalls them.

The copy is self-contained and every link to it is relative, so a project's installation can be committed.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from keeploop.agents.errors import InstallConflictError, NotInstalledError
from keeploop.agents.hosts import Host, get_host_directory
from keeploop.formatting import format_truncated_list
from keeploop.system.assets import ASSETS_DIRECTORY
from keeploop.system.files import acquire_lock, write_text_atomically
from keeploop.system.platform import HAS_EXECUTABLE_BIT
from keeploop.system.schemas import load_validated_file

_ASSET_NAMES = (".claude-plugin", "bin", "examples", "plugin.json", "pyproject.toml", "references", "schemas", "skills")
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_ASSET_LINK_PATTERN = rb"\.\./\.\./(?=bin|references|schemas|skills)"
_LOCK_FILE_NAME = ".keeploop-install.lock"
_LOCK_TIMEOUT_SECONDS = 120

type _DigestsByPath = dict[str, list[str]]  # the SHA-256 of each version that keeploop may have written at a path


class _Receipt(TypedDict):
    files: _DigestsByPath


def get_programs_directory() -> Path:
    """Return the directory that contains the `campaign` program."""
    is_source_checkout = (ASSETS_DIRECTORY / "src").is_dir()
    return ASSETS_DIRECTORY / "bin" if is_source_checkout else Path(sysconfig.get_path("scripts"))


class Installation:
    """keeploop's files for `host`, in `project_root` or, if that is None, for the user.

    Attributes:
        host_directory: The directory that all recorded paths are relative to.
        bundle_directory: Contains the copy of keeploop.
        receipt_path: Records what was installed, so that nothing else is replaced or removed.
        program_path: The installed `campaign`.
    """

    def __init__(self, host: Host, project_root: Path | None) -> None:
        # Claude Code loads a whole plugin from its skills directory, with the hooks and bin/.
        self._is_plugin = host == Host.CLAUDE
        self.host_directory = get_host_directory(host, project_root)
        self.bundle_directory = self.host_directory / ("skills/keeploop" if self._is_plugin else "keeploop")
        self.receipt_path = self.bundle_directory / "installed.json"
        self.program_path = self.bundle_directory / "bin" / "campaign"

    def install_files(self) -> None:
        """Write all files, or raise InstallConflictError and write none if one would replace a file of the user's."""
        if self._is_user_file(_LOCK_FILE_NAME, {_LOCK_FILE_NAME: [_compute_digest(b"")]}):
            raise InstallConflictError(
                f"A file is in the way of {self.host_directory / _LOCK_FILE_NAME}. Nothing was changed. "
                "Move it away, then run this again."
            )
        with self._lock_host_directory():
            self._replace_files()

    def uninstall_files(self) -> list[str]:
        """Remove the installed files, and return the paths of those that remain because the user modified them."""
        if not self._read_receipt():
            raise NotInstalledError(
                f"`campaign install` has written nothing in {self.host_directory}. Check --host and --project."
            )
        with self._lock_host_directory():
            modified_paths = self._remove_unmodified_files(self._read_receipt())
            self.receipt_path.unlink(missing_ok=True)
            self._remove_empty_directories(self.bundle_directory)
        return modified_paths

    def list_skill_names(self) -> list[str]:
        """Return the names of the installed skills."""
        return sorted(path.name for path in (self.bundle_directory / "skills").iterdir())

    def install_dependencies(self) -> bool:
        """Run the installed program once, so that it installs its dependencies. Return whether it succeeded.

        A host's sandbox may have no network later. The program prints the cause of any failure itself.
        """
        launcher_path = self.program_path if HAS_EXECUTABLE_BIT else self.program_path.with_suffix(".cmd")
        return subprocess.run([launcher_path, "status", "--help"], stdout=subprocess.DEVNULL).returncode == 0

    @contextmanager
    def _lock_host_directory(self) -> Iterator[None]:
        """Wait for any concurrent install or uninstall. On exit, remove the lock file, and its directory if empty."""
        lock_path = self.host_directory / _LOCK_FILE_NAME
        with acquire_lock(lock_path, _LOCK_TIMEOUT_SECONDS):
            try:
                yield
            finally:
                with suppress(OSError):
                    lock_path.unlink()
        self._remove_empty_directories(self.host_directory)

    def _replace_files(self) -> None:
        contents, old_digests = self._build_contents(), self._read_receipt()
        if conflicts := [path for path in contents if self._is_user_file(path, old_digests)]:
            raise InstallConflictError(
                f"In {self.host_directory}, {format_truncated_list(conflicts)} was not written by keeploop, or has "
                "been modified. Nothing was changed. Move it away, then run this again."
            )
        new_digests = {path: [_compute_digest(content)] for path, content in contents.items()}
        # The receipt is written first, with both versions, so that an interrupted install can be repeated or undone.
        self._write_receipt(
            {path: old_digests.get(path, []) + new_digests.get(path, []) for path in old_digests | new_digests}
        )
        for path, content in contents.items():
            self._write_file(path, content)
        self._remove_unmodified_files({path: digests for path, digests in old_digests.items() if path not in contents})
        self._write_receipt(new_digests)

    def _build_contents(self) -> dict[str, bytes]:
        """Return the content of each file to install, by its path in `host_directory`."""
        bundle = {".gitignore": b"__pycache__/\n", ".gitattributes": b"* -text\n"}
        for name in _ASSET_NAMES:
            bundle |= _read_files(ASSETS_DIRECTORY / name, name)
        for path, content in _read_files(_PACKAGE_DIRECTORY, "src/keeploop").items():
            if not path.startswith("src/keeploop/pack/"):  # a wheel's assets, which were read above
                bundle[path] = content
        bundle_prefix = self.bundle_directory.relative_to(self.host_directory).as_posix()
        contents = {f"{bundle_prefix}/{path}": content for path, content in bundle.items()}
        if not self._is_plugin:
            for path, content in _read_files(ASSETS_DIRECTORY / "skills", "skills").items():
                contents[path] = re.sub(_ASSET_LINK_PATTERN, b"../../keeploop/", content)
        return contents

    def _write_file(self, path: str, content: bytes) -> None:
        destination = self.host_directory / path
        destination.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self.bundle_directory / "staged.tmp"
        temporary_path.write_bytes(content)
        temporary_path.chmod(0o755 if content.startswith(b"#!") else 0o644)
        shutil.move(temporary_path, destination)

    def _is_user_file(self, path: str, digests: _DigestsByPath) -> bool:
        """Return whether `path`, or a file in place of one of its directories, holds something not in `digests`."""
        file = self.host_directory / path
        if not os.path.lexists(file):
            return any(os.path.lexists(parent) and not parent.is_dir() for parent in file.parents)
        if file.is_symlink() or not file.is_file():
            return True
        return _compute_digest(file.read_bytes()) not in digests.get(path, [])

    def _remove_unmodified_files(self, digests: _DigestsByPath) -> list[str]:
        """Remove the files that match `digests`, with their bytecode. Return the paths of the others."""
        modified_paths = [path for path in digests if self._is_user_file(path, digests)]
        for file in (self.host_directory / path for path in digests if path not in modified_paths):
            for installed_file in (file, *file.parent.glob(f"__pycache__/{file.stem}.*.pyc")):
                installed_file.unlink(missing_ok=True)
            with suppress(OSError):
                (file.parent / "__pycache__").rmdir()
            self._remove_empty_directories(file.parent)
        return modified_paths

    def _remove_empty_directories(self, directory: Path) -> None:
        """Remove `directory` and its parents up to `host_directory`, until one is not empty."""
        with suppress(OSError):
            while directory.is_relative_to(self.host_directory):
                directory.rmdir()
                directory = directory.parent

    def _read_receipt(self) -> _DigestsByPath:
        if not self.receipt_path.exists():
            return {}
        return load_validated_file(self.receipt_path, "install-receipt", _Receipt)["files"]

    def _write_receipt(self, digests: _DigestsByPath) -> None:
        write_text_atomically(self.receipt_path, json.dumps(_Receipt(files=digests), indent=1, sort_keys=True) + "\n")


def _read_files(source: Path, path_prefix: str) -> dict[str, bytes]:
    """Return the content of the file `source`, or of each file under it, by its path under `path_prefix`."""
    files = [file for file in source.rglob("*") if file.is_file()] if source.is_dir() else [source]
    paths = {file: Path(path_prefix, file.relative_to(source)) for file in files}
    return {path.as_posix(): file.read_bytes() for file, path in paths.items() if "__pycache__" not in path.parts}


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
