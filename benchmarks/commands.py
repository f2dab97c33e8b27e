"""Time every command through `bin/` and as an installed wheel, on a typical input and on one ten times its size.

python benchmarks/commands.py

Measures the last commit. Metrics, tools and judges are instant, so the time is keeploop's own. Four repositories, one
for each size and installation, take each step in turn. Their long histories are built in this process, untimed.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import venv
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

PROJECT_ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(PROJECT_ROOT / "src"), str(PROJECT_ROOT / "tests")]

import rubric_support  # noqa: E402
from in_process import list_subcommands, run_in_process  # noqa: E402
from support import Repository  # noqa: E402

# The typical input. An edit changes 20 lines in each of its files, and one target file in 20 has uncommitted lines.
FILE_COUNT, TARGET_FILE_COUNT, EDITED_FILE_COUNT = 300, 60, 2
OBJECT_FILE_COUNT, DEPENDENCY_FILE_COUNT = 100, 400  # ignored files: beside the source, and in one directory
TRIAL_COUNT, KEEP_COUNT, QUEUED_COUNT = 10, 2, 4
TEST_COUNT, FINDING_COUNT, LOG_ROW_COUNT, RUBRIC_TARGET_COUNT = 200, 100, 200, 2
ROUND_COUNT = 3
METRIC = "grep -c slow src/costs.txt"
GUARD = "grep -q slow src/costs.txt && cat tests/results.tap"
DETACH_OPTIONS = ("--detach-after", 3600)  # as in the skills, the command runs in a worker; this waits for its exit


class Installation(NamedTuple):
    """A directory with keeploop's programs, and the Python that runs them."""

    program_directory: Path
    python_path: Path


class Cost(NamedTuple):
    """The resources that one command used."""

    wall_seconds: float
    cpu_seconds: float
    git_process_count: float


