"""Verdicts and reports name the files that an edit added or deleted."""

import re
import subprocess
from pathlib import Path

import pytest
from profile_support import REPORT_PATH, ProfileRepository, build_source

FILE_CHANGES = {"src/new.txt": "the user's\n", "src/other.txt": None}


def test_keep_names_added_and_deleted_files_in_text_and_reports(started_campaign):
    started_campaign.write_files({"src/value.txt": "90\n", **FILE_CHANGES})

    output = started_campaign.run_command("try", "less")

    assert "Added src/new.txt. Deleted src/other.txt.\n" in output
    paths = started_campaign.run_json("report")
    for key in ("html", "report", "pull_request"):
        assert "Added src/new.txt. Deleted src/other.txt" in Path(paths[key]).read_text(), key


@pytest.mark.parametrize(
    "files", [{"src/value.txt": "200\n"}, {"src/value.txt": "none\n"}, {"tests/data.txt": "y\n"}], ids=str
)
def test_rejection_names_removed_file_and_its_restore_command(started_campaign, files):
    started_campaign.write_files(files | FILE_CHANGES)

    output = started_campaign.run_command("try", "an idea")

    assert "Restored deleted src/other.txt. Removed new src/new.txt." in output
    (command,) = re.findall(r"`([^`]*)PATH`", output)
    subprocess.run(f"{command} src/new.txt", shell=True, cwd=started_campaign.path, check=True)
    assert started_campaign.read_file("src/new.txt") == FILE_CHANGES["src/new.txt"]


def test_json_and_show_list_every_file(started_campaign):
    paths = [f"src/new-{index:02}.txt" for index in range(30)]

    result = started_campaign.run_trial({"src/value.txt": "200\n", "src/other.txt": None} | dict.fromkeys(paths, "x"))

    assert (result["added"], result["deleted"]) == (paths, ["src/other.txt"])
    assert f"Added {', '.join(paths)}." in started_campaign.run_command("show", "1")


def test_profile_verdict_and_report_name_added_file(tmp_path):
    repository = ProfileRepository(tmp_path / "repo")
    repository.start_profile()
    repository.write_files(build_source(20) | {"src/new.py": "y = 1\n"})

    assert "Added src/new.py." in repository.run_command("try", "fewer findings")
    repository.run_json("report")
    assert "fewer findings (Added src/new.py)" in repository.read_file(REPORT_PATH)


@pytest.mark.slow
def test_batch_names_files_of_confirmed_and_eliminated_candidates(started_campaign):
    for value, path in (("90", "src/kept.txt"), ("200", "src/worse.txt")):
        started_campaign.write_files({"src/value.txt": f"{value}\n", path: "x\n"})
        assert f"Removed new {path}." in started_campaign.run_command("queue", "an idea")

    output = started_campaign.run_command("batch", "--jobs", "1")

    assert "Added src/kept.txt." in output
    assert "q2 (worse): Removed new src/worse.txt." in output
    assert started_campaign.run_json("show", "q2")["added"] == ["src/worse.txt"]
