"""Model objects and recorded journals for tests of the journal."""

import json
import tarfile
from functools import cache
from pathlib import Path

from keeploop.model.edit import FileChange
from keeploop.model.spec import CampaignSpec, Direction, WorkflowName
from keeploop.model.trial import Attempt, LineCounts, SnapshotRef

ARCHIVE_DIRECTORY = Path(__file__).parent / "compatibility/fixtures/format1"
ARCHIVE_NAMES = sorted(path.name.removesuffix(".tar.xz") for path in ARCHIVE_DIRECTORY.glob("*.tar.xz"))

EDIT = {
    "modified": FileChange("100644 aa", "100755 bb"),
    "added": FileChange(None, "100644 cc"),
    "deleted": FileChange("100644 dd", None),
}
ATTEMPT = Attempt(1, "a hypothesis", EDIT, LineCounts(3, 2), True, SnapshotRef("refs/x", "c1"), 12.5, "session")
MINIMAL_SPEC = CampaignSpec(
    name="t",
    workflow=WorkflowName.EXPERIMENT,
    requested_branch="experiment/t",
    targets=["src"],
    direction=Direction.MINIMIZE,
    max_iterations=20,
    max_minutes=60,
    max_consecutive_rejections=5,
)


def reparse_json(record):
    """Return `record` as a reader of the journal parses it."""
    return json.loads(json.dumps(record))


@cache
def read_recorded_events(archive_name):
    """Return the events, without checksums, of the journal that the release wrote in the fixture `archive_name`."""
    with tarfile.open(ARCHIVE_DIRECTORY / f"{archive_name}.tar.xz") as archive:
        lines = archive.extractfile("repository/.keeploop/stored/journal.jsonl").read().splitlines()
    return [{key: value for key, value in json.loads(line).items() if key != "crc"} for line in lines]
