"""Detection and replacement of secrets. Every secret is made up."""

import json
import os
from urllib.parse import quote

import pytest

from keeploop.system.processes import ProcessResult
from keeploop.system.redaction import PLACEHOLDER, PROSE_KEYS, Redactor, create_redactor, extract_secrets

SECRET = "madeupvalue"
RANDOM_SECRET = "f4k3Q7z9x2m8w5t1"


@pytest.fixture(autouse=True)
def empty_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})


@pytest.mark.parametrize(
    "name",
    [
        *("HF_TOKEN", "GITHUB_TOKEN_2", "PGPASSWORD", "MYSQL_PWD", "DB_PASS", "OPENAI_KEY", "API_KEY_PROD", "GH_PAT"),
        *("AWS_SECRET_ACCESS_KEY", "SECRET_KEY_BASE", "npm_config__authToken", "CACHE_PASSWORD"),
    ],
)
def test_create_redactor_finds_secret_variable(name):
    assert create_redactor([], {name: SECRET}).secrets == {SECRET}


@pytest.mark.parametrize(
    "assignment",
    [
        *("MAX_TOKENS=512", "TOKENIZERS_PARALLELISM=false", "SSH_AUTH_SOCK=/made-up/agent.1", "PWD=/made-up/project"),
        *("OLDPWD=/made-up/project", "PATH=/made-up/bin", "API_TOKEN=short", "API_TOKEN=1234567890", "KEY=val_loss"),
        *("GIT_AUTHOR_NAME=Somebody", "GIT_ASKPASS=ask-helper", "TOKEN_FILE=made-up/token", "SORT_KEY=created_at"),
        *(
            "GOOGLE_APPLICATION_CREDENTIALS=/tmp/account",
            "POSTGRES_PASSWORD=postgres",
            "GIT_CONFIG_KEY_0=safe.directory",
        ),
        *("EOS_TOKEN=endoftext", "KEYBOARD=dvorak-intl", "DATABASE_URL=postgres://someuser@localhost/database"),
    ],
)
def test_create_redactor_ignores_other_assignment(assignment):
    name, _, value = assignment.partition("=")

    assert create_redactor([f"{assignment} run"], {name: value}).secrets == set()


@pytest.mark.parametrize(
    "template",
    [
        "HF_TOKEN=%s run",
        "export HF_TOKEN='%s'; run",
        'bash -c "HF_TOKEN=\\"%s\\" run"',
        "docker run --pass-env API_KEY=%s image",
        "run --api-key %s --key loss",
        "run --api-key \\\n  %s",
        'run --password="%s"|tail',
        "run wandb.api_key=%s",
        "curl -H 'Authorization: Bearer %s' localhost",
        'curl -H "authorization: Basic %s" localhost',
        "curl -H 'X-API-Key: %s' localhost",
        "curl -H 'X-API-Key:%s' localhost",
        "curl -u someone:%s localhost",
        """curl -d '{"apiKey":"%s"}' localhost""",
        "psql postgres://someone:%s@localhost/database",
        "curl 'https://example.invalid/v1?page=everything&key=%s&n=1'",
        'run --token "${UNSET:-%s}"',
    ],
)
def test_redact_text_replaces_only_the_secret_of_a_command(template):
    command = template % SECRET

    assert create_redactor([command]).redact_text(f"{command}: {SECRET}") == f"{template % PLACEHOLDER}: {PLACEHOLDER}"


@pytest.mark.parametrize(
    "command",
    [
        "run --key loss --key eval_accuracy_top5 --key BenchmarkParse1024 --sort-key timestamp",
        "run --max-tokens 100000000 --tokenizer bert-base-uncased --eos-token '<|endoftext|>'",
        "run --use-auth-token benchmark --credentials account.json --pass mem2reg-inline",
        "cargo test token::benchmarks && npm run test:token:everything",
        'HF_TOKEN="$(cat some/where)" API_KEY=$UNSET_VARIABLE run',
        "git clone ssh://git@example.invalid:2222/project",
    ],
)
def test_create_redactor_ignores_command_without_secret(command):
    assert create_redactor([command]).secrets == set()


