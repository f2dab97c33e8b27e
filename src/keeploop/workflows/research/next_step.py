"""The instruction that ends the output of every command in a research campaign."""

from keeploop.checkout.checkout import Checkout
from keeploop.reporting import console
from keeploop.system.assets import ASSETS_DIRECTORY
from keeploop.workflows.judging import get_inbox_directory
from keeploop.workflows.research import paths
from keeploop.workflows.research.console import format_path_argument
from keeploop.workflows.research.state import APPROVAL_PHASES, Decision, ResearchPhase, ResearchState, list_submissions


def format_next_step(checkout: Checkout, research: ResearchState) -> str:
    """Return what the agent is to do in the current phase of `research`."""
    state, phase = checkout.state, research.phase
    if phase is ResearchPhase.DECIDED and not state.has_ended:
        return _format_decided_step(research)
    if state.stop or state.is_aborted or (state.unresolved_paths and phase is ResearchPhase.TESTING):
        return console.format_next_step(state)
    if phase is ResearchPhase.TESTING:
        return _format_testing_step(checkout, research)
    heading = f"Cycle {research.current_cycle.number}, {phase.label}."
    if phase in APPROVAL_PHASES:
        return f"{heading}\n{_format_approval_step(checkout, research)}"
    return f"{heading} {_format_submission_step(checkout, research)}"


def _format_submission_step(checkout: Checkout, research: ResearchState) -> str:
    cycle_number = research.current_cycle.number
    cycle_directory = paths.get_cycle_directory(checkout, cycle_number)
    if research.phase is ResearchPhase.PLAN:
        file_name = f"plan-{cycle_number}.yaml"
        task = (
            f"Read {_format_target(checkout)}, and plan the research in YAML: `summary` (the file today, in a "
            "sentence or two) and `questions` (a list, each saying what to find out and where)."
        )
    elif research.phase is ResearchPhase.RESEARCH:
        file_name = f"synthesis-{cycle_number}.md"
        task = (
            f"Answer the plan's questions by {ASSETS_DIRECTORY / 'references' / 'research-method.md'}, or give "
            f"{format_path_argument(cycle_directory / paths.BRIEF_FILE_NAME)} to the host's research skill. "
            "Edit no source. Mark evidence and guesses."
        )
    else:
        assert research.phase is ResearchPhase.HYPOTHESES
        file_name = f"hypotheses-{cycle_number}.yaml"
        task = (
            f"From the findings ({format_path_argument(cycle_directory / paths.FINDINGS_FILE_NAME)}), list in YAML "
            f"up to {research.options.max_hypotheses_per_cycle} specific, independent, new changes, best first, "
            "each with `description`, `expected_impact` and `rationale`. `[]` says that none is left."
        )
    submission_path = format_path_argument(get_inbox_directory(checkout.journal) / file_name)
    return f"{task}\nNext: write {submission_path}, then campaign tell that file"


def _format_approval_step(checkout: Checkout, research: ResearchState) -> str:
    cycle = research.current_cycle
    submission_path = format_path_argument(checkout.root / list_submissions(checkout.state)[-1]["file"])
    if research.phase is ResearchPhase.PLAN_APPROVAL:
        assert cycle.plan
        lines = [cycle.plan["summary"], *(f"- {question}" for question in cycle.plan["questions"])]
        commands = f'campaign approve [--note "STEERING"]. To change it first: edit and tell {submission_path}'
    else:
        lines = [f"{hypothesis.label}\n    Expected: {hypothesis.expected_impact}" for hypothesis in cycle.hypotheses]
        commands = f"campaign approve [--drop ID]. To edit or add first: edit and tell {submission_path}"
    return "\n".join([*lines, f"Next: show this to the user and wait. Once they agree: {commands}"])


def _format_testing_step(checkout: Checkout, research: ResearchState) -> str:
    hypothesis = research.current_hypothesis
    if not hypothesis.trials:
        target = _format_target(checkout)
        return f'Testing {hypothesis.label}\nNext: edit {target}, then campaign try "what you changed"'
    progress = f"trial {len(hypothesis.trials) + 1} of {research.options.max_trials_per_hypothesis}"
    return f'{hypothesis.id}, {progress}. Next: edit and campaign try, or campaign conclude "why"'


def _format_decided_step(research: ResearchState) -> str:
    if research.current_cycle.decision is not Decision.PIVOT:
        return f"The protocol has ended: {research.current_cycle.decision_reason}. Next: campaign finish"
    if research.is_awaiting_rewording:
        return 'Stopped: pivoted. Next: suggest a rewording, and ask the user: campaign reword "QUESTION", or finish.'
    return "Stopped: pivoted. Next: campaign finish, and ask the user for a new question."


def _format_target(checkout: Checkout) -> str:
    return format_path_argument(checkout.root / checkout.state.spec.targets[0])
