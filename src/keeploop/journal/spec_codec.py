"""Converts a `CampaignSpec` to and from its record."""

from keeploop.model.events.records import CommandRecord, ConstraintRecord, LimitsRecord, SpecRecord
from keeploop.model.samples import SamplingMode
from keeploop.model.spec import CampaignSpec, CommandSpec, Constraint, Direction, WorkflowName

_AUTOMATIC_SAMPLING = "auto"


def decode_sampling(text: str) -> SamplingMode | None:
    """Return the sampling mode that a record, flag or config file names. None is automatic."""
    return None if text == _AUTOMATIC_SAMPLING else SamplingMode(text)


def encode_spec(spec: CampaignSpec) -> SpecRecord:
    """Return the record of `spec`."""
    return SpecRecord(
        name=spec.name,
        workflow=spec.workflow,
        branch=spec.requested_branch,
        targets=spec.targets,
        direction=spec.direction,
        iterations=spec.max_iterations,
        minutes=spec.max_minutes,
        patience=spec.max_consecutive_rejections,
        folder=spec.working_directory,
        description=spec.description,
        readonly=spec.readonly_patterns,
        artefacts=spec.artifact_patterns,
        metric=encode_command(spec.metric) if spec.metric else None,
        guard=encode_command(spec.guard) if spec.guard else None,
        build=encode_command(spec.build) if spec.build else None,
        holdout=encode_command(spec.holdout) if spec.holdout else None,
        constraints=[encode_constraint(constraint) for constraint in spec.constraints],
        extra_probes=[encode_command(command) for command in spec.workflow_commands],
        unit=spec.unit,
        goal=spec.goal,
        timeout=spec.timeout_seconds,
        checkpoint=spec.checkpoint_interval,
        min_gain=spec.min_gain_pct,
        sampling=spec.sampling or _AUTOMATIC_SAMPLING,
        hints=spec.hints,
        status_protocol=spec.emits_status_events,
        detach_after=spec.detach_after_seconds,
        options=spec.workflow_options,
    )


def decode_spec(record: SpecRecord) -> CampaignSpec:
    """Return the spec that `record` holds."""
    return CampaignSpec(
        name=record["name"],
        workflow=WorkflowName(record["workflow"]),
        requested_branch=record["branch"],
        targets=record["targets"],
        direction=Direction(record["direction"]),
        max_iterations=record["iterations"],
        max_minutes=record["minutes"],
        max_consecutive_rejections=record["patience"],
        working_directory=record["folder"],
        description=record["description"],
        readonly_patterns=record["readonly"],
        artifact_patterns=record["artefacts"],
        metric=decode_command(record["metric"]) if record["metric"] else None,
        guard=decode_command(record["guard"]) if record["guard"] else None,
        build=decode_command(record["build"]) if record["build"] else None,
        holdout=decode_command(record["holdout"]) if record["holdout"] else None,
        constraints=[decode_constraint(constraint) for constraint in record["constraints"]],
        workflow_commands=[decode_command(command) for command in record["extra_probes"]],
        unit=record["unit"],
        goal=record["goal"],
        timeout_seconds=record["timeout"],
        checkpoint_interval=record["checkpoint"],
        min_gain_pct=record["min_gain"],
        sampling=decode_sampling(record["sampling"]),
        hints=record["hints"],
        emits_status_events=record["status_protocol"],
        detach_after_seconds=record["detach_after"],
        workflow_options=record["options"],
    )


def encode_command(command: CommandSpec) -> CommandRecord:
    """Return the record of `command`."""
    return CommandRecord(
        name=command.name,
        command=command.command,
        lock=command.command_hash,
        key=command.key,
        extract=command.extract_command,
        timed=command.is_timed,
        ok_exit=list(command.ok_exit_codes),
    )


def decode_command(record: CommandRecord) -> CommandSpec:
    """Return the command that `record` holds."""
    return CommandSpec(
        name=record["name"],
        command=record["command"],
        command_hash=record["lock"],
        key=record["key"],
        extract_command=record["extract"],
        is_timed=record["timed"],
        ok_exit_codes=tuple(record["ok_exit"]),
    )


def encode_constraint(constraint: Constraint) -> ConstraintRecord:
    """Return the record of `constraint`, which omits the limits that are not set."""
    limits = LimitsRecord()
    if constraint.minimum is not None:
        limits["min"] = constraint.minimum
    if constraint.maximum is not None:
        limits["max"] = constraint.maximum
    if constraint.max_increase_pct is not None:
        limits["max_increase_pct"] = constraint.max_increase_pct
    if constraint.max_decrease_pct is not None:
        limits["max_decrease_pct"] = constraint.max_decrease_pct
    return ConstraintRecord(probe=encode_command(constraint.command), limits=limits)


def decode_constraint(record: ConstraintRecord) -> Constraint:
    """Return the constraint that `record` holds."""
    limits = record["limits"]
    return Constraint(
        command=decode_command(record["probe"]),
        minimum=limits.get("min"),
        maximum=limits.get("max"),
        max_increase_pct=limits.get("max_increase_pct"),
        max_decrease_pct=limits.get("max_decrease_pct"),
    )