def get_child_cpu_seconds():
    """Return the total CPU time of the child processes that have exited."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build_committed_files(scale, module_paths):
    """Return the committed files of a project `scale` times the typical size, with the targets `module_paths`."""
    body = "".join(f"value_{index} = {index}\n" for index in range(100))
    library_file_count = (FILE_COUNT - TARGET_FILE_COUNT) * scale
    files = {f"lib/d{index // 20}/f{index}.py": f"# {index}\n{body}" for index in range(library_file_count)}
    files |= {path: f"# {index}\n{body}" for index, path in enumerate(module_paths)}
    files["src/costs.txt"] = "".join(f"slow {index}\n-\n-\n-\n" for index in range(FINDING_COUNT * scale))
    files["tests/results.tap"] = "".join(f"ok {index + 1} - case {index}\n" for index in range(TEST_COUNT * scale))
    target_names = [f"P{index}" for index in range(RUBRIC_TARGET_COUNT * scale)]
    clean_room = {"writes": "answer.txt", "command": "grep -rhoP 'quality \\K\\d+' instructions > answer.txt"}
    limits = {"prune_every": 0, "holdout_every": 0, "visit": 100, "patience": 100}
    files["rubric.json"] = json.dumps(rubric_support.build_rubric(target_names, clean_room=clean_room, limits=limits))
    files |= {f"{name}.md": rubric_support.build_target_text(2 if name == "P0" else 7) for name in target_names}
    return files | {"program.md": "Be clear.\n", ".gitignore": "*.o\nnode_modules\nlog.tsv\n.claude\n"}


class TimedRepository(Repository):
    """A project at `path`, `scale` times the typical size, whose commands come from `installation`."""

    def __init__(self, path, scale, installation):
        self.scale = scale
        self.installation = installation
        self.edit_count = 0
        self.costs_by_label = defaultdict(list)
        self.last_result = {}
        self.module_paths = [f"src/p{index // 20}/m{index}.py" for index in range(TARGET_FILE_COUNT * scale)]
        super().__init__(path, build_committed_files(scale, self.module_paths))
        self.write_files({path: self.read_file(path) + "uncommitted = 1\n" for path in self.module_paths[::20]})
        ignored_paths = [f"lib/d{index // 10}/f{index}.o" for index in range(OBJECT_FILE_COUNT * scale)]
        ignored_paths += [f"node_modules/d{index // 20}/f{index}.js" for index in range(DEPENDENCY_FILE_COUNT * scale)]
        self.write_files(dict.fromkeys(ignored_paths, ""))
        log_rows = "".join(f"{index}\tdiscard\tearlier idea {index}\n" for index in range(LOG_ROW_COUNT * scale))
        self.write_files({"log.tsv": f"iteration\tstatus\tdescription\n{log_rows}"})

    def run_timed(self, label, *args, **expected_fields):
        """Run the command before the colon in `label` with `args`, record its cost, and assert `expected_fields`."""
        program, *subcommand = label.partition(":")[0].split()
        program_directory, python_path = self.installation
        command = [python_path] if program == "python" else [program_directory / program, *subcommand, "--json"]
        trace_path = self.path.with_suffix(".trace")
        trace_path.write_text("")
        env = os.environ | {"GIT_TRACE": str(trace_path), "PATH": f"{python_path.parent}:{os.environ['PATH']}"}
        start_time, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
        process = subprocess.run([*command, *map(str, args)], cwd=self.path, env=env, capture_output=True, text=True)
        wall_seconds, cpu_seconds = time.perf_counter() - start_time, get_child_cpu_seconds() - start_cpu_seconds
        git_process_count = trace_path.read_text().count("built-in: git")
        self.costs_by_label[label].append(Cost(wall_seconds, cpu_seconds, git_process_count))
        assert process.returncode == 0, (label, process.stdout, process.stderr)
        self.last_result = json.loads(process.stdout or "{}")
        assert expected_fields.items() <= self.last_result.items(), (label, process.stdout, process.stderr)

    def run_untimed(self, *args):
        """Run `campaign` with `args` in this process."""
        self.last_result = run_in_process(self.path, *args)

    def get_median_cost(self, label):
        """Return the median of each field of the costs recorded for `label`."""
        return Cost(*map(median, zip(*self.costs_by_label[label], strict=True)))

    def write_edit(self, *, is_gain, edit_modules=True):
        """Write a gain or a regression and return its description.

        Each gain edits modules of its own, so that an ablation can remove any one of them.
        """
        self.edit_count += 1
        costs = self.read_file("src/costs.txt")
        module_count = EDITED_FILE_COUNT * self.scale
        if is_gain:
            self.write_files({"src/costs.txt": costs.replace("slow", "fast", self.scale)})
            first_index = EDITED_FILE_COUNT * costs.count("fast")
        else:
            self.write_files({"src/costs.txt": f"{costs}slow {self.edit_count}\n"})
            first_index = len(self.module_paths) - module_count
        if edit_modules:
            for path in self.module_paths[first_index : first_index + module_count]:
                self.write_files({path: self.read_file(path).replace(" = ", f" = {self.edit_count} + ", 20)})
        return f"idea {self.edit_count}"

    def build_history(self, *, edit_modules=True):
        """Run the untimed trials that precede the timed ones."""
        for index in range(TRIAL_COUNT * self.scale - 2 * ROUND_COUNT):
            is_gain = index % (TRIAL_COUNT // KEEP_COUNT) == 0
            self.run_untimed("try", self.write_edit(is_gain=is_gain, edit_modules=edit_modules))

    def submit_research_file(self, file_name, content):
        """Write `content` as JSON to `file_name` in the research directory, and time `campaign tell` on it."""
        path = Path(self.last_result["research_dir"], file_name)
        self.write_files({path: json.dumps(content)})
        self.run_timed("campaign tell: research", path)


# Each scenario is a generator that yields after every step, so that the repositories can be interleaved.


def time_trials(repository, workflow, *, edit_modules=True):
    """Time discards, keeps and `status` in the running campaign, under labels that name `workflow`."""
    for _ in range(ROUND_COUNT):
        for status in ("discard", "keep"):
            description = repository.write_edit(is_gain=status == "keep", edit_modules=edit_modules)
            yield repository.run_timed(f"campaign try: {workflow}, {status}", description, status=status)
        yield repository.run_timed(f"campaign status: {workflow}")


def time_experiment(repository):
    """Time the commands of the experiment workflow, a batch and an ablation."""
    options = ("--metric", METRIC, "--minimize", "--guard", GUARD, "--overnight", "--prior", "log.tsv")
    yield repository.run_timed("campaign check", "src", "src/costs.txt", *options, *DETACH_OPTIONS, ok=True)
    yield repository.run_timed("campaign start", "src", "src/costs.txt", *options, *DETACH_OPTIONS)
    yield repository.build_history()
    yield repository.run_untimed("resume", "--iterations", 100)
    yield from time_trials(repository, "experiment")
    for _ in range(ROUND_COUNT):
        description = repository.write_edit(is_gain=False)
        yield repository.run_timed("campaign try: not detached", description, "--detach-after", 0, status="discard")
        yield repository.run_timed("campaign retry", 2, status="discard")
        yield repository.run_timed("campaign show", 2)
        yield repository.run_timed("campaign note", "learning", "Nothing yet")
        for subcommand in ("stop", "resume", "wait", "watch", "report"):
            yield repository.run_timed(f"campaign {subcommand}")
        repository.write_edit(is_gain=False)
        yield repository.run_timed("campaign restore", "src")
        note_paths = [f"notes/{index}.txt" for index in range(EDITED_FILE_COUNT * repository.scale)]
        repository.write_files(dict.fromkeys(note_paths, str(repository.edit_count)))
        yield repository.run_timed("campaign adopt", "notes")
        yield repository.run_timed("campaign queue", repository.write_edit(is_gain=False), status="queued")
    for index in range(QUEUED_COUNT * repository.scale - ROUND_COUNT):
        repository.run_untimed("queue", repository.write_edit(is_gain=index == 0))
    yield repository.run_timed("campaign batch", "--jobs", 2)
    yield repository.run_untimed("resume", "--iterations", 1)
    agent_command = "echo slow >> src/costs.txt; echo an idea"
    yield repository.run_timed("campaign run", "--agent", agent_command, stop="budget_exhausted")
    yield repository.run_untimed("resume", "--iterations", 1)
    yield repository.run_timed("campaign finish: experiment", guard="passed")
    yield from time_ablation(repository)
    yield repository.run_timed("campaign abort")


def time_ablation(repository):
    """Time an ablation of the finished experiment's keeps, grouped into `repository.scale` components."""
    results_log = repository.read_file(f".experiment/results/{repository.last_result['name']}.tsv")
    rows = [line.split("\t") for line in results_log.splitlines()]
    kept_iterations = [int(row[0]) for row in rows if row[5] == "keep"]
    components = [
        {"name": f"part-{index}", "trials": kept_iterations[index :: repository.scale]}
        for index in range(repository.scale)
    ]
    components_path = repository.path.with_suffix(".json")
    components_path.write_text(json.dumps({"components": components}))
    yield repository.run_timed("ablation", "--components", components_path, *DETACH_OPTIONS, failed=[])
    yield repository.run_timed("campaign ablation", "--run-dir", repository.last_result["run_dir"])


