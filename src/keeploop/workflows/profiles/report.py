"""The content of a profile's Markdown and HTML reports."""

import time
from dataclasses import replace

from keeploop.formatting import format_duration, format_percent, format_timestamp, format_truncated_list
from keeploop.model.samples import Side
from keeploop.model.state import CampaignState, NoteKind
from keeploop.model.trial import Trial
from keeploop.reporting.blocks import Block, Bullets, Code, Facts, LineChart, Section, Table
from keeploop.reporting.console import append_file_changes
from keeploop.reporting.document import ReportOutline
from keeploop.workflows.profiles.codec import BaselineData, TrialData, decode_judgment, decode_options
from keeploop.workflows.profiles.console import NOT_AVAILABLE, format_deciding_mean, format_effect
from keeploop.workflows.profiles.judge import list_final_answers
from keeploop.workflows.profiles.model import JudgeDepth, Judgment, ReadingPair
from keeploop.workflows.profiles.report_analysis import build_analysis_sections
from keeploop.workflows.profiles.state import (
    compute_total_score,
    get_axes,
    get_initial_mean_type,
    has_judged_axis,
    list_incumbent_readings,
)
from keeploop.workflows.profiles.summary import build_summary, compute_total_change

_MAX_CHART_SERIES = 6
_TRIAL_SIDE_TITLES = ("Incumbent", "Candidate")


def build_markdown_outline(state: CampaignState) -> ReportOutline:
    """Return the content of .autoresearch/report.md."""
    options = decode_options(state.spec)
    ended_at = state.final_result.finished_at if state.final_result else time.time()
    facts = {
        "Profile": options.profile_name,
        "Scope": format_truncated_list(options.scope, 20),
        "Branch": state.branch,
        "Started": format_timestamp(state.started_at),
        "Duration": format_duration(ended_at - state.started_at),
    }
    sections = [_build_improvement_section(state), _build_iteration_section(state), *build_analysis_sections(state)]
    if proposals := state.get_notes(NoteKind.PROPOSAL):
        sections.append(Section("Out-of-Scope Proposals", [Bullets(proposals)]))
    return ReportOutline(
        title=f"Autoresearch Report: {state.spec.name}",
        facts=Facts(facts | build_summary(state)),
        sections=sections,
        closing_sections=[
            _build_learning_section(state, *_build_lesson_sections(state)),
            _build_command_section(state),
        ],
    )


def build_html_sections(state: CampaignState) -> list[Section]:
    """Return the workflow's sections of the HTML report, which lists the trials and the notes by itself."""
    sections = [_build_improvement_section(state, _build_axis_chart(state))]
    if has_judged_axis(state):
        sections.append(_build_learning_section(state))
    return sections + [replace(section, is_collapsed=True) for section in build_analysis_sections(state)]


def build_trial_evidence(state: CampaignState, trial: Trial) -> list[Block]:
    """Return the axes of both sides of `trial`, the mean that decided it, and the judge's scores."""
    trial_data, initial_mean = TrialData(trial), get_initial_mean_type(state)
    blocks: list[Block] = []
    if readings := trial_data.readings:
        blocks.append(_build_axis_table(state, readings, _TRIAL_SIDE_TITLES))
    if trial_data.mean_type not in (None, initial_mean):
        deciding_mean = format_deciding_mean(state, trial)
        blocks.append(f"Decided by: {deciding_mean}. Its effect, the chart and the total use the {initial_mean} mean.")
    if judgment := trial_data.judgment:
        blocks += _build_judgment_blocks(judgment, _TRIAL_SIDE_TITLES)
    return blocks


def _build_improvement_section(state: CampaignState, *extra_blocks: Block) -> Section:
    change = compute_total_change(state)
    readings = ReadingPair(change.baseline_readings, change.best_readings)
    blocks: list[Block] = [_build_axis_table(state, readings, ("Baseline", "Final"))]
    if adjustments := BaselineData(state.baseline).axis_adjustments:
        blocks.append(Bullets(adjustments))
    return Section("Improvement by Axis", [*blocks, *extra_blocks])


