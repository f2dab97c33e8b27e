"""Builds the prompt that `campaign run` gives to each new agent process."""

from collections.abc import Sequence
from pathlib import Path

from keeploop.engine.policy import NextAction

ROLE_VARIABLE = "KEEPLOOP_ROLE"  # tells the agent process, and its hooks, which action it was started for

_EDIT_INSTRUCTIONS = """\
You are one iteration of an unattended campaign to improve the repository in {root}. Nobody can answer questions.

Make one edit. Unless the lines below say which, read the target, find where it loses most, and take an idea that they
do not list. The gain must hold for inputs that the measurement lacks: do not special-case its inputs or drop behaviour
that nothing checks. Keep scratch files outside the repository. Earlier trials' patches and logs are in {trials}.

When you end, `campaign try` is run for you, whatever the lines below say. Do not run it, the measurement or git.
Make the last line of your answer the hypothesis: what you changed, and why it should help. Begin that line with
`--simplify` if the edit only removes code."""

_SUBMISSION_INSTRUCTIONS = """\
You are one step of an unattended campaign in {root}. Relative paths start there. Nobody can answer questions.
Change no file of the project. Write what is asked for in {inbox}, then end. It is submitted for you, so skip
any `campaign tell` below."""


def build_prompt(
    role: NextAction,
    root: Path,
    campaign_directory: Path,
    status_lines: Sequence[str],
    feedback_lines: Sequence[str],
    next_step: str,
) -> str:
    """Return the prompt of an agent in `role`.

    Args:
        status_lines: The campaign's status. A judge does not get it, because it says what was changed.
        feedback_lines: The results of earlier turns.
    """
    template = _EDIT_INSTRUCTIONS if role is NextAction.EDIT else _SUBMISSION_INSTRUCTIONS
    paragraphs = [template.format(root=root, trials=campaign_directory / "trials", inbox=campaign_directory / "inbox")]
    if status_lines and role is not NextAction.JUDGE:
        paragraphs.append("\n".join(status_lines))
    if feedback_lines:
        paragraphs.append("\n".join(["Latest:", *feedback_lines]))
    return "\n\n".join([*paragraphs, next_step]) + "\n"
