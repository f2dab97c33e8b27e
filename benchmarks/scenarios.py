"""Test the skills on third-party repositories, each with the prompt that a new user would type.

    python benchmarks/scenarios.py NAME DIRECTORY [--agent claude]

Creates the repository and prints the prompt, to give to a model that has seen only the installed skills. Count its
wrong calls, unnecessary reads, questions and early stops. With --agent, `campaign run` drives the scenario instead.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CAMPAIGN_PROGRAM = Path(__file__).resolve().parents[1] / "bin/campaign"
PYTHON_SETUP = f"{shlex.quote(sys.executable)} -m venv .venv && .venv/bin/pip install -q pytest"


class Scenario(NamedTuple):
    """A third-party project and the user's request."""

    download_command: str  # writes one archive to the working directory
    setup_command: str
    prompt: str
    start_arguments: str  # what a model should derive from `prompt`; used with --agent


def build_download_command(name, version):
    """Return the shell command that downloads the source distribution of package `name` at `version`."""
    return f"{shlex.quote(sys.executable)} -m pip download -q --no-deps --no-binary {name} {name}=={version}"


SCENARIOS = {
    "python": Scenario(
        build_download_command("tabulate", "0.9.0"),
        f"{PYTHON_SETUP} -e .",
        "/experiment make tabulate faster on big tables, five tries at most",
        "start tabulate --iterations 5 --time "
        "\".venv/bin/python -c 'from tabulate import tabulate; tabulate([[n, n / 7, hex(n)] for n in range(9000)])'\"",
    ),
    "compiled": Scenario(
        build_download_command("ujson", "5.10.0"),
        f"{PYTHON_SETUP} setuptools setuptools_scm -e .",
        "/experiment speed up ujson.dumps on lists of small dicts, four tries at most",
        "start lib python --iterations 4 --build '.venv/bin/python setup.py -q build_ext --inplace' --time "
        "\".venv/bin/python -c 'import ujson; [ujson.dumps([dict(id=7, name=hex(n))] * 999) for n in range(2000)]'\"",
    ),
    "javascript": Scenario(
        "npm pack --silent minimist@1.2.8",
        "npm install --silent --no-package-lock",
        "/autoresearch improve the code quality of this package, three rounds at most",
        "autoresearch index.js --profile quality --max-iterations 3",
    ),
    "rubric": Scenario(
        build_download_command("typer", "0.37.1"),
        f"{PYTHON_SETUP} -e .",
        "/autoresearch improve the agent skill that Typer ships, judged by the CLIs that models write from it; "
        "write the rubric yourself, two rounds at most",
        "autoresearch skill --max-iterations 2",
    ),
    "research": Scenario(
        build_download_command("parse", "1.20.2"),
        f"{PYTHON_SETUP} pytest-cov -e .",
        "/research-protocol find out what would make parse() faster on log lines; one cycle, and don't wait for me",
        "research 'What would make parse faster?' --file parse.py --direction lower --outer-iterations 1 --yes "
        "--metric \".venv/bin/python -m timeit -s 'import parse' 'parse.parse(str(dict()), str(7))'\"",
    ),
}
ABLATION_PROMPT = "/ablation which of those changes actually mattered?"


def create_repository(scenario, root):
    """Download the project of `scenario` to `root`, commit it and run its setup command."""
    with tempfile.TemporaryDirectory() as download_directory:
        subprocess.run(
            scenario.download_command, shell=True, cwd=download_directory, check=True, stdout=subprocess.DEVNULL
        )
        [archive_path] = Path(download_directory).iterdir()
        shutil.unpack_archive(archive_path, Path(download_directory, "unpacked"))
        [source_directory] = Path(download_directory, "unpacked").iterdir()
        shutil.copytree(source_directory, root)
    with (root / ".gitignore").open("a") as gitignore:
        gitignore.write("\n.venv/\nnode_modules/\n__pycache__/\n*.egg-info/\nbuild/\n*.so\n")
    # `add -f`, because some projects track files that their own .gitignore matches.
    commit = "git init -q && git add -f . && git -c user.name=test -c user.email=test@localhost commit -qm Published"
    subprocess.run(f"{commit} && {scenario.setup_command}", shell=True, cwd=root, check=True)


def main():
    """Create the selected scenario's repository, then print its prompt or run it with an agent."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=SCENARIOS)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--agent")
    options = parser.parse_args()
    scenario, root = SCENARIOS[options.name], options.directory
    create_repository(scenario, root)
    if not options.agent:
        print(f"In {root}, say: {scenario.prompt}\nAfter an experiment, tell another model: {ABLATION_PROMPT}")
        return
    if options.name == "rubric":  # a model would have written the rubric first
        (root / ".autoresearch").mkdir()
        shutil.copy(Path(__file__).with_name("typer-rubric.yaml"), root / ".autoresearch/rubric.yaml")
    for arguments in (shlex.split(scenario.start_arguments), ["run", "--agent", options.agent]):
        subprocess.run([sys.executable, CAMPAIGN_PROGRAM, *arguments], cwd=root, check=True)


if __name__ == "__main__":
    main()
