"""Locates and classifies paths in a checkout without running git."""

import os
import stat
from functools import cache
from pathlib import Path

from keeploop.errors import NotARepositoryError, PathOutsideRepositoryError
from keeploop.git.encoding import EXECUTABLE_MODE, REGULAR_MODE, SYMLINK_MODE
from keeploop.system.platform import HAS_EXECUTABLE_BIT

CACHE_PATTERNS = (  # in gitignore syntax
    "/.keeploop/",
    "__pycache__/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    ".DS_Store",
)
EXCLUDE_CACHE_OPTIONS = tuple(f"--exclude={pattern}" for pattern in CACHE_PATTERNS)  # for `git ls-files`
MAX_NEW_FILE_BYTES = 5_000_000  # a larger untracked file is committed only if it is itself a target

_CREDENTIAL_NAMES = {".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials", "credentials"}
_CREDENTIAL_PREFIXES = (".env", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "kubeconfig")
_CREDENTIAL_SUFFIXES = (".env", ".pem", ".key", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".tfvars", ".tfstate")
_CREDENTIAL_WORDS = ("secret", "credential", "password", "service-account", "service_account")
_SETTINGS_EXTENSIONS = {"json", "yaml", "yml", "toml", "ini", "cfg", "conf", "properties", "txt", "xml"}
_GROUP_AND_OTHER_READ = stat.S_IRGRP | stat.S_IROTH


def find_repository_root(start: Path) -> Path:
    """Return the nearest directory at or above `start` that contains `.git`."""
    for directory in (start, *start.parents):
        if (directory / ".git").exists():
            return directory
    raise NotARepositoryError(
        f"{start} is not in a git repository. Change to one, or run `git init` and commit your files first."
    )


def to_repository_path(root: Path, path: Path) -> str:
    """Return the user-supplied `path` relative to `root` and with forward slashes, as git and the journal store it."""
    absolute_path = Path(os.path.abspath(path))
    if not absolute_path.is_relative_to(root):
        absolute_path = absolute_path.resolve()  # the checkout itself may be reached through a symlink
    if not absolute_path.is_relative_to(root):
        raise PathOutsideRepositoryError(f"{path} is outside the repository {root}. Specify a path inside it.")
    return absolute_path.relative_to(root).as_posix()


def read_file_mode(path: str | Path) -> str | None:
    """Return git's mode for `path`, or None if it is missing, a directory or a special file."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError, NotADirectoryError:
        return None
    if stat.S_ISLNK(mode):
        return SYMLINK_MODE
    if stat.S_ISREG(mode):
        return EXECUTABLE_MODE if mode & stat.S_IXUSR and HAS_EXECUTABLE_BIT else REGULAR_MODE
    return None


def find_symlink_ancestor(root: Path, path: str) -> str | None:
    """Return the innermost parent directory of `path` that is a symlink, or None. Both are relative to `root`."""
    while path := path.rpartition("/")[0]:  # pathlib would take most of a scan's time
        if os.path.islink(f"{root}/{path}"):
            return path
    return None


def has_symlink_ancestor(root: Path, path: str) -> bool:
    """Return whether a parent directory of `path`, which is relative to `root`, is a symlink."""
    return find_symlink_ancestor(root, path) is not None


def is_readable(path: str) -> bool:
    """Return whether this user can read the file or symlink at the absolute `path`."""
    return os.access(path, os.R_OK) or os.path.islink(path)


@cache
def get_umask() -> int:
    """Return the process's umask, which can only be read by setting it."""
    umask = os.umask(0o077)
    os.umask(umask)
    return umask


def has_credential_name(path: str) -> bool:
    """Return whether `path` is named like a credential file."""
    name = path.rpartition("/")[2].lower()
    if name in _CREDENTIAL_NAMES or name.startswith(_CREDENTIAL_PREFIXES) or name.endswith(_CREDENTIAL_SUFFIXES):
        return True
    stem, _, extension = name.rpartition(".")
    return extension in _SETTINGS_EXTENSIONS and any(word in stem for word in _CREDENTIAL_WORDS)


def is_credential_file(root: Path, path: str) -> bool:
    """Return whether the untracked `path` is named like a credential file, or is less readable than a new file."""
    if has_credential_name(path):
        return True
    file = f"{root}/{path}"
    return bool(read_file_mode(file) and _GROUP_AND_OTHER_READ & ~get_umask() & ~os.lstat(file).st_mode)


def is_large_file(root: Path, path: str) -> bool:
    """Return whether `path` exists and is larger than `MAX_NEW_FILE_BYTES`."""
    file = f"{root}/{path}"
    return bool(read_file_mode(file)) and os.lstat(file).st_size > MAX_NEW_FILE_BYTES
