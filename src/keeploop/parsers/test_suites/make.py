"""Detects a Makefile's `test` or `check` target by asking make."""

import re
import shutil
from pathlib import Path

from keeploop.parsers.test_suites.suite import Suite, has_any_file, run_probe

_TARGETS = ("test", "check", "tests")


def detect_make_suite(directory: Path, repository_root: Path) -> Suite | None:
    """Return the first of `_TARGETS` that has an explicit rule and runs commands."""
    if not has_any_file(directory, "GNUmakefile", "makefile", "Makefile") or not shutil.which("make"):
        return None
    database = run_probe("LC_ALL=C make -npq .DEFAULT", directory, repository_root).stdout
    phony_targets = " ".join(re.findall(r"(?m)^\.PHONY:(.*)", database)).split()
    for target in _TARGETS:
        if not re.search(rf"(?m)(?<!# Not a target:\n)^{target}::?( |$)", database):
            continue
        is_phony = target in phony_targets
        # A directory of the same name would make the target up to date, and no test would run.
        arguments = f"-B {target}" if not is_phony and (directory / target).is_dir() else target
        dry_run = run_probe(f"LC_ALL=C make -n {arguments}", directory, repository_root)
        commands = [line for line in dry_run.stdout.splitlines() if not re.match(r"\S*make(\[\d+\])?: ", line)]
        only_compiles = not is_phony and commands and re.search(rf"-o\s*{target}(\s|$)(?!.*\./{target})", commands[-1])
        if commands and not only_compiles:
            # `test` may also be the binary that its rule builds and then runs.
            builds_itself = not is_phony and re.search(rf"-o\s*{target}\s", dry_run.stdout)
            return Suite(f"make -B {target}" if builds_itself else f"make {arguments}")
    return None
