"""`finish` verifies the branch in a clean workspace, and reverts the keeps that fail there."""

import pytest
from support import Repository

# Like an incremental compiler, it leaves the output of a deleted source.
BUILD = "mkdir -p dist && cp src/* dist"
FILES = {".gitignore": "dist/\n", "src/a": "50\n", "src/b": "50\n", "src/library": "x\n", "src/extra": "y\n"}
GUARD = "test -e dist/library && test $(cat dist/a) -gt 0"
METRIC = "echo $(($(cat dist/a) + $(cat dist/b)))"


@pytest.fixture
def built_campaign(tmp_path):
    repository = Repository(tmp_path / "repo", FILES)
    repository.start_campaign("--build", BUILD, "--guard", GUARD, metric=METRIC, targets=["src"])
    return repository


def test_finish_passes_sound_branch_and_shows_it_in_reports(built_campaign):
    built_campaign.run_trial({"src/a": "40\n", "src/extra": None})

    result = built_campaign.run_json("finish")

    assert (result["clean_build"], result["reverted"], result["flags"]) == ("passed", [], [])
    assert "Clean build" in (built_campaign.path / result["html"]).read_text()
    assert "\n" not in built_campaign.run_git("worktree", "list")


def test_finish_reverts_faulty_keep_with_its_dependents_and_preserves_the_others(built_campaign):
    edits = [{"src/a": "40\n"}, {"src/b": "40\n", "src/library": None}, {"src/b": "30\n"}, {"src/a": "30\n"}]
    assert [built_campaign.run_trial(edit)["status"] for edit in edits] == ["keep"] * 4

    result = built_campaign.run_json("finish")

    assert (result["clean_build"], result["reverted"]) == ("passed", [2, 3])
    assert (result["kept"], result["best"], result["after"]) == (2, 80, 80)
    assert built_campaign.run_git("diff", "--name-only", "main", "HEAD") == "src/a"
    assert built_campaign.run_git("status", "-s") == ""
    assert built_campaign.run_json("show", "2")["reason"] == "clean_build_failed"
    ablation_output = built_campaign.run_command("t", program="ablation")
    assert ("trial-4" in ablation_output, "trial-2" in ablation_output) == (True, False)


def test_finish_reverts_nothing_after_transient_failure(repository, tmp_path):
    repository.start_campaign(metric=f"! rm {tmp_path}/outage && cat src/value.txt")
    repository.run_trial({"src/value.txt": "50\n"})
    (tmp_path / "outage").touch()

    result = repository.run_json("finish")

    assert (result["clean_build"], result["reverted"], result["kept"]) == ("passed", [], 1)


def test_finish_fails_without_reverting_below_user_commit(built_campaign):
    built_campaign.run_trial({"src/a": "40\n", "src/library": None})
    built_campaign.commit_files({"notes": "mine\n"})
    head = built_campaign.run_git("rev-parse", "HEAD")

    result = built_campaign.run_json("finish")

    assert (result["clean_build"], result["reverted"]) == ("failed", [])
    assert "git revert" in result["clean_build_reason"]
    assert built_campaign.run_git("rev-parse", "HEAD") == head


def test_finish_fails_if_exact_metric_depends_on_orphaned_output(tmp_path):
    repository = Repository(tmp_path / "repo", FILES)
    metric = "echo $(($(cat dist/a) - $(ls dist | wc -l)))"
    repository.start_campaign("--build", BUILD, metric=metric, targets=["src"])
    repository.run_trial({"src/a": "49\n", "src/extra": None})

    result = repository.run_json("finish")

    assert (result["clean_build"], result["clean_build_reason"]) == ("failed", "the metric is 46, not 45")


def test_clean_workspace_keeps_data_that_shares_a_directory_with_output(tmp_path):
    repository = Repository(tmp_path / "repo", FILES)
    repository.write_files({"dist/dataset": "data\n"})
    repository.start_campaign("--build", BUILD, "--guard", "test -e dist/datase[t]", metric=METRIC, targets=["src"])
    repository.run_trial({"src/a": "40\n"})

    assert repository.run_json("finish")["clean_build"] == "passed"


def test_clean_build_is_unavailable_if_commands_read_the_checkout(repository):
    repository.start_campaign(metric=f"cat {repository.path}/src/value.txt")
    repository.run_trial({"src/value.txt": "50\n"})

    result = repository.run_json("finish")

    assert (result["clean_build"], result["kept"]) == ("unavailable", 1)
    assert result["clean_build_reason"] in result["flags"][0]


@pytest.mark.parametrize(("values", "expected"), [(["200"], "100\n"), (["50", "200"], "50\n")])
def test_finish_leaves_saved_result_of_best_code(repository, values, expected):
    repository.commit_files({".gitignore": "weights\n"})
    repository.start_campaign(metric="tee weights < src/value.txt")
    for value in values:
        repository.run_trial({"src/value.txt": f"{value}\n"})

    repository.run_json("finish")

    assert repository.read_file("weights") == expected
