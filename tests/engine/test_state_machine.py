"""Random sequences of trials, kills, the user's own work, stops and resumes, compared with a reference model."""

import shutil
import signal
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings, strategies
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support import create_number_repository


class CampaignStateMachine(RuleBasedStateMachine):
    """Applies each rule to a real campaign and to the attributes that model it."""

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.repository = create_number_repository(self.directory / "repo")
        self.countdown_path = self.directory / "countdown"
        self.countdown_path.write_text("-1")
        # Each run of the metric decrements the countdown, and kills keeploop when it reads 0.
        kill_at_zero = (
            f"n=$(cat {self.countdown_path}); echo $((n - 1)) > {self.countdown_path}; test $n = 0 && kill -9 $PPID"
        )
        self.repository.start_campaign("--patience", 0, metric=f"{kill_at_zero}; cat src/value.txt")
        self.best_value = self.working_tree_value = 100
        self.working_tree_notes = self.incumbent_notes = "n\n"
        self.iteration_count = self.commit_count = self.edit_count = 0
        self.is_stopped = self.is_head_moved = self.has_unresolved_change = False

    def teardown(self):
        shutil.rmtree(self.directory)

    def write_edit(self, value):
        self.edit_count += 1
        self.working_tree_value = value
        self.repository.write_files({"src/value.txt": f"{value}\n", "src/other.txt": f"{self.edit_count}\n"})

    @property
    def are_notes_changed(self):
        return self.working_tree_notes != self.incumbent_notes

    @property
    def blocking_error_code(self):
        """The error with which `try` fails in this state, or None."""
        if self.is_stopped:
            return "campaign_stopped"
        if self.is_head_moved:
            return "head_moved"
        return "unresolved_changes" if self.has_unresolved_change else None

    @rule(delta=strategies.integers(-3, 2))
    def run_trial(self, delta):
        self.write_edit(self.best_value + delta)
        if self.blocking_error_code:
            self.repository.run_failing("try", "an idea", error_code=self.blocking_error_code)
            return
        self.has_unresolved_change = self.are_notes_changed
        if self.has_unresolved_change:
            expected_status = "constraint_violation"
        elif delta < 0:
            expected_status = "keep"
        else:
            expected_status = "discard"
        assert self.repository.run_json("try", "an idea")["status"] == expected_status
        self.iteration_count += 1
        if expected_status == "keep":
            self.best_value = self.working_tree_value
            self.commit_count += 1
        self.working_tree_value = self.best_value

    @precondition(lambda self: not self.blocking_error_code and not self.are_notes_changed)
    @rule(completed_run_count=strategies.integers(0, 2))
    def kill_trial(self, completed_run_count):
        self.write_edit(self.best_value - 1)
        self.countdown_path.write_text(str(completed_run_count))
        self.repository.run_command("try", "killed", expected_exit_code=-signal.SIGKILL)
        self.working_tree_value = self.best_value

    @rule()
    def edit_notes(self):
        self.working_tree_notes += "more\n"
        self.repository.write_files({"notes.txt": self.working_tree_notes})

    @precondition(lambda self: self.are_notes_changed and not self.is_head_moved)
    @rule(command=strategies.sampled_from(["adopt", "restore"]))
    def resolve_notes(self, command):
        self.repository.run_command(command, "notes.txt")
        if command == "adopt":
            self.incumbent_notes = self.working_tree_notes
        else:
            self.working_tree_notes = self.incumbent_notes
        self.has_unresolved_change = False

    @rule()
    def commit_user_file(self):
        self.commit_count += 1
        self.is_head_moved = True
        self.repository.commit_files({f"user-{self.commit_count}.txt": "user\n"})

    @precondition(lambda self: not self.is_stopped)
    @rule()
    def stop_campaign(self):
        self.repository.run_command("stop")
        self.is_stopped = True

    @precondition(lambda self: self.is_stopped or self.is_head_moved)
    @rule()
    def resume_campaign(self):
        self.repository.run_command("resume")
        self.is_stopped = self.is_head_moved = False

    @invariant()
    def check_campaign_matches_model(self):
        repository = self.repository
        status = repository.get_status()
        assert (status["best"], status["iterations"]) == (self.best_value, self.iteration_count)
        assert repository.read_file("src/value.txt") == f"{self.working_tree_value}\n"
        assert repository.read_file("notes.txt") == self.working_tree_notes
        assert repository.run_git("show", "HEAD:src/value.txt") == str(self.best_value)
        assert repository.run_git("show", "HEAD:notes.txt") == "n"
        assert repository.run_git("rev-list", "--count", "main..") == str(self.commit_count)
        assert len(repository.read_file(".experiment/results/t.tsv").splitlines()) == self.iteration_count + 2


TestCampaignStateMachine = CampaignStateMachine.TestCase
TestCampaignStateMachine.settings = settings(
    max_examples=5,
    stateful_step_count=12,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
