"""The text output of `ablation`."""

from dataclasses import replace

from keeploop.ablation import report
from keeploop.ablation.options import AblationOptions, load_max_round_count
from keeploop.ablation.records import ResultRecord
from keeploop.formatting import truncate_text

MAX_ROW_COUNT = 12


def format_result(result: ResultRecord, options: AblationOptions) -> list[str]:
    """Return the output lines for `result`, which a run with `options` produced."""

    def format_row(name: str, finding: str) -> str:
        description = truncate_text(report.get_variant_description(result, name), 70)
        return f"  {truncate_text(name, 70)}: {finding}. {description}".rstrip()

    rows = []
    for ranked in result["ranked"]:
        loss = report.format_estimate(ranked["loss"], ranked.get("interval"), result["unit"])
        rows.append(format_row(ranked["name"], ", ".join(filter(None, [loss, report.describe_loss(ranked)]))))
    rows += [format_row(name, reason) for name, reason in report.explain_unranked(result).items()]
    if len(rows) > MAX_ROW_COUNT:
        rows[MAX_ROW_COUNT:] = [f"  and {len(rows) - MAX_ROW_COUNT} more"]
    rounds = f", over {result['rounds']} paired rounds" if result["rounds"] else ""
    return [
        report.format_headline(result),
        f"Loss when removed{rounds} (positive: the change helps):",
        *rows,
        *report.format_remarks(result),
        f"Report: {result['html']}",
        f"Next: {_format_next_step(result, options)}",
    ]


def _format_next_step(result: ResultRecord, options: AblationOptions) -> str:
    if options.should_split:
        return "review each branch with `git log -p BRANCH`, and merge those you want."
    if result["prunable"] and not options.should_prune:
        command = replace(options, should_prune=True).format_command(result["name"])
        return f"`{command}` makes a branch without the changes that earn nothing."
    pruned_branch = result["pruned"]["branch"] if result["pruned"] else None
    merge_step = f"review and merge {pruned_branch or result['branch']}"
    if result["too_noisy"] and result["rounds"]:
        round_count = 4 * result["rounds"] + 1  # halves the intervals, and is odd
        if round_count <= load_max_round_count():
            command = replace(options, round_count=round_count).format_command(result["name"])
            return f"{merge_step}, or first narrow the intervals: `{command}`"
    return f"{merge_step}."
