"""Fixtures for rubric campaigns."""

import functools
from pathlib import Path

import pytest
from rubric_support import complete_model_tasks, create_rubric_repository, judge_packet

from keeploop.cli import session
from keeploop.cli.commands.lifecycle import finish_and_report
from keeploop.cli.commands.rubric import start_or_resume_rubric_campaign
from keeploop.cli.output import capture_result
from keeploop.engine.trial import run_trial
from keeploop.system import tsv
from keeploop.workflows.rubric.submission import accept_submission


class InProcessCampaign:
    """Calls the commands in this process, because a campaign of many trials needs hundreds of them.

    Each command returns its JSON, which has `error_code` if it failed, and its text under the key `text`.

    Attributes:
        get_score: Passed to `judge_packet`.
    """

    def __init__(self, repository):
        self.repository = repository
        self.get_score = None

    def start_or_resume(self, **flags):
        return _run_command(
            lambda: start_or_resume_rubric_campaign({"tag": "t", "rubric": Path("rubric.json")} | flags)
        )

    def judge_baseline(self, **flags):
        return self.complete_model_tasks(self.start_or_resume(**flags))

    def submit_file(self, path):
        return _run_on_campaign(
            lambda campaign: session.build_trial_result(campaign, accept_submission(campaign, Path(path)))
        )

    def get_status(self):
        return _run_on_campaign(session.build_status_result)

    def finish_campaign(self):
        return _run_on_campaign(finish_and_report)

    def try_edit(self, files):
        self.repository.write_files(files)
        return _run_on_campaign(lambda campaign: session.build_trial_result(campaign, run_trial(campaign, "an idea")))

    def complete_model_tasks(self, result):
        judge = functools.partial(judge_packet, get_score=self.get_score)
        return complete_model_tasks(result, self.submit_file, judge=judge)

    def run_judged_trial(self, target_name, text):
        return self.complete_model_tasks(self.try_edit({f"{target_name}.md": text}))

    def read_log_columns(self, *columns):
        rows = tsv.read_rows(self.repository.path / "results.tsv")
        return [tuple(row[column] for column in columns) for row in rows]


def _run_on_campaign(function):
    def call_with_campaign():
        with session.open_campaign(None) as campaign:
            return function(campaign)

    return _run_command(call_with_campaign)


def _run_command(function):
    result = capture_result(function)
    return {**result.data, "text": "\n".join(result.lines)}


@pytest.fixture
def create_campaign(tmp_path, monkeypatch):
    """A function that takes the arguments of `create_rubric_repository`, and returns an unstarted campaign there."""

    def create_in_process_campaign(qualities, files=None, **overrides):
        repository = create_rubric_repository(tmp_path / "my repo", qualities, files, **overrides)
        monkeypatch.chdir(repository.path)
        return InProcessCampaign(repository)

    return create_in_process_campaign