def test_create_redactor_uses_the_value_if_the_name_is_ambiguous():
    commands = [f"run --key {RANDOM_SECRET}", f"git clone https://{RANDOM_SECRET}0@example.invalid/project"]

    assert create_redactor(commands).secrets == {RANDOM_SECRET, f"{RANDOM_SECRET}0"}


def test_create_redactor_finds_webhook_url():
    url = f"https://example.invalid/{SECRET}"

    assert create_redactor([], {"CHAT_WEBHOOK_URL": url}).secrets == {url}


def test_create_redactor_resolves_variable_references_and_urls():
    environment = {"PLAIN": SECRET, "DATABASE_URL": "postgres://someone:made%40up-word@localhost/database"}

    assert create_redactor(['run --api-key "$PLAIN"'], environment).secrets == {
        SECRET,
        "made%40up-word",
        "made@up-word",
    }


@pytest.mark.parametrize("encode", [str, json.dumps, repr, lambda text: quote(text, safe="")])
def test_redact_text_replaces_encoded_secret(encode):
    secret = 'made/up "é"\\value'

    assert Redactor([secret]).redact_text(encode(secret)).strip("\"'") == PLACEHOLDER


def test_redact_text_replaces_each_line_of_a_secret_in_a_diff():
    lines = ["first line of a made-up key", "second line of a made-up key"]

    assert Redactor(["\n".join(lines)]).redact_text(f"+{lines[0]}\n+{lines[1]}") == f"+{PLACEHOLDER}\n+{PLACEHOLDER}"


def test_redact_text_merges_overlapping_secrets():
    assert Redactor(["aaaabbbb", "bbbbcccc"]).redact_text("<aaaabbbbcccc>") == f"<{PLACEHOLDER}>"


def test_redact_bytes_preserves_invalid_utf8():
    assert Redactor([SECRET]).redact_bytes(b"\xff\0" + SECRET.encode()) == b"\xff\0" + PLACEHOLDER.encode()


def test_redact_record_changes_only_the_selected_keys():
    record = {"trial": {"flags": [SECRET], "value": 1}, "command": SECRET, "passed": [SECRET]}

    assert Redactor([SECRET]).redact_record(record, PROSE_KEYS) == record | {
        "trial": {"flags": [PLACEHOLDER], "value": 1}
    }


def test_extract_secrets_returns_the_located_values():
    text = f"first\r\n+é = '{SECRET}'\n"

    assert extract_secrets(text, Redactor([SECRET, RANDOM_SECRET]).locate_secrets(text)) == [SECRET]


def test_redact_output_finds_request_credentials_but_not_source_code():
    output = "GET /v1?key=%s\nAuthorization: Bearer %s\nBearer authentication failed in f(token=next_token)"

    assert Redactor().redact_output(output % (SECRET, RANDOM_SECRET)) == output % (PLACEHOLDER, PLACEHOLDER)


@pytest.mark.parametrize("max_length", range(1, len(SECRET) + 1))
def test_output_excerpt_has_no_part_of_a_secret(tmp_path, max_length):
    (tmp_path / "out").write_text(SECRET)
    (tmp_path / "err").touch()
    result = ProcessResult(1, 0.0, tmp_path / "out", tmp_path / "err", redactor=Redactor([SECRET]))

    assert (result.read_output_tail(max_length), result.read_stdout_head(max_length)) == (PLACEHOLDER, PLACEHOLDER)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["key=", "key='", "a", "-", "--key ", " ", "://", "?a", "&key=", "bearer ", "-u ", "${"]
)
def test_redaction_completes_on_repetitive_megabyte(unit):
    """A quadratic search would take hours here."""
    text = f"curl authorization ://@ ?= TOKEN={SECRET} " + unit * (1_000_000 // len(unit))

    assert SECRET not in create_redactor([text]).redact_output(text)


def test_output_tail_strips_escape_sequences_before_truncation_and_redaction(tmp_path):
    (tmp_path / "out").write_text(f"{SECRET[:4]}\x1b[1m{SECRET[4:]}\x1b[22m\n")
    (tmp_path / "err").write_text("\x1b[31m1 failed\x1b[39m\n")
    result = ProcessResult(1, 0.0, tmp_path / "out", tmp_path / "err", redactor=Redactor([SECRET]))

    assert result.read_output_tail(len("1 failed")) == "1 failed"
    assert result.read_output_tail() == f"{PLACEHOLDER}\n1 failed"
