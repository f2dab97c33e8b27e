"""The text that commands print in rubric mode. It never includes a script, an image or a holdout prompt."""

from pathlib import Path

from keeploop.formatting import format_truncated_list, truncate_text
from keeploop.model.samples import SamplingMode
from keeploop.model.trial import Trial, TrialStatus
from keeploop.reporting import console
from keeploop.stats.comparison import FALSE_KEEP_RATE
from keeploop.stats.permutation_test import SIGNIFICANCE_LEVELS
from keeploop.workflows.rubric.records import get_options, get_trial_data
from keeploop.workflows.rubric.scheduled_evaluations import flag_overfitting
from keeploop.workflows.rubric.state import EvaluationKind, RubricState, TargetState

PROGRESS_HEADER = ["Pattern", "Best Score", "Experiments", "Keeps", "Discards"]
PROGRESS_TABLE_INTERVAL = 10  # in trials
LONG_CAMPAIGN_TRIAL_COUNT = 100
MAX_PRIORITIES_LENGTH = 2000  # characters
_MAX_ISSUE_BYTES = 160


def format_start(rubric_state: RubricState) -> list[str]:
    """Return the goal of a new campaign, and how its trials are judged."""
    state, sampling = rubric_state.campaign_state, SamplingMode(rubric_state.rubric["sampling"])
    pair_counts = list(SIGNIFICANCE_LEVELS[sampling])
    target_names = format_truncated_list((target.name for target in rubric_state.selected_targets), 9)
    lines = [
        f"Started {state.spec.name} on branch {state.branch}, to bring {target_names} to {rubric_state.threshold:g}. "
        f"The budget holds {state.spec.max_iterations} trials.",
        f"Scores are model-judged. A discard takes 3 blind pairs and a keep {min(pair_counts)} to {max(pair_counts)}; "
        f"noise alone is kept at most {100 * FALSE_KEEP_RATE[sampling]:g} in 100 times ({sampling}).",
        console.format_checkout_notice(state),
    ]
    if last_number := get_options(state.spec)["earlier"]["last"]:
        lines.append(
            f"results.tsv continues after experiment {last_number}. Its old scores are measured again, not reused."
        )
    return lines + console.format_host_write_warnings(state)


def build_progress_rows(rubric_state: RubricState) -> list[list[str]]:
    """Return a row under PROGRESS_HEADER for each scored target."""
    rows = []
    for target in rubric_state.scored_targets:
        counts = [target.trial_count, target.keep_count, target.trial_count - target.keep_count]
        rows.append([target.name, f"{target.composite:.2f}", *map(str, counts)])
    return rows


