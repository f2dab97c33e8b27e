"""`--components`: named patches and groups of trials."""

import json

import pytest
from ablation_support import get_losses, read_artifact


def build_patch(old_line, new_line, path="src/cost.sh"):
    """Return a patch that replaces `old_line` of the best source with `new_line`."""
    lines = [f"-{line}\n+{new_line}" if line == old_line else f" {line}" for line in ("a=35", "b=5", "c=20")]
    return f"--- a/{path}\n+++ b/{path}\n@@ -1,3 +1,3 @@\n" + "\n".join(lines) + "\n"


def write_components(directory, patches, allowed_paths=("src",)):
    """Write `patches`, by component name, and their components file to `directory`. Return the file's path."""
    for name, patch in patches.items():
        (directory / f"{name}.patch").write_text(patch)
    records = [{"name": name, "patch": f"{name}.patch", "paths": allowed_paths} for name in patches]
    path = directory / "components.json"
    path.write_text(json.dumps({"components": records}))
    return path


def test_patches_are_ranked_excluded_failed_or_pruned(campaign_copy, tmp_path):
    patches = {
        "slow": build_patch("c=20", "c=27"),
        "wrong": build_patch("a=35", "a=0"),
        "crash": build_patch("b=5", "exit 3"),
        "neutral": build_patch("c=20", "c=$((20))"),
    }

    result = campaign_copy.run_ablation("--components", write_components(tmp_path, patches), "--prune")

    assert get_losses(result) == {"slow": 7, "neutral": 0}
    assert (result["excluded"], result["failed"]) == (["wrong"], ["crash"])
    assert "| wrong | 60 | 25 | -35 | fail | excluded |" in read_artifact(result, "comparison.md")
    assert "c=$((20))" in campaign_copy.run_git("show", f"{result['pruned']['branch']}:src/cost.sh")


@pytest.mark.parametrize(
    ("patch", "allowed_paths", "expected_text"),
    [
        (build_patch("c=20", "c=1"), ["src/other"], "`paths`"),
        ("--- /dev/null\n+++ b/conftest.py\n@@ -0,0 +1 @@\n+x\n", ["."], "conftest.py"),
        (build_patch("c=20", "c=1", "src/missing"), ["src"], "src/missing"),
    ],
    ids=["outside_paths", "protected_path", "does_not_apply"],
)
def test_invalid_patch_is_rejected(ablatable_campaign, tmp_path, patch, allowed_paths, expected_text):
    components_path = write_components(tmp_path, {"x": patch}, allowed_paths)

    message = ablatable_campaign.run_failing_ablation("--components", components_path, error_code="invalid_component")

    assert expected_text in message


@pytest.mark.slow
def test_trials_are_grouped_by_name(campaign_copy, tmp_path):
    components_path = tmp_path / "components.yaml"
    components_path.write_text("components:\n- name: late\n  trials: [2, 3]\n")

    assert get_losses(campaign_copy.run_ablation("--components", components_path)) == {"late": 30, "trial-1+late": 40}
