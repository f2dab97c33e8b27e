"""Run a checkout's programs in subprocesses, and archive and extract the repositories that they write.

Nothing in this directory imports `keeploop`, so the same code drives the release and the current source.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import time
import zlib
from pathlib import Path

CURRENT_SOURCE_ROOT = Path(__file__).resolve().parents[2]
FIXTURE_DIRECTORY = Path(__file__).resolve().parent / "fixtures" / "format1"
CAMPAIGN_NAME = "stored"
COMMAND_TIMEOUT_SECONDS = 300

GIT_CONFIG = "[user]\nname = Test\nemail = test@example.com\n[maintenance]\nauto = false\n"
CLAUDE_RESULT = {
    "type": "result",
    "subtype": "success",
    "is_error": False,
    "result": "Subtract one",
    "modelUsage": {"stub": {"inputTokens": 100, "outputTokens": 20, "cacheReadInputTokens": 5}},
    "total_cost_usd": 0.01,
    "permission_denials": [],
}
# These precede the real programs on PATH. The `claude` stub edits the project of `run_experiment_scenario`.
STUB_SCRIPTS = {
    "claude": (
        'if [ "$KEEPLOOP_ROLE" = edit ]; then echo $(($(cat app/src/c) - 1)) > app/src/c; fi\n'
        f"echo {shlex.quote(json.dumps(CLAUDE_RESULT))}"
    ),
    "codex": "exit 1",
    "docker": "exit 1",
    "python3": f'exec {shlex.quote(sys.executable)} "$@"',
}

# Captures the click command of each entry point instead of running it.
INTROSPECTION_SCRIPT = """
import json, sys
sys.path[0] = sys.argv[1]
import click, keeploop.cli

def describe_command(command, name):
    context = click.Context(command, **command.context_settings)
    options, argument_counts = {}, []
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Argument):
            argument_counts.append(parameter.nargs)
            continue
        for flag in parameter.opts + parameter.secondary_opts:
            options[flag] = {
                "is_flag": parameter.is_flag,
                "multiple": parameter.multiple,
                "required": parameter.required,
                "choices": sorted(parameter.to_info_dict()["type"].get("choices", [])),
            }
    commands[name] = {"options": options, "argument_counts": argument_counts}
    if isinstance(command, click.Group):
        for subcommand in command.list_commands(context):
            describe_command(command.get_command(context, subcommand), f"{name} {subcommand}")

commands = {}
for program in ("campaign", "ablation", "hashcmd", "tsv-append"):
    click.Command.main = lambda self, *args, **kwargs: describe_command(self, program)
    getattr(keeploop.cli, program.replace("-", "_"))()
