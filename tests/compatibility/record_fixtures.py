"""Record the fixtures and expected values in fixtures/format1/ with the released code.

    mkdir /tmp/released && git archive df2b86b | tar -x -C /tmp/released
    .venv/bin/python tests/compatibility/record_fixtures.py /tmp/released

Never record with later code to make a test pass: the recordings are what the release's users have on disk.
"""

import argparse
import json
import shutil
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from compatibility import harness, scenarios

# The release stores some absolute paths, so the fixtures are recorded in a directory that identifies no machine.
RECORDING_DIRECTORY = Path("/tmp/keeploop-fixture")


@contextmanager
def create_sandbox(name, release_root):
    RECORDING_DIRECTORY.mkdir()  # Fails if it exists, so that only this process's own files are removed.
    try:
        yield harness.Sandbox(RECORDING_DIRECTORY / name, release_root, harness.FIXTURE_DIRECTORY)
    finally:
        shutil.rmtree(RECORDING_DIRECTORY)


def write_recording(name, data):
    (harness.FIXTURE_DIRECTORY / f"{name}.json").write_text(json.dumps(data, indent=1, sort_keys=True) + "\n")
    print(f"Recorded {name}")


def check_no_machine_paths(fixture_name, release_root):
    """Exit if a file in the fixture contains the path of this checkout, the release or the Python environment."""
    machine_paths = [str(path) for path in (harness.CURRENT_SOURCE_ROOT, release_root, sys.prefix, sys.base_prefix)]
    with tarfile.open(harness.FIXTURE_DIRECTORY / f"{fixture_name}.tar.xz") as archive:
        for member in archive:
            content = archive.extractfile(member).read() if member.isfile() else member.linkname.encode()
            for path in machine_paths:
                if path.encode() in content:
                    sys.exit(f"{member.name} in the fixture {fixture_name} contains the path {path}.")


def record_fixtures(release_root, scenario_names):
    harness.FIXTURE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    write_recording("command-parameters", harness.read_command_parameters(release_root))
    for name in scenario_names:
        with create_sandbox(name, release_root) as sandbox:
            write_recording(f"scenario-{name}", scenarios.run_scenario(sandbox, name))
    for name in scenarios.STORED_CAMPAIGNS:
        check_no_machine_paths(name, release_root)
        with create_sandbox("relocated", release_root) as sandbox:
            write_recording(name, scenarios.run_stored_campaign(sandbox, name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release_root", type=Path, help="The root of a checkout of the release.")
    parser.add_argument("--scenarios", nargs="*", choices=scenarios.SCENARIOS, default=list(scenarios.SCENARIOS))
    arguments = parser.parse_args()
    record_fixtures(arguments.release_root.resolve(), arguments.scenarios)
