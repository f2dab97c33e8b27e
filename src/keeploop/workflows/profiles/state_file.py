"""Writes .autoresearch/state.json, for people and other programs. It is derived from the journal and never read."""

import json
from typing import TypedDict

from keeploop.checkout.checkout import Checkout
from keeploop.model.samples import Side
from keeploop.model.state import CampaignState
from keeploop.model.trial import Trial
from keeploop.system.files import write_text_atomically
from keeploop.system.redaction import PROSE_AND_COMMAND_KEYS
from keeploop.workflows.profiles.axes import Axis, compute_scores
from keeploop.workflows.profiles.codec import BaselineData, TrialData, decode_options, encode_scoring
from keeploop.workflows.profiles.paths import ARTIFACT_PATHS, STATE_FILE_PATH
from keeploop.workflows.profiles.records import ScoringRecord
from keeploop.workflows.profiles.state import compute_best_scores, get_axes
from keeploop.workflows.profiles.token_accounting import (
    UsagePhase,
    count_iteration_tokens,
    count_tokens_by_phase,
    count_total_tokens,
    get_token_budget,
)


class _ConstraintRecord(TypedDict):
    name: str
    weight: float
    command: str | None
    hash: str | None


class _ScoresRecord(TypedDict):
    composite: float
    scores: dict[str, float]


class _IterationRecord(TypedDict):
    iteration: int
    description: str
    status: str
    reason: str | None
    delta: float | None
    commit: str
    method: str | None
    eval: str | None
    volatility: float | None
    composite: float | None
    scores: dict[str, float] | None
    tokens: dict[UsagePhase, int] | None


class _TokensRecord(TypedDict):
    total: int | None
    phases: dict[UsagePhase, int] | None


class StateFileRecord(TypedDict):
    """The content of state.json."""

    profile: str
    scope: list[str]
    scoring: ScoringRecord
    time_box: float
    name: str
    branch: str
    max_iterations: int
    constraints: list[_ConstraintRecord]
    baseline: _ScoresRecord
    best: _ScoresRecord
    iterations: list[_IterationRecord]
    plateau_counter: int
    tokens: _TokensRecord
    token_budget: int | None
    stop: str | None


def write_state_file(checkout: Checkout) -> None:
    """Write state.json for the campaign of `checkout`. The first write also excludes the workflow's files from git."""
    path = checkout.root / STATE_FILE_PATH
    if not path.exists():
        from keeploop.git.excludes import add_exclude_patterns

        add_exclude_patterns(checkout.head.common_directory, ARTIFACT_PATHS)
    record = checkout.journal.redactor.redact_record(_encode_state(checkout.state), PROSE_AND_COMMAND_KEYS)
    write_text_atomically(path, json.dumps(record, indent=2) + "\n")


def _encode_state(state: CampaignState) -> StateFileRecord:
    options, axes, total_tokens = decode_options(state.spec), get_axes(state), count_total_tokens(state)
    has_usage = total_tokens is not None
    hashes = {command.command: command.command_hash for command in state.spec.commands}
    baseline_scores = compute_scores(axes, BaselineData(state.baseline).readings)
    return StateFileRecord(
        profile=options.profile_name,
        scope=options.scope,
        scoring=encode_scoring(options.scoring),
        time_box=options.time_box_seconds,
        name=state.spec.name,
        branch=state.branch,
        max_iterations=state.budget.iteration_limit,
        constraints=[
            _ConstraintRecord(
                name=axis.name, weight=axis.weight, command=axis.command or None, hash=hashes.get(axis.command)
            )
            for axis in axes
        ],
        baseline=_ScoresRecord(composite=state.baseline.value, scores=baseline_scores),
        best=_ScoresRecord(composite=state.incumbent.value, scores=compute_best_scores(state)),
        iterations=[_encode_iteration(state, trial, axes, has_usage) for trial in state.trials],
        plateau_counter=state.consecutive_rejections,
        tokens=_TokensRecord(total=total_tokens, phases=count_tokens_by_phase(state) if has_usage else None),
        token_budget=get_token_budget(state),
        stop=state.stop_reason,
    )


def _encode_iteration(state: CampaignState, trial: Trial, axes: list[Axis], has_usage: bool) -> _IterationRecord:
    trial_data = TrialData(trial)
    readings = trial_data.get_readings(Side.CANDIDATE)
    return _IterationRecord(
        iteration=trial.iteration,
        description=trial.description,
        status=trial.status,
        reason=trial.reason,
        delta=trial.delta,
        commit=trial.commit,
        method=trial_data.mean_type,
        eval=trial_data.judge_depth,
        volatility=trial_data.volatility,
        composite=trial.value,
        scores=compute_scores(axes, readings) if readings else None,
        tokens=count_iteration_tokens(state, trial.iteration) if has_usage else None,
    )
