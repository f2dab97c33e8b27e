"""The guard command: per-test results, flakiness, and failures that are not the candidate's."""

import re
import sys

import pytest

PYTEST_COMMAND = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"


def test_guard_requires_every_test_that_passed_at_baseline_to_pass(repository):
    tests = "import lib\n\ndef test_correct():\n    assert lib.run()\n\ndef test_known_failure():\n    assert False\n"
    repository.commit_files({"src/lib.py": "def run():\n    return True\n", "tests/test_lib.py": tests})
    repository.start_campaign("--guard", f"PYTHONPATH=src {PYTEST_COMMAND}")

    result = repository.run_trial(
        {"src/value.txt": "50", "src/lib.py": "import pytest\ndef run():\n    pytest.skip()\n"}
    )

    assert (result["reason"], result["check"]) == ("guard_failed", "guard")
    assert "test_correct" in result["detail"]
    assert repository.run_trial({"src/value.txt": "50"})["status"] == "keep"


def test_guard_requires_one_run_without_failures(repository, tmp_path):
    run_log = tmp_path / "runs"
    alternating_value = f"int(open('src/value.txt').read()) + len(open('{run_log}').read()) % 2"
    tests = "".join(f"def test_{value}():\n    assert {alternating_value} != {value}\n" for value in (50, 51))
    repository.commit_files({"tests/test_alternating.py": tests})
    repository.start_campaign("--guard", f"echo >> {run_log}; {PYTEST_COMMAND}")

    assert repository.run_trial({"src/value.txt": "50"})["reason"] == "guard_failed"


def test_flaky_guard_is_flagged_and_does_not_reject_candidate(repository, tmp_path):
    repository.start_campaign("--guard", f"! rm {tmp_path}/fail-once")
    (tmp_path / "fail-once").touch()

    result = repository.run_trial({"src/value.txt": "90"})

    assert result["status"] == "keep"
    assert "flaky" in result["flags"][0]


def test_guard_that_fails_on_incumbent_voids_trial(repository, tmp_path):
    repository.start_campaign("--guard", f"test ! -e {tmp_path}/outage")
    (tmp_path / "outage").touch()
    repository.write_files({"src/value.txt": "80"})

    repository.run_failing("try", "lower", error_code="incumbent_failed")


def test_show_prints_standard_error_of_failed_guard(repository):
    repository.start_campaign("--guard", "! grep -r broken src >&2")

    result = repository.run_trial({"src/value.txt": "90\n", "src/other.txt": "broken\n"})

    assert "campaign show 1" in result["next"]
    assert re.search(r"\.err\b.*\nsrc/other\.txt:broken", repository.run_command("show", 1))


def test_start_rejects_failing_guard_without_test_results(repository):
    message = repository.run_failing(
        "start", "src", "--time", "true", "--guard", "false", error_code="baseline_guard_failed"
    )

    assert "--no-guard" in message


@pytest.mark.parametrize("guard", ["yes | head -1", "{ echo 'TAP version 13'; yes 'ok 1 - first'; } | head -2"])
def test_start_rejects_guard_terminated_by_sigpipe(repository, guard):
    result = repository.start_campaign("--guard", guard, expected_exit_code=1)

    assert result["error_code"] == "baseline_guard_failed"
    assert "SIGPIPE" in result["error"]


def test_try_discards_candidate_whose_guard_is_terminated_by_sigpipe(repository):
    repository.start_campaign("--guard", "grep -q 100 src/value.txt || yes | head -1")

    result = repository.run_trial({"src/value.txt": "50\n"})

    assert (result["status"], result["check"]) == ("discard", "guard")


@pytest.mark.parametrize("key", ["str(uuid.uuid4())", "time.time_ns()"])
def test_guard_counts_tests_with_generated_ids(repository, key):
    tests = (
        "import lib, pytest, time, uuid\n"
        f"@pytest.mark.parametrize('key', [{key} for _ in range(lib.KEY_COUNT)])\ndef test_key(key): pass\n"
        "@pytest.mark.parametrize('index', range(lib.INDEX_COUNT))\ndef test_index(index): pass\n"
    )
    repository.commit_files({"src/lib.py": "KEY_COUNT = 3\nINDEX_COUNT = 1\n", "tests/test_lib.py": tests})
    repository.start_campaign("--guard", f"PYTHONPATH=src {PYTEST_COMMAND}")

    result = repository.run_trial({"src/value.txt": "50", "src/lib.py": "KEY_COUNT = 2\nINDEX_COUNT = 20\n"})

    assert "1 of 3 tests named tests.test_lib::test_key[" in result["detail"]
    result = repository.run_trial({"src/value.txt": "50"})
    assert (result["status"], result.get("flags", [])) == ("keep", [])


def test_guard_accepts_test_name_that_changes_after_baseline(repository, tmp_path):
    date_path = tmp_path / "date"
    date_path.write_text("2030-01-01")
    script = f"""echo 1..1; echo "ok 1 - parses $(cat {date_path}) $(grep -rho '# SKIP' src)" """
    repository.start_campaign("--guard", script)
    date_path.write_text("2030-01-02")

    assert repository.run_trial({"src/value.txt": "50", "src/other.txt": "# SKIP"})["reason"] == "guard_failed"
    assert repository.run_trial({"src/value.txt": "50"})["status"] == "keep"


@pytest.mark.parametrize(
    ("guard", "expected_reason"),
    [
        ("echo 1..3; echo 'ok 1 - first'; exit 1", "1 of 3 tests"),
        ("echo 'ok 1 - first'; exit 1", "no plan"),
        (f"{PYTEST_COMMAND} -x", "stopping after 1 failure"),
        (f"{PYTEST_COMMAND} | head -100", "`head`"),
        ("{ echo 'ok 1 - a'; echo 'not ok 2 - b'; echo 'write EPIPE' >&2; exit 1; } | cat", "(EPIPE)"),
    ],
    ids=["plan", "no_plan", "pytest", "head", "epipe"],
)
def test_start_rejects_failing_guard_that_stops_early(repository, guard, expected_reason):
    repository.commit_files({"tests/test_it.py": "def test_a(): pass\ndef test_b(): 1 / 0\ndef test_c(): pass\n"})

    result = repository.start_campaign("--guard", guard, expected_exit_code=1)

    assert result["error_code"] == "baseline_guard_failed"
    assert expected_reason in result["error"].splitlines()[0]
