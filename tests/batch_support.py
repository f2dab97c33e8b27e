"""A repository whose metric logs each run and can be reprogrammed, for tests of concurrent measurement."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from support import Repository

# Prints the sum of three numbers. It logs the run first, then sources the hook, which may change `total`.
METRIC_SCRIPT = """\
set -eu
total=$(( $(cat src/a) + $(cat src/b) + $(cat src/c) ))
echo "${KEEPLOOP_SLOT:-checkout} $total $$" >> "$EXTERNAL_DIRECTORY/runs"
source "$EXTERNAL_DIRECTORY/hook"
echo $total
"""


class MetricRun(NamedTuple):
    """One logged run of the metric. `slot` is the slot's index, or "checkout"."""

    slot: str
    total: int
    pid: int


class SumRepository(Repository):
    """A repository whose metric is src/a + src/b + src/c. The hook and the run log are in `external_directory`."""

    def __init__(self, path, external_directory):
        files = {"src/a": "100\n", "src/b": "100\n", "src/c": "100\n", "src/unread": "x\n"}
        super().__init__(path, files | {"tests/metric.sh": METRIC_SCRIPT})
        self.external_directory = external_directory
        self.set_metric_hook("")

    def start_sum_campaign(self, *args):
        """Start a campaign with `args` that minimizes the sum."""
        return self.start_campaign(*args, metric="bash tests/metric.sh", targets=["src", "src/a", "src/b", "src/c"])

    def set_metric_hook(self, script):
        """Make each later run of the metric source `script`, and clear the run log."""
        (self.external_directory / "hook").write_text(script)
        (self.external_directory / "runs").write_text("")

    def queue_edit(self, **contents):
        """Write `contents`, by file name under src/, queue that edit, and return the JSON result."""
        self.write_files({f"src/{name}": f"{content}\n" for name, content in contents.items()})
        return self.run_json("queue", " ".join(f"{name}={content}" for name, content in contents.items()))

    def run_batch(self, *args):
        """Run `campaign batch` with `args`. Return the JSON result, with each candidate's outcome under "outcomes"."""
        result = self.run_json("batch", *args)
        return result | {"outcomes": [candidate["outcome"] for candidate in result["candidates"]]}

    def read_metric_runs(self):
        """Return each `MetricRun` since the hook was set."""
        rows = map(str.split, (self.external_directory / "runs").read_text().splitlines())
        return [MetricRun(slot, int(total), int(pid)) for slot, total, pid in rows]

    def list_unfinished_runs(self):
        """Return each `MetricRun` whose process exists and is not a zombie."""
        processes = psutil.process_iter(["status"])
        running_pids = {process.pid for process in processes if process.info["status"] != psutil.STATUS_ZOMBIE}
        return [run for run in self.read_metric_runs() if run.pid in running_pids]

    def list_worktrees(self):
        """Return keeploop's temporary directories, and the linked worktrees that git has registered."""
        directories = [path for path in (self.external_directory / "tmp").glob("keeploop-*") if path.is_dir()]
        return directories + self.run_git("worktree", "list").splitlines()[1:]


@contextmanager
def create_sum_repository(path, monkeypatch):
    """Yield a `SumRepository` at `path`, with EXTERNAL_DIRECTORY and TMPDIR set through `monkeypatch`."""
    # Not under tmp_path: Ray creates Unix sockets here, and their paths have a length limit.
    with tempfile.TemporaryDirectory() as external_directory:
        (Path(external_directory) / "tmp").mkdir()
        monkeypatch.setenv("EXTERNAL_DIRECTORY", external_directory)
        monkeypatch.setenv("TMPDIR", f"{external_directory}/tmp")
        yield SumRepository(path, Path(external_directory))
