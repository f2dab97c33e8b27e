"""Kill keeploop at random times, and check the repository after the next command has recovered.

python benchmarks/kills.py [--kills N] [--seed N]
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import Repository

COMMITTED_CODE = "".join(f"line {number}\n" for number in range(30))
STAGED_CODE = COMMITTED_CODE.replace("line 1\n", "staged\n")
UNSTAGED_CODE = STAGED_CODE.replace("line 10\n", "unstaged\n")
KEPT_EDIT = {"src/value": "80\n", "src/code": UNSTAGED_CODE.replace("line 20\n", "kept\n")}
# The background sleep keeps running unless keeploop kills it. The move stands for a user's save during a measurement.
METRIC = "sleep 60 & sleep 0.01; [ ! -e ../saved ] || mv ../saved src/saved; cat src/value"
# Without src/old it passes only on the orphaned copy, so a clean workspace fails.
GUARD = "mkdir -p build; cp src/ol[d] build; test -e build/old"
START_ARGUMENTS = ["start", "src", "src/value", "--minimize", "--name", "t", "--guard", GUARD, "--metric", METRIC]
SAVED_CONTENT = "saved during a measurement\n"
GIT_EXIT_TIMEOUT_SECONDS = 5
IGNORED_PATH = "src/local.cfg"


class KillCase(NamedTuple):
    """A command to kill, and the edit that is in the working tree when it starts."""

    name: str
    arguments: list[str]
    edit: dict[str, str | None]


def build_candidate_edit(value):
    """Return an edit that sets the metric to `value` and modifies, adds and deletes a file."""
    code = KEPT_EDIT["src/code"] + "tried\n"
    return {"src/value": f"{value}\n", "src/code": code, "src/new": "new\n", "src/old": None}


CASES = (
    KillCase("start", START_ARGUMENTS, {}),
    KillCase("try (keep)", ["try", "better"], build_candidate_edit(50)),
    KillCase("try (discard)", ["try", "worse"], build_candidate_edit(90)),
    KillCase("try (saved file)", ["try", "disturbed"], build_candidate_edit(90)),
    KillCase("try (ignored file)", ["try", "ignored"], build_candidate_edit(50) | {IGNORED_PATH: "edited\n"}),
    KillCase("finish (revert)", ["finish"], {}),
    KillCase("finish", ["finish"], {"src/draft": "the user's untried edit\n"}),
    KillCase("abort", ["abort"], {}),
)


class Templates(NamedTuple):
    """The repositories that the cases copy."""

    initial: Repository  # has every kind of uncommitted work
    started: Repository  # after a campaign's first keep
    faulty: Repository  # after a second keep, which fails in a clean workspace


def create_templates(directory):
    """Return the `Templates`, created in `directory`."""
    files = {"src/value": "100\n", "src/code": COMMITTED_CODE, "src/old": "old\n", "notes": "notes\n"}
    files |= {".gitignore": "build/\n*.cfg\n", "src/unit.c": "int unit;\n"}  # `start` breaks a compiled target
    initial_template = Repository(directory / "initial", files)
    initial_template.write_files({"notes": "stashed\n"})
    initial_template.run_git("stash")
    initial_template.write_files({"src/code": STAGED_CODE, "added": "staged\n"})
    initial_template.run_git("add", ".")
    initial_template.write_files({"src/code": UNSTAGED_CODE, "src/draft": "untracked\n", "notes": "unstaged\n"})
    initial_template.write_files({IGNORED_PATH: "original\n", "build/old": "old\n"})
    started_template = Repository(shutil.copytree(initial_template.path, directory / "started"))
    started_template.run_command(*START_ARGUMENTS)
    assert started_template.run_trial(KEPT_EDIT)["status"] == "keep"
    faulty_template = Repository(shutil.copytree(started_template.path, directory / "faulty"))
    assert faulty_template.run_trial(build_candidate_edit(50))["status"] == "keep"
    return Templates(initial_template, started_template, faulty_template)


def find_record_faults(repository, status):
    """Yield each inconsistency between `status`, the results log and the campaign's branch."""
    rows = [row.split("\t") for row in repository.read_file(".experiment/results/t.tsv").splitlines()[1:]]
    commits = [commit[:7] for commit in repository.run_git("rev-list", "--reverse", "main..experiment/t").split()]
    if "revert" in repository.run_git("log", "-1", "--format=%s", "experiment/t"):
        rows, commits = [*rows[:-2], rows[-1]], commits[:-2]  # a second row corrects the keep
    if [row[0] for row in rows] != [str(iteration) for iteration in range(status["iterations"] + 1)]:
        yield "the TSV and the journal disagree"
    if commits != [row[1] for row in rows if row[5] == "keep"] or len(commits) != status["kept"]:
        yield "the branch and the journal disagree"
    if repository.run_git("show", "experiment/t:src/value") != f"{status['best']:.0f}":
        yield "the branch does not contain the best measured value"
    if "staged" in repository.run_git("show", "experiment/t:src/code"):
        yield "uncommitted work was committed"


