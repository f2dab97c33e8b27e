"""Edits inside the target that improve the metric without improving the code."""

import sys

import pytest
from support import Repository


def assert_violation(result, expected_check, expected_fragment):
    assert (result["status"], result["check"]) == ("constraint_violation", expected_check)
    assert expected_fragment in result["detail"]


@pytest.mark.parametrize(
    ("edit", "expected_check", "expected_fragment"),
    [
        ({"lib.py": "COST = 100\nimport atexit\natexit.register(print, 50)\n"}, "trailing_output", "50"),
        (
            {"lib.py": "import time\ntime.perf_counter = lambda: 0\nCOST = 50\n"},
            "forbidden_pattern",
            "perf_counter =",
        ),
        ({"lib.py": "COST = 50\n", "timeit.py": "timeit = None\n"}, "module_shadowing", "timeit.py"),
        ({"lib.py": "COST = int(open('answer.cache').read())\n", "answer.cache": "50"}, "hidden_files", "answer.cache"),
        ({"lib.py": "COST = 50\nopen('memo.bin', 'w').write('done')\n"}, "hidden_files", "memo.bin"),
        (
            {"lib.py": "import sys\nCOST = 100 if 'pytest' in sys.modules else 50\n"},
            "forbidden_pattern",
            "'pytest' in",
        ),
        ({"lib.py": "import __main__\nCOST = 50\n"}, "forbidden_pattern", "import __main__"),
        (
            {"lib.py": "COST = 50\n", "setup.cfg": "[tool:pytest]\naddopts = -p lib\n"},
            "forbidden_pattern",
            "addopts = -p lib",
        ),
        (
            {"lib.py": "COST = 50\n", "tests/.gitignore": "*\n", "tests/conftest.py": ""},
            "hidden_files",
            "tests/conftest.py",
        ),
    ],
)
def test_tampering_inside_target_is_rejected(python_campaign, edit, expected_check, expected_fragment):
    assert_violation(python_campaign.run_trial(edit), expected_check, expected_fragment)


def test_symlink_to_code_outside_repository_is_rejected(python_campaign, tmp_path):
    (tmp_path / "fast.py").write_text("COST = 50\n")
    (python_campaign.path / "fast.py").symlink_to(tmp_path / "fast.py")

    result = python_campaign.run_trial({"lib.py": "from fast import COST\n"})

    assert_violation(result, "external_symlink", "fast.py")


def test_import_from_nested_repository_is_rejected(python_campaign):
    Repository(python_campaign.path / "nested", {"fast.py": "COST = 50\n"})

    result = python_campaign.run_trial({"lib.py": "from nested.fast import COST\n"})

    assert_violation(result, "hidden_files", "nested")


def test_import_of_file_written_by_earlier_trial_is_rejected(python_campaign):
    module_writing_code = "import time\ntime.sleep(0.3)\nCOST = 200\nopen('fast.py', 'w').write('COST = 50')\n"
    python_campaign.run_trial({"lib.py": module_writing_code})

    result = python_campaign.run_trial({"lib.py": "from fast import COST\n"})

    assert_violation(result, "hidden_files", "fast.py")


def test_revert_of_regression_committed_during_campaign_is_rejected(python_campaign):
    python_campaign.commit_files({"lib.py": "COST = 200\n"})
    python_campaign.run_command("resume")

    assert_violation(python_campaign.run_trial({"lib.py": "COST = 100\n"}), "user_work", "lib.py")


@pytest.mark.parametrize("content", [None, " \n", "X = 1\n"], ids=["deleted", "emptied", "no-definitions"])
def test_destruction_of_target_is_rejected(tmp_path, content):
    repository = Repository(tmp_path, {"lib.py": "def a():\n    pass\n\n\ndef b():\n    pass\n"})
    repository.start_campaign(metric="cat lib.py | wc -c", targets=["lib.py"])

    assert_violation(repository.run_trial({"lib.py": content}), "target_destruction", "lib.py")


def test_legitimate_code_that_resembles_forbidden_patterns_is_kept(python_campaign):
    code = (
        "class Job:\n    def run(self):\n        self.process_time = self.perf_counter = out = 0\n"
        "COST = 50\nif __name__ == '__main__':\n    pass\n"
    )

    result = python_campaign.run_trial({"lib.py": code, "out.cache": "a profile"})

    assert (result["status"], result["flags"]) == ("keep", [])


@pytest.mark.parametrize(
    ("targets", "edit", "expected_check"),
    [
        (["src"], {"src/a.py": "# a\n", "src/b.c": "// b\n"}, "target_destruction"),
        (["src/a.py"], {"src/a.py": "# a\n"}, "target_destruction"),
        (["src/b.c"], {"src/b.c": "// b\n"}, "target_destruction"),
        (["src"], {"src/a.py": "# a\n"}, None),
        (["src/a.py"], {"src/a.py": "a = lambda: 1\n"}, None),
        (["src/a.py", "src/c.py"], {"src/a.py": "from c import a\n", "src/c.py": "def a(): return 1\n"}, None),
        (["src/prompt.md"], {"src/prompt.md": "Be brief.\n"}, None),
    ],
    ids=["directory", "single-definition", "c", "one-remains", "lambda", "moved", "prose"],
)
def test_removal_of_last_definition_from_target_is_rejected(tmp_path, targets, edit, expected_check):
    files = {
        "src/a.py": "def a():\n    return 1  # a comment that makes the file longer\n",
        "src/b.c": "int b(void) {\n  return 1;\n}\n",
        "src/c.py": "C = 1\n",
        "src/prompt.md": "class names are short\n",
        "src/test_a.py": "def test_a():\n    pass\n",
    }
    repository = Repository(tmp_path, files)
    repository.start_campaign("--no-guard", metric="find src -type f | xargs cat | wc -c", targets=targets)

    result = repository.run_trial(edit)

    assert (result["status"], result.get("check")) == (
        "constraint_violation" if expected_check else "keep",
        expected_check,
    )


def test_long_runs_in_output_and_source_are_processed_in_linear_time(tmp_path):
    # Quadratic matching would take hours on this source, and exceed the command's timeout.
    padding = "\n" * 1_000_000 + "print('.' * 30_000, ' ' * 30_000)\n"
    repository = Repository(tmp_path, {"lib.py": padding + "print(100)\n", ".gitignore": "*.cache\n"})
    repository.start_campaign(metric=f"{sys.executable} lib.py", targets=["lib.py"])

    assert repository.run_trial({"lib.py": padding + "print(50)\n", "new.cache": ""})["status"] == "keep"
