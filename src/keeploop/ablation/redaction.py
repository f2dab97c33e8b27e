"""Redacts the files of a run directory, which may be shared as evidence."""

import io
import tarfile
from pathlib import Path

from keeploop.system.redaction import Redactor


def redact_file(path: Path, redactor: Redactor) -> None:
    """Replace the secrets in `path`. This is idempotent, so a hash that is computed afterwards stays valid."""
    if not redactor.secrets:
        return
    content = path.read_bytes()
    redacted_content = redactor.redact_bytes(content)
    if redacted_content == content:
        return
    if path.suffix == ".tar":
        _redact_archive(path, content, redactor)
    else:
        path.write_bytes(redacted_content)


def redact_directory(directory: Path, redactor: Redactor) -> None:
    """Replace the secrets in every regular file below `directory`."""
    for path in directory.rglob("*"):
        if path.is_file(follow_symlinks=False):
            redact_file(path, redactor)


def _redact_archive(path: Path, content: bytes, redactor: Redactor) -> None:
    """Rewrite the archive `path`, whose bytes are `content`, member by member, because their sizes change."""
    with tarfile.open(fileobj=io.BytesIO(content)) as source, tarfile.open(path, "w") as destination:
        for member in source:
            file = source.extractfile(member) if member.isfile() else None
            member_content = redactor.redact_bytes(file.read()) if file else b""
            member.size = len(member_content)
            destination.addfile(member, io.BytesIO(member_content))
