"""Private content stays out of the user's repository and out of reports, and is still not lost."""

import re
import shlex
import subprocess

import pytest

SECRET = "MADE-UP-SECRET"


def read_all_objects(repository):
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, cwd=repository.path, capture_output=True, check=True).stdout.decode(errors="replace")


def list_files_with_secret(repository):
    paths = (path for path in repository.path.rglob("*") if path.is_file() and ".git" not in path.parts)
    return sorted(str(path.relative_to(repository.path)) for path in paths if SECRET.encode() in path.read_bytes())


@pytest.mark.parametrize(("path", "mode"), [("src/.env", 0o644), ("src/unusual-name", 0o600), ("diary.md", 0o644)])
def test_edited_private_file_reaches_no_object_or_report(repository, path, mode):
    repository.write_files({path: f"{SECRET}\n"})
    (repository.path / path).chmod(mode)
    repository.start_campaign()

    assert (
        repository.run_trial({path: f"{SECRET}\nmore\n", "src/value.txt": "50\n"})["status"] == "constraint_violation"
    )
    if path == "diary.md":
        repository.run_command("adopt", path)
    assert repository.run_trial({"src/value.txt": "50\n"})["status"] == "keep"
    assert repository.run_json("finish")["clean_build"] == "passed"
    repository.run_command("t", program="ablation")

    assert SECRET not in read_all_objects(repository)
    assert list_files_with_secret(repository) == [path]
    assert (repository.path / path).stat().st_mode & 0o777 == mode
    assert (repository.path / ".keeploop/t/backups").stat().st_mode & 0o777 == 0o700


def test_keep_of_filtered_file_stores_only_its_filtered_form(repository):
    for direction in ("clean", "smudge"):
        repository.run_git("config", f"filter.crypt.{direction}", "tr A-Za-z N-ZA-Mn-za-m")
    repository.commit_files({".gitattributes": "*.vault filter=crypt\n", "src/a.vault": SECRET, "b.vault": SECRET})
    repository.start_campaign()

    result = repository.run_trial({"src/value.txt": "50\n", "src/a.vault": f"{SECRET} 2", "src/c.vault": SECRET})

    assert result["status"] == "keep"
    assert repository.run_git("status", "-s") == repository.run_git("fsck", "--no-dangling") == ""
    assert SECRET not in read_all_objects(repository)


def test_large_new_file_is_rejected_and_restorable_even_after_git_clean(started_campaign):
    content = b"\0" * 5_000_001

    result = started_campaign.run_trial({"src/value.txt": "50\n", "src/model.ckpt": content})

    assert (result["status"], result["check"]) == ("constraint_violation", "large_files")
    assert len(read_all_objects(started_campaign)) < 10_000
    started_campaign.run_git("clean", "-fdx")
    hint = re.search(r"`git (--git-dir[^`]*) PATH`", result["detail"])[1]
    started_campaign.run_git(*shlex.split(hint), "src/model.ckpt")
    assert (started_campaign.path / "src/model.ckpt").read_bytes() == content


def test_clean_keeps_discarded_patches_until_forced(started_campaign):
    started_campaign.run_trial({"src/value.txt": "200\n", "src/design.md": "saved by the user\n"})
    started_campaign.run_command("abort")

    assert started_campaign.run_json("clean", "--yes")["removed"] == ["t"]
    started_campaign.run_git("gc", "-q", "--prune=now")
    assert "+saved by the user" in started_campaign.run_git("log", "-p", "--glob=refs/keeploop/t")

    started_campaign.run_command("clean", "t", "--force", "--yes")
    assert started_campaign.run_git("for-each-ref", "refs/keeploop") == ""


def test_clean_holds_back_campaign_with_only_copy_of_private_file(started_campaign):
    started_campaign.run_trial({"src/value.txt": "50\n", "src/.env": SECRET})
    started_campaign.run_command("abort")

    assert "src/.env" in started_campaign.run_json("clean", "--yes")["kept"]["t"][-1]
    assert started_campaign.run_json("clean", "t", "--force", "--yes")["removed"] == ["t"]


def test_discard_restores_modes_and_hard_links(repository, tmp_path):
    repository.commit_files({"src/restricted/shared.txt": "s\n"})
    (repository.path / "src/restricted/shared.txt").chmod(0o664)
    (repository.path / "src/restricted").chmod(0o700)
    (tmp_path / "link").hardlink_to(repository.path / "src/value.txt")
    repository.start_campaign()
    state_before = repository.capture_state()
    repository.write_files({"src/restricted/shared.txt": None})
    (repository.path / "src/restricted").rmdir()

    assert repository.run_trial({"src/value.txt": "200\n"})["status"] == "discard"

    assert repository.capture_state() == state_before
    assert (repository.path / "src/restricted").stat().st_mode & 0o777 == 0o700
    assert (tmp_path / "link").read_text() == "100\n"


def test_ablation_bundle_omits_filtered_and_large_files(repository):
    for direction in ("clean", "smudge"):
        repository.run_git("config", f"filter.crypt.{direction}", "tr A-Za-z N-ZA-Mn-za-m")
    repository.commit_files({".gitattributes": "*.vault filter=crypt\n", "src/a.vault": SECRET, "b.vault": SECRET})
    repository.write_files({"src/model.ckpt": SECRET.encode() + b"\0" * 5_000_000})
    repository.start_campaign()
    repository.run_trial({"src/value.txt": "50\n", "src/a.vault": f"{SECRET} 2"})
    repository.run_command("finish")

    repository.run_command("t", program="ablation")

    assert list_files_with_secret(repository) == ["b.vault", "src/a.vault", "src/model.ckpt"]
