"""Reading and appending to results logs."""

import csv
import io
import threading

import pytest

from keeploop.errors import InvalidFileError, LimitExceededError
from keeploop.system import files, tsv

COLUMNS = ["status", "description"]
ROWS = [
    {"status": "keep", "description": "smaller batch, more steps"},
    {"status": "discard", "description": '"wide" heads — 12% slower; no gain'},
    {"status": "crash", "description": "-2 layers (café)"},
]


def encode_csv(table, encoding="utf-8", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(table)
    return buffer.getvalue().encode(encoding)


ENCODERS = {
    "tabs": lambda table: "".join("\t".join(row) + "\n" for row in table).encode(),
    "no_final_newline": lambda table: "\n".join("\t".join(row) for row in table).encode(),
    "csv_with_bom": lambda table: encode_csv(table, "utf-8-sig"),
    "semicolons": lambda table: b"sep=;\r\n" + encode_csv(table, delimiter=";"),
    "all_quoted": lambda table: encode_csv(table, delimiter="\t", quoting=csv.QUOTE_ALL),
    "utf_16": lambda table: encode_csv(table, "utf-16", delimiter="\t"),
    "carriage_returns": lambda table: encode_csv(table, lineterminator="\r"),
    "title_and_blank_rows": lambda table: encode_csv([["Status", ""], [], table[0], ["", ""], *table[1:], ["", ""]]),
    "blank_first_column": lambda table: encode_csv([["", *row, ""] for row in table]),
    "title_case_header": lambda table: encode_csv([[f" {title.title()} " for title in table[0]], *table[1:]]),
    "synonym_header": lambda table: encode_csv([["result", "hypothesis"], *table[1:]]),
}


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "results.tsv"


@pytest.mark.parametrize("dialect", ENCODERS)
def test_append_rows_preserves_dialect_of_existing_log(log_path, dialect):
    original_content = ENCODERS[dialect]([COLUMNS, *(list(row.values()) for row in ROWS)])
    log_path.write_bytes(original_content)
    new_row = {"status": "discard", "description": '=a; "b", é'}

    tsv.append_rows(log_path, COLUMNS, [new_row])

    assert log_path.read_bytes().startswith(original_content)
    assert tsv.read_rows(log_path) == [*ROWS, new_row]


@pytest.mark.parametrize("text", ["=1+1", "+E1", "-1+1", "@SUM(A1)", " \t=A1|B1", '"=1', "a\tb\nc\u2028d"])
def test_append_rows_writes_text_as_one_non_formula_cell(log_path, text):
    tsv.append_rows(log_path, COLUMNS, [{"status": "keep", "description": text}])

    _, (_, description_cell) = (line.split("\t") for line in log_path.read_text().splitlines())
    assert description_cell[0] in "'a"
    assert tsv.read_rows(log_path)[0]["description"] == " ".join(text.split())


@pytest.mark.parametrize("text", ["-4.5", "+1.5%", "-"])
def test_escape_cell_leaves_signed_number_and_dash_unchanged(text):
    assert tsv.escape_cell(text) == text


def test_append_rows_creates_no_lock_file(tmp_path, log_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    tsv.append_rows(log_path, ["status"], [{"status": "keep"}])

    assert list(tmp_path.iterdir()) == [log_path]


def test_append_rows_waits_for_lock_held_through_hard_link(tmp_path, log_path):
    tsv.append_rows(log_path, ["status"], [{"status": "keep"}])
    link_path = tmp_path / "link.tsv"
    link_path.hardlink_to(log_path)
    writer = threading.Thread(target=tsv.append_rows, args=(log_path, ["status"], [{"status": "crash"}]))

    with files.open_locked_for_append(link_path, timeout_seconds=0):
        writer.start()
        writer.join(0.1)
        assert log_path.read_text() == "status\nkeep\n"
    writer.join()

    assert log_path.read_text() == "status\nkeep\ncrash\n"


def test_idempotent_append_completes_write_truncated_at_any_byte(log_path):
    first_rows, second_rows = ROWS[:2], ROWS[2:]
    tsv.append_rows(log_path, COLUMNS, first_rows)
    first_content = log_path.read_bytes()
    tsv.append_rows(log_path, COLUMNS, second_rows)
    full_content = log_path.read_bytes()

    for size in range(len(full_content) + 1):
        is_in_first_write = size < len(first_content)
        log_path.write_bytes(full_content[:size])
        tsv.append_rows(log_path, COLUMNS, first_rows if is_in_first_write else second_rows, idempotent=True)
        assert log_path.read_bytes() == (first_content if is_in_first_write else full_content)


@pytest.mark.parametrize(
    ("content", "expected_value"),
    [
        (b"1\tkeep\tan idea\n", "status, description"),
        (b"status,description,Status\n", "status"),
        (b'status,description\nkeep,"never closed\n', "quotes"),
        ("status\tdescription\nkeep\tcafé au lait\n".encode("cp1252"), "UTF-8"),
    ],
    ids=["no_header", "duplicate_column", "unclosed_quote", "cp1252"],
)
def test_read_rows_rejects_invalid_log(log_path, content, expected_value):
    log_path.write_bytes(content)

    with pytest.raises(InvalidFileError, match=expected_value):
        tsv.read_rows(log_path)


def test_read_rows_rejects_log_over_size_limit(log_path):
    log_path.write_bytes(b"x" * (tsv.MAX_FILE_BYTES + 1))

    with pytest.raises(LimitExceededError, match="16 MB"):
        tsv.read_rows(log_path)
