"""Measures the factors of a composite that need no judge: compliance and the signature penalty."""

from keeploop.errors import CommandFailedError, OutputParseError
from keeploop.formatting import truncate_text
from keeploop.measurement.runner import CommandRunner
from keeploop.model.events.rubric import FactorsRecord
from keeploop.model.samples import Side
from keeploop.parsers.metric import MAX_OUTPUT_BYTES, parse_metric
from keeploop.system.processes import read_file_tail
from keeploop.workflows.rubric.generation import find_command
from keeploop.workflows.rubric.records import get_rubric
from keeploop.workflows.rubric.scoring import compute_penalty
from keeploop.workflows.rubric.state import TargetState

COMPLIANCE_COMMAND_NAME = "compliance"
_MAX_OBJECTION_BYTES = 300


def measure_factors(runner: CommandRunner, target: TargetState, side: Side) -> FactorsRecord:
    """Return the factors of `target` as it is on disk. `side` labels the logs."""
    from keeploop.workflows.rubric.target_markdown import count_list_items, decode_text

    rubric = get_rubric(runner.spec)
    text = decode_text((runner.root / target.file).read_bytes())
    item_count = count_list_items(text, rubric["signature"]["section"])
    objection = _run_compliance_command(runner, target, side)
    return FactorsRecord(
        compliance=0.0 if objection else 1.0,
        objection=objection,
        signature_items=item_count,
        penalty=compute_penalty(rubric, item_count),
    )


def _run_compliance_command(runner: CommandRunner, target: TargetState, side: Side) -> str:
    """Return the command's description of the failed checks, or "" if `target` complies."""
    command = find_command(runner.spec, COMPLIANCE_COMMAND_NAME)
    if not command:
        return ""
    environment = {"KEEPLOOP_TARGET": target.name, "KEEPLOOP_FILE": str(runner.root / target.file)}
    result = runner.run_command(command, side, environment=environment)
    stdout = read_file_tail(result.stdout_path, MAX_OUTPUT_BYTES).strip()
    try:
        failed_check_count = parse_metric(stdout).value
    except OutputParseError:
        failed_check_count = None
    # A script may exit with 1 to report a failed check, but it also does so when it crashes.
    accepted_exit_codes = (0, 1) if failed_check_count else (0,)
    if failed_check_count is None or result.exit_code not in accepted_exit_codes:
        summary = (
            f"the compliance command exited with {result.exit_code} and gave no count of failed checks "
            f"on its last line, for {target.name}"
        )
        raise CommandFailedError(summary, command.name, result.read_output_tail())
    if not failed_check_count:
        return ""
    stdout = runner.redactor.redact_output(stdout)
    return truncate_text(stdout.rpartition("\n")[0] or stdout, _MAX_OBJECTION_BYTES)
