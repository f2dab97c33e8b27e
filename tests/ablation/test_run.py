"""A whole run: its preconditions, its progress and its worktrees."""

import os
import signal
import subprocess
import sys

import pytest
from ablation_support import AblationRepository, create_shell_repository, get_losses
from support import list_running_pids, wait_until

from keeploop.ablation.options import AblationOptions
from keeploop.ablation.run import prepare_study, run_ablation
from keeploop.workflows.registry import open_repository


def test_ablation_rejects_unfinished_campaign(started_campaign):
    assert "campaign finish" in started_campaign.run_failing(program="ablation", error_code="wrong_phase")


@pytest.mark.slow
def test_ablation_measures_retained_source_after_checkout_diverges(campaign_copy):
    campaign_copy.run_git("switch", "-q", "main")
    campaign_copy.commit_files({"src/cost.sh": "a=1\nb=1\nc=1\n", "bench.sh": "echo 7\n"})
    campaign_copy.run_git("branch", "-qD", "experiment/t")
    campaign_copy.run_git("gc", "-q", "--prune=now")
    initial_state = campaign_copy.capture_state()

    assert get_losses(campaign_copy.run_ablation("t"))["trial-2"] == 25
    assert campaign_copy.capture_state() == initial_state


@pytest.mark.slow
def test_progress_counts_runs_of_all_worktrees_up_to_planned_count(campaign_copy):
    options, reports = AblationOptions(), []
    with open_repository(campaign_copy.path).open_campaign() as campaign:
        campaign.on_progress = reports.append
        run_ablation(prepare_study(campaign, options), options)

    counts = [(report.run_count, report.planned_run_count) for report in reports if report.command_name == "metric"]
    assert counts
    assert counts == [(run_count, len(counts)) for run_count in range(1, len(counts) + 1)]


@pytest.mark.slow
def test_ablation_removes_worktrees_and_processes_of_killed_run(tmp_path, pid_file):
    metric_script = '[ -z "$PID_FILE" ] || { echo $$ > $PID_FILE; sleep 60; }; echo $a'
    repository = create_shell_repository(tmp_path / "repo", metric_script)
    repository.run_campaign(("a=50", "a=40"))
    with repository.spawn_command(program="ablation", env={"PID_FILE": str(pid_file)}) as process:
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        process.send_signal(signal.SIGKILL)
    assert repository.list_worktrees()

    assert get_losses(repository.run_ablation("--detach-after", 60)) == {"trial-1": 10}
    assert not repository.list_worktrees()
    assert not list_running_pids(pid_file)


@pytest.mark.slow
def test_ablation_recovers_contributions_through_editable_install(tmp_path, monkeypatch):
    files = {
        "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
        ".gitignore": "*.egg-info\n",
        "shop/__init__.py": "",
        "shop/a.py": "COST = 50\n",
        "shop/b.py": "COST = 30\n",
        "benchmarks/run.py": "from shop import a, b\nprint(a.COST + b.COST)\n",
    }
    repository = AblationRepository(tmp_path / "repo", files)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "-qe", repository.path], check=True)
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin{os.pathsep}{os.environ['PATH']}")
    command = "python benchmarks/run.py"
    repository.start_campaign("--guard", command, metric=command, targets=["shop"])
    repository.run_trial({"shop/a.py": "COST = 43\n"})
    repository.run_trial({"shop/b.py": "COST = 10\n"})
    repository.run_json("finish")

    assert get_losses(repository.run_ablation()) == {"trial-2": 20, "trial-1": 7}