print(json.dumps(commands))
"""


def read_command_parameters(source_root):
    """Return the options and positional argument counts of every command in `source_root`, by command name."""
    command = [sys.executable, "-c", INTROSPECTION_SCRIPT, str(source_root / "src")]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def read_recording(name):
    """Return what `record_fixtures.py` recorded under `name`."""
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_bytes())


class Sandbox:
    """A repository with its own home directory, temporary directory and environment.

    Attributes:
        responses: The program, exit code and JSON output of each `run_json` call, by step name.
        archive_directory: Where `save_fixture` writes. If None, `save_fixture` does nothing.
    """

    def __init__(self, directory, source_root=CURRENT_SOURCE_ROOT, archive_directory=None):
        self.directory = Path(directory).resolve()
        self.source_root = source_root
        self.archive_directory = archive_directory
        self.repository = self.directory / "repository"
        self.campaign_directory = self.repository / ".keeploop" / CAMPAIGN_NAME
        self.responses = {}
        for name in ("repository", "home", "tmp", "bin"):
            (self.directory / name).mkdir(parents=True)
        (self.directory / "home/.gitconfig").write_text(GIT_CONFIG)
        search_path = [str(self.directory / "bin"), os.path.dirname(shutil.which("git")), os.defpath]
        self.environment = {
            "PATH": os.pathsep.join(search_path),
            "HOME": str(self.directory / "home"),
            "TMPDIR": str(self.directory / "tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CEILING_DIRECTORIES": str(self.directory),
            "LC_ALL": "C.UTF-8",
            "TZ": "UTC",
        }
        for name, script in STUB_SCRIPTS.items():
            stub = self.directory / "bin" / name
            stub.write_text(f"#!/bin/sh\n{script}\n")
            stub.chmod(0o755)
            assert shutil.which(name, path=self.environment["PATH"]) == str(stub)

    def run_git(self, *arguments):
        command = ["git", *arguments]
        return subprocess.check_output(command, cwd=self.repository, env=self.environment, text=True).rstrip()

    def write_files(self, files):
        for name, content in files.items():
            path = self.repository / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)

    def create_repository(self, files):
        self.run_git("init", "--quiet", "--template=", "--initial-branch=main")
        self.write_files(files)
        self.run_git("add", ".")
        self.run_git("commit", "--quiet", "--message=Initial commit")

    def start_process(self, *arguments, program="campaign", cwd=".", environment=None):
        source = str(self.source_root / "src")
        code = f"import sys; sys.path[0] = {source!r}; import keeploop.cli; keeploop.cli.{program.replace('-', '_')}()"
        return subprocess.Popen(
            [sys.executable, "-c", code, *map(str, arguments), "--json"],
            cwd=self.repository / cwd,
            env=self.environment | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run_json(self, step, *arguments, program="campaign", expected_exit_code=0, **options):
        """Run one command with `--json`, add its response to `self.responses` as `step`, and return its output."""
        assert step not in self.responses, f"Step name {step!r} is not unique."
        process = self.start_process(*arguments, program=program, **options)
        stdout, stderr = process.communicate(timeout=COMMAND_TIMEOUT_SECONDS)
        assert process.returncode == expected_exit_code and stdout, (
            f"Step {step!r} exited with {process.returncode}; expected {expected_exit_code} and JSON.\n{stdout}{stderr}"
        )
        command = f"campaign {arguments[0]}" if program == "campaign" else program
        portable_output = json.loads(stdout.replace(str(self.directory), "<sandbox>"))
        self.responses[step] = {"command": command, "exit_code": process.returncode, "output": portable_output}
        return json.loads(stdout)

    def run_trial(self, step, files, *arguments, **options):
        self.write_files(files)
        return self.run_json(step, "try", step, *arguments, **options)

    def read_journal(self):
        journal = self.campaign_directory / "journal.jsonl"
        return [json.loads(line) for line in journal.read_bytes().splitlines()] if journal.exists() else []

    def save_fixture(self, name):
        """Archive the whole repository as `name`, without the owner's user name."""
        if self.archive_directory is None:
            return

        def remove_owner(member):
            return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

        with tarfile.open(self.archive_directory / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(self.repository, "repository", filter=remove_owner)

    def extract_fixture(self, name):
        with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz") as archive:
            archive.extractall(self.directory, filter="tar")

    def shift_journal_times(self):
        """Add one offset to each event's `time`, `began` and `deadline`, so that the last event is a second old.

        A time budget is at most 480 minutes from an absolute time, so that of an open fixture would otherwise have
        expired. All other bytes stay as the release wrote them, except for the checksums.
        """
        journal, events = self.campaign_directory / "journal.jsonl", self.read_journal()
        assert encode_journal(events) == journal.read_bytes(), "encode_journal does not reproduce journal format 1."
        offset = time.time() - 1 - events[-1]["time"]
        for event in events:
            for key in event.keys() & {"time", "began", "deadline"}:
                event[key] += offset
        journal.write_bytes(encode_journal(events))


def encode_journal(events):
    """Serialize `events` in journal format 1, with recomputed checksums."""
    checksum, lines = 0, []
    for event in events:
        fields = {key: value for key, value in event.items() if key != "crc"}
        body = json.dumps(fields, separators=(",", ":")).encode()[1:]
        checksum = zlib.crc32(body, checksum)
        lines.append(b'{"crc":"%08x",%s\n' % (checksum, body))
    return b"".join(lines)


def wait_until(condition):
    deadline = time.monotonic() + COMMAND_TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"The condition is still false after {COMMAND_TIMEOUT_SECONDS} seconds."
        time.sleep(0.01)