def time_profile(repository):
    """Time the commands of a profile campaign."""
    tools = ("--command", "lint=grep -Hn slow src/costs.txt", "--command", f"tests={GUARD}", "--drop", "types")
    options = ("--no-judge", *tools, "--iterations", 100, "--patience", 0, *DETACH_OPTIONS)
    yield repository.run_timed("campaign autoresearch: profile", "src", "src/costs.txt", *options)
    yield repository.build_history()
    yield from time_trials(repository, "profile")
    yield repository.run_timed("campaign finish: profile")
    yield repository.run_untimed("abort")


def time_rubric(repository):
    """Time the commands of a rubric campaign."""

    def write_judgment():
        return rubric_support.judge_packet(repository.last_result["tasks"][0])

    def write_target_edit():
        repository.edit_count += 1
        repository.write_files({"P0.md": rubric_support.build_target_text(2, f"Idea {repository.edit_count}.")})
        return f"idea {repository.edit_count}"

    options = ("--rubric", "rubric.json", "--iterations", 100, *DETACH_OPTIONS)
    yield repository.run_timed("campaign autoresearch: rubric", "t", *options)
    while repository.last_result["needs"] == "judge":
        repository.run_untimed("tell", write_judgment())
    for _ in range(ROUND_COUNT * (repository.scale - 1)):
        repository.run_untimed("try", write_target_edit())
        repository.run_untimed("tell", write_judgment())
    for _ in range(ROUND_COUNT):
        yield repository.run_timed("campaign try: rubric", write_target_edit(), status="awaiting_judge")
        yield repository.run_timed("campaign tell: rubric", write_judgment(), status="discard")
        yield repository.run_timed("campaign status: rubric")
    yield repository.run_timed("campaign finish: rubric")
    yield repository.run_untimed("abort")


