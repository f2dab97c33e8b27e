"""Tests that the parallel fingerprint agrees with the serial one."""

import os
import threading

import pytest

from keeploop.errors import UnsupportedFileError
from keeploop.git import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")  # xdist's thread


def enable_parallel_hashing(monkeypatch):
    monkeypatch.setattr(fingerprint, "MAX_SERIAL_FILE_COUNT", 1)
    monkeypatch.setattr(threading, "active_count", lambda: 1)


def test_parallel_inventory_equals_serial_inventory(repository, monkeypatch):
    expected_items = list(fingerprint.build_inventory(repository.path, ["."], []).items())
    enable_parallel_hashing(monkeypatch)

    assert list(fingerprint.build_inventory(repository.path, ["."], []).items()) == expected_items


@pytest.mark.parametrize("path", ["first", "second"])
def test_parallel_inventory_rejects_special_file_in_either_process(empty_repository, monkeypatch, capfd, path):
    empty_repository.commit_files({"first": "", "second": ""})
    empty_repository.write_files({path: None})
    os.mkfifo(empty_repository.path / path)
    enable_parallel_hashing(monkeypatch)

    with pytest.raises(UnsupportedFileError, match=f"/{path} "):
        fingerprint.build_inventory(empty_repository.path, ["."], [])

    assert capfd.readouterr().err == ""
