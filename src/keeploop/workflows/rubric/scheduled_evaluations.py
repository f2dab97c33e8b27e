"""The rounds outside a trial: the baseline, a patrol, the holdout and the final comparison."""

from keeploop.checkout.checkout import Checkout
from keeploop.errors import CommandFailedError
from keeploop.measurement.runner import CommandRunner
from keeploop.model.edit import GitEntry
from keeploop.model.events.rubric import FactorsBySide, FactorsRecord, ScheduledEvaluationEvent, ScoresBySide
from keeploop.model.gain import GainEstimate
from keeploop.model.samples import Side
from keeploop.stats.permutation_test import compute_interval
from keeploop.workflows.rubric import rounds
from keeploop.workflows.rubric.errors import GenerationFailedError
from keeploop.workflows.rubric.factors import measure_factors
from keeploop.workflows.rubric.scoring import compute_paired_differences
from keeploop.workflows.rubric.state import INCUMBENT_ONLY_KINDS, DueEvaluation, EvaluationKind, RubricState

# A target may be overfitted if its training gain is above the first value and its holdout gain is below the second.
OVERFITTING_TRAINING_GAIN = 0.10
OVERFITTING_HOLDOUT_GAIN = 0.02


def format_evaluation_topic(rubric_state: RubricState, due: DueEvaluation) -> str:
    """Return the topic of the round for `due`. Any change to what it should measure also changes the topic."""
    version = f"{len(rubric_state.evaluations)}.{rubric_state.campaign_state.incumbent.generation}"
    return " ".join([due.kind, version, *(target.name for target in due.targets)])


def advance_due_evaluations(checkout: Checkout, runner: CommandRunner) -> None:
    """Run and record each due evaluation, until none is due or one needs a model."""
    state = checkout.state
    while due := (rubric_state := RubricState(state)).get_due_evaluation():
        topic = format_evaluation_topic(rubric_state, due)
        scores: dict[str, ScoresBySide] = {}
        failure = None
        try:
            round_event = rounds.find_round(state, topic)
            if round_event is None:
                round_event = rounds.start_round(checkout, topic, _build_target_plans(checkout, runner, due))
            if not rounds.advance_round(checkout, runner, round_event):
                return
            scores = rounds.compute_round_scores(state, [round_event])
        except (GenerationFailedError, CommandFailedError) as error:
            failure = str(error)
        event = ScheduledEvaluationEvent(
            event="checkup",
            kind=due.kind,
            topic=topic,
            generation=state.incumbent.generation,
            commit=state.incumbent.commit,
            iteration=len(state.trials),
            scores=scores,
            failure=failure,
        )
        checkout.journal.append_event(event)


def flag_overfitting(rubric_state: RubricState, evaluation: ScheduledEvaluationEvent) -> list[str]:
    """Return a warning for each target whose training gain is absent from `evaluation`, a holdout or final one."""
    warnings = []
    for name, scores in evaluation["scores"].items():
        target = rubric_state.targets[name]
        training_gain = target.get_composite_after(evaluation["iteration"]) - target.baseline_score["composite"]
        holdout_gain = scores[Side.CANDIDATE]["composite"] - scores[Side.INCUMBENT]["composite"]
        if training_gain > OVERFITTING_TRAINING_GAIN and holdout_gain < OVERFITTING_HOLDOUT_GAIN:
            warnings.append(
                f"{name}: potential rubric overfitting ({training_gain:+.2f} on training prompts, "
                f"{holdout_gain:+.2f} on the holdout). A person should review it."
            )
    return warnings


def estimate_final_gain(rubric_state: RubricState, evaluation: ScheduledEvaluationEvent) -> GainEstimate:
    """Return the change in the mean composite in the final `evaluation`. An unedited target is equal on both sides."""
    scores = evaluation["scores"]
    before = rubric_state.compute_mean_composite({name: scores[name][Side.INCUMBENT] for name in scores})
    after = rubric_state.compute_mean_composite({name: scores[name][Side.CANDIDATE] for name in scores})
    samples = {side: [result for name in scores for result in scores[name][side]["results"]] for side in Side}
    if not before:
        return GainEstimate(before, after, None, None, samples)
    differences = [
        difference
        for name in scores
        for difference in compute_paired_differences(scores[name][Side.INCUMBENT], scores[name][Side.CANDIDATE])
    ]
    changed_fraction = len(scores) / len(rubric_state.scored_targets)
    gain_pct = 100 * (after - before) / before
    bounds_pct = [100 * changed_fraction * bound / before for bound in compute_interval(differences) or []]
    # The pairs omit the extra weight on the worst result, so the interval is widened to include its effect.
    bounds_pct.append(gain_pct)
    return GainEstimate(before, after, gain_pct, [min(bounds_pct), max(bounds_pct)], samples)


def _build_target_plans(checkout: Checkout, runner: CommandRunner, due: DueEvaluation) -> list[rounds.TargetPlan]:
    state = checkout.state
    base_entries = checkout.store.reader.read_tree_entries(state.base.tree, [target.file for target in due.targets])
    current_entries = base_entries | state.incumbent.overlay
    plans = []
    for target in due.targets:
        entries: dict[Side, GitEntry | None]
        factors: FactorsBySide
        if due.kind in INCUMBENT_ONLY_KINDS:
            prompts = target.select_prompts(len(state.trials))
            entries = {Side.INCUMBENT: current_entries[target.file]}
            factors = {Side.INCUMBENT: measure_factors(runner, target, Side.INCUMBENT)}
        else:
            prompts = target.select_prompts(0, is_holdout=True)
            if due.kind is EvaluationKind.FINAL and len(due.targets) == 1:  # an interval needs six pairs
                prompts += target.select_prompts(1, is_holdout=True)
            original_entry = state.incumbent.gains[target.file].before
            entries = {Side.INCUMBENT: original_entry, Side.CANDIDATE: current_entries[target.file]}
            factors = {
                Side.INCUMBENT: _copy_factors(target.baseline_score),
                Side.CANDIDATE: _copy_factors(target.score),
            }
        plans.append(rounds.TargetPlan(target, prompts, entries, factors))
    return plans


def _copy_factors(score: FactorsRecord) -> FactorsRecord:
    return FactorsRecord(compliance=score["compliance"], penalty=score["penalty"])
