"""The local executor: each slot's worktree, environment and CPUs."""

import os
import sys

import pytest


def test_worktree_has_empty_directories_of_the_checkout(project):
    (project.path / "out/plots").mkdir(parents=True)
    project.set_metric_hook("test -d out/plots")
    project.start_sum_campaign()
    project.queue_edit(a=101)

    assert project.run_batch("--jobs", "1")["outcomes"] == ["worse"]


@pytest.mark.skipif(sys.platform != "linux", reason="CPU affinity requires Linux")
def test_slot_has_its_own_environment_cpus_and_reference(project):
    cpu = max(os.sched_getaffinity(0))
    slots_file = project.external_directory / "slots.yaml"
    slots_file.write_text(f"- {{env: {{OFFSET: 2}}, cpus: [{cpu}]}}\n- {{env: {{OFFSET: -2}}, cpus: [{cpu}]}}\n")
    project.start_sum_campaign()
    for value in (101, 102, 103):
        project.queue_edit(a=value)
    project.set_metric_hook(
        f"grep -qx 'Cpus_allowed_list:.{cpu}' /proc/self/status; sleep 0.1; total=$((total + OFFSET))"
    )

    result = project.run_batch("--slots", slots_file)

    assert result["outcomes"] == ["worse"] * 3
    assert {candidate["slot"] for candidate in result["candidates"]} == {"slot 0", "slot 1"}


@pytest.mark.parametrize(
    ("slots_yaml", "args", "error_code", "expected_text"),
    [
        ("[{}]", ["--jobs", "2"], "invalid_input", "--jobs 2"),
        ("[{envv: {}}]", [], "schema_violation", "`env`"),
        ("[{cpus: [99999]}]", [], "invalid_input", "CPU 99999"),
        ("[{}]", ["--gpus", "1"], "invalid_input", "--executor ray"),
    ],
)
def test_batch_rejects_invalid_slot_options(project, slots_yaml, args, error_code, expected_text):
    slots_file = project.external_directory / "slots.yaml"
    slots_file.write_text(slots_yaml)

    assert expected_text in project.run_failing("batch", "--slots", slots_file, *args, error_code=error_code)
