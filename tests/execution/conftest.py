"""Fixtures for tests of batches."""

import pytest
from batch_support import create_sum_repository


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A `SumRepository` with no campaign."""
    with create_sum_repository(tmp_path / "repo", monkeypatch) as repository:
        yield repository