def time_research(repository):
    """Time the commands of a research campaign."""

    def time_planning(*descriptions):
        yield repository.submit_research_file("plan.json", {"summary": "Costs.", "questions": ["Why?"]})
        yield repository.run_timed("campaign approve")
        yield repository.submit_research_file("synthesis.md", "They could be lower.")
        hypotheses = [{"description": text, "expected_impact": "1%", "rationale": "A guess."} for text in descriptions]
        yield repository.submit_research_file("hypotheses.json", hypotheses)
        yield repository.run_timed("campaign approve")

    options = ("--file", "src/costs.txt", "--metric", METRIC, "--direction", "lower", "--guard", GUARD, "--goal", 0)
    budget_options = ("--hypotheses", 5, "--inner-iterations", 20, "--patience", 0)
    yield repository.run_timed("campaign research", "Why so slow?", *options, *budget_options, *DETACH_OPTIONS)
    yield from time_planning("A dead end")
    yield repository.run_untimed("try", repository.write_edit(is_gain=False, edit_modules=False))
    yield repository.run_timed("campaign conclude", "It cannot help", stop="pivoted")
    yield repository.run_timed("campaign reword", "Why not faster?")
    yield from time_planning(*(f"Cut cost {index}" for index in range(5)))
    yield repository.build_history(edit_modules=False)
    yield from time_trials(repository, "research", edit_modules=False)
    yield repository.run_timed("campaign finish: research")
    yield repository.run_untimed("abort")


def time_others(repository):
    """Time a bare Python and the commands that need no running campaign."""
    for _ in range(ROUND_COUNT):
        yield repository.run_timed("python: bare", "-c", "pass")
        yield repository.run_timed("hashcmd", METRIC)
        yield repository.run_timed("tsv-append", "log.tsv", "iteration=1", "status=keep", "description=an idea")
        yield repository.run_timed("campaign snapshot")
        yield repository.run_timed("campaign doctor", "--host", "claude")
        yield repository.run_timed("campaign list")
    campaign_names = [campaign["name"] for campaign in repository.last_result["campaigns"]]
    yield repository.run_timed("campaign clean", *campaign_names, "--force", "--yes", kept={})
    yield repository.run_timed("campaign install", "--host", "claude", "--project")
    yield repository.run_timed("campaign demo")


