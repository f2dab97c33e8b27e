"""Tests of terminal output, on a real pseudo-terminal."""

import os
import re
import shlex
import subprocess
from contextlib import suppress

import pytest
from support import build_program_command

pty = pytest.importorskip("pty")
COLOR_SEQUENCE_PATTERN = r"\x1b\[(\d+;)*3\d"


def spawn_on_terminal(repository, *args, **env):
    """Start `campaign` with `args` and `env` on a pseudo-terminal, and return an iterator over its output chunks."""
    master_fd, slave_fd = pty.openpty()
    env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "160", "LINES": "24", "NO_COLOR": ""} | env
    command = [*build_program_command(), *args]
    process = subprocess.Popen(command, cwd=repository.path, env=env, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd)
    os.close(slave_fd)

    def read_chunks():
        with open(master_fd, "rb", buffering=0) as terminal, suppress(OSError):  # Linux reports the end as EIO
            while chunk := terminal.read(65536):
                yield chunk.decode(errors="replace")
        assert process.wait() == 0

    return read_chunks()


def test_watch_uses_color_by_default(finished_campaign):
    output = "".join(spawn_on_terminal(finished_campaign.repository, "watch"))

    assert re.search(COLOR_SEQUENCE_PATTERN, output)


def test_watch_prints_plain_literal_text_with_no_color(finished_campaign, markup):
    output = "".join(spawn_on_terminal(finished_campaign.repository, "watch", NO_COLOR="1"))

    assert not re.search(COLOR_SEQUENCE_PATTERN, output)
    assert markup in output and "20.0% lower" in output and "Guard failed" in output


def test_watch_updates_until_campaign_finishes(started_campaign):
    chunks = spawn_on_terminal(started_campaign, "watch")
    assert any("No gain yet" in chunk for chunk in chunks)

    started_campaign.run_trial({"src/value.txt": "80\n"}, "a fine idea")
    started_campaign.run_command("finish")

    assert "a fine idea" in "".join(chunks)


def test_progress_is_displayed_only_on_terminal(repository):
    args = ["start", "src/value.txt", "--metric", "cat src/value.txt", "--minimize"]

    assert "Running the metric" in "".join(spawn_on_terminal(repository, *args))
    repository.run_command("abort")
    assert "Running the metric" not in repository.run_command(*args)


def test_bash_completes_commands_options_and_names(finished_campaign, tmp_path):
    launcher_path = tmp_path / "campaign"
    launcher_path.write_text(f'#!/bin/sh\nexec {shlex.join(build_program_command())} "$@"\n')
    launcher_path.chmod(0o755)
    script = """
        eval "$(_CAMPAIGN_COMPLETE=bash_source campaign)"
        print_completions() {
            COMP_WORDS=(campaign "$@") COMP_CWORD=$# COMPREPLY=()
            _campaign_completion campaign
            echo "${COMPREPLY[*]}"
        }
        print_completions wat; print_completions clean --fo; print_completions report --name ""
    """
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    output = subprocess.check_output(["bash", "-c", script], cwd=finished_campaign.repository.path, env=env, text=True)

    assert output.split("\n")[:3] == ["watch", "--force", "t"]
