"""Measures the total gain on fresh runs, so that the headline is free of the luck that selected the keeps."""

import math
import os

from keeploop.checkout.checkout import Changes
from keeploop.checkout.staging import plan_rejected_edit_unstaging
from keeploop.engine.branch_verification import verify_branch
from keeploop.engine.campaign import Campaign
from keeploop.engine.preconditions import require_campaign_branch
from keeploop.engine.recovery import kill_build_servers, recover_campaign, void_attempt
from keeploop.engine.stopping import stop_campaign
from keeploop.engine.transaction import commit_transaction
from keeploop.errors import CampaignEndedError, CommandFailedError, IncumbentFailedError, MeasurementInvalidatedError
from keeploop.evaluation.checks.pipeline import GUARD_CHECK
from keeploop.evaluation.context import CheckResult, EvaluationContext
from keeploop.formatting import format_interval, format_percent, format_truncated_list
from keeploop.journal.result_codec import encode_final_result
from keeploop.measurement.checkout_workspace import CheckoutWorkspace
from keeploop.measurement.comparison_config import build_comparison_config
from keeploop.measurement.workspace import Variant
from keeploop.model.edit import get_entries_after, get_entries_before, select_paths
from keeploop.model.events.checkout import IntentEvent
from keeploop.model.final_result import CleanBuildResult, CleanBuildStatus, FinalResult, GuardStatus, HoldoutResult
from keeploop.model.gain import GainEstimate
from keeploop.model.intent import FileWrite, Intent
from keeploop.model.samples import Side
from keeploop.model.state import CampaignState
from keeploop.stats.intervals import measure_gain

_HOLDOUT_BUDGET_SECONDS = 20


def finish_campaign(campaign: Campaign) -> FinalResult:
    """Stop the campaign, verify its branch, measure the total gain, and record the result, unless it has one."""
    state, checkout, git = campaign.state, campaign.checkout, campaign.git
    if state.is_aborted:
        raise CampaignEndedError(
            f"The campaign was aborted. Its gains are on {state.branch}. `campaign start` begins another."
        )
    if state.final_result and state.final_result.gain:
        return state.final_result
    require_campaign_branch(campaign)
    stop_campaign(campaign)
    if state.attempt:
        void_attempt(campaign, "it never got its judge's scores")

    clean_build = verify_branch(campaign)
    changes, best = checkout.detect_changes(), state.incumbent
    result = _measure_in_checkout(campaign, changes) if state.trials else _build_unchanged_result(state)
    flags = [*_flag_clean_build(state, clean_build), *result.flags, *_flag_changes_outside_result(campaign, changes)]

    source_tree = checkout.write_source_tree()
    git.run_command("update-ref", f"{state.ref_prefix}/head", best.commit)  # reports outlive a deleted branch
    kill_build_servers(campaign)
    event = encode_final_result(result._replace(flags=flags, clean_build=clean_build, source_tree=source_tree))
    commit_transaction(campaign, event, Intent(staging=plan_rejected_edit_unstaging(checkout, changes.all)))
    assert state.final_result
    return state.final_result


def _measure_in_checkout(campaign: Campaign, changes: Changes) -> FinalResult:
    """Measure the baseline against the best code. Untried edits are set aside meanwhile, and then restored."""
    checkout, gains = campaign.checkout, campaign.state.incumbent.gains
    untried_edit = checkout.store_changes(changes.pending)
    if untried_edit:
        checkout.create_snapshot("pending", untried_edit, "Untried edits, set aside during the final measurement")
    best = Variant(Side.CANDIDATE, get_entries_before(untried_edit) | get_entries_after(gains))
    baseline = Variant(Side.INCUMBENT, best.files | get_entries_before(gains))
    files_as_found = best.files | get_entries_after(untried_edit)
    restore_intent = Intent(files=FileWrite(files_as_found, [baseline.files, best.files]))
    campaign.journal.append_event(IntentEvent(event="finishing"), restore_intent)

    log_directory = campaign.directory / "finish" / os.urandom(3).hex()
    workspace = CheckoutWorkspace(checkout, files_as_found, log_directory, campaign.on_progress)
    other_changes = select_paths(changes.all, changes.all.keys() - files_as_found.keys())
    try:
        workspace.begin_measurement()
        if gains:
            result = _measure_final_result(campaign, EvaluationContext(checkout, workspace, baseline, best))
        else:
            result = _build_unchanged_result(campaign.state)
        with workspace.prepare_variant(best):  # so that the binaries and saved results are the best code's
            outputs = workspace.collect_new_outputs(get_entries_after(other_changes), force_scan=True)
        return result._replace(outputs=outputs)
    except CommandFailedError as error:
        if not gains:
            return _build_unchanged_result(campaign.state)._replace(flags=[f"With nothing kept, {error}"])
        flag = f"The final measurement failed: {error}\nFix that and run `campaign finish` again."
        return FinalResult(gain=None, flags=[flag])
    except MeasurementInvalidatedError as error:
        raise type(error)(
            f"`finish` has no result: {error}. The files are as you had them. Run `campaign finish` again."
        ) from None
    finally:
        workspace.runner.truncate_logs()
        recover_campaign(campaign)


