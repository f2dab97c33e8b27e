"""The rubric workflow's content in the Markdown and HTML reports."""

import mimetypes
from collections.abc import Mapping
from pathlib import Path

from keeploop.checkout.checkout import Checkout
from keeploop.formatting import truncate_text
from keeploop.model.events.rubric import ScoreRecord
from keeploop.model.samples import Side
from keeploop.model.trial import Trial
from keeploop.reporting.blocks import (
    Block,
    Bullets,
    CheckSummary,
    Facts,
    Image,
    ImageRow,
    LineChart,
    ScoreDescription,
    Section,
    Table,
)
from keeploop.reporting.console import append_file_changes, format_final_gain, format_result_name, has_measured_gain
from keeploop.reporting.document import CumulativeDiff, ReportOutline, build_notes_sections
from keeploop.workflows.judging import list_answers
from keeploop.workflows.rubric.console import PROGRESS_HEADER, build_progress_rows
from keeploop.workflows.rubric.generation import CleanRooms
from keeploop.workflows.rubric.records import get_trial_data
from keeploop.workflows.rubric.rounds import find_round
from keeploop.workflows.rubric.scheduled_evaluations import estimate_final_gain, flag_overfitting
from keeploop.workflows.rubric.state import (
    INCUMBENT_ONLY_KINDS,
    PROMPTS_PER_ROUND,
    EvaluationKind,
    RubricState,
    TargetState,
)

CAPTIONS_BY_SIDE = {Side.INCUMBENT: "Before", Side.CANDIDATE: "After"}
UNCHANGED_CAPTION = "Unchanged"
MAX_CHART_SERIES = 6
# The HTML report embeds its images. The targets share this limit, and so do the latest trials and the latest keeps.
MAX_EMBEDDED_IMAGE_BYTES = 8 << 20
LATEST_TRIAL_COUNT = 10


def describe_score(rubric_state: RubricState) -> ScoreDescription:
    """Return what the composite measures, with the results of the compliance check and the holdout."""
    guard = CheckSummary("Guard", "No compliance command")
    if "compliance" in rubric_state.rubric:
        guard = CheckSummary("Guard", "Compliance is checked before judging", is_success=True)
    holdout = CheckSummary("Holdout", "Not judged")
    if evaluation := rubric_state.final_evaluation:
        gain = estimate_final_gain(rubric_state, evaluation)
        is_confirmed = gain.after > gain.before and not flag_overfitting(rubric_state, evaluation)
        holdout = CheckSummary("Holdout", f"{gain.before:.2f} to {gain.after:.2f} on unseen prompts", is_confirmed)
    caveat = "Model-judged, with the sides unlabelled. A target that was never edited counts as unchanged."
    return ScoreDescription("Mean composite", caveat, checks=[guard, holdout])


def build_outline(checkout: Checkout, patch: str) -> ReportOutline:
    """Return the content of the Markdown report, with the cumulative diff `patch`."""
    state = checkout.state
    facts = {
        "Result": format_result_name(state),
        "Branch": state.branch,
        "Trials": f"{len(state.trials)}, of which {len(state.kept_trials)} kept",
    }
    gain_lines = [format_final_gain(state)] if has_measured_gain(state) else []
    return ReportOutline(
        title=f"Autoresearch: {state.spec.name}",
        facts=Facts(facts),
        headline=["Every score is model-judged.", *gain_lines],
        sections=[*build_target_sections(checkout), _build_log_section(RubricState(state))],
        diff=CumulativeDiff("Kept changes", patch) if patch else None,
        closing_sections=build_notes_sections(state),
    )


def build_target_sections(checkout: Checkout) -> list[Section]:
    """Return the sections on the targets and on the holdout evaluations."""
    rubric_state = RubricState(checkout.state)
    targets = rubric_state.scored_targets
    if not targets:
        return [Section("Targets", ["The baseline has not been judged yet."])]
    blocks: list[Block] = [Table(PROGRESS_HEADER, build_progress_rows(rubric_state))]
    if checkout.state.trials and len(targets) > 1:
        blocks.append(_build_composite_chart(rubric_state))
    blocks += [_build_target_section(checkout, rubric_state, target) for target in targets]
    return [Section("Targets", blocks), *_build_holdout_sections(rubric_state)]


def build_trial_evidence(checkout: Checkout, trial: Trial) -> list[Block]:
    """Return the scores, issues and images of `trial`, or nothing if it was not judged."""
    state, data = checkout.state, get_trial_data(trial)
    if "incumbent" not in data:
        return []
    blocks: list[Block] = [_build_score_table(_get_trial_scores_by_caption(trial))]
    if issues := data["candidate"]["issues"]:
        blocks += ["The judge's complaints after the edit:", Bullets(issues)]
    latest_trials = state.trials[-LATEST_TRIAL_COUNT:] + state.kept_trials[-LATEST_TRIAL_COUNT:]
    latest_iterations = {latest_trial.iteration for latest_trial in latest_trials}
    max_bytes = MAX_EMBEDDED_IMAGE_BYTES // len(latest_iterations) if trial.iteration in latest_iterations else 0
    return blocks + _build_image_blocks(checkout, data["topic"], data["target"], max_cases=1, max_bytes=max_bytes)


def _build_log_section(rubric_state: RubricState) -> Section:
    # Prompts rotate, so a trial's composite is comparable with the incumbent's on its prompts, not with the row above.
    header = ["#", "Target", "Composite", "Incumbent, same prompts", "Status", "Description"]
    rows = []
    for entry in rubric_state.history:
        incumbent_score = get_trial_data(entry.trial).get("incumbent") if entry.trial else None
        composites = [_format_composite(entry.score), _format_composite(incumbent_score)]
        description = append_file_changes(entry.description, entry.trial.edit if entry.trial else {})
        rows.append([entry.iteration, entry.target_name, *composites, entry.status, description])
    return Section("Log", [Table(header, rows)])


