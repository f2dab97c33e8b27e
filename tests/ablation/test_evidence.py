"""The files of a run agree with its receipts."""

import hashlib
import json
from pathlib import Path

import pytest
from ablation_support import create_shell_repository, get_losses, load_artifact, read_artifact


def test_summary_file_equals_result_and_validator_output(ablatable_campaign, split_result):
    run_directory = Path(split_result["run_dir"])
    receipts_path = run_directory / "ablation-input.json"

    output = ablatable_campaign.run_command("ablation", "--run-dir", run_directory, "--input", receipts_path)

    summary = json.loads(output)
    assert summary == load_artifact(split_result, "ablation-summary.json")
    assert summary == {key: split_result[key] for key in summary}


def test_metadata_holds_hash_of_receipts(split_result):
    lifecycle = load_artifact(split_result, "metadata.json")["optimize_lifecycle"]

    expected_digest = hashlib.sha256(Path(split_result["run_dir"], "ablation-input.json").read_bytes()).hexdigest()
    assert (lifecycle["mode"], lifecycle["sha256"]) == ("ablation", expected_digest)


def test_ledger_lists_each_variant_and_is_read_only(split_result):
    ledger_path = Path(split_result["run_dir"], "experiments.jsonl")

    expected_names = [variant["name"] for variant in load_artifact(split_result, "ablation-input.json")["variants"]]
    assert [json.loads(line)["name"] for line in ledger_path.read_text().splitlines()] == expected_names
    assert not ledger_path.stat().st_mode & 0o222


@pytest.mark.parametrize(
    ("file_name", "expected_text"),
    [
        ("comparison.md", "| trial-2 | 60 | 85 | 25 | pass | ranked |"),
        ("results.tsv", "trial-2\t60.0\t85.0\t25.0\tpass\tranked"),
        ("hypothesis.md", "exited with 97"),
    ],
)
def test_documents_hold_the_measurements(split_result, file_name, expected_text):
    assert expected_text in read_artifact(split_result, file_name)


def test_html_reports_of_run_and_campaign_show_the_variants(ablatable_campaign, split_result):
    assert "trial-1+trial-3" in Path(split_result["html"]).read_text()
    assert "trial-1+trial-3" in ablatable_campaign.read_file(".keeploop/t/report.html")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "flags"),
    [
        ("sh bench.sh | sed 's/^/a 1 /'", ["--extract", "cut -d' ' -f3"]),
        ("sh bench.sh && exit 3", ["--ok-exit", "3"]),
        ("cat built", ["--build", "sh bench.sh > built"]),
        ("sh bench.sh > result && cat result", []),
    ],
)
def test_receipts_are_valid_for_each_way_of_reading_a_metric(tmp_path, metric, flags):
    repository = create_shell_repository(tmp_path / "repo")
    repository.run_campaign(("a=50", "a=40"), metric=metric, flags=flags)

    assert get_losses(repository.run_ablation()) == {"trial-1": 10}
    assert not repository.list_worktrees()
