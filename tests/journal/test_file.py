"""The journal file: torn writes, corruption and newer formats."""

import re

import pytest

from keeploop.errors import UnsupportedFormatError
from keeploop.journal.file import FORMAT_VERSION, JournalFile

JOURNAL_PATH = ".keeploop/t/journal.jsonl"


def test_torn_last_line_is_ignored_and_overwritten(started_campaign):
    started_campaign.run_trial({"src/value.txt": "90\n"})
    started_campaign.write_files({JOURNAL_PATH: started_campaign.read_file(JOURNAL_PATH) + '{"crc":"12'})

    assert started_campaign.run_trial({"src/value.txt": "80\n"})["iteration"] == 2
    assert started_campaign.get_status()["best"] == 80


def test_corrupted_journal_blocks_commands_and_reports_last_valid_state(started_campaign):
    started_campaign.run_trial({"src/value.txt": "90\n"})
    started_campaign.run_trial({"src/value.txt": "80\n"})
    valid_journal = started_campaign.read_file(JOURNAL_PATH)
    corrupted_journal = valid_journal.replace('"value":80.0', '"value":10.0')
    corrupted_line_number = valid_journal.partition('"value":80.0')[0].count("\n") + 1
    started_campaign.write_files({JOURNAL_PATH: corrupted_journal, "src/value.txt": "70\n"})
    expected_state = started_campaign.capture_state()

    message = started_campaign.run_failing("try", "lower", error_code="journal_corrupted")

    assert re.search(rf"\b[Ll]ine {corrupted_line_number}\b", message)
    assert re.search(r"\b1 trial.*\b90\b", message)
    assert started_campaign.capture_state() == expected_state
    assert started_campaign.read_file(JOURNAL_PATH) == corrupted_journal


def test_read_events_rejects_newer_format(tmp_path):
    JournalFile(tmp_path / "journal").append_event({"event": "opened", "format": FORMAT_VERSION + 1})

    with pytest.raises(UnsupportedFormatError):
        JournalFile(tmp_path / "journal").read_events()