def _build_holdout_sections(rubric_state: RubricState) -> list[Section]:
    holdouts = [event for event in rubric_state.evaluations if event["kind"] == EvaluationKind.HOLDOUT]
    rows = [
        [holdout["iteration"], name, *(_format_composite(scores[side]) for side in CAPTIONS_BY_SIDE)]
        for holdout in holdouts
        for name, scores in holdout["scores"].items()
    ]
    if not rows:
        return []
    warnings = [warning for holdout in holdouts for warning in flag_overfitting(rubric_state, holdout)]
    return [Section("Holdout prompts", [Table(["After trial", "Target", "Original", "Then"], rows), *warnings])]


def _build_composite_chart(rubric_state: RubricState) -> LineChart:
    series = {}
    for target in sorted(rubric_state.scored_targets, key=lambda target: -target.trial_count)[:MAX_CHART_SERIES]:
        baseline_iteration, _score = target.score_history[0]
        iterations = range(baseline_iteration, len(rubric_state.campaign_state.trials) + 1)
        series[target.name] = [(iteration, target.get_composite_after(iteration)) for iteration in iterations]
    return LineChart("Composite by target", series, reference_lines={"Threshold": rubric_state.threshold})


def _build_target_section(checkout: Checkout, rubric_state: RubricState, target: TargetState) -> Section:
    """Show the least biased comparison that exists: the final one, else the last keep's, else the latest score."""
    final_evaluation = rubric_state.final_evaluation
    keeps = [trial for trial in checkout.state.kept_trials if get_trial_data(trial)["target"] == target.name]
    if final_evaluation and target.name in final_evaluation["scores"]:
        summary = "The original against the best, on prompts that no trial used."
        topic = final_evaluation["topic"]
        scores = {caption: final_evaluation["scores"][target.name][side] for side, caption in CAPTIONS_BY_SIDE.items()}
    elif keeps:
        summary = f"Its latest keep, trial {keeps[-1].iteration}."
        topic = get_trial_data(keeps[-1])["topic"]
        scores = _get_trial_scores_by_caption(keeps[-1])
    else:
        summary = "No edit was kept."
        topic = next(
            event["topic"]
            for event in reversed(rubric_state.evaluations)
            if event["kind"] in INCUMBENT_ONLY_KINDS and target.name in event["scores"]
        )
        scores = {UNCHANGED_CAPTION: target.score}
    max_bytes = MAX_EMBEDDED_IMAGE_BYTES // len(rubric_state.scored_targets)
    image_blocks = _build_image_blocks(checkout, topic, target.name, PROMPTS_PER_ROUND, max_bytes)
    blocks: list[Block] = [summary, _build_score_table(scores), *image_blocks]
    if target.issues:
        blocks += ["The judge's remaining complaints:", Bullets(target.issues)]
    return Section(f"{target.name}: {target.file}", blocks, is_collapsed=UNCHANGED_CAPTION in scores)


def _get_trial_scores_by_caption(trial: Trial) -> dict[str, ScoreRecord]:
    data = get_trial_data(trial)
    return {CAPTIONS_BY_SIDE[Side.INCUMBENT]: data["incumbent"], CAPTIONS_BY_SIDE[Side.CANDIDATE]: data["candidate"]}


def _build_score_table(scores_by_caption: Mapping[str, ScoreRecord]) -> Table:
    columns = [
        score["layers"]
        | {"compliance": score["compliance"], "penalty": score["penalty"], "composite": score["composite"]}
        for score in scores_by_caption.values()
    ]
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    return Table(["Score", *scores_by_caption], rows)


def _build_image_blocks(
    checkout: Checkout, topic: str, target_name: str, max_cases: int, max_bytes: int
) -> list[Block]:
    """Return the images of the round's first cases, not of its best. Those beyond `max_bytes` are listed by path."""
    round_event, rooms = find_round(checkout.state, topic), CleanRooms(checkout)
    assert round_event
    answers = list_answers(checkout.state, topic)[-1]["cases"]
    answered_cases = zip(round_event["cases"], answers, strict=True)
    target_cases = [(case, answer) for case, answer in answered_cases if case["target"] == target_name]
    blocks: list[Block] = []
    total_bytes = 0
    for case, answer in target_cases[:max_cases]:
        captions = CAPTIONS_BY_SIDE if len(case["rooms"]) > 1 else {Side.INCUMBENT: UNCHANGED_CAPTION}
        paths = {
            caption: path
            for side, caption in captions.items()
            if side in answer and (path := _find_image(rooms, case["rooms"][side]))
        }
        if not paths:
            continue
        links = {caption: path.relative_to(checkout.journal.directory).as_posix() for caption, path in paths.items()}
        total_bytes += sum(path.stat().st_size for path in paths.values())
        if total_bytes > max_bytes:
            blocks.append(Facts({f"{caption}, beside this report": link for caption, link in links.items()}))
            continue
        images = {
            caption: Image(links[caption], path.read_bytes(), _guess_media_type(path))
            for caption, path in paths.items()
        }
        blocks.append(ImageRow(truncate_text(case["prompt"], 200), images))
    return blocks


def _find_image(rooms: CleanRooms, room_id: str) -> Path | None:
    paths = rooms.get_result_paths(room_id).values()
    return next((path for path in paths if _guess_media_type(path).startswith("image/") and path.is_file()), None)


def _guess_media_type(path: Path) -> str:
    return mimetypes.guess_type(path.name)[0] or ""


def _format_composite(score: ScoreRecord | None) -> str:
    return f"{score['composite']:.2f}" if score else "-"
