"""`campaign snapshot`: the fingerprint of a checkout's source, from any config that names the files in scope."""

from pathlib import Path
from typing import NamedTuple, TypedDict

from keeploop.errors import NotARepositoryError
from keeploop.git.client import GitClient
from keeploop.git.fingerprint import build_inventory, hash_inventory
from keeploop.git.paths import to_repository_path
from keeploop.system.schemas import load_validated_file

_EXPERIMENT_CONFIG_PATTERN = ".experiment/config.yaml"  # its paths are relative to the parent of `.experiment`


class SnapshotConfig(TypedDict, total=False):
    """The keys that are read from a config file. See `schemas/snapshot-config.json`."""

    scope: str | list[str]
    target: str | list[str]
    targets: str | list[str]
    readonly: str | list[str]
    named: str | list[str]
    artefacts: str | list[str]
    outputs: str | list[str]
    credentials: str | list[str]
    direction: object


class SnapshotRecord(TypedDict):
    """The output of `campaign snapshot`."""

    digest: str
    files: int
    head: str


class SourceCoverage(NamedTuple):
    """The paths that a fingerprint covers, relative to the repository root."""

    scope: list[str]
    excluded_paths: list[str]


def take_snapshot(root: Path, config_path: Path | None, run_directory: Path | None) -> SnapshotRecord:
    """Return the fingerprint of the checkout at `root` in the scope of `config_path`, excluding `run_directory`."""
    root = root.resolve()
    if not (root / ".git").exists():
        raise NotARepositoryError(f"--root {root} is not the top-level directory of a git checkout.")
    head = GitClient(root).read_head()
    config = load_snapshot_config(config_path) if config_path else SnapshotConfig()
    scope, excluded_paths = resolve_coverage(config, root, _find_base_directory(root, config_path))
    if run_directory and root in run_directory.resolve().parents:
        excluded_paths.append(to_repository_path(root, run_directory.resolve()))
    inventory = build_inventory(root, scope, excluded_paths)
    return SnapshotRecord(digest=hash_inventory(inventory), files=len(inventory), head=head.commit)


def load_snapshot_config(path: Path) -> SnapshotConfig:
    """Return the validated JSON or YAML file at `path`."""
    return load_validated_file(path, "snapshot-config", SnapshotConfig)


def resolve_coverage(config: SnapshotConfig, root: Path, base_directory: Path) -> SourceCoverage:
    """Return the coverage of `config`, whose paths are relative to `base_directory`, in the repository at `root`."""

    def resolve_keys(*values: str | list[str] | None) -> list[str]:
        return [path for value in values if value is not None for path in resolve_paths(value, root, base_directory)]

    editable_paths = resolve_keys(config.get("scope"), config.get("target"), config.get("targets")) or ["."]
    return SourceCoverage(
        scope=editable_paths + resolve_keys(config.get("readonly"), config.get("named")),
        excluded_paths=resolve_keys(config.get("artefacts"), config.get("outputs"), config.get("credentials")),
    )


def resolve_paths(paths: str | list[str], root: Path, base_directory: Path) -> list[str]:
    """Convert `paths`, one or several relative to `base_directory`, to paths relative to `root`."""
    path_list = [paths] if isinstance(paths, str) else paths
    return [to_repository_path(root, base_directory / path) for path in path_list]


def _find_base_directory(root: Path, config_path: Path | None) -> Path:
    """Return the directory to which the paths in `config_path` are relative."""
    if config_path and config_path.resolve().match(_EXPERIMENT_CONFIG_PATTERN):
        project_directory = config_path.resolve().parents[1]
        if project_directory.is_relative_to(root):
            return project_directory
    return root
