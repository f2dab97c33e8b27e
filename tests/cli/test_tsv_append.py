"""The `tsv-append` program."""

import json

import pytest
from click.testing import CliRunner
from support import PROJECT_ROOT

from keeploop.cli.commands.tsv_append import append_tsv_row
from keeploop.system import tsv

FIXTURE_DIRECTORY = PROJECT_ROOT / "tests/workflows/experiment/fixtures"
VALID_PAIRS = ["iteration=1", "status=keep", "description=an idea"]


def run_tsv_append(*args, expected_exit_code=0):
    result = CliRunner().invoke(append_tsv_row, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output


def run_failing(*args):
    return json.loads(run_tsv_append(*args, "--json", expected_exit_code=1))


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "results.tsv"


@pytest.fixture
def schema_path(tmp_path):
    path = tmp_path / "row.json"
    path.write_text(json.dumps({"properties": {"Size": {"type": "integer", "minimum": 1}}}))
    return path


def test_row_follows_existing_header(log_path):
    (FIXTURE_DIRECTORY / "guarded.tsv").copy(log_path)

    run_tsv_append(log_path, *VALID_PAIRS, "guard=pass", "metric_value=5")

    assert log_path.read_text(encoding="utf-8").endswith("\n1\t-\t5\t-\tkeep\tpass\tan idea\n")


@pytest.mark.parametrize(
    ("pairs", "expected_value"),
    [
        ([*VALID_PAIRS, "metric=fast"], "`metric_value`"),
        ([*VALID_PAIRS, "duration_s=3"], "`duration_s`"),
        ([*VALID_PAIRS, "gaurd=pass"], "`guard`"),
        (["iteration=1", "status=keep"], "`description`"),
        (["iteration=1", "status=good", "description=an idea"], '"keep"'),
        (["iteration=1", "status=keep", "description=" + "x" * 2001], "2,000"),
    ],
)
def test_invalid_row_leaves_log_unchanged(log_path, pairs, expected_value):
    content_before = (FIXTURE_DIRECTORY / "guarded.tsv").copy(log_path).read_bytes()

    result = run_failing(log_path, *pairs)

    assert result["error_code"] == "schema_violation"
    assert expected_value in result["error"]
    assert log_path.read_bytes() == content_before


@pytest.mark.parametrize(
    ("pairs", "expected_exit_code"),
    [(["status=keep"], 1), ([*VALID_PAIRS, "two words"], 2), ([*VALID_PAIRS, "Status=crash"], 2)],
)
def test_invalid_row_creates_no_log(log_path, pairs, expected_exit_code):
    run_tsv_append(log_path, *pairs, expected_exit_code=expected_exit_code)
    assert not log_path.exists()


@pytest.mark.parametrize("text", ["=1+1", "+E1", "-1+1", "@SUM(A1)", " \t=cmd|' /C calc'!A0", '"=1', "a\tb\nc\u2028d"])
def test_text_is_escaped_but_signed_numbers_are_not(log_path, text):
    run_tsv_append(log_path, "iteration=1", "status=keep", "delta=-4.5", "delta_pct=+1.5%", f"description={text}")

    _, cells = (line.split("\t") for line in log_path.read_text().splitlines())
    assert len(cells) == 9
    assert cells[3:5] == ["-4.5", "+1.5%"]
    assert cells[6].startswith(("'", "a"))
    assert tsv.read_rows(log_path)[0]["description"] == " ".join(text.split())


def test_rubric_schema_accepts_rubric_row(log_path):
    (FIXTURE_DIRECTORY / "rubric.tsv").copy(log_path)
    pairs = ["experiment=4", "timestamp=2027-01-02T09:00:00", "pattern=P1", "composite=0.5", "convergence=0.9"]
    pairs += ["status=error", "consecutive_discards=3", "description=x", "commit=abc1234"]

    run_tsv_append(log_path, "--schema", "rubric", *pairs)

    assert tsv.read_rows(log_path)[-1]["convergence"] == "0.9"


def test_user_schema_rejects_value_below_minimum(log_path, schema_path):
    result = run_failing(log_path, "--schema", schema_path, "size=0")

    assert result["error_code"] == "schema_violation"
    assert "A valid value is 1" in result["error"]


def test_user_schema_allows_additional_column_in_new_log(log_path, schema_path):
    run_tsv_append(log_path, "--schema", schema_path, "size=3", "note=small")
    assert log_path.read_text() == "Size\tnote\n3\tsmall\n"


@pytest.mark.parametrize(
    "schema", [{"properties": {"size": {"type": "int"}}}, {"properties": {"size": {"$ref": "other.json"}}}, []]
)
def test_invalid_user_schema_is_rejected(log_path, schema_path, schema):
    schema_path.write_text(json.dumps(schema))
    assert run_failing(log_path, "--schema", schema_path, "size=3")["error_code"] == "schema_violation"


def test_concurrent_appends_write_one_header_and_every_row(empty_repository):
    expected_rows = [(str(index), str(index) * 1500) for index in range(6)]
    processes = [
        empty_repository.spawn_command(
            "log.tsv", f"iteration={iteration}", "status=keep", f"description={description}", program="tsv-append"
        )
        for iteration, description in expected_rows
    ]

    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 6
    rows = tsv.read_rows(empty_repository.path / "log.tsv")
    assert sorted((row["iteration"], row["description"]) for row in rows) == expected_rows