def install_keeploop(directory):
    """Return the plugin and the wheel `Installation`, both in `directory`. The plugin's Python has no packages."""
    plugin_root = directory / "plugin"
    subprocess.run(["git", "clone", "-q", PROJECT_ROOT, plugin_root], check=True)
    for name in ("bare", "wheel"):
        venv.create(directory / name, with_pip=True, symlinks=True)
    bare_python, wheel_python = directory / "bare/bin/python", directory / "wheel/bin/python"
    subprocess.run([wheel_python, "-m", "pip", "install", plugin_root], check=True, capture_output=True)
    subprocess.run([bare_python, plugin_root / "bin/campaign", "--help"], check=True, capture_output=True)
    subprocess.run([bare_python, "-m", "compileall", "-q", plugin_root / "src"], check=True)  # as first calls would
    return Installation(plugin_root / "bin", bare_python), Installation(wheel_python.parent, wheel_python)


def isolate_environment(home_directory):
    """Exclude the user's settings and any agent's session from the measurement, with `home_directory` as HOME."""
    inherited_variables = {name: os.environ[name] for name in ("PATH", "KEEPLOOP_CACHE")}
    os.environ.clear()
    os.environ.update(inherited_variables, HOME=str(home_directory), TMPDIR=str(home_directory))
    os.environ["GIT_CONFIG_NOSYSTEM"] = "1"
    git_config = "[user]\nname = Benchmark\nemail = benchmark@example.com\n[gc]\nauto = 0\n"
    (home_directory / ".gitconfig").write_text(git_config)


def print_table(repositories):
    """Print the costs of `bin/`, and their ratio to the wheel's over both sizes.

    `repositories` are the plugin's typical and tenfold repositories, then the wheel's.
    """
    bare_costs = [cost for repository in repositories for cost in repository.costs_by_label["python: bare"]]
    bare_seconds = median(cost.wall_seconds for cost in bare_costs)
    print("| Command | Usual | To bare Python | Tenfold | To usual | In CPU time | Git processes | `bin/` to wheel |")
    print("|---" * 8 + "|")
    for label in repositories[0].costs_by_label:
        typical, tenfold, *wheel_costs = (repository.get_median_cost(label) for repository in repositories)
        wheel_ratio = (typical.wall_seconds + tenfold.wall_seconds) / sum(cost.wall_seconds for cost in wheel_costs)
        print(
            f"| {label} | {1000 * typical.wall_seconds:,.0f} ms | {typical.wall_seconds / bare_seconds:.0f} "
            f"| {1000 * tenfold.wall_seconds:,.0f} ms | {tenfold.wall_seconds / typical.wall_seconds:.1f} "
            f"| {tenfold.cpu_seconds / typical.cpu_seconds:.1f} "
            f"| {typical.git_process_count:,.0f} to {tenfold.git_process_count:,.0f} | {wheel_ratio:.2f} |"
        )


def run_benchmark(directory):
    """Time every scenario in repositories under `directory` and print the table. Exit if a command was not timed."""
    os.environ["KEEPLOOP_CACHE"] = str(directory / "cache")
    installations = install_keeploop(directory)
    isolate_environment(directory)
    repositories = [
        TimedRepository(directory / f"{index}-{scale}", scale, installation)
        for index, installation in enumerate(installations)
        for scale in (1, 10)
    ]
    for scenario in (time_experiment, time_profile, time_rubric, time_research, time_others):
        print(f"Timing: {scenario.__name__.removeprefix('time_')}", file=sys.stderr)
        for _ in zip(*map(scenario, repositories), strict=True):
            pass
    print_table(repositories)
    all_commands = {f"campaign {name}" for name in list_subcommands()}
    all_commands |= {path.stem for path in (PROJECT_ROOT / "bin").glob("*.cmd")} - {"campaign"}
    timed_commands = {label.partition(":")[0] for label in repositories[0].costs_by_label}
    if untimed_commands := all_commands - timed_commands:
        sys.exit(f"Not timed: {', '.join(sorted(untimed_commands))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="keeploop-commands-") as temporary_directory:
        run_benchmark(Path(temporary_directory).resolve())
