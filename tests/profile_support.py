"""A project whose tools are shell one-liners, and a scripted judge."""

import json
import re

from support import Repository

LINT_COMMAND = "lint=grep -rHn BAD src --include='*.py' || true"
TESTS_COMMAND = "tests=! grep -rq BROKEN src"
REPORT_PATH = ".autoresearch/report.md"
STATE_FILE_PATH = ".autoresearch/state.json"


def build_source(finding_count, *extra_lines):
    """Return src/app.py with `finding_count` lint findings, followed by `extra_lines`."""
    findings = [f"BAD{index} = 1" for index in range(finding_count)]
    return {"src/app.py": "\n".join(["x = 0", *findings, *extra_lines, ""])}


class ProfileRepository(Repository):
    """A Python project at `path` with 30 lint findings."""

    def __init__(self, path):
        super().__init__(path, build_source(30) | {"pyproject.toml": "", "src/size.txt": "100\n", "notes.txt": "n\n"})

    def start_profile(self, *args, uses_judge=False, **options):
        """Start a campaign named "q" with the axes lint and tests, and return the JSON result."""
        axis_options = ["--command", LINT_COMMAND, "--command", TESTS_COMMAND, "--drop", "types"]
        if not uses_judge:
            axis_options.append("--no-judge")
        return self.run_json("autoresearch", "src", "--name", "q", *axis_options, *args, **options)

    def get_brief_path(self, result):
        """Return the brief of the packet that the JSON `result` waits for."""
        return self.path / re.search(r"Read (\S+README.md)", result["next"])[1]

    def read_dimensions(self, result):
        """Return the dimensions that the pending packet of `result` asks for."""
        return re.findall(r"(?m)^- `(\w+)`", self.get_brief_path(result).read_text())

    def write_scores(self, result, marker, score_difference=10):
        """Write an answer that adds `score_difference` to the item that contains `marker`, and return its path."""
        packet_directory = self.get_brief_path(result).parent
        items = {}
        for item_directory in (packet_directory / "1").iterdir():
            has_marker = any(marker in path.read_text() for path in item_directory.rglob("*.txt"))
            scores = dict.fromkeys(self.read_dimensions(result), 60 + score_difference if has_marker else 60)
            items[f"1/{item_directory.name}"] = {"scores": scores, "why": f"has marker: {has_marker}"}
        answer_path = self.path / ".keeploop/q/inbox/scores.json"
        answer_path.write_text(json.dumps({"packet": packet_directory.name, "items": items}))
        return answer_path

    def submit_scores(self, result, marker, score_difference=10, **options):
        """Pass the answer of `write_scores` to `campaign tell`, and return the JSON result."""
        return self.run_json("tell", self.write_scores(result, marker, score_difference), **options)
