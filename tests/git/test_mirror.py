"""Tests of copying unversioned files into a worktree."""

import os
import shutil
from pathlib import Path

import pytest
from support import Repository

from keeploop.git.errors import InsufficientDiskSpaceError
from keeploop.git.mirror import CheckoutMirror
from keeploop.system import platform


@pytest.fixture
def mirror(empty_repository, tmp_path):
    return CheckoutMirror(empty_repository.path, tmp_path / "worktree")


@pytest.mark.parametrize("path", ["data/model.bin", "node_modules/addon.node"])
def test_mirror_isolates_old_file_over_one_gigabyte(empty_repository, mirror, path):
    size = (1 << 30) + 1
    empty_repository.write_files({path: "original"})
    os.truncate(empty_repository.path / path, size)
    os.utime(empty_repository.path / path, (1, 1))

    mirror.copy_path(path.partition("/")[0])
    (mirror.worktree_root / path).write_text("overwritten")

    assert (empty_repository.path / path).stat().st_size == size


@pytest.mark.parametrize(
    ("target", "written_path"),
    [
        ("external", "data/weights"),
        ("external", "data/cycle/weights"),
        ("external/weights", "data"),
        ("repo/models", "data/weights"),
        ("alias/models", "data/weights"),
    ],
)
def test_mirror_isolates_symlink_target(empty_repository, mirror, tmp_path, target, written_path):
    empty_repository.write_files({"models/weights": "original", "../external/weights": "original"})
    (tmp_path / "external/cycle").symlink_to(tmp_path / "external")
    (tmp_path / "alias").symlink_to(empty_repository.path)
    (empty_repository.path / "data").symlink_to(tmp_path / target)

    mirror.copy_path("data")
    mirror.copy_path("models")

    assert (mirror.worktree_root / written_path).read_text() == "original"
    (mirror.worktree_root / written_path).write_text("overwritten")
    assert empty_repository.read_file(written_path) == "original"


def test_mirror_omits_dangling_external_symlink(empty_repository, mirror, tmp_path):
    (empty_repository.path / "cache").symlink_to(tmp_path / "missing")

    mirror.copy_path("cache")
    (mirror.worktree_root / "cache").write_text("output")

    assert not (tmp_path / "missing").exists()


def test_mirror_reports_size_when_copy_exceeds_free_space(empty_repository, mirror, monkeypatch):
    empty_repository.write_files({"data/first": bytes(2_000_000), "data/second": bytes(1_000_000)})
    disk_usage = shutil.disk_usage(empty_repository.path)._replace(free=2_500_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk_usage)
    monkeypatch.setattr(platform, "try_reflink", lambda source, destination: False)

    with pytest.raises(InsufficientDiskSpaceError, match=r"^data .* 3\.0 MB.* 2\.5 MB"):
        mirror.copy_path("data")


def test_mirror_omits_excluded_files_outside_dependency_directories(empty_repository, tmp_path):
    dependencies = ["node_modules/a/index.js", "env/pyvenv.cfg", "env/bin/tool"]
    outputs = ["dist/index.js", "node_modules/.cache/index.js"]
    empty_repository.write_files(dict.fromkeys([*dependencies, *outputs, "dist/data.csv"], "x"))
    mirror = CheckoutMirror(empty_repository.path, tmp_path / "worktree", lambda path: path != "dist/data.csv")

    for path in ("node_modules", "env/bin/tool", "env", "dist"):
        mirror.copy_path(path)

    copied_paths = [path for path in mirror.worktree_root.rglob("*") if path.is_file()]
    assert sorted(copied_paths) == sorted(mirror.worktree_root / path for path in [*dependencies, "dist/data.csv"])


def test_mirror_makes_build_output_older_than_source(empty_repository, tmp_path):
    worktree = Repository(tmp_path / "worktree", {"main.c": ""})
    empty_repository.write_files({"out/main.o": "x", "out/main.d": f"main.o: {empty_repository.path}/main.c\n"})
    os.utime(empty_repository.path / "out/main.o", (4e9, 4e9))

    CheckoutMirror(empty_repository.path, worktree.path).copy_path("out")

    assert worktree.read_file("out/main.d") == f"main.o: {worktree.path}/main.c\n"
    output_mtimes = [path.stat().st_mtime for path in worktree.path.glob("out/*")]
    assert max(output_mtimes) < (worktree.path / "main.c").stat().st_mtime


def test_mirror_omits_incremental_compiler_state(empty_repository, mirror):
    empty_repository.write_files({"dist/tsconfig.tsbuildinfo": "{}", "dist/index.js": ""})

    mirror.copy_path("dist")

    assert os.listdir(mirror.worktree_root / "dist") == ["index.js"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cc -I/app/app /app/main.c -Wl,-rpath,/app", "cc -I/copy/app /copy/main.c -Wl,-rpath,/copy"),
        ("file:///app $(DESTDIR)/app/lib (/app)", "file:///copy $(DESTDIR)/copy/lib (/copy)"),
        ("/usr/src/app /app-2 ../app $(srcdir)/app x-y/app", "/usr/src/app /app-2 ../app $(srcdir)/app x-y/app"),
    ],
)
def test_rewrite_paths_replaces_only_whole_paths(text, expected):
    assert CheckoutMirror(Path("/app"), Path("/copy")).rewrite_paths(text) == expected
