"""No part of a secret is in a file that may be shared. Every secret is made up."""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest
from ablation_support import create_shell_repository
from profile_support import ProfileRepository, build_source

MARKER = "zqzq"  # every substring of a secret that has 5 characters contains it
ENVIRONMENT_SECRET = "zq" * 45 + "<&_*>" + "zq" * 45  # longer than most excerpts, and changed by escaping
COMMAND_SECRET = "zq" * 30
ENVIRONMENT = {"API_TOKEN": ENVIRONMENT_SECRET}
PRIVATE_NAMES = {".git", "journal.jsonl", "spec.json", "trials", "finish", "baseline", "batches", "src"}


def list_leaking_files(directory, excluded_names=PRIVATE_NAMES):
    """Return the relative paths of the files below `directory` that contain a part of a secret."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    shared_paths = (path for path in paths if excluded_names.isdisjoint(path.parts))
    return [str(path) for path in shared_paths if MARKER.encode() in (directory / path).read_bytes()]


def test_reports_are_redacted_with_and_without_the_variable(repository):
    script = (
        'grep -q crash src/value.txt && { printf "%s %s %500s\\n" "$API_TOKEN" "$HF_TOKEN" end >&2; exit 1; }\n'
        'grep -q text src/value.txt && { echo "denied $API_TOKEN $HF_TOKEN"; exit 0; }\n'
        "cat src/value.txt\n"
    )
    repository.commit_files({"metric.sh": script})
    repository.start_campaign(metric=f"HF_TOKEN={COMMAND_SECRET} sh metric.sh", env=ENVIRONMENT)
    statuses = []
    for value in ("crash", "text", "90"):
        repository.write_files({"src/value.txt": f"{value}\n", "src/other.txt": f"token = {ENVIRONMENT_SECRET}\n"})
        statuses.append(repository.run_json("try", f"use {ENVIRONMENT_SECRET}", env=ENVIRONMENT)["status"])
    repository.run_command("note", "warning", f"{COMMAND_SECRET} {ENVIRONMENT_SECRET}", env=ENVIRONMENT)

    result = repository.run_json("finish", env=ENVIRONMENT)
    leaks_at_finish = list_leaking_files(repository.path)
    repository.run_json("report")

    assert statuses == ["crash", "crash", "keep"]
    assert (leaks_at_finish, list_leaking_files(repository.path)) == ([], [])
    assert "HF_TOKEN=[redacted] sh metric.sh" in Path(result["pull_request"]).read_text()
    assert "+token = [redacted]" in Path(result["report"]).read_text()
    assert MARKER not in repository.run_git("log", "--all", "--format=%B")
    journal = repository.read_file(".keeploop/t/journal.jsonl")
    assert journal.count(COMMAND_SECRET) == 1
    assert MARKER not in journal.replace(f"HF_TOKEN={COMMAND_SECRET} sh", "")


def test_report_redacts_variable_that_the_shell_expanded_into_a_command(repository):
    repository.start_campaign(metric=f"cat src/value.txt # {ENVIRONMENT_SECRET}", env=ENVIRONMENT)

    repository.run_json("report")

    assert list_leaking_files(repository.path) == []


def test_profile_state_file_and_reports_are_redacted(tmp_path):
    repository = ProfileRepository(tmp_path / "repo")
    repository.start_profile("--command", f"lint=LINT_TOKEN={COMMAND_SECRET} grep -rHn BAD src || true")
    repository.run_trial(build_source(20), f"use {COMMAND_SECRET}")

    repository.run_json("finish")

    assert list_leaking_files(repository.path) == []
    assert "LINT_TOKEN=[redacted] grep" in repository.read_file(".autoresearch/state.json")


def test_research_state_file_and_brief_are_redacted(repository):
    flags = ("--file", "src/value.txt", "--metric", f"HF_TOKEN={COMMAND_SECRET} cat src/value.txt")
    result = repository.run_json("research", "Why so high?", *flags, "--direction", "lower")

    repository.run_json("report")

    assert list_leaking_files(repository.path) == []
    assert "HF_TOKEN=[redacted] cat" in Path(result["state_file"]).read_text()


@pytest.mark.slow
def test_ablation_evidence_is_redacted_and_validates(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", ENVIRONMENT_SECRET)
    repository = create_shell_repository(
        tmp_path / "repo",
        metric_script='echo "$API_TOKEN"; echo "$HF_TOKEN" >&2; echo $((a + b + c))',
        guard_script='echo "$API_TOKEN"; [ $a -gt 0 ]',
    )
    edits = [("a=50", f"a=40 # {ENVIRONMENT_SECRET}"), ("c=20", "c=5")]
    repository.run_campaign(*edits, metric=f"HF_TOKEN={COMMAND_SECRET} sh bench.sh")

    run_directory = Path(repository.run_ablation("--split")["run_dir"])

    assert list_leaking_files(run_directory, excluded_names=set()) == []
    assert list_leaking_files(repository.path) == []
    with tarfile.open(run_directory / "bundle/source.tar") as archive:
        assert archive.extractfile("src/cost.sh").read() == b"a=40 # [redacted]\nb=30\nc=5\n"
    receipts_path = run_directory / "ablation-input.json"
    assert len(repository.run_json("ablation", "--run-dir", run_directory, "--input", receipts_path)["ranked"]) == 2
    lifecycle = json.loads((run_directory / "metadata.json").read_text())["optimize_lifecycle"]
    assert lifecycle["sha256"] == hashlib.sha256(receipts_path.read_bytes()).hexdigest()