def _build_axis_table(state: CampaignState, readings: ReadingPair, side_titles: tuple[str, str]) -> Table:
    rows = []
    for axis in get_axes(state):
        score_before, score_after = axis.score_readings(readings.incumbent), axis.score_readings(readings.candidate)
        change = format_percent(100 * (score_after - score_before) / score_before if score_before else None)
        value_before = axis.format_value(readings.incumbent[axis.name].value)
        value_after = axis.format_value(readings.candidate[axis.name].value)
        values = value_after if value_before == value_after else f"{value_before.split()[0]} to {value_after}"
        rows.append([axis.name, f"{axis.weight:.2f}", f"{score_before:.1f}", f"{score_after:.1f}", change, values])
    return Table(["Axis", "Weight", *side_titles, "Change", "Reading"], rows)


def _build_axis_chart(state: CampaignState) -> LineChart:
    history = list_incumbent_readings(state)
    series = {
        axis.name: list(enumerate(map(axis.score_readings, history))) for axis in get_axes(state)[:_MAX_CHART_SERIES]
    }
    return LineChart("Score of each axis", series)


def _build_iteration_section(state: CampaignState) -> Section:
    rows = []
    for trial in state.trials:
        trial_data = TrialData(trial)
        readings = trial_data.get_readings(Side.CANDIDATE)
        row = [
            trial.iteration,
            f"{compute_total_score(state, readings):.1f}" if readings else "-",
            format_effect(trial) if readings else "-",
            f"{trial.status}: {trial.reason}" if trial.reason else trial.status,
            format_deciding_mean(state, trial),
            trial_data.judge_depth or JudgeDepth.SKIP,
            append_file_changes(trial.description, trial.edit),
        ]
        rows.append(row)
    introduction = f"Score and Delta use the {get_initial_mean_type(state)} mean throughout, as the total does."
    table = Table(["#", "Score", "Delta", "Status", "Method", "Eval", "Description"], rows)
    return Section("Iteration History", [introduction, table])


def _build_learning_section(state: CampaignState, *subsections: Section) -> Section:
    blocks: list[Block] = [f"A judge's comparison of the baseline with the best: {NOT_AVAILABLE}."]
    if answers := list_final_answers(state):
        blocks = ["A judge compared the baseline with the best, blind. Its scores are model-judged."]
        blocks += _build_judgment_blocks(decode_judgment(answers[-1]), ("Baseline", "Best"))
    return Section("Learning Report", [*blocks, *subsections])


def _build_lesson_sections(state: CampaignState) -> list[Section]:
    """Return a section for the keeps and one for the agent's notes, where there are any."""
    sections = []
    if state.kept_trials:
        sections.append(Section("What Was Kept", [Bullets([_format_keep(trial) for trial in state.kept_trials])]))
    if notes := state.get_notes(NoteKind.LEARNING) + state.get_notes(NoteKind.RECOMMENDATION):
        sections.append(Section("The Editing Agent's Notes", [Bullets(notes)]))
    return sections


def _format_keep(trial: Trial) -> str:
    line = f"Iteration {trial.iteration} ({format_effect(trial)}): {trial.description}"
    judgment = TrialData(trial).judgment
    return f"{line} Judge: {judgment.candidate.reason}" if judgment and judgment.candidate.reason else line


def _build_judgment_blocks(judgment: Judgment, side_titles: tuple[str, str]) -> list[Block]:
    rows = [[name, score, judgment.candidate.scores[name]] for name, score in judgment.incumbent.scores.items()]
    table = Table(["Dimension", *side_titles], rows)
    reasons = {title: item.reason for title, item in zip(side_titles, judgment, strict=True) if item.reason}
    return [table, Facts(reasons)] if reasons else [table]


def _build_command_section(state: CampaignState) -> Section:
    hashes = {command.command: command.command_hash for command in state.spec.commands}
    entries = [
        f"# {axis.name}, SHA-256 {hashes[axis.command]}\n{axis.command}" for axis in get_axes(state) if axis.command
    ]
    return Section("Locked Commands", [Code("\n".join(entries), "sh") if entries else "None."])