def format_progress_table(rubric_state: RubricState) -> list[str]:
    """Return the aligned lines of the progress table, or none before the baseline is judged."""
    if not rubric_state.scored_targets:
        return []
    rows = [PROGRESS_HEADER, *build_progress_rows(rubric_state)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [" | ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def format_verdict(rubric_state: RubricState, trial: Trial) -> list[str]:
    """Return the verdict on `trial`, its cause, and the judge's worst issue if it was rejected."""
    target_name = next(
        entry.target_name for entry in rubric_state.history if entry.trial and entry.iteration == trial.iteration
    )
    data = get_trial_data(trial)
    change, issue_lines = "", []
    if "incumbent" in data:
        change = f" {data['incumbent']['composite']:.2f} to {data['candidate']['composite']:.2f}"
        if (issues := data["candidate"]["issues"]) and not trial.is_kept:
            issue_lines.append(f"Worst fault with the edit: {truncate_text(issues[0], _MAX_ISSUE_BYTES)}")
    outcome, description = console.format_outcome(trial), truncate_text(trial.description, 50)
    detail = truncate_text(trial.detail, 200) if trial.status is TrialStatus.DISCARD else trial.detail
    headline = f"Iteration {trial.iteration}: {target_name}{change} ({outcome}) - {description}"
    return [headline, detail, *issue_lines, *console.format_trial_file_changes(trial)]


def format_periodic_lines(rubric_state: RubricState, trial: Trial) -> list[str]:
    """Return the lines that follow a verdict once in every PROGRESS_TABLE_INTERVAL trials."""
    index_in_interval = trial.iteration % PROGRESS_TABLE_INTERVAL
    if index_in_interval == 0:
        return format_progress_table(rubric_state)
    if index_in_interval == 1 and trial.iteration > LONG_CAMPAIGN_TRIAL_COUNT:
        name = rubric_state.campaign_state.spec.name
        return [
            f"Over {LONG_CAMPAIGN_TRIAL_COUNT} trials may fill a context. "
            f"A new session continues with /autoresearch {name}."
        ]
    return []


def format_goal_reached_at_baseline(rubric_state: RubricState) -> str:
    """Return the next step of a campaign whose baseline already reaches the threshold."""
    lowest_composite = min(target.composite for target in rubric_state.selected_targets)
    ceiling = rubric_state.rubric["ceiling"]
    suggestion = "finish and give the rubric harder checks"
    if lowest_composite < ceiling:
        suggestion = f"campaign autoresearch {rubric_state.campaign_state.spec.name} --threshold {ceiling:g}"
    return (
        f"Stopped: the lowest baseline, {lowest_composite:.2f}, is good enough, so nothing was tried. "
        f"Next: campaign finish; or, to aim higher, {suggestion}"
    )


def format_status(rubric_state: RubricState, root: Path) -> list[str]:
    """Return the progress and, if an edit is next, its instructions. `root` is the repository root."""
    state = rubric_state.campaign_state
    budget = f" {console.format_remaining_budget(state)}" if rubric_state.scored_targets else ""
    lines = [
        f"{state.spec.name} on {state.branch}: bring each target's model-judged composite to "
        f"{rubric_state.threshold:g}. {len(state.trials)} tried, {len(state.kept_trials)} kept.{budget}",
        *format_progress_table(rubric_state),
    ]
    if suspended_names := [target.name for target in filter(rubric_state.is_suspended, rubric_state.selected_targets)]:
        discard_limit = rubric_state.limits["patience"]
        lines.append(f"Set aside after {discard_limit} discards in a row: {format_truncated_list(suspended_names, 9)}.")
    if holdouts := [event for event in rubric_state.evaluations if event["kind"] == EvaluationKind.HOLDOUT]:
        lines += flag_overfitting(rubric_state, holdouts[-1])
    if state.attempt or rubric_state.get_due_evaluation():  # a writer or judge may read this, and must stay blind
        return lines
    if state.trials:
        lines += format_verdict(rubric_state, state.trials[-1])
    if state.stop or state.is_aborted:
        return lines
    target = rubric_state.select_next_target()
    return [
        *lines,
        *_format_edit_goal(rubric_state, target),
        _format_edit_rules(rubric_state, target),
        *_format_tried_edits(rubric_state, target),
        *(f"Hint: {truncate_text(hint, 150)}" for hint in state.hints[-2:]),
        *_read_priorities(root, get_options(state.spec)["priorities"]),
    ]


def _format_edit_goal(rubric_state: RubricState, target: TargetState) -> list[str]:
    layers, score = rubric_state.rubric["layers"], target.score
    layer_scores = ", ".join(f"{name} {value:.2f}" for name, value in score["layers"].items())
    lines = [f"Target {target.name}, {target.file}: {layer_scores}, penalty factor {score['penalty']:.2f}."]
    if rubric_state.is_pruning:
        lines.append("Pruning trial: remove its least useful point, and add nothing. It is kept if the scores hold.")
    elif not score["compliance"]:
        lines.append(f"It fails compliance, so it scores 0. Fix that first: {score['objection']}")
    else:
        weakest_layer = min(
            score["layers"], key=lambda name: (round(score["layers"][name], 2), -layers[name]["weight"])
        )
        checks = sorted(layers[weakest_layer]["checks"], key=lambda check: score["checks"][check])
        lines.append(f"Work on {weakest_layer}, its weakest layer. Lowest checks: {', '.join(checks[:3])}.")
    if target.issues:
        issues = "; ".join(truncate_text(issue, _MAX_ISSUE_BYTES) for issue in target.issues)
        lines.append(f"The judge's complaints: {issues}")
    return lines


def _format_edit_rules(rubric_state: RubricState, target: TargetState) -> str:
    signature, immutable = rubric_state.rubric["signature"], rubric_state.rubric["immutable"]
    sentences = ["Change one thing, in this file only."]
    if target.score.get("signature_items"):
        sentences.append(f"Items under {signature['section']} past {signature['free']} cost score.")
    if immutable_parts := immutable["sections"] + [f"{name}()" for name in immutable["calls"]]:
        sentences.append(f"Immutable: {', '.join(immutable_parts)}.")
    return " ".join([*sentences, console.NO_GIT_NOTICE])


def _format_tried_edits(rubric_state: RubricState, target: TargetState) -> list[str]:
    prior_rows = get_options(rubric_state.campaign_state.spec)["earlier"]["tried"]
    summaries = [
        f"[{row['status']}] {row['description']}" for row in prior_rows if row["pattern"].lower() == target.name.lower()
    ]
    summaries += [
        f"{entry.iteration} [{entry.trial.reason or entry.status}] {entry.description}"
        for entry in rubric_state.history
        if entry.trial and entry.target_name == target.name
    ]
    if not summaries:
        return []
    listing = format_truncated_list((truncate_text(summary, 80) for summary in reversed(summaries)), 12)
    return [f"Tried on it, latest first: {listing}"]


def _read_priorities(root: Path, relative_paths: list[str]) -> list[str]:
    """Read the files for every status, so that the user can redirect a running campaign."""
    lines = []
    for relative_path in relative_paths:
        if not (root / relative_path).is_file():
            continue
        text = (root / relative_path).read_text(encoding="utf-8-sig", errors="replace").strip()
        lines += [f"The user's priorities ({relative_path}):", text[:MAX_PRIORITIES_LENGTH]]
        if len(text) > MAX_PRIORITIES_LENGTH:
            lines.append(f"Read the rest in {relative_path}.")
    return lines
