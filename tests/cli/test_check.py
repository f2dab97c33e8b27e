"""`campaign check`."""

import psutil
import pytest
from support import Repository, list_running_pids, wait_until

from keeploop.cli.commands.start import recover_killed_check

METRIC_FLAGS = ("--metric", "sh measure.sh", "--minimize")
GUARD_FLAGS = ("--guard", "sh src/lib.sh")
UNCOMMITTED_SOURCE = "echo 7 # not committed\n"


@pytest.fixture
def project(tmp_path):
    """A repository whose target has an uncommitted change and an untracked file."""
    files = {
        "src/lib.sh": "echo 9\n",
        "src/unused.sh": "echo\n",
        "measure.sh": "sh src/*b.sh\n",
        ".gitignore": "*.out\n",
    }
    project = Repository(tmp_path / "repo", files)
    project.write_files({"src/lib.sh": UNCOMMITTED_SOURCE, "src/new.sh": "true\n"})
    (project.path / "src/new.sh").chmod(0o664)
    return project


def capture_all_state(project):
    return project.capture_state(), project.run_git("for-each-ref"), sorted(project.path.iterdir())


def spawn_blocked_check(project, pid_file):
    """Start a check whose metric blocks on the broken files, and return its process once it does."""
    metric = f"sh measure.sh || {{ echo $$ > {pid_file}; sleep 50; }}"
    process = project.spawn_command("check", "src", "--metric", metric, "--minimize")
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    assert "broke this file" in project.read_file("src/new.sh")
    return process


def test_check_accepts_sensitive_commands_and_leaves_repository_unchanged(project):
    state_before = capture_all_state(project)

    result = project.run_json("check", "src", "src/lib.sh", *METRIC_FLAGS, *GUARD_FLAGS)

    assert (result["value"], result["exact"]) == (7, True)
    assert (result["metric_notices"], result["guard_notices"]) == (True, True)
    assert capture_all_state(project) == state_before


def test_check_detects_metric_that_measures_a_copy(project):
    project.write_files({"installed.sh": "echo $((1000 + KEEPLOOP_SEED % 20))\n"})
    flags = ("--metric", "sh installed.sh", "--minimize", *GUARD_FLAGS)

    result = project.run_json("check", "src/lib.sh", *flags, expected_exit_code=1)

    assert (result["metric_notices"], result["guard_notices"]) == (False, True)
    assert 0 < result["noise_pct"] < 5
    assert "--build" in result["next"]


def test_check_reports_each_target_and_insensitive_guard(project):
    targets = ("src/lib.sh", "src/unused.sh")

    output = project.run_command("check", *targets, *METRIC_FLAGS, "--guard", "true", expected_exit_code=1)

    assert "src/lib.sh broken on purpose, the metric notices" in output
    assert "src/unused.sh broken on purpose, the metric does not notice" in output
    assert "Next: give --guard" in output


def test_check_leaves_no_build_output_of_broken_files(project):
    project.run_command("check", "src/lib.sh", "--metric", "cat src/lib.sh > app.out && sh app.out", "--minimize")
    assert project.read_file("app.out") == project.read_file("src/lib.sh") == UNCOMMITTED_SOURCE


@pytest.mark.parametrize("signal_method", ["terminate", "kill"])
def test_killed_check_restores_files_without_another_command(project, pid_file, signal_method):
    state_before = capture_all_state(project)
    process = spawn_blocked_check(project, pid_file)

    getattr(process, signal_method)()
    process.communicate()

    wait_until(lambda: not (project.path / ".keeploop").exists(), timeout_seconds=20)
    assert capture_all_state(project) == state_before
    assert list_running_pids(pid_file) == []


def test_next_command_restores_unmodified_files_if_supervisor_was_killed_too(project, pid_file):
    process = spawn_blocked_check(project, pid_file)
    children = psutil.Process(process.pid).children()
    (supervisor,) = [child for child in children if recover_killed_check.__name__ in " ".join(child.cmdline())]
    supervisor.kill()
    process.kill()
    process.communicate()
    project.write_files({"src/unused.sh": "the user's edit\n"})

    project.run_failing("status", error_code="campaign_not_found")

    assert (project.read_file("src/lib.sh"), project.read_file("src/new.sh")) == (UNCOMMITTED_SOURCE, "true\n")
    assert project.read_file("src/unused.sh") == "the user's edit\n"
