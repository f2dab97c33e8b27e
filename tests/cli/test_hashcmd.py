"""The `hashcmd` program."""

import subprocess

import pytest

COMMANDS = ["pytest -q", " naïve\n'$(x)'\t"]


def run_sha256sum(text):
    return subprocess.run("sha256sum", input=text.encode(), capture_output=True, check=True).stdout[:64].decode()


@pytest.mark.parametrize("command", COMMANDS)
def test_hashcmd_matches_sha256sum(empty_repository, command):
    assert empty_repository.run_command(command, program="hashcmd") == f"{run_sha256sum(command)}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_verify_accepts_uppercase_hash(empty_repository, command):
    digest = run_sha256sum(command)
    assert empty_repository.run_json("--verify", digest.upper(), command, program="hashcmd") == {"hash": digest}


@pytest.mark.parametrize("command", COMMANDS)
def test_verify_rejects_changed_command(empty_repository, command):
    args = ("--verify", run_sha256sum(command), f"{command} ")
    empty_repository.run_failing(*args, program="hashcmd", error_code="command_hash_mismatch")


@pytest.mark.parametrize(("args", "field"), [(("--verify", "", "true"), "`hash`"), (("",), "`command`")])
def test_hashcmd_rejects_empty_argument(empty_repository, args, field):
    assert field in empty_repository.run_failing(*args, program="hashcmd", error_code="schema_violation")
