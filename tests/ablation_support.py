"""A repository whose metric is a sum of shell variables, for tests of `ablation`."""

import json
from pathlib import Path

from support import Repository

METRIC_COMMAND = "sh bench.sh"
GUARD_COMMAND = "sh check.sh"
SOURCE_PATH = "src/cost.sh"


class AblationRepository(Repository):
    """A `Repository` with methods to finish a campaign and ablate it."""

    def run_campaign(self, *edits, flags=(), metric=METRIC_COMMAND, guard=GUARD_COMMAND):
        """Start a campaign, keep each of `edits`, and finish. An edit is files, or (old, new) text in src/cost.sh."""
        targets = ["src", *(f"src/{path.name}" for path in self.path.glob("src/*.sh"))]
        self.start_campaign("--guard", guard, *flags, metric=metric, targets=targets)
        for number, edit in enumerate(edits, start=1):
            files = edit if isinstance(edit, dict) else {SOURCE_PATH: self.read_file(SOURCE_PATH).replace(*edit)}
            assert self.run_trial(files, f"step {number}")["status"] == "keep"
        self.run_json("finish")

    def run_ablation(self, *args, **options):
        """Run `ablation` with `args`, and return the JSON result."""
        return self.run_json(*args, program="ablation", **options)

    def run_failing_ablation(self, *args, error_code, **options):
        """Run `ablation` with `args`, assert that it fails with `error_code`, and return its notices and message."""
        return self.run_failing(*args, program="ablation", error_code=error_code, **options)

    def list_worktrees(self):
        """Return the linked worktrees that git has registered."""
        return self.run_git("worktree", "list").splitlines()[1:]


def create_shell_repository(
    path, metric_script="echo $((a + b + c))", guard_script="[ $a -gt 0 ]", source="a=50\nb=30\nc=20\n", files=None
):
    """Create a repository at `path` whose two scripts run with the variables of `source`, and that has `files`."""
    scripts = {"bench.sh": f". {SOURCE_PATH}\n{metric_script}\n", "check.sh": f". {SOURCE_PATH}\n{guard_script}\n"}
    return AblationRepository(path, {SOURCE_PATH: source, **scripts, **(files or {})})


def get_losses(result):
    """Return the loss of each ranked variant in `result`, by name."""
    return {row["name"]: row["loss"] for row in result["ranked"]}


def read_artifact(result, relative_path):
    """Return the text of the file at `relative_path` in the run directory of `result`."""
    return Path(result["run_dir"], relative_path).read_text()


def load_artifact(result, relative_path):
    """Return the parsed JSON file at `relative_path` in the run directory of `result`."""
    return json.loads(read_artifact(result, relative_path))
