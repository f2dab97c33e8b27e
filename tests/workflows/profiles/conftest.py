"""Fixtures of the profiles workflow's tests."""

import pytest
from profile_support import ProfileRepository


@pytest.fixture
def project(tmp_path):
    """A Python project with 30 lint findings."""
    return ProfileRepository(tmp_path / "repo")
