"""Whole research campaigns, through the command line."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML
from support import wait_until

from keeploop.workflows.registry import open_repository
from keeploop.workflows.research.state import ResearchPhase, ResearchState

SCRIPTED_AGENT = r"""
file=$(sed -n 's/^Next: write \(.*\), then.*/\1/p')
case $file in
  */plan-*) echo '{summary: s, questions: [q]}' > "$file" ;;
  */synthesis-*) echo 'A guess.' > "$file" ;;
  */hypotheses-1.*) echo '[{description: d, expected_impact: e, rationale: r}]' > "$file" ;;
  */hypotheses-2.*) echo '[]' > "$file" ;;
  *) echo 90 > value.txt; echo 'ten less' ;;
esac
"""


@pytest.fixture(scope="module")
def two_cycles(create_project):
    """A finished campaign of two cycles with both approval gates, and the result of each of its steps."""
    project = create_project()
    results = SimpleNamespace(project=project)
    results.start = project.start_research("--outer-iterations", 2, "--inner-iterations", 2, "--hypotheses", 2)
    results.state_file_at_start = project.read_state_file()
    results.plan = project.submit_plan(results.start)
    results.state_file_at_plan = project.read_state_file()
    status = project.submit_findings(project.run_json("approve", "--note", "Keep it positive"))
    results.excess_hypotheses = project.submit_hypotheses(status, "one", "two", "three", expected_exit_code=1)
    project.submit_hypotheses(status, "Subtract ten", "Halve it")

    project.write_files({"value.txt": "90\n"})
    results.unapproved_trial = project.run_json("try", "too early", expected_exit_code=1)
    results.user_hypotheses = project.submit_hypotheses(status, "Subtract ten", "Halve it", "Add <b>one</b> | two")
    results.approval = project.run_json("approve", "--drop", "h2")
    results.trials = [project.run_json("try", "ten less"), project.try_value(95), project.try_value(91)]
    results.conclude_output = project.run_command("conclude", "Adding cannot help")
    results.second_brief = project.read_file("research/why-so-high-cycle-2/brief.md")
    results.first_summary = project.read_file("research/why-so-high-cycle-1/summary.md")

    project.submit_plan(project.get_status())
    status = project.submit_findings(project.run_json("approve"))
    results.duplicate_hypothesis = project.submit_hypotheses(status, "subtract  the TEN.", expected_exit_code=1)
    project.submit_hypotheses(status, "Subtract fifteen")
    project.run_json("approve")
    results.trials += [project.try_value(75), project.try_value(76)]
    results.finish = project.run_json("finish")
    results.report = Path(results.finish["report"]).read_text()
    return results


def test_campaign_starts_in_plan_phase(two_cycles):
    assert (two_cycles.start["phase"], two_cycles.start["needs"]) == ("plan", "agent")
    assert two_cycles.state_file_at_start["cumulative"]["baseline"] == 100


def test_plan_awaits_approval(two_cycles):
    assert (two_cycles.plan["needs"], two_cycles.state_file_at_plan["phase"]) == ("user", "plan_approval")


def test_hypothesis_limit_applies_to_agent_but_not_to_user(two_cycles):
    assert two_cycles.excess_hypotheses["error_code"] == "limit_exceeded"
    assert two_cycles.user_hypotheses["needs"] == "user"


def test_try_requires_approved_hypothesis(two_cycles):
    assert two_cycles.unapproved_trial["error_code"] == "wrong_phase"


def test_approval_starts_first_hypothesis_and_names_existing_edit(two_cycles):
    assert (two_cycles.approval["needs"], two_cycles.approval["hypothesis"]) == ("edit", "H1")
    assert "value.txt" in two_cycles.approval["notices"][0]


def test_next_approved_hypothesis_starts_from_last_keep(two_cycles):
    first, second, third = two_cycles.trials[:3]
    assert (first["status"], second["hypothesis"], third["against"]) == ("keep", "H3", 90)


def test_conclude_prints_cycle_decision(two_cycles):
    assert "Decision: CONTINUE" in two_cycles.conclude_output


@pytest.mark.parametrize(
    "expected_text",
    ["Subtract ten **validated**", "Halve it **dropped**", "**rejected**", "Keep it positive", "Best so far: 90"],
)
def test_brief_has_earlier_results_and_user_notes(two_cycles, expected_text):
    assert expected_text in two_cycles.second_brief


def test_cycle_summary_compares_prediction_with_measurement(two_cycles):
    assert "| down 5% | gain +10 (+10.0%) |" in two_cycles.first_summary


def test_hypothesis_of_earlier_cycle_is_duplicate(two_cycles):
    assert two_cycles.duplicate_hypothesis["error_code"] == "duplicate_hypothesis"
    assert "H1 (validated in cycle 1)" in two_cycles.duplicate_hypothesis["error"]


def test_finish_reports_gain_and_decisions(two_cycles):
    result = two_cycles.finish
    assert (result["result"], result["gain_pct"], result["decisions"]) == ("CONVERGED", 25, ["CONTINUE", "CONVERGE"])


def test_text_output_distinguishes_cycle_limit_from_convergence(two_cycles):
    assert two_cycles.trials[-1]["stop"] == "converged"
    assert "the cycles ran out" in two_cycles.trials[-1]["next"]
    assert "Result: OUT OF CYCLES" in two_cycles.report
    assert two_cycles.project.run_command("finish").startswith("OUT OF CYCLES: 2 kept")


def test_report_sorts_hypotheses_by_gain(two_cycles):
    assert two_cycles.report.index("| H4: Subtract fifteen") < two_cycles.report.index("| H1: Subtract ten")


def test_report_escapes_html(two_cycles):
    assert "<b>" not in two_cycles.report


def test_state_file_has_status_and_totals(two_cycles):
    state_file = two_cycles.project.read_state_file()
    assert (state_file["status"], state_file["outer_cycle"], state_file["direction"]) == ("complete", 2, "lower")
    assert state_file["cumulative"] == {
        "baseline": 100,
        "current_best": 75,
        "total_improvement": 25,
        "total_hypotheses_tested": 3,
        "validated": 2,
        "rejected": 1,
    }


def test_state_file_lists_approved_hypotheses_by_cycle(two_cycles):
    cycle = two_cycles.project.read_state_file()["cycles"][0]
    rows = [(entry["id"], entry["result"], entry["best_score"], entry["delta"]) for entry in cycle["hypotheses"]]
    assert (cycle["research_dir"], cycle["convergence_decision"]) == ("research/why-so-high-cycle-1/", "CONTINUE")
    assert rows == [("H1", "validated", 90, 10), ("H3", "rejected", 90, 0)]


def test_branch_changes_only_target(two_cycles):
    assert two_cycles.project.run_git("diff", "--name-only", "main", "HEAD") == "value.txt"


def test_keep_has_its_hypothesis_as_component(two_cycles):
    kept_trials = open_repository(two_cycles.project.path).read_campaign().state.kept_trials
    assert [trial.component for trial in kept_trials] == ["H1: Subtract ten", "H4: Subtract fifteen"]


@pytest.mark.slow
def test_ablation_removes_whole_hypotheses_by_id(project):
    status = project.start_research("--yes", "--inner-iterations", 2)
    project.advance_to_testing(status, "Subtract: a little", "Subtract more")
    for value in (95, 90, 85):
        project.try_value(value)
    project.run_json("finish")

    output = project.run_command(program="ablation")

    assert "  H1+H2: +15. Subtract: a little; Subtract more\n  H2: +5. Subtract more\n" in output


def test_killed_trial_resumes_same_hypothesis(project, tmp_path):
    marker_path = tmp_path / "started"
    project.commit_files({"metric.sh": f"grep -q 77 value.txt && touch {marker_path} && sleep 60\ncat value.txt\n"})
    project.advance_to_testing(project.start_research("--yes", metric="sh metric.sh"), "one", "two")
    project.try_value(90)
    project.write_files({"value.txt": "77\n"})
    process = project.spawn_command("try", "killed")
    wait_until(marker_path.exists)

    process.kill()
    process.communicate()

    status = project.get_status()
    assert (status["hypothesis"], status["iterations"], project.read_file("value.txt")) == ("H1", 1, "90\n")


def test_recovery_restores_phase_and_state_file_after_each_event(project):
    project.submit_plan(project.start_research("--inner-iterations", 1))
    project.submit_hypotheses(project.submit_findings(project.run_json("approve")), "one")
    project.run_json("approve")
    project.try_value(101)
    journal_path = project.path / ".keeploop/why-so-high/journal.jsonl"
    temporary_path = project.path / "why-so-high-protocol-state.yaml.1.tmp"
    lines, phases = journal_path.read_bytes().splitlines(keepends=True), []

    for line_count, line in enumerate(lines, 1):
        if json.loads(line)["event"] in ("planned", "approved", "researched", "proposed", "verdict"):
            journal_path.write_bytes(b"".join(lines[:line_count]))
            temporary_path.write_text("protocol_id: wh")
            phases.append(ResearchState(open_repository(project.path).read_campaign().state).phase)
            assert project.read_state_file()["phase"] == phases[-1]
            assert not temporary_path.exists()

    assert phases == list(ResearchPhase)[1:]


def test_agent_without_context_can_follow_next_steps(project, tmp_path):
    agent_path = tmp_path / "agent.sh"
    agent_path.write_text(SCRIPTED_AGENT)
    project.start_research("--yes", "--inner-iterations", 1)

    result = project.run_json("run", "--agent", f"sh {agent_path}")

    assert (result["gain_pct"], result["decisions"]) == (10, ["CONTINUE", "CONVERGE"])
    assert project.read_file("research/why-so-high-cycle-2/synthesis.md") == "A guess.\n"


def test_question_and_working_directory_may_have_special_characters(project):
    question = """为什么 "it's" {slow}: #1 $(touch x)?"""
    project.commit_files({"app [1]/value.txt": "100\n"})
    status = project.advance_to_testing(project.start_research("--yes", question=question, cwd="app [1]"), "no")

    assert project.run_trial({"app [1]/value.txt": "90\n"})["status"] == "keep"

    text = project.read_file("app [1]/为什么-its-slow-1-touch-x-protocol-state.yaml")
    assert YAML(typ="safe").load(text)["question"] == question
    assert 'description: "no"' in text
    assert project.run_git("diff", "--name-only", "main", status["branch"]) == "app [1]/value.txt"


def test_derived_files_are_excluded_from_git_status(project):
    project.write_files({".git/info/exclude": "private", "private": "", "research/own.md": ""})

    project.submit_plan(project.start_research("--yes"))

    assert project.run_git("status", "--short", "-uall") == "?? research/own.md"
    assert project.read_file(".git/info/exclude").count("protocol-state") == 1


def test_finish_reports_after_reverting_keep_that_needs_ignored_file(project):
    project.commit_files({".gitignore": "*.cache\n"})
    guard = "grep -q 100 value.txt && touch old.cache; test -e ol[d].cache"
    project.advance_to_testing(project.start_research("--yes", "--guard", guard), "Lower it")
    assert project.try_value(50)["status"] == "keep"

    result = project.run_json("finish")

    assert (result["reverted"], result["kept"], result["best"]) == ([1], 0, 100)
    report = (project.path / result["report"]).read_text()
    assert all(text in report for text in ("Reverted iteration 1", "Validated: 0", "Final best score: 100"))
