"""Real build systems must build a worktree from its own source, and never touch the checkout."""

import hashlib
import os
import shutil
import subprocess
import tarfile

import pytest
from support import Repository

from keeploop.git.client import GitClient
from keeploop.git.mirror import CheckoutMirror, list_unversioned_paths

pytestmark = pytest.mark.slow

C_FILES = {
    "main.c": '#include <stdio.h>\n#include "value.h"\nint main() { printf("%d\\n", VALUE + OPTION); }\n',
    "value.h": "#define VALUE 1\n",
}
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.14)
project(x C)
add_executable(app main.c)
target_compile_definitions(app PRIVATE OPTION=${OPTION})
"""
CMAKE_FILES = C_FILES | {"CMakeLists.txt": CMAKE_LISTS}
AUTOTOOLS_FILES = C_FILES | {
    "configure.ac": "AC_INIT([x],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_OUTPUT(Makefile)\n",
    "Makefile.am": "bin_PROGRAMS = app\napp_SOURCES = main.c\n",
}
MESON_FILES = C_FILES | {"meson.build": "project('x', 'c')\nexecutable('app', 'main.c')\n"}
MAKEFILE = "app: main.o\n\tcc -o $@ $<\nmain.o:\n\tcc -MMD -DOPTION=10 -c $(CURDIR)/main.c\n-include main.d\n"
CARGO_FILES = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
    "build.rs": """fn main() {
        let header = format!("{}/value.h", std::env::var("CARGO_MANIFEST_DIR").unwrap());
        println!("cargo:rerun-if-changed={header}");
        println!("cargo:rustc-env=VALUE={}", std::fs::read_to_string(header).unwrap().replace("#define VALUE ", ""));
    }""",
    "src/main.rs": 'fn main() { println!("1{}", env!("VALUE")); }',
    "value.h": C_FILES["value.h"],
}
CMAKE_SETUP, CMAKE_RUN = "cmake -S . -B build -DOPTION=10", "cmake --build build && build/app"
# The program that is required, the files, the user's configuration, and the command that builds and prints a number.
PROJECTS = {
    "cmake": ("cmake", CMAKE_FILES, CMAKE_SETUP, CMAKE_RUN),
    "cmake-configure": ("cmake", CMAKE_FILES, CMAKE_SETUP, f"cmake -S . -B build && {CMAKE_RUN}"),
    "cmake-ninja": ("ninja", CMAKE_FILES, f"{CMAKE_SETUP} -GNinja", CMAKE_RUN),
    "cmake-in-source": ("cmake", CMAKE_FILES, "cmake . -DOPTION=10", "make && ./app"),
    "cmake-alias": ("cmake", CMAKE_FILES, f'ln -s "$PWD" ../alias && cd ../alias && {CMAKE_SETUP}', CMAKE_RUN),
    "cmake-symlink": ("cmake", CMAKE_FILES, f"mkdir ../out && ln -s ../out build && {CMAKE_SETUP}", CMAKE_RUN),
    "meson": ("meson", MESON_FILES, "meson setup build -Dc_args=-DOPTION=10", "ninja -C build && build/app"),
    "meson-cflags": (
        "meson",
        MESON_FILES,
        "CC='cc -DBASE=9' CFLAGS=-DOPTION=BASE+1 meson setup build",
        "meson compile -C build && build/app",
    ),
    "autotools": (
        "automake",
        AUTOTOOLS_FILES,
        'autoreconf -i && mkdir build && cd build && "$OLDPWD/configure" CFLAGS=-DOPTION=10',
        "make -C build && build/app",
    ),
    "depfile": ("make", C_FILES | {"Makefile": MAKEFILE}, "true", "make && ./app"),
    "cargo": ("cargo", CARGO_FILES, "true", "cargo run -q --offline"),
}


def run_shell(command, directory):
    """Run `command` in `directory`, and return the last line of its standard output."""
    process = subprocess.run(["sh", "-c", command], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.rstrip().rpartition("\n")[2]


def create_built_repository(path, program, files, setup_command, run_command):
    """Create a repository that is configured and built, and that ignores every untracked file."""
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    repository = Repository(path, files)
    repository.write_files({".git/info/exclude": "*\n"})
    run_shell(setup_command, path)
    assert run_shell(run_command, path) == "11"
    return repository


def read_mtimes(directory):
    """Return the mtime of each file under `directory`, except in `.git`."""
    files = [path for path in directory.rglob("*", recurse_symlinks=True) if path.is_file()]
    return {path: path.stat().st_mtime_ns for path in files if not path.is_relative_to(directory / ".git")}


def assert_worktree_builds_own_source(repository, worktree_root, run_command, **mirror_options):
    """Mirror `repository` into a worktree with other source, and assert that builds there follow only that source."""
    repository.run_git("worktree", "add", "-q", "--detach", str(worktree_root))
    (worktree_root / "value.h").write_text("#define VALUE 2\n")
    checkout_mtimes = read_mtimes(repository.path)
    mirror = CheckoutMirror(repository.path, worktree_root, **mirror_options)
    for path in list_unversioned_paths(GitClient(repository.path)):
        mirror.copy_path(path)

    assert mirror.configure_build_directories() == []
    assert run_shell(run_command, worktree_root) == "12"
    (worktree_root / "value.h").write_text("#define VALUE 3\n")
    assert run_shell(run_command, worktree_root) == "13"
    assert read_mtimes(repository.path) == checkout_mtimes


@pytest.mark.parametrize("name", PROJECTS)
def test_worktree_builds_own_source_with_configured_options(tmp_path, name):
    repository = create_built_repository(tmp_path / "repo", *PROJECTS[name])

    assert_worktree_builds_own_source(repository, tmp_path / "copy/repo", PROJECTS[name][-1])


@pytest.mark.parametrize("name", ["cmake", "cmake-ninja", "cmake-in-source", "meson", "autotools"])
def test_excluded_build_directory_is_regenerated_from_configuration(tmp_path, name):
    repository = create_built_repository(tmp_path / "repo", *PROJECTS[name])
    repository.write_files({"build/orphan": ""})
    worktree_root = tmp_path / "copy/repo"

    def is_excluded(path):
        return name != "autotools" or path.startswith("build/")

    assert_worktree_builds_own_source(repository, worktree_root, PROJECTS[name][-1], is_excluded=is_excluded)
    assert not (worktree_root / "build/orphan").exists()


@pytest.mark.parametrize("name", ["cmake", "cmake-ninja"])
def test_worktree_builds_own_source_when_path_has_spaces(tmp_path, name):
    repository = create_built_repository(tmp_path / "my projects/a repo", *PROJECTS[name])

    assert_worktree_builds_own_source(repository, tmp_path / "copy/a repo", CMAKE_RUN)


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
@pytest.mark.parametrize("origin", ["git", "archive", "hashed-archive"])
@pytest.mark.parametrize("is_excluded", [False, True])
def test_fetched_cmake_dependency_needs_no_second_download(tmp_path, generator, origin, is_excluded):
    upstream = Repository(tmp_path / "upstream/library", {"option.h": "#define OPTION 10\n"})
    upstream.run_git("tag", "v1")
    archive_path = tmp_path / "upstream/library.tar"
    with tarfile.open(archive_path, "w") as archive:
        archive.add(upstream.path / "option.h", "option.h")
    archive_hash = hashlib.md5(archive_path.read_bytes()).hexdigest()
    declaration = {
        "git": f"GIT_REPOSITORY {upstream.path} GIT_TAG v1",
        "archive": f"URL file://{archive_path}",
        "hashed-archive": f"URL file://{archive_path} URL_HASH MD5={archive_hash}",
    }[origin]
    cmake_lists = CMAKE_LISTS.rpartition("target_compile")[0] + (
        f"include(FetchContent)\nFetchContent_Declare(library {declaration})\nFetchContent_MakeAvailable(library)\n"
        "target_compile_options(app PRIVATE -include ${library_SOURCE_DIR}/option.h)\n"
    )
    files, setup_command = C_FILES | {"CMakeLists.txt": cmake_lists}, f"cmake -S . -B build -G '{generator}'"
    repository = create_built_repository(tmp_path / "repo", "ninja", files, setup_command, CMAKE_RUN)
    shutil.rmtree(tmp_path / "upstream")

    assert_worktree_builds_own_source(repository, tmp_path / "copy/repo", CMAKE_RUN, is_excluded=lambda _: is_excluded)


def test_failed_regeneration_is_reported(tmp_path):
    repository = create_built_repository(tmp_path / "repo", *PROJECTS["cmake"])
    worktree = Repository(tmp_path / "copy/repo", {"CMakeLists.txt": 'message(FATAL_ERROR "no compiler")\n'})
    mirror = CheckoutMirror(repository.path, worktree.path, lambda _: True)
    mirror.copy_path("build")

    (message,) = mirror.configure_build_directories()

    assert "build could not be configured" in message
    assert os.listdir(tmp_path / "copy") == ["repo"]