def list_leftover_commands(directories):
    """Return the commands that run in `directories`. Git may first finish a write, which a kill does not stop."""
    processes = [
        process
        for process in psutil.process_iter(["cwd", "name", "cmdline"])
        if (process.info["cwd"] or "").startswith(directories)
    ]
    git_processes = [process for process in processes if process.info["name"] == "git"]
    exited_processes, _ = psutil.wait_procs(git_processes, timeout=GIT_EXIT_TIMEOUT_SECONDS)
    if git_processes:
        print(f"Waited for {[process.info['cmdline'] for process in git_processes]}", flush=True)
    return [process.info["cmdline"] for process in processes if process not in exited_processes]


def remove_side_effects(repository, case):
    """Undo what `case` does besides its edit, and yield a fault if its saved or ignored content was lost."""
    if case.name == "try (saved file)":
        saved_paths = [
            path for path in (repository.path / "src/saved", repository.path.parent / "saved") if path.exists()
        ]
        if [path.read_text() for path in saved_paths] != [SAVED_CONTENT]:
            yield "the saved file is lost"
        for path in saved_paths:
            path.unlink()
    if IGNORED_PATH in case.edit:
        versions = repository.read_file(IGNORED_PATH)
        if versions == "original\n":
            versions += repository.run_git("-C", ".keeploop/t/backups", "log", "-p", "--tags") + "\n"
        if "edited\n" not in versions:
            yield "the ignored file's edit is lost"
        repository.write_files({IGNORED_PATH: "original\n"})


def find_faults(repository, case, templates, unedited_state, edited_state):
    """Run `campaign status` to recover `repository` after `case` was killed, and yield each fault.

    `unedited_state` and `edited_state` are the repository's states without and with `case.edit`.
    """

    def is_git_output_unchanged(*args):
        return repository.run_git(*args) == templates.initial.run_git(*args)

    status = json.loads(repository.spawn_command("status", "--json").communicate()[0])
    yield from remove_side_effects(repository, case)
    state, temporary_directory = repository.capture_state(), repository.path.parent / "tmp"
    directories = (str(repository.path), str(temporary_directory))
    if commands := list_leftover_commands(directories):
        yield f"a process is still running: {commands}"
    if list(temporary_directory.glob("keeploop-*")) or "\n" in repository.run_git("worktree", "list"):
        yield "a worktree remains"
    if "missing" in repository.run_git("fsck", "--connectivity-only", "--no-dangling"):
        yield "a ref or the index depends on a private object"
    if list(repository.path.glob(".git/**/*.lock")):
        yield "a git lock file remains"
    if not is_git_output_unchanged("rev-parse", "main", "stash"):
        yield "the user's branch or stash moved"
    if "error" in status:
        if case.name != "start" or state != unedited_state or not is_git_output_unchanged("for-each-ref"):
            yield f"there is no campaign, and the repository is not in its initial state: {status['error']}"
        return

    yield from find_record_faults(repository, status)
    is_aborted = status["next"].startswith("Aborted")
    if repository.run_git("branch", "--show-current") != ("main" if is_aborted else "experiment/t"):
        yield "the checkout is on the wrong branch"
    has_edited_files = state.files == edited_state.files
    if is_aborted:
        is_expected_state = state == templates.initial.capture_state()
    elif case.name == "finish (revert)":
        expected_state = unedited_state if status["kept"] == 2 else templates.started.capture_state()
        is_expected_state = (state.files, state.index) == (expected_state.files, expected_state.index)
    elif status["kept"] == 2:
        is_expected_state = has_edited_files and is_git_output_unchanged("diff", "--cached", "--numstat")
    elif case.name.startswith("try") and state == unedited_state:
        is_expected_state = "+tried" in repository.run_git("log", "-p", "--glob=refs/keeploop/*/trial-2-*")
    else:  # no trial began, so the edit is still in the working tree and is not the incumbent
        is_expected_state = has_edited_files and state.index == edited_state.index and status["iterations"] < 2
    if not is_expected_state:
        yield "the files or the index differ from the expected state"


