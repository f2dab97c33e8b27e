"""The Markdown and HTML documents of a run: its hypothesis and method, and its results."""

from keeploop.ablation.evidence import RESULT_COLUMNS, build_result_rows
from keeploop.ablation.records import HTML_FILE_NAME, ReceiptsRecord, ResultRecord
from keeploop.ablation.report import build_finding_blocks, format_headline
from keeploop.ablation.study import AblationStudy
from keeploop.evaluation.checks.sensitivity import SensitivityResult
from keeploop.formatting import format_number, format_quantity, format_truncated_list
from keeploop.reporting.blocks import Block, Bullets, Code, Facts, Section, Table
from keeploop.reporting.document import render_document
from keeploop.reporting.html import render_page
from keeploop.system.files import write_text_atomically

LIMITATIONS = [
    "One-at-a-time removals do not estimate interactions: two changes can cover for each other, or need each other.",
    "Each interval stands alone, with no correction for the number of variants. None is a test of significance.",
    "A loss holds for this metric, this input and this machine.",
    "The receipts bind each number to a retained output. They do not authenticate that a command was run.",
]
_NO_REACTION = "did not react"


def write_documents(study: AblationStudy, result: ResultRecord, receipts: ReceiptsRecord) -> None:
    """Write `hypothesis.md`, `comparison.md` and the HTML report to the run directory of `study`."""
    title, headline = f"Ablation of {study.spec.name}", format_headline(result)
    method: list[Block] = [
        "If a component earns part of the gain, the best source is worse without it.",
        _build_components_section(study),
        _build_reconstruction_section(study),
        _build_commands_section(study),
        Section("Worktrees", [Bullets([str(root) for root in study.bundle.worktree_roots])], is_collapsed=True),
    ]
    findings = [
        *build_finding_blocks(result),
        _build_results_section(study, receipts),
        Section("Limitations", [Bullets(LIMITATIONS)]),
    ]
    contents = {
        "hypothesis.md": render_document(f"{title}: hypothesis", method),
        "comparison.md": render_document(f"{title}: comparison", [headline, *findings]),
        HTML_FILE_NAME: render_page(title, headline, [*findings, Section("Method", method, is_collapsed=True)]),
    }
    for file_name, content in contents.items():
        write_text_atomically(study.bundle.run_directory / file_name, content)


def _build_components_section(study: AblationStudy) -> Section:
    rows = [
        [variant.name, study.component_set.format_rationale(removal), format_truncated_list(variant.files, 10)]
        for removal, variant in study.removals
    ]
    rows = study.bundle.redactor.redact_record(rows)
    explanation = "A name with + is a group: a change, removed together with the later ones that build on it."
    return Section("Components", [Table(["Variant", "Rationale", "Paths"], rows), explanation])


def _build_reconstruction_section(study: AblationStudy) -> Section:
    bundle = study.bundle
    has_diverged = bundle.has_checkout_diverged()
    facts = {
        "Base commit": study.state.incumbent.commit,
        "Frozen source": bundle.digest,
        "Frozen configuration": bundle.config_digest,
        "Checkout": "has changed, so the retained snapshot was used" if has_diverged else "held exactly this source",
    }
    explanation = (
        "Each worktree was detached at the base commit, given the retained index patch, filled with the raw bytes, "
        "modes and links of the retained snapshot, and required to have the frozen digest. The bundle "
        "directory holds the same source as two patches, an inventory and an archive."
    )
    return Section("Reconstruction of the frozen source", [Facts(facts), explanation])


def _build_commands_section(study: AblationStudy) -> Section:
    spec, redactor = study.spec, study.bundle.redactor

    def format_reactions(sensitivity: SensitivityResult) -> list[str]:
        default_guard_reaction = _NO_REACTION if spec.guard else "no guard"
        return [sensitivity.metric_reaction or _NO_REACTION, sensitivity.guard_reaction or default_guard_reaction]

    commands = [
        Code(f"# {command.name}, in {spec.working_directory}\n{redactor.redact_text(command.command)}", "sh")
        for command in spec.commands
        if command != spec.holdout
    ]
    explanation = (
        "No command's text reads git's index or the branch's name. The components' files were broken on purpose in a "
        "worktree, and this is how the commands reacted. With every kept change removed, a worktree lost the gain."
    )
    rows = [["All components", *format_reactions(study.sensitivity)]]
    rows += [
        [variant.name, *format_reactions(variant.sensitivity)] for variant in study.variants if variant.sensitivity
    ]
    table = Table(["Broken", "Metric", "Guard"], redactor.redact_record(rows))
    return Section("Commands and coverage", [*commands, explanation, table])


def _build_results_section(study: AblationStudy, receipts: ReceiptsRecord) -> Section:
    unit, guard = study.state.unit, study.spec.guard
    explanation = "Baseline is the reference, After the variant, and Delta the loss: positive if the removal hurt."
    if study.is_exact:
        digits, confidence = 12, "exact: repeated runs agreed"
    else:
        digits = 6
        confidence = f"{len(study.reference.runs)} rounds, each in random order with one seed; paired 95% intervals"
        explanation += " Each row shows that variant's most typical round."
    rows = [
        [cell if isinstance(cell, str) else format_number(cell, digits=digits) for cell in row]
        for row in build_result_rows(receipts)
    ]
    reference_value = format_quantity(study.reference.median_run.value, unit)
    final_value = format_quantity(study.final_gain.after, unit)
    facts = {
        "Reference": f"{reference_value}, against {final_value} when the campaign finished",
        "Tolerance": f"{format_quantity(study.tolerance.amount, unit)} ({study.tolerance.reason})",
        "Confidence": confidence,
        "Guard": guard.command if guard else "none, so no variant was checked for correctness",
    }
    facts = study.bundle.redactor.redact_record(facts)
    return Section("Results", [Table(RESULT_COLUMNS, rows), explanation, Facts(facts)])
