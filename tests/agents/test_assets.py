"""Tests of the manifests, the skills, and every command line that a skill or a page shows."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import PROJECT_ROOT

from keeploop.cli.commands.ablation import run_ablation_command
from keeploop.cli.commands.hashcmd import print_command_hash
from keeploop.cli.commands.tsv_append import append_tsv_row
from keeploop.cli.main import campaign_group

MAX_SKILL_BYTES = 6000
GENERATED_FILE_NAMES = ("report.md", "brief.md", "program.md")
SKILL_DIRECTORIES = sorted((PROJECT_ROOT / "skills").iterdir())
PAGES = [PROJECT_ROOT / "README.md", PROJECT_ROOT / "examples/github-actions.yml"]
PAGES += [page for name in ("skills", "references", "docs", "examples") for page in (PROJECT_ROOT / name).rglob("*.md")]

COMMANDS = {
    "campaign": campaign_group,
    "ablation": run_ablation_command,
    "hashcmd": print_command_hash,
    "tsv-append": append_tsv_row,
    **{f"campaign {name}": campaign_group.get_command(None, name) for name in campaign_group.list_commands(None)},
}
FLAGS_BY_COMMAND = {
    name: {"--help", *(flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts))}
    for name, command in COMMANDS.items()
}
FLAGS_BY_COMMAND |= {
    "/experiment": FLAGS_BY_COMMAND["campaign start"],
    "/ablation": FLAGS_BY_COMMAND["ablation"],
    "/autoresearch": FLAGS_BY_COMMAND["campaign autoresearch"],
    "/research-protocol": FLAGS_BY_COMMAND["campaign research"],
}
OTHER_PROGRAMS_FLAGS = {"--strict"}
KNOWN_FLAGS = OTHER_PROGRAMS_FLAGS.union(*FLAGS_BY_COMMAND.values())

CODE_FENCE_PATTERN = re.compile(r"(?ms)^ *```.*?\n(.*?)^ *```")
INVOCATION_PATTERN = re.compile(
    r"(?:^|[|;&(]|run:) *(?:\$ )?(?:\S*bin/)?(campaign(?:\.py)? [a-z-]+|/?[a-z][a-z-]*)(?= |$)([^|;&]*)"
)


def extract_code_lines(markdown):
    """Return the lines of the code blocks in `markdown`, and its inline code."""
    markdown = re.sub(r"\\\n\s*", " ", markdown)
    prose = CODE_FENCE_PATTERN.sub("", markdown)
    fenced_lines = "\n".join(CODE_FENCE_PATTERN.findall(markdown)).splitlines()
    indented_lines = re.findall(r"(?m)^    +(.*)", prose)
    inline_spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]
    return [*fenced_lines, *indented_lines, *inline_spans]


def find_unknown_commands_and_flags(markdown):
    """Yield each keeploop command and flag in the code of `markdown` that does not exist."""
    for code_line in extract_code_lines(markdown):
        # What is quoted, or follows `--` or `#`, belongs to another program.
        line = re.split(r" -- | # ", re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", code_line))[0].strip()
        for name, arguments in INVOCATION_PATTERN.findall(line):
            name = name.replace(".py", "")
            if name.startswith("campaign --"):
                name, arguments = "campaign", name + arguments
            if name in FLAGS_BY_COMMAND:
                flags = re.findall(r"--[\w-]+", arguments)
                yield from (f"{name} {flag}" for flag in flags if flag not in FLAGS_BY_COMMAND[name])
            elif name.startswith("campaign "):
                yield name
        if line.startswith("--"):
            yield from set(re.findall(r"--\w[\w-]*", line)) - KNOWN_FLAGS


def test_page_check_detects_unknown_commands_and_flags():
    page = "Run `campaign begin`, `--fastest`.\n\n    bin/campaign try 'x --y' \\\n  --goal 1\n```\n/ablation --z\n```"

    expected = {"campaign begin", "--fastest", "campaign try --goal", "/ablation --z"}
    assert set(find_unknown_commands_and_flags(page)) == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT_ROOT).as_posix())
def test_page_shows_only_existing_commands_and_flags(page):
    assert list(find_unknown_commands_and_flags(page.read_text())) == []


def test_messages_name_only_existing_commands():
    source = "".join(path.read_text() for path in (PROJECT_ROOT / "src").rglob("*.py"))

    assert set(re.findall(r"(?:`|Next: )(campaign [a-z]+)", source)) - COMMANDS.keys() == set()


@pytest.mark.parametrize("skill_directory", SKILL_DIRECTORIES, ids=lambda directory: directory.name)
class TestSkill:
    """Checks of each skill's SKILL.md."""

    def test_skill_is_within_size_limit(self, skill_directory):
        assert (skill_directory / "SKILL.md").stat().st_size <= MAX_SKILL_BYTES

    def test_skill_triggers_no_host_substitution(self, skill_directory):
        assert not re.search(r"(?<!\\)\$\d|!`", (skill_directory / "SKILL.md").read_text())

    def test_skill_names_only_existing_references(self, skill_directory):
        names = re.findall(r"`(?:\.\./\.\./references/)?([a-z-]+\.md)`", (skill_directory / "SKILL.md").read_text())

        for name in names:
            assert (PROJECT_ROOT / "references" / name).exists() or name in GENERATED_FILE_NAMES

    def test_skill_passes_agent_skills_validator(self, skill_directory):
        validator = shutil.which("agentskills", path=Path(sys.executable).parent)

        subprocess.run([validator, "validate", skill_directory], check=True)


def test_manifests_agree_with_each_other_and_the_package():
    portable_manifest, claude_manifest, marketplace = (
        json.loads((PROJECT_ROOT / path).read_bytes())
        for path in ("plugin.json", ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json")
    )
    del portable_manifest["$schema"], claude_manifest["hooks"]
    version = claude_manifest["version"]

    assert portable_manifest == claude_manifest
    assert marketplace["plugins"][0]["name"] == claude_manifest["name"]
    assert f'\nversion = "{version}"' in (PROJECT_ROOT / "pyproject.toml").read_text()
    assert CliRunner().invoke(campaign_group, ["--version"]).output == f"keeploop {version}\n"