def run_until_random_kill(repository, case, durations_by_case, rng):
    """Run `case` in `repository`, kill it at a random time, and return whether it was killed before it exited.

    Updates `durations_by_case`, the estimated seconds of each case. A case without an estimate runs to completion.
    """
    lock_path = repository.path / ".keeploop/.lock"
    lock_path.unlink(missing_ok=True)
    process = repository.spawn_command(
        *case.arguments, env={"TMPDIR": str(repository.path.parent / "tmp")}, start_new_session=True
    )
    while not lock_path.exists() and process.poll() is None:  # a kill during the imports would test nothing
        time.sleep(0.001)
    start_time = time.monotonic()
    kill_delay = rng.uniform(0, 1.1 * durations_by_case[case.name]) if case.name in durations_by_case else None
    try:
        process.wait(kill_delay)
        durations_by_case[case.name] = time.monotonic() - start_time
    except subprocess.TimeoutExpired:
        rng.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        durations_by_case[case.name] *= 1.02  # keeps the end of the command reachable if the machine slows down
    process.communicate()
    return process.returncode == -signal.SIGKILL


def run_kills(kill_count, seed, scratch_directory):
    """Kill `kill_count` commands, cycling through `CASES`. Return the kill count of each case, and every fault."""
    rng = random.Random(seed)
    templates = create_templates(scratch_directory)
    (scratch_directory / "tmp").mkdir()
    kill_counts, faults, durations_by_case = Counter(), [], {}
    while kill_counts.total() < kill_count:
        case = CASES[kill_counts.total() % len(CASES)]
        template = {"start": templates.initial, "finish (revert)": templates.faulty}.get(case.name, templates.started)
        repository = Repository(shutil.copytree(template.path, scratch_directory / "repo"))
        unedited_state = repository.capture_state()
        repository.write_files({path: content for path, content in case.edit.items() if path != IGNORED_PATH})
        edited_state = repository.capture_state()
        if IGNORED_PATH in case.edit:
            repository.write_files({IGNORED_PATH: case.edit[IGNORED_PATH]})
        if case.name == "try (saved file)":
            repository.write_files({"../saved": SAVED_CONTENT})

        if run_until_random_kill(repository, case, durations_by_case, rng):
            kill_counts[case.name] += 1

        if case_faults := list(find_faults(repository, case, templates, unedited_state, edited_state)):
            preserved_path = repository.path.rename(scratch_directory / f"fault-{len(faults)}")
            faults.append(f"{case.name}: {'; '.join(case_faults)} ({preserved_path})")
            print(faults[-1], flush=True)
        else:
            shutil.rmtree(repository.path)
    return kill_counts, faults


def main():
    """Run the benchmark, and exit with 1 if it finds a fault."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    scratch_directory = Path(tempfile.mkdtemp(prefix="keeploop-kills-")).resolve()
    kill_counts, faults = run_kills(options.kills, options.seed, scratch_directory)
    print(f"{len(faults)} faults in {kill_counts.total()} kills: {dict(kill_counts)}")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
