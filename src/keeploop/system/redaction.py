"""Finds secrets in the environment and in commands, and replaces their values in text. See docs/reports.md.

Every `campaign try` uses this module, so a regular expression is compiled only for text that has one of its keywords.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import cast

PLACEHOLDER = "[redacted]"
MIN_SECRET_LENGTH = 8  # a shorter value would also match unrelated text

# The keys of journal events and derived files whose values are only displayed, and those whose values are executed.
PROSE_KEYS = frozenset(
    {"description", "detail", "expected_impact", "failed", "failure", "flags", "halt", "hints", "issues", "objection"}
    | {"problem", "question", "questions", "rationale", "reason", "steering", "summary", "text", "why"}
)
PROSE_AND_COMMAND_KEYS = PROSE_KEYS | {"command", "compliance", "extract", "prompt", "run"}

_MIN_SECRET_LINE_LENGTH = 16  # of one line of a multi-line secret
_MAX_SEARCHED_OUTPUT_LENGTH = 8192  # bounds the number of secrets that one output can add
_MAX_ASSIGNMENT_DEPTH = 3  # as in `--pass-env 'KEY=value'`; without a limit, `key=key=...` takes quadratic time
_FILE_SUFFIXES = (".js", ".json", ".pem", ".py", ".sh", ".toml", ".txt", ".yaml", ".yml")
_SECRET_SUFFIXES = ("token", "secret", "password", "passwd", "passphrase", "credential", "credentials", "apikey")
_SECRET_ABBREVIATIONS = frozenset({"auth", "authorization", "cookie", "pass", "pat", "pwd"})
_SECRET_KEY_QUALIFIERS = frozenset({"access", "account", "api", "auth", "license", "master", "private", "secret"})
# The word before `key` or `token` in a name that holds no credential.
_PUBLIC_QUALIFIERS = frozenset(
    {"bos", "cache", "cls", "config", "end", "eos", "foreign", "group", "label", "mask", "metric", "pad", "partition"}
    | {"per", "primary", "public", "sep", "sort", "special", "start", "stop", "unk"}
)
# The last word of a name that describes a secret and does not hold one.
_DESCRIPTOR_WORDS = frozenset(
    {"backend", "command", "dir", "directory", "enabled", "endpoint", "env", "file", "format", "header", "helper"}
    | {"host", "method", "mode", "name", "path", "provider", "sock", "source", "store", "type", "uri", "url", "user"}
)
_PUBLIC_VALUES = frozenset(
    {"changeme", "disabled", "optional", "password", "postgres", "redacted", "required", "undefined", PLACEHOLDER}
)
_WORDS_AFTER_BEARER = frozenset({"authentication", "authorization", "credential", "credentials"})  # in prose
_NAME_KEYWORDS = ("auth", "cookie", "credential", "key", "pass", "pat", "pwd", "secret", "token", "webhook")
_SECRET_QUERY_PARAMETERS = frozenset({"key", "sig", "signature", "x-amz-signature", "x-goog-signature"})

# Each pattern starts at a word boundary and does not backtrack, so a search is linear in the size of the text.
_ASSIGNMENT_PATTERN = (
    r"""(?<![\w.-])(?:([\w.-]++)(?:=|\\?["']: *+|: ++|(?<=(?i:-key)):|(?<=(?i:-token)):)"""  # NAME=, "name":, Name:
    r"|(--?[\w-]++)(?:\s|\\\n)++(?!-))"  # an option, followed by its value
)
_VALUE_PATTERN = r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|(?:\\?["'])?((?:[^\s"'`;&|<>()\\]|\\[^\s"'])*+)"""
_AUTHORIZATION_PATTERN = r"(?i)(?:\bbearer|authorization\W{1,6}(?:basic|token|api-?key)) ++([\w.~+/=${}:-]++)"
_USER_OPTION_PATTERN = r"""(?<!\S)(?:-u|--user)[ =]*+["']?[\w.@${}-]*+:([^\s"']++)"""
_URL_USER_PATTERN = r"""://([^\s/"']++)"""
_QUERY_PARAMETER_PATTERN = r"""[?&]([\w-]++)=([^\s"'&#<>\\)]*+)"""
_VARIABLE_PATTERN = r"\$\{?(\w++)(?::?[-=]([^}]*+))?\}?"

type LineSpan = list[int]  # the index of a line, and the start and end offsets in it


class Redactor:
    """Replaces `secrets`, and their common encodings, with PLACEHOLDER. The time is linear in the size of the text."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secrets)
        self._spellings = {spelling for secret in self.secrets for spelling in _list_spellings(secret)}

    @property
    def max_secret_bytes(self) -> int:
        """How much more of a file to read around an excerpt, so that no secret in the excerpt is incomplete."""
        return max((len(os.fsencode(spelling)) for spelling in self._spellings), default=0)

    def add_secrets(self, secrets: Iterable[str]) -> Redactor:
        """Return a redactor that also replaces `secrets`."""
        return Redactor(self.secrets.union(secrets))

    def redact_text(self, text: str, start: int = 0, end: int | None = None) -> str:
        """Return `text[start:end]` redacted, including any secret that only partly lies in that range."""
        end = len(text) if end is None else end
        parts, offset = [], start
        for span_start, span_end in self._find_spans(text):
            if span_end > start and span_start < end:
                parts += [text[offset:span_start], PLACEHOLDER]
                offset = span_end
        return "".join([*parts, text[offset:end]])

    def redact_output(self, text: str, start: int = 0, end: int | None = None) -> str:
        """As `redact_text`, for a command's output, whose URLs and authorization headers may hold other secrets."""
        values = _find_request_secrets(text[-_MAX_SEARCHED_OUTPUT_LENGTH:])
        return self.add_secrets(filter(_is_secret_value, values)).redact_text(text, start, end)

    def redact_bytes(self, content: bytes) -> bytes:
        """Return `content` redacted. Every other byte is unchanged, whatever the encoding."""
        return os.fsencode(self.redact_text(os.fsdecode(content)))

    def redact_record[T](self, record: T, keys: Collection[str] | None = None) -> T:
        """Return the JSON data `record` with the strings at any depth under `keys` redacted. None selects all."""
        if not self.secrets:
            return record
        redacted: object = record
        if isinstance(record, dict):
            redacted = {
                key: self.redact_record(value, None if keys is None or key in keys else keys)
                for key, value in record.items()
            }
        elif isinstance(record, list | tuple):
            redacted = [self.redact_record(item, keys) for item in record]
        elif isinstance(record, str) and keys is None:
            redacted = self.redact_text(record)
        return cast("T", redacted)

    def locate_secrets(self, text: str) -> list[LineSpan]:
        """Return one position in `text` of each secret. `extract_secrets` reads them back without the environment."""
        spans = []
        for spelling in self._spellings:
            if "\n" not in spelling and (offset := text.find(spelling)) >= 0:
                column = offset - text.rfind("\n", 0, offset) - 1
                spans.append([text.count("\n", 0, offset), column, column + len(spelling)])
        return sorted(spans)

    def _find_spans(self, text: str) -> list[list[int]]:
        """Return the start and end offsets of the secrets in `text`, in order, with overlapping ones merged."""
        spans = []
        for spelling in self._spellings:
            offset = text.find(spelling)
            while offset >= 0:
                spans.append([offset, offset + len(spelling)])
                offset = text.find(spelling, offset + len(spelling))
        merged_spans: list[list[int]] = []
        for span in sorted(spans):
            if merged_spans and span[0] < merged_spans[-1][1]:
                merged_spans[-1][1] = max(merged_spans[-1][1], span[1])
            else:
                merged_spans.append(span)
        return merged_spans


def create_redactor(commands: Iterable[str] = (), extra_environment: Mapping[str, str] | None = None) -> Redactor:
    """Return a redactor for the secrets in `commands`, in this process's environment and in `extra_environment`."""
    environment = {**os.environ, **(extra_environment or {})}
    values = []
    for name, value in environment.items():
        if _is_secret_assignment(name, value):
            values.append(value.strip())
        values += _find_request_secrets(value)
    for command in commands:
        for value in _find_command_secrets(command):
            values += _expand_variables(value, environment)
    return Redactor(filter(_is_secret_value, values))


def extract_secrets(text: str, spans: Iterable[LineSpan]) -> list[str]:
    """Return the values at `spans`, which `Redactor.locate_secrets` returned for `text`."""
    lines = text.split("\n")
    values = (lines[index][start:end] for index, start, end in spans if index < len(lines))
    return [value for value in values if len(value) >= MIN_SECRET_LENGTH]


def _find_command_secrets(command: str) -> Iterator[str]:
    """Yield the values of the secret variables, options, headers, JSON keys and URL parts in `command`."""
    yield from _find_request_secrets(command)
    if "curl" in command:
        yield from re.findall(_USER_OPTION_PATTERN, command)
    if not _has_keyword(command):
        return
    value_pattern = re.compile(_VALUE_PATTERN)
    enclosing_value_ends: list[int] = []
    for assignment in re.finditer(_ASSIGNMENT_PATTERN, command):
        name = assignment[1] or assignment[2]
        enclosing_value_ends = [end for end in enclosing_value_ends if end > assignment.start()]
        if len(enclosing_value_ends) >= _MAX_ASSIGNMENT_DEPTH or not _has_keyword(name):
            continue
        value_match = value_pattern.match(command, assignment.end())
        assert value_match  # its last alternative matches the empty string
        value = "".join(value_match.groups(""))
        enclosing_value_ends.append(value_match.end())
        if _is_secret_assignment(name, value):
            yield from (value, value.replace("\\", ""))


def _find_request_secrets(text: str) -> Iterator[str]:
    """Yield the credentials in the URLs and authorization headers of `text`."""
    lowercase_text = text.lower()
    if "bearer " in lowercase_text or "authorization" in lowercase_text:
        values = (value.rstrip(".:") for value in re.findall(_AUTHORIZATION_PATTERN, text))
        yield from (value for value in values if value.lower() not in _WORDS_AFTER_BEARER)
    if "://" in text and "@" in text:
        for authority in re.findall(_URL_USER_PATTERN, text):
            user, _, password = authority.rpartition("@")[0].partition(":")
            if "%" in password:
                from urllib.parse import unquote

                yield unquote(password)
            yield password
            if _is_random(user) or user.startswith("$"):
                yield user
    if "?" in text and "=" in text:
        for name, value in re.findall(_QUERY_PARAMETER_PATTERN, text):
            if name.lower() in _SECRET_QUERY_PARAMETERS or _is_secret_assignment(name, value):
                yield value


def _expand_variables(value: str, environment: Mapping[str, str]) -> list[str]:
    """Return the possible values of the shell word `value`. A reference such as `$TOKEN` is not itself a secret."""
    if value.startswith(("$(", "`")):
        return []
    if value.startswith("$") and (reference := re.fullmatch(_VARIABLE_PATTERN, value)):
        return [environment.get(reference[1], ""), reference[2] or ""]
    return [value]


def _is_secret_assignment(name: str, value: str) -> bool:
    """Return whether the variable, option or parameter `name` holds a credential, given that it is set to `value`."""
    if not _has_keyword(name):
        return False
    words = _split_name(name)
    if "webhook" in words and "://" in value:  # the URL is the credential
        return True
    if words[-1] in _DESCRIPTOR_WORDS:
        return False
    if name.startswith(("--no-", "--skip-", "--use-", "--with-")) and not _is_random(value):  # it takes no value
        return False
    is_variable = name.isupper()
    for index, word in enumerate(words):
        qualifier, is_last = words[index - 1] if index else "", index == len(words) - 1
        if qualifier in _PUBLIC_QUALIFIERS and word in ("key", "token") and not _is_random(value):
            continue
        if word.endswith(_SECRET_SUFFIXES) or (word in ("key", "keys") and qualifier in _SECRET_KEY_QUALIFIERS):
            if is_last or is_variable or _is_random(value):
                return True
        elif is_last and (word == "key" or word in _SECRET_ABBREVIATIONS):  # also in `--key loss` and `--pass inline`
            return (is_variable and bool(qualifier)) or _is_random(value)
    return False


def _has_keyword(text: str) -> bool:
    """Return whether `text` has a substring that every secret's name has one of. This is only a fast filter."""
    lowercase_text = text.lower()
    return any(keyword in lowercase_text for keyword in _NAME_KEYWORDS)


def _split_name(name: str) -> list[str]:
    """Return the words of `name` in lower case, whether it is in snake, kebab or camel case."""
    characters = []
    for previous, character in zip(" " + name, name, strict=False):
        if previous.islower() and character.isupper():
            characters.append(" ")
        characters.append(character if character.isalpha() else " ")
    return "".join(characters).lower().split()


def _is_random(value: str) -> bool:
    """Return whether `value` has a long word with several digits among its letters, as a generated key does."""
    words = "".join(character if character.isalnum() else " " for character in value).split()
    long_words = (word.strip("0123456789") for word in words if len(word) >= 12)
    return any(sum(map(str.isdigit, word)) >= 2 for word in long_words)


def _is_secret_value(value: str) -> bool:
    """Return whether `value` is long enough, and is not a number, a common word or a path."""
    if len(value) < MIN_SECRET_LENGTH or value.lower() in _PUBLIC_VALUES:
        return False
    if not value.strip("0123456789.,_+-e") and len(value) < 24:  # a longer one is a generated key
        return False
    is_absolute_path = value.startswith("/") and os.path.exists("/" + value.split("/")[1])
    is_relative_path = value.startswith(("./", "../", "~/")) or value.endswith(_FILE_SUFFIXES)
    return not (is_absolute_path or is_relative_path)


def _list_spellings(secret: str) -> set[str]:
    """Return `secret` as it is, in JSON, in Python's `repr`, in a URL, on one line, and line by line."""
    percent_encoded = "".join(
        chr(byte) if chr(byte).isascii() and (chr(byte).isalnum() or byte in b"-._~") else f"%{byte:02X}"
        for byte in os.fsencode(secret)
    )
    spellings = {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], percent_encoded, " ".join(secret.split())}
    spellings |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= _MIN_SECRET_LINE_LENGTH}
    return {spelling for spelling in spellings if len(spelling) >= MIN_SECRET_LENGTH}
