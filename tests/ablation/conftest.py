"""Fixtures for tests of `ablation`."""

import shutil

import pytest
from ablation_support import AblationRepository, create_shell_repository


@pytest.fixture(scope="session")
def ablatable_campaign(tmp_path_factory):
    """A finished campaign in a dirty checkout. Its keeps gain 10, 25, and 5 on the line of the first."""
    files = {".gitattributes": "*.txt text=auto\n", "crlf.txt": "a\n", "gone.txt": "x\n", "staged.txt": "1\n"}
    repository = create_shell_repository(tmp_path_factory.mktemp("finished") / "a repo", files=files)
    repository.commit_files({".gitignore": ".env\n", "check.sh": ". ./.env\n" + repository.read_file("check.sh")})
    repository.write_files(
        {"crlf.txt": "a\r\n", "gone.txt": None, "staged.txt": "2\n", ".env": "KEY=secret\n", "src/untracked": b"\0\xff"}
    )
    repository.run_git("add", "staged.txt")
    repository.write_files({"staged.txt": "3\n"})
    (repository.path / "src/untracked").chmod(0o755)
    (repository.path / "src/link").symlink_to("../nowhere")
    repository.run_campaign(("a=50", "a=40"), ("b=30", "b=5"), ("a=40", "a=35"))
    return repository


@pytest.fixture
def campaign_copy(ablatable_campaign, tmp_path):
    """A copy of `ablatable_campaign` that a test may modify."""
    return AblationRepository(shutil.copytree(ablatable_campaign.path, tmp_path / "repo", symlinks=True))


@pytest.fixture(scope="session")
def split_result(ablatable_campaign):
    """The result of `ablation --split`, which must not change the checkout, its index or the journal."""

    def capture_protected_state():
        paths = [ablatable_campaign.path / ".git/index", ablatable_campaign.path / ".keeploop/t/journal.jsonl"]
        return ablatable_campaign.capture_state(), [path.read_bytes() for path in paths]

    initial_state = capture_protected_state()
    result = ablatable_campaign.run_ablation("--split")
    assert capture_protected_state() == initial_state
    assert not ablatable_campaign.list_worktrees()
    return result
