"""`--prior`, with other tools' logs and with the formats in which spreadsheets save them."""

import csv
import io
from pathlib import Path

import pytest
from click.testing import CliRunner

from keeploop.cli.commands.tsv_append import append_tsv_row
from keeploop.errors import InvalidFileError, LimitExceededError
from keeploop.model.state import PriorTrial
from keeploop.system import tsv
from keeploop.workflows.experiment.prior_results import read_prior_trials

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
EXPECTED_TRIALS = [
    PriorTrial("keep", "smaller batch, more steps"),
    PriorTrial("discard", '"wide" heads — 12% slower; no gain'),
    PriorTrial("crash", "-2 layers (café)"),
]


def encode_csv(rows, encoding="utf-8", **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue().encode(encoding)


ENCODERS_BY_FORMAT = {
    "tsv": lambda rows: "".join("\t".join(row) + "\n" for row in rows).encode(),
    "no_final_newline": lambda rows: "\n".join("\t".join(row) for row in rows).encode(),
    "csv_with_bom": lambda rows: encode_csv(rows, "utf-8-sig"),
    "semicolons": lambda rows: b"sep=;\r\n" + encode_csv(rows, delimiter=";"),
    "all_quoted": lambda rows: encode_csv(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
    "utf16": lambda rows: encode_csv(rows, "utf-16", delimiter="\t"),
    "carriage_returns": lambda rows: encode_csv(rows, lineterminator="\r"),
    "title_and_blank_rows": lambda rows: encode_csv([["Status", ""], [], rows[0], [""] * 5, *rows[1:], [""] * 5]),
    "blank_columns": lambda rows: encode_csv([["", *row, ""] for row in rows]),
    "title_case": lambda rows: encode_csv([[f" {name.replace('_', ' ').title()} " for name in rows[0]], *rows[1:]]),
}


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "results.tsv"


@pytest.mark.parametrize("file_format", ENCODERS_BY_FORMAT)
@pytest.mark.parametrize("fixture_name", ["training", "guarded", "short", "rubric"])
def test_log_is_readable_before_and_after_append(log_path, fixture_name, file_format):
    lines = (FIXTURE_DIRECTORY / f"{fixture_name}.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines]
    content_before = ENCODERS_BY_FORMAT[file_format](rows)
    log_path.write_bytes(content_before)
    assert read_prior_trials(log_path) == EXPECTED_TRIALS
    description = '=a; "b", é'
    pairs = ["status=discard", f"description={description}"]
    if "iteration" in rows[0]:
        pairs.append("iteration=4")

    result = CliRunner().invoke(append_tsv_row, [str(log_path), *pairs], catch_exceptions=False)

    assert result.exit_code == 0, result.output
    assert log_path.read_bytes().startswith(content_before)
    assert read_prior_trials(log_path) == [*EXPECTED_TRIALS, PriorTrial("discard", description)]


@pytest.mark.parametrize(
    ("content", "expected_value"),
    [
        (b"1\tkeep\tan idea\n", "header"),
        (b"commit\tstatus\nabc\tkeep\n", "description column"),
        (b"status,description,Status\n", "named status"),
        (b'status,description\nkeep,"never closed\n', "quotes"),
        ("status\tdescription\nkeep\tcafé au lait\n".encode("cp1252"), "UTF-8"),
    ],
    ids=["no_header", "missing_column", "duplicate_column", "unclosed_quote", "cp1252"],
)
def test_read_prior_trials_rejects_invalid_log(log_path, content, expected_value):
    log_path.write_bytes(content)

    with pytest.raises(InvalidFileError, match=expected_value):
        read_prior_trials(log_path)


def test_read_prior_trials_rejects_log_over_size_limit(log_path):
    log_path.write_bytes(b"x" * (tsv.MAX_FILE_BYTES + 1))

    with pytest.raises(LimitExceededError, match="16 MB"):
        read_prior_trials(log_path)


def test_start_prints_prior_log_and_earlier_campaign_of_same_name(started_campaign):
    started_campaign.run_trial({"src/value.txt": "200\n"}, "a rejected idea")
    started_campaign.run_command("abort")
    flags = (
        "--metric",
        "cat src/value.txt",
        "--minimize",
        "--name",
        "t",
        "--prior",
        FIXTURE_DIRECTORY / "training.tsv",
    )

    output = started_campaign.run_command("start", "src/value.txt", *flags)

    assert "[discard] a rejected idea" in output
    assert "[keep] smaller batch" in output
