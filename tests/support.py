"""Test helpers that create real git repositories and run keeploop's programs in subprocesses."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

PROJECT_ROOT = Path(__file__).resolve().parents[1]
COMMAND_TIMEOUT_SECONDS = 300
GENERATED_DIRECTORIES = frozenset({".git", ".keeploop", ".experiment", "__pycache__"})


def build_program_command(program="campaign"):
    """Return the argument list that runs `program`, one of keeploop's four programs, from this checkout's source."""
    source_directory = str(PROJECT_ROOT / "src")
    entry_point = program.replace("-", "_")
    code = f"import sys; sys.path[0] = {source_directory!r}; import keeploop.cli as cli; cli.{entry_point}()"
    return [sys.executable, "-c", code]


class RepositoryState(NamedTuple):
    """The user's part of a repository: HEAD with its branch, the index, and each file's mode and content by path."""

    head: str
    index: str
    files: dict[str, tuple[int, bytes | str]]


class Repository:
    """A git repository at `path`, initialized if necessary, with `files` committed."""

    def __init__(self, path, files=None):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        if not (self.path / ".git").exists():
            self.run_git("init", "-q", "-b", "main")
        if files:
            self.commit_files(files)

    def run_git(self, *args):
        """Run git with `args` and return its standard output without trailing whitespace."""
        process = subprocess.run(["git", *args], cwd=self.path, check=True, capture_output=True, text=True)
        return process.stdout.rstrip()

    def write_files(self, files):
        """Write `files`, a mapping of relative path to text or bytes. A value of None deletes the file."""
        for relative_path, content in files.items():
            path = self.path / relative_path
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read_file(self, relative_path):
        """Return the text of the file at `relative_path`."""
        return (self.path / relative_path).read_text()

    def commit_files(self, files, message="a commit"):
        """Write, stage and commit `files` with `message`."""
        self.write_files(files)
        self.run_git("add", "--", *files)
        self.run_git("commit", "-qm", message)

    def spawn_command(self, *args, cwd=".", env=None, program="campaign", **popen_options):
        """Start `program` with `args` in the relative directory `cwd`, with `env` added, and return the process."""
        return subprocess.Popen(
            [*build_program_command(program), *map(str, args)],
            cwd=self.path / cwd,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **popen_options,
        )

    def run_command(self, *args, expected_exit_code=0, **spawn_options):
        """Run a command, assert its exit code, and return its standard output followed by its standard error."""
        stdout, stderr = self._run_to_completion(args, expected_exit_code, spawn_options)
        return stdout + stderr

    def run_json(self, *args, expected_exit_code=0, **spawn_options):
        """Run a command with `--json`, assert its exit code, and return the parsed standard output."""
        stdout, _ = self._run_to_completion((*args, "--json"), expected_exit_code, spawn_options)
        return json.loads(stdout)

    def run_failing(self, *args, error_code, **spawn_options):
        """Run a command with `--json`, assert exit code 1 and `error_code`, and return its notices and message."""
        result = self.run_json(*args, expected_exit_code=1, **spawn_options)
        assert result["error_code"] == error_code, result
        return "\n".join([*result.get("notices", []), result["error"]])

    def start_campaign(self, *args, metric="cat src/value.txt", targets=("src", "src/value.txt"), **options):
        """Start a campaign named "t" that minimizes `metric` by editing `targets`, and return the JSON result."""
        return self.run_json("start", *targets, "--metric", metric, "--minimize", "--name", "t", *args, **options)

    def run_trial(self, files, description="an idea", *args):
        """Write `files`, run `campaign try` with `description` and `args`, and return the JSON result."""
        self.write_files(files)
        return self.run_json("try", description, *args)

    def get_status(self):
        """Return the JSON result of `campaign status`."""
        return self.run_json("status")

    def capture_state(self):
        """Return the `RepositoryState`, which excludes `GENERATED_DIRECTORIES`."""
        files = {}
        for path in self.path.rglob("*"):
            relative_path = path.relative_to(self.path)
            if not GENERATED_DIRECTORIES.isdisjoint(relative_path.parts):
                continue
            if path.is_symlink():
                files[str(relative_path)] = (path.lstat().st_mode, os.readlink(path))
            elif path.is_file():
                files[str(relative_path)] = (path.lstat().st_mode, path.read_bytes())
        head = self.run_git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        return RepositoryState(head, self.run_git("ls-files", "-s"), files)

    def _run_to_completion(self, args, expected_exit_code, spawn_options):
        process = self.spawn_command(*args, **spawn_options)
        stdout, stderr = process.communicate(timeout=COMMAND_TIMEOUT_SECONDS)
        assert process.returncode == expected_exit_code, stdout + stderr
        assert "Traceback (most" not in stderr.split("\n")[0], stdout + stderr
        return stdout, stderr


def create_number_repository(path):
    """Create a repository at `path` whose deterministic metric is the number in src/value.txt."""
    files = {"src/value.txt": "100\n", "src/other.txt": "a\n", "tests/data.txt": "x\n", "notes.txt": "n\n"}
    return Repository(path, files)


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` until it returns a true value. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s."
        time.sleep(0.01)


def list_running_pids(pid_file):
    """Return the PIDs in `pid_file` whose process exists and is not a zombie."""
    running_pids = []
    for pid in map(int, pid_file.read_text().split()):
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                running_pids.append(pid)
    return running_pids
