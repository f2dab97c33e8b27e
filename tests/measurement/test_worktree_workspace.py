"""Commands in a worktree read that worktree's files, and leave the checkout unchanged."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from support import Repository

from keeploop.errors import InsensitiveCommandError
from keeploop.evaluation.checks.sensitivity import require_worktree_sensitivity
from keeploop.git import worktrees
from keeploop.git.errors import SharedSymlinkError
from keeploop.measurement.workspace import Variant
from keeploop.measurement.worktree_workspace import open_worktree_workspace, remove_abandoned_worktrees
from keeploop.model.progress import ignore_progress
from keeploop.workflows.registry import open_repository

BASE_VARIANT = Variant("base", {})
FINDER_MODULE = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {init_path!r}) if name == "pkg" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    """The directory in which this process creates worktrees."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def load_checkout(repository):
    """Return the `Checkout` of the current campaign of `repository`."""
    return open_repository(repository.path).read_campaign().checkout


def open_base_workspace(repository):
    """Return the context manager of a worktree of the campaign's base snapshot."""
    checkout = load_checkout(repository)
    log_directory = checkout.journal.directory / "logs"
    return open_worktree_workspace(checkout, checkout.state.base.tree, log_directory, ignore_progress)


def create_variant(workspace, files):
    """Store `files`, text by path, and return the variant that has them."""
    return Variant(
        "edited", {path: f"100644 {workspace.store.write_blob(text.encode())}" for path, text in files.items()}
    )


@pytest.mark.parametrize(
    ("is_inside_checkout", "uses_finder", "python_flags"), [(True, False, "-I"), (False, False, ""), (False, True, "")]
)
def test_editable_install_resolves_to_worktree(tmp_path, monkeypatch, is_inside_checkout, uses_finder, python_flags):
    files = {"src/pkg/__init__.py": "from .a import N\n", "src/pkg/a.py": "N = 5\n", ".gitignore": ".venv\n"}
    repository = Repository(tmp_path / "repo", files)
    venv = (repository.path if is_inside_checkout else tmp_path) / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    site_packages = next(venv.glob("lib/*/site-packages"))
    init_path = str(repository.path / "src/pkg/__init__.py")
    (site_packages / "finder.py").write_text(FINDER_MODULE.format(init_path=init_path))
    (site_packages / "pkg.pth").write_text("import finder\n" if uses_finder else f"{repository.path}/src\n")
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    command = f"python {python_flags} -c 'import pkg; print(pkg.N)'"
    repository.start_campaign("--guard", command, metric=command, targets=["src"])

    with open_base_workspace(repository) as workspace:
        assert workspace.measure_metric(create_variant(workspace, {"src/pkg/a.py": "N = 6\n"})).value == 6
        assert workspace.measure_metric(BASE_VARIANT).value == 5
        assert all(require_worktree_sensitivity(workspace, ["src/pkg/a.py"], [5], include_guard=True))


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_node_dependency_resolves_workspace_package_to_worktree(tmp_path):
    files = {"packages/a/index.js": "module.exports = 5\n", ".gitignore": "node_modules/\n"}
    repository = Repository(tmp_path / "repo", files)
    repository.write_files({"node_modules/runner/index.js": "console.log(require('a'))\n"})
    (repository.path / "node_modules/a").symlink_to("../packages/a")
    repository.start_campaign("--no-guard", metric="node -e 'require(\"runner\")'", targets=["packages"])

    with open_base_workspace(repository) as workspace:
        variant = create_variant(workspace, {"packages/a/index.js": "module.exports = 6\n"})
        assert workspace.measure_metric(variant).value == 6


def test_worktree_has_raw_bytes_and_ignored_data_and_isolates_writes(repository, temporary_directory):
    repository.commit_files({".gitignore": "data/\n", ".gitattributes": "* text=auto\n"})
    repository.write_files({"data/in": "1\n", "data/out": "", "notes.txt": "a\r\n", "large.bin": bytes(9 << 20)})
    (repository.path / "link").symlink_to("nowhere")
    repository.start_campaign(metric="pwd > data/out; cat src/value.txt data/in | wc -l")
    initial_state = repository.capture_state()

    with open_base_workspace(repository) as workspace:
        assert workspace.measure_metric(BASE_VARIANT).value == 2
        assert (workspace.root / "notes.txt").read_bytes() == b"a\r\n"
        assert (workspace.root / "large.bin").stat().st_size == 9 << 20
        assert os.readlink(workspace.root / "link") == "nowhere"

    assert repository.capture_state() == initial_state
    assert len(repository.run_git("worktree", "list").splitlines()) == 1
    assert not list(temporary_directory.iterdir())


@pytest.mark.parametrize("target", ["repo/notes.txt", "external.txt"])
def test_worktree_rejects_source_symlink_to_writable_storage(repository, tmp_path, temporary_directory, target):
    (tmp_path / target).write_text("original")
    (repository.path / "data").symlink_to(tmp_path / target)
    repository.start_campaign()

    with pytest.raises(SharedSymlinkError, match="symlink data "), open_base_workspace(repository):
        pass

    assert not list(temporary_directory.iterdir())


def test_sensitivity_check_rejects_metric_that_reads_checkout(repository):
    repository.start_campaign(metric=f"cat {repository.path}/src/value.txt")

    with open_base_workspace(repository) as workspace, pytest.raises(InsensitiveCommandError, match="metric `cat "):
        require_worktree_sensitivity(workspace, ["src/value.txt"], [100], include_guard=False)


def test_abandoned_worktree_is_removed_only_without_unique_content(started_campaign):
    checkout = load_checkout(started_campaign)
    commit = checkout.state.incumbent.commit
    root = worktrees.reserve_worktree(checkout.store, commit, [])
    worktrees.add_worktree(checkout.store, root, commit, checkout.state.base.tree)
    worktrees.reserve_worktree(checkout.store, commit, [])  # as if killed before `git worktree add`
    (root / "unique.txt").write_text("only here")

    remove_abandoned_worktrees(checkout)
    assert "unique.txt" in checkout.notices[0]
    assert worktrees.list_recorded_worktrees(checkout.store) == [root]

    (root / "unique.txt").unlink()
    remove_abandoned_worktrees(checkout)
    assert not root.exists()
    assert len(started_campaign.run_git("worktree", "list").splitlines()) == 1
