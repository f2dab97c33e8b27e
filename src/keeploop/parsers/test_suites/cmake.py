"""Detects a CMake project's tests by asking ctest. The command configures and builds before it runs them."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from keeploop.git.client import GitClient
from keeploop.parsers.python_environment import quote_relative_path
from keeploop.parsers.test_suites.suite import (
    Suite,
    has_any_file,
    iter_project_files,
    list_ancestors,
    read_optional_text,
    run_probe,
)

PRIVATE_BUILD_DIRECTORY = ".keeploop/.build"  # for a project that has no ignored build directory with tests

_LISTS_NAME = "CMakeLists.txt"
_CACHE_NAME = "CMakeCache.txt"
_CACHE_PATTERNS = (f"*/{_CACHE_NAME}", f"*/*/{_CACHE_NAME}", f"out/build/*/{_CACHE_NAME}")
_TEST_REGISTRATION = r"(?i)enable_testing|include\s*\(\s*CTest|add_test|_discover_tests"
# As BUILD_TESTING, ENABLE_UNIT_TESTS, FMT_TEST or JSON_BuildTests, but not DISABLE_TESTS or FOO_TEST_CUDA.
_TEST_OPTION = r"(?i)(?!.*(disable|skip|without|\bno_|_no_|gtest|fuzz|latest))\w*test(s|ing)?"
_TRUE_VALUES = ("ON", "TRUE", "YES", "Y", "1")
_MAX_CONFIGURE_ATTEMPTS = 2


def detect_cmake_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the suite of the top-level CMake project in `directory`, if it registers tests."""
    parents = list_ancestors(directory, repository_root)[1:]
    if not has_any_file(directory, _LISTS_NAME):
        return None
    if any(has_any_file(parent, _LISTS_NAME) for parent in parents) and not _list_build_directories(directory):
        return None
    script_paths = (
        path for path in iter_project_files(directory) if path.name == _LISTS_NAME or path.suffix == ".cmake"
    )
    scripts = "\n".join(map(read_optional_text, script_paths))
    if not re.search(_TEST_REGISTRATION, scripts):
        return None
    if not (shutil.which("cmake") and shutil.which("ctest")):
        return Suite(problem="`cmake` or `ctest` is not on PATH")

    has_excluded_targets = "EXCLUDE_FROM_ALL" in scripts
    git = GitClient(repository_root)
    for build_directory in _list_build_directories(directory):
        is_ignored = not git.list_unignored_files("--", str(build_directory / _CACHE_NAME))
        if is_ignored and _count_tests(build_directory, repository_root):
            targets = _list_test_targets(build_directory, repository_root) if has_excluded_targets else []
            return Suite(_build_command(directory, build_directory, _read_cache(build_directory), targets))
    return _probe_new_configuration(directory, repository_root, has_excluded_targets)


def _probe_new_configuration(directory: Path, repository_root: Path, has_excluded_targets: bool) -> Suite:
    """Configure in a temporary directory. If that gives no tests, repeat with the project's test options enabled."""
    with tempfile.TemporaryDirectory(prefix="keeploop-cmake-") as temporary_name:
        probe_directory, options = Path(temporary_name), list[str]()
        for _ in range(_MAX_CONFIGURE_ATTEMPTS):
            command = shlex.join(["cmake", "-S", ".", "-B", temporary_name, *options])
            result = run_probe(command, directory, repository_root)
            if result.exit_code != 0:
                return Suite(problem=f"`{shlex.join(['cmake', *options])}` cannot configure it:\n{result.output_tail}")
            cache = _read_cache(probe_directory)
            if _count_tests(probe_directory, repository_root):
                targets = _list_test_targets(probe_directory, repository_root) if has_excluded_targets else []
                build_directory = repository_root / PRIVATE_BUILD_DIRECTORY / directory.relative_to(repository_root)
                return Suite(_build_command(directory, build_directory, cache, targets))
            options = [f"-D{name}=ON" for name in _list_test_options(cache)]
    return Suite(problem="`ctest -N` lists none")


