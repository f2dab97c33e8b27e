"""The research workflow's own settings, and their stored form in `CampaignSpec.workflow_options`."""

from typing import NamedTuple, TypedDict, cast

from keeploop.model.spec import CampaignSpec, Direction

DIRECTION_NAMES = {Direction.MINIMIZE: "lower", Direction.MAXIMIZE: "higher"}  # the values of `--direction`


class ResearchOptions(NamedTuple):
    """The limits of the cycles, and whether the approval gates are skipped."""

    max_cycles: int
    max_trials_per_hypothesis: int
    max_hypotheses_per_cycle: int
    is_unattended: bool


class ResearchOptionsRecord(TypedDict):
    """A `ResearchOptions` in journal format 1."""

    cycles: int
    trials: int
    hypotheses: int
    unattended: bool


def encode_options(options: ResearchOptions) -> ResearchOptionsRecord:
    """Return the stored form of `options`."""
    return ResearchOptionsRecord(
        cycles=options.max_cycles,
        trials=options.max_trials_per_hypothesis,
        hypotheses=options.max_hypotheses_per_cycle,
        unattended=options.is_unattended,
    )


def decode_options(spec: CampaignSpec) -> ResearchOptions:
    """Return the options in `spec`, which must be a research campaign's."""
    record = cast(ResearchOptionsRecord, spec.workflow_options)
    return ResearchOptions(record["cycles"], record["trials"], record["hypotheses"], record["unattended"])
