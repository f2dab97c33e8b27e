"""The correctness checks on a variant, and the retention of their output."""

import shutil
import subprocess

import pytest
from ablation_support import AblationRepository, create_shell_repository, get_losses, load_artifact, read_artifact

from keeploop.measurement.runner import RETAINED_OUTPUT_BYTES


@pytest.mark.slow
def test_failing_variant_retains_its_own_untruncated_guard_output(tmp_path):
    # The guard fails only with the second keep and without the first.
    guard_script = f"head -c {2 * RETAINED_OUTPUT_BYTES} /dev/zero | tr '\\0' .; echo; echo $a,$b; [ $a$b != 505 ]"
    repository = create_shell_repository(tmp_path / "repo", guard_script=guard_script)
    repository.run_campaign(("a=50", "a=40"), ("b=30", "b=5"))

    result = repository.run_ablation()

    receipt = load_artifact(result, "ablation-input.json")["variants"][0]
    assert (result["excluded"], receipt["guard_exit_code"]) == (["trial-1"], 1)
    assert read_artifact(result, receipt["guard_output"]["path"]) == "." * 2 * RETAINED_OUTPUT_BYTES + "\n50,5\n"


@pytest.mark.slow
def test_variant_that_violates_constraint_is_excluded(tmp_path):
    repository = create_shell_repository(tmp_path / "repo", files={"gap.sh": ". src/cost.sh; echo $((a - b))\n"})
    config = "constraints:\n- name: gap\n  command: sh gap.sh\n  max: 40\n"
    repository.commit_files({".experiment/config.yaml": config})
    repository.run_campaign(("a=50", "a=40"), ("b=30", "b=5"))

    result = repository.run_ablation()

    receipt = load_artifact(result, "ablation-input.json")["variants"][0]
    assert result["excluded"] == ["trial-1"]
    assert (receipt["guard_exit_code"], receipt["guard_raw_exit_code"]) == (1, 0)
    assert "gap is 45" in receipt["guard_problem"]


def test_reference_that_fails_guard_supports_no_claim(tmp_path):
    repository = create_shell_repository(tmp_path / "repo", guard_script='echo "$FAILURE"; [ -z "$FAILURE" ]')
    repository.run_campaign(("a=50", "a=40"))

    message = repository.run_failing_ablation(error_code="reference_mismatch", env={"FAILURE": "no database"})

    assert "no database" in message
    assert not repository.list_worktrees()


@pytest.mark.slow
def test_source_modified_during_measurement_invalidates_run_and_retains_worktree(tmp_path):
    metric_script = '[ -z "$MODIFY_SOURCE" ] || echo "# appended" >> src/cost.sh; echo $a'
    repository = create_shell_repository(tmp_path / "repo", metric_script)
    repository.run_campaign(("a=50", "a=40"))

    environment = {"MODIFY_SOURCE": "1", "TMPDIR": str(tmp_path)}
    message = repository.run_failing_ablation(error_code="concurrent_modification", env=environment)

    (worktree_root,) = tmp_path.glob("keeploop-*/copy/repo")
    assert "src/cost.sh changed" in message
    assert f"Left the worktree {worktree_root}" in message
    assert "# appended" in (worktree_root / "src/cost.sh").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
@pytest.mark.parametrize("build_command", ["cmake -S . -B build && cmake --build build", "cmake --build build"])
def test_configured_cmake_project_is_ablated(tmp_path, build_command):
    cmake_lists = (
        "cmake_minimum_required(VERSION 3.10)\nproject(x C)\nadd_executable(app src/main.c)\n"
        "target_compile_definitions(app PRIVATE OFFSET=${OFFSET})\n"
    )
    source = '#include <stdio.h>\nint main() { printf("%d\\n", OFFSET\n+ 50\n\n\n+ 30); }\n'
    files = {"CMakeLists.txt": cmake_lists, "src/main.c": source, ".gitignore": "build/\n"}
    repository = AblationRepository(tmp_path / "repo", files)
    subprocess.run(["cmake", "-S.", "-Bbuild", "-DOFFSET=7"], cwd=repository.path, check=True, capture_output=True)
    repository.start_campaign("--build", build_command, "--no-guard", metric="build/app", targets=["src"])
    for old, new in (("50", "20"), ("30", "25")):
        repository.run_trial({"src/main.c": repository.read_file("src/main.c").replace(old, new)})
    repository.run_json("finish")
    initial_state = repository.capture_state()

    result = repository.run_ablation()

    assert (result["reference"]["metric"], get_losses(result)) == (52, {"trial-1": 30, "trial-2": 5})
    assert repository.capture_state() == initial_state