def _build_command(directory: Path, build_directory: Path, cache: dict[str, str], targets: list[str]) -> str:
    """Return the command for `build_directory`. It repeats the settings in `cache` that a clean checkout needs."""
    options = [f"-D{name}=ON" for name in _list_test_options(cache) if cache[f"{name}:BOOL"].upper() in _TRUE_VALUES]
    if build_type := cache.get("CMAKE_BUILD_TYPE:STRING"):
        options.append(f"-DCMAKE_BUILD_TYPE={build_type}")
    path = quote_relative_path(build_directory, directory)
    configure_command = f"cmake -S . -B {path} {shlex.join(options)}".rstrip()
    build_command = f"cmake --build {path} --parallel {os.process_cpu_count() or 1}"
    test_command = f"ctest --test-dir {path} --output-on-failure --no-tests=error"
    if configuration := _get_configuration(cache):
        build_command += f" --config {configuration}"
        test_command += f" -C {configuration}"
    if targets:
        build_command += f" --target all {shlex.join(targets)}"
    return f"{configure_command} && {build_command} && {test_command}"


def _list_build_directories(directory: Path) -> list[Path]:
    """Return the build directories under `directory` that were configured from it, the most recent first."""
    cache_paths = {directory / _CACHE_NAME, *(path for pattern in _CACHE_PATTERNS for path in directory.glob(pattern))}
    build_directories = []
    for cache_path in cache_paths:
        source_directory = _read_cache(cache_path.parent).get("CMAKE_HOME_DIRECTORY:INTERNAL")
        is_private = ".keeploop" in cache_path.relative_to(directory).parts
        if source_directory and Path(source_directory).resolve() == directory.resolve() and not is_private:
            build_directories.append(cache_path.parent)
    return sorted(build_directories, key=lambda path: (path / _CACHE_NAME).stat().st_mtime_ns, reverse=True)


def _read_cache(build_directory: Path) -> dict[str, str]:
    """Return the values in the CMakeCache.txt of `build_directory`, by `NAME:TYPE`."""
    return dict(re.findall(r"(?m)^(\w+:\w+)=(.*)$", read_optional_text(build_directory / _CACHE_NAME)))


def _list_test_options(cache: dict[str, str]) -> list[str]:
    names = (key.removesuffix(":BOOL") for key in cache if key.endswith(":BOOL"))
    return [name for name in names if re.fullmatch(_TEST_OPTION, name)]


def _get_configuration(cache: dict[str, str]) -> str:
    """Return the first configuration of a multi-configuration generator, quoted for the shell. Empty for any other."""
    configuration = cache.get("CMAKE_CONFIGURATION_TYPES:STRING", "").partition(";")[0]
    is_multi_config = re.search(r"Multi-Config|Visual Studio|Xcode", cache.get("CMAKE_GENERATOR:INTERNAL", ""))
    return shlex.quote(configuration) if configuration and is_multi_config else ""


def _count_tests(build_directory: Path, repository_root: Path) -> int:
    configuration = _get_configuration(_read_cache(build_directory))
    command = f"ctest -N -C {configuration}" if configuration else "ctest -N"
    match = re.search(r"Total Tests: (\d+)", run_probe(command, build_directory, repository_root).stdout)
    return int(match[1]) if match else 0


def _list_test_targets(build_directory: Path, repository_root: Path) -> list[str]:
    """Return the targets whose files the tests name. The default target omits those with EXCLUDE_FROM_ALL."""
    help_output = run_probe("cmake --build . --target help", build_directory, repository_root).stdout
    # Makefiles list `... NAME`, and Ninja lists `NAME: phony`.
    matches = re.finditer(r"(?m)^\.\.\. (\S+)$|^([^\s/:]+): phony$", help_output)
    targets = {match[1] or match[2] for match in matches}
    file_names = set()
    for test_list_path in build_directory.rglob("CTestTestfile.cmake"):
        # A discovery script is named after its target, as in `unit[1]_include.cmake`.
        file_names.update(re.findall(r'/([\w.+-]+)(?:"|\[\d+\]_include)', read_optional_text(test_list_path)))
    return sorted(targets & file_names - {"test", "install", "clean", "all", "package"})
