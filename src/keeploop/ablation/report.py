"""An ablation's result as a report section. `finish` and `note` import this, so it imports no measuring code."""

import json
from typing import TYPE_CHECKING

from keeploop.ablation.records import (
    METADATA_FILE_NAME,
    RUNS_DIRECTORY_NAME,
    BranchRecord,
    RankedRecord,
    ResultRecord,
    RunRecord,
)
from keeploop.formatting import (
    format_interval,
    format_number,
    format_percent,
    format_quantity,
    format_truncated_list,
    truncate_text,
)
from keeploop.reporting.blocks import Block, Bullets, Estimate, EstimateChart, Section
from keeploop.reporting.console import DRIFT_THRESHOLD
from keeploop.reporting.writer import ReportPaths, write_reports

if TYPE_CHECKING:
    from keeploop.engine.campaign import Campaign
    from keeploop.reporting.presenter import Presenter

_ADDITIVITY_CAVEAT = "Each loss is that of one removal with all else in place, so losses need not add up to the gain."
_CHECKOUT_CHANGED_WARNING = (
    "The checkout changed during the ablation. Unless that was you, a command writes to it: see git status."
)


def write_campaign_reports(presenter: Presenter) -> ReportPaths:
    """Write the reports of `presenter.campaign`, including its latest ablation, and return their paths."""
    return write_reports(presenter, build_latest_ablation_sections(presenter.campaign))


def build_latest_ablation_sections(campaign: Campaign) -> list[Section]:
    """Return the section on the newest complete run on `campaign`'s current best source. Empty if there is none."""
    final_result = campaign.state.final_result
    if not final_result:
        return []
    metadata_paths = campaign.directory.glob(f"{RUNS_DIRECTORY_NAME}/*/{METADATA_FILE_NAME}")
    runs: list[RunRecord] = [json.loads(path.read_bytes()) for path in metadata_paths]
    complete_runs = [run for run in runs if run["status"] == "complete" and run["tree"] == final_result.source_tree]
    if not complete_runs:
        return []
    result = max(complete_runs, key=lambda run: run["time"])["result"]
    return [Section("Which changes matter", [format_headline(result), *build_finding_blocks(result)])]


def format_headline(result: ResultRecord) -> str:
    """Return the sentence that gives the best source's value and its total gain."""
    best = format_quantity(result["reference"]["metric"], result["unit"])
    baseline = format_quantity(result["baseline"], result["unit"])
    gain = format_estimate(result["gain"], result["gain_interval"], result["unit"])
    if result["exact"]:
        return f"The best source measures {best}, and {baseline} without any kept change: a gain of {gain}."
    return f"The best source measures {best}. Round by round, the kept changes together gain {gain}."


def build_finding_blocks(result: ResultRecord) -> list[Block]:
    """Return the chart of the losses in `result`, with its caveat and any remarks."""

    def format_label(name: str) -> str:
        return f"{name}: {truncate_text(get_variant_description(result, name), 90)}".removesuffix(": ")

    rows = [
        Estimate(format_label(row["name"]), row["loss"], row.get("interval"), describe_loss(row))
        for row in result["ranked"]
    ]
    rows += [Estimate(format_label(name), None, note=reason) for name, reason in explain_unranked(result).items()]
    blocks: list[Block] = [EstimateChart("Loss when removed", rows, result["unit"]), _ADDITIVITY_CAVEAT]
    if remarks := format_remarks(result):
        blocks.append(Bullets(remarks))
    return blocks


def get_variant_description(result: ResultRecord, name: str) -> str:
    """Return the description of the variant `name`. Empty if it has none, or if `name` already contains it."""
    variant = result["variants"].get(name)
    return variant["description"] if variant and variant["description"] not in name else ""


def format_estimate(value: float, interval: list[float] | None, unit: str) -> str:
    """Format the signed `value` in `unit`, followed by its 95% `interval` if there is one."""
    if not interval:
        return format_quantity(value, unit, signed=True)
    estimate, lower_bound, upper_bound = (format_number(number, signed=True, digits=3) for number in (value, *interval))
    return f"{estimate} {unit}".rstrip() + f" (95%: {lower_bound} to {upper_bound})"


def describe_loss(row: RankedRecord) -> str:
    """Return a remark on the loss in `row`. Empty if the loss is clearly positive."""
    lower_bound, upper_bound = row.get("interval") or (row["loss"], row["loss"])
    if lower_bound > 0:
        return ""
    if upper_bound < 0:
        return "better without it"
    return "earns nothing" if lower_bound == upper_bound else "cannot be told from zero"


def explain_unranked(result: ResultRecord) -> dict[str, str]:
    """Return why each variant without a loss has none, by name."""

    def format_problem(name: str) -> str:
        first_line = result["variants"][name]["problem"].partition("\n")[0]
        return truncate_text(first_line, 80)

    reasons = {name: f"excluded, the guard fails without it ({format_problem(name)})" for name in result["excluded"]}
    reasons |= {name: f"not ranked, {format_problem(name)}" for name in result["failed"]}
    return reasons | {name: f"not measured, {reason}" for name, reason in result["unproved"].items()}


def format_remarks(result: ResultRecord) -> list[str]:
    """Return the sentences on new branches, drift, noise and a changed checkout."""
    remarks = _format_branches(result)
    final_value = result.get("best_at_finish")
    if final_value and abs(result["reference"]["metric"] - final_value) > DRIFT_THRESHOLD * abs(final_value):
        remarks.append(
            f"The same source measured {format_quantity(final_value, result['unit'])} at `finish`. Conditions have "
            "drifted, so compare these losses only with each other."
        )
    if noisy_names := result.get("too_noisy"):
        remarks.append(
            f"The runs were too noisy to tell whether to keep {format_truncated_list(noisy_names, 8)}. "
            "Close other programs, or halve the intervals with four times the rounds."
        )
    if not result["checkout_unchanged"]:
        remarks.append(_CHECKOUT_CHANGED_WARNING)
    return remarks


def _format_branches(result: ResultRecord) -> list[str]:
    lines, unit = [], result["unit"]
    if pruned := result["pruned"]:
        if pruned["removed"]:
            lines.append(f"Pruned {format_truncated_list(pruned['removed'], 8)}: {_format_branch(pruned, unit)}")
        else:
            lines.append(
                "Nothing was pruned: no change is shown to earn nothing. --max-loss PCT gives up small gains too."
            )
        if pruned["needed"]:
            needed_names = format_truncated_list(pruned["needed"], 8)
            lines.append(f"Kept {needed_names}: no loss alone, but the gain was not shown to survive pruning.")
    return lines + [f"{part['name']} alone: {_format_branch(part, unit)}" for part in result["split"] or []]


def _format_branch(record: BranchRecord, unit: str) -> str:
    if not record["branch"]:
        return f"no branch, because {truncate_text(record['problem'], 120)}."
    interval = f" (95%: {format_interval(record['interval_pct'])})" if record["interval_pct"] else ""
    value = format_quantity(record["metric"], unit)
    return f"{record['branch']} measures {value}, a gain of {format_percent(record['gain_pct'])}{interval}."