def _build_unchanged_result(state: CampaignState) -> FinalResult:
    value = state.incumbent.value
    return FinalResult(GainEstimate(value, value, 0.0, [0.0, 0.0], {}), flags=[])


def _measure_final_result(campaign: Campaign, context: EvaluationContext) -> FinalResult:
    """Measure the gain, run the guard, measure the holdout, and flag whatever contradicts the keeps."""
    gain, evaluator_flags, workflow_data = campaign.evaluator.measure_final_gain(context)
    flags = list(evaluator_flags)
    claims_gain = any(not trial.is_simplification for trial in campaign.state.kept_trials)

    try:
        guard_result = GUARD_CHECK.run(context)
    except IncumbentFailedError:  # the gain is still worth reporting
        guard_result = CheckResult("it fails without the gains too, so it says nothing about them.")
    flags += guard_result.flags
    guard_status = GuardStatus.PASSED if campaign.spec.guard else None
    if guard_result.problem:
        guard_status = GuardStatus.FAILED
        flags.append(f"The guard fails on the final code: {guard_result.problem}")

    holdout = _measure_holdout(context, gain)
    if holdout and not holdout.is_confirmed and claims_gain:
        holdout_gain = f"{format_percent(holdout.gain.gain_pct)} ({format_interval(holdout.gain.interval_pct)})"
        flags.append(f"The gain does not carry over to the holdout: {holdout_gain}.")
    if holdout:
        context.workspace.invalidate_build()  # the holdout may have overwritten the metric's saved result

    if gain and gain.interval_pct and gain.interval_pct[0] <= 0 and claims_gain:
        flags.append("Measured afresh, the total gain cannot be told from zero.")
    return FinalResult(gain, flags, guard_status, holdout, workflow_data=workflow_data)


def _measure_holdout(context: EvaluationContext, metric_gain: GainEstimate | None) -> HoldoutResult | None:
    """Repeat the final comparison on the holdout command, which no trial has run."""
    command, baseline = context.spec.holdout, context.state.baseline
    if not command or baseline.holdout_value is None:
        return None

    def measure_side(side: Side, seed: int) -> float:
        return context.workspace.measure_command(command, context.get_variant(side), seed).value

    config = build_comparison_config(context.state)
    config.is_exact = measure_side(Side.INCUMBENT, 1) == baseline.holdout_value and not command.is_timed
    config.history = [{Side.INCUMBENT: [baseline.holdout_value]}]
    affordable_runs = int(_HOLDOUT_BUDGET_SECONDS / (baseline.command_seconds[command.name] + baseline.run_seconds))
    gain = measure_gain(measure_side, config, affordable_runs, context.rng)
    lower_bound, upper_bound = gain.interval_pct or [context.spec.sign * (gain.after - gain.before), math.inf]
    metric_gain_pct = (metric_gain.gain_pct if metric_gain else None) or 0
    return HoldoutResult(gain, is_confirmed=lower_bound > 0 and upper_bound >= metric_gain_pct / 2)


def _flag_clean_build(state: CampaignState, clean_build: CleanBuildResult) -> list[str]:
    flags = []
    if reverted_trials := state.reverted_trials:
        iterations = format_truncated_list((str(trial.iteration) for trial in reverted_trials), 10)
        flags.append(f"Reverted iteration {iterations}. In a clean workspace, {reverted_trials[-1].detail}")
    if clean_build.status is CleanBuildStatus.FAILED:
        flags.append(f"Do not merge the branch. In a clean workspace, {clean_build.reason}")
    elif (
        clean_build.status is CleanBuildStatus.UNAVAILABLE
        and state.incumbent.gains
        and (state.spec.metric or state.spec.guard)
    ):
        flags.append(f"The branch was not verified in a clean workspace: {clean_build.reason}")
    return flags


def _flag_changes_outside_result(campaign: Campaign, changes: Changes) -> list[str]:
    """Return flags for untried edits, and for later commits that change the kept files."""
    state, best, flags = campaign.state, campaign.state.incumbent, []
    if changes.pending:
        flags.append(
            f"Left in the tree as found, and not part of the result: {format_truncated_list(changes.pending)}."
        )
    committed_paths = campaign.git.list_changed_paths(best.commit, campaign.checkout.head.commit)
    if altered_gains := select_paths(best.gains, committed_paths):
        flags.append(
            f"The result is that of commit {best.commit[:10]}. {state.branch} has since changed "
            f"{format_truncated_list(altered_gains)}, and may not hold the gain."
        )
    return flags
