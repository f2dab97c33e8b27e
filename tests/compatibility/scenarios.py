"""Command sequences that the recorder runs with the release and the tests run with the current source.

A scenario starts from an empty repository and saves fixtures on the way. A continuation starts from one fixture.
After changing either, run `record_fixtures.py` with the release again.
"""

import json
import re
import shlex
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from compatibility import contracts
from compatibility.harness import CAMPAIGN_NAME, COMMAND_TIMEOUT_SECONDS, Sandbox, wait_until

# The metric waits while $BLOCK_FILE exists. $METRIC_OFFSET shifts it, and $COUNTER_FILE makes repeats differ.
METRIC_SCRIPT = """\
total=$(($(cat src/a) + $(cat src/b) + $(cat src/c) + ${METRIC_OFFSET:-0})) || exit 2
if [ -n "$BLOCK_FILE" ]; then
    touch "$BLOCK_FILE.reached"
    while [ -e "$BLOCK_FILE" ]; do sleep 0.05; done
fi
if [ -n "$COUNTER_FILE" ]; then
    echo >> "$COUNTER_FILE"
    total=$total.$(wc -l < "$COUNTER_FILE" | tr -d ' ')
fi
echo "total: $total"
echo "peak_mb: 40"
"""
GUARD_SCRIPT = """\
echo "TAP version 13"
echo 1..1
if [ "$(cat src/a)" -gt 10 ] && [ "$(cat src/b)" -gt 10 ]; then echo "ok 1 - bounds"; else exit 1; fi
"""
EXPERIMENT_FILES = {
    ".gitignore": "built.txt\n",
    "notes.txt": "Notes\n",
    "app/src/a": "100\n",
    "app/src/b": "100\n",
    "app/src/c": "100\n",
    "app/src/unused": "one\ntwo\nthree\n",
    "app/src/frozen": "read-only\n",
    "app/metric.sh": METRIC_SCRIPT,
    "app/guard.sh": GUARD_SCRIPT,
}
EXPERIMENT_CONFIG = {
    "name": CAMPAIGN_NAME,
    "description": "Lower the total",
    "target": ["src", "src/a", "src/b", "src/c"],
    "readonly": ["src/frozen"],
    "metric": {
        "command": "sh metric.sh",
        "key": "total",
        "direction": "minimize",
        "unit": "ms",
        "goal": 5,
        "ok_exit": [0, 3],
        "min_gain": 0.1,
        "sampling": "frugal",
    },
    "guard": "sh guard.sh",
    "build": "cat src/a > built.txt",
    "holdout": {"command": "cat src/a src/b", "extract": "head -n 1"},
    "constraints": [
        {"name": "peak_mb", "max_increase_pct": 5, "max_decrease_pct": 50},
        {"name": "size", "command": "wc -c < src/a", "min": 1, "max": 100},
    ],
    "budget": {"max_iterations": 30, "max_minutes": 400, "patience": 9, "timeout_seconds": 200, "checkpoint_every": 5},
    "hints": ["Keep the values positive"],
    "status_protocol": True,
}


@contextmanager
def block_metric(sandbox):
    """Yield an environment in which the metric waits until the context exits, and the file that it then creates."""
    block_file = Path(tempfile.mkdtemp(dir=sandbox.directory), "block")
    reached_file = block_file.with_suffix(".reached")
    block_file.touch()
    try:
        yield {"BLOCK_FILE": str(block_file)}, reached_file
    finally:
        block_file.unlink()


def kill_trial(sandbox, files):
    """Start a trial of `files` and send it SIGKILL during its first measurement."""
    sandbox.write_files(files)
    with block_metric(sandbox) as (environment, reached_file):
        process = sandbox.start_process("try", "killed trial", environment=environment)
        try:
            wait_until(lambda: reached_file.exists() or process.poll() is not None)
            assert reached_file.exists(), process.communicate()
        finally:
            process.kill()
    process.communicate(timeout=COMMAND_TIMEOUT_SECONDS)


def queue_edit(sandbox, step, files):
    sandbox.write_files(files)
    sandbox.run_json(step, "queue", step)


def run_experiment_scenario(sandbox):
    sandbox.create_repository(EXPERIMENT_FILES | {"app/.experiment/config.yaml": json.dumps(EXPERIMENT_CONFIG)})
    sandbox.write_files({"notes.txt": "Staged\n", "../prior.tsv": "status\tdescription\ndiscard\tAn earlier idea\n"})
    sandbox.run_git("add", "notes.txt")
    sandbox.run_json("start", "start", "--prior", "../../prior.tsv", cwd="app")
    sandbox.run_trial("try keep", {"app/src/a": "80\n"})
    sandbox.run_trial("try guard failure", {"app/src/b": "5\n"})
    sandbox.run_trial("try crash", {"app/src/b": "(\n"})
    sandbox.run_trial("try simplify", {"app/src/unused": "one\n"}, "--simplify")
    sandbox.run_trial("try violation at checkpoint", {"app/src/frozen": "edited\n", "app/src/b": "99\n"})
    sandbox.run_json("resume checkpoint", "resume", "--hint", "Try b next")
    sandbox.write_files({"notes.txt": "Adopted\n", "scratch.txt": "Scratch\n"})
    sandbox.run_json("adopt", "adopt", "notes.txt")
    sandbox.run_json("restore", "restore", "scratch.txt")
    sandbox.run_json("note", "note", "learning", "The value of a matters most")
    sandbox.run_json("retry", "retry", 2)
    sandbox.save_fixture("experiment-running")

    queue_edit(sandbox, "queue worse", {"app/src/c": "150\n"})
    sandbox.run_json("batch without winner", "batch", "--jobs", 1)
    queue_edit(sandbox, "queue better", {"app/src/b": "70\n"})
    queue_edit(sandbox, "queue conflicting", {"app/src/b": "90\n"})
    sandbox.save_fixture("experiment-queued")
    sandbox.run_json("batch", "batch", "--jobs", 2)

    kill_trial(sandbox, {"app/src/c": "60\n"})
    sandbox.save_fixture("experiment-killed")
    sandbox.write_files({"app/src/c": "61\n"})  # Unknown content, which the recovery must pin.
    sandbox.run_json("status after kill", "status")
    sandbox.write_files({"app/src/c": "95\n"})
    sandbox.run_json("stop", "stop")
    sandbox.save_fixture("experiment-stopped")

    sandbox.run_git("restore", "app/src/c")
    sandbox.run_json("resume", "resume", "--iterations", 1, "--minutes", 300)
    sandbox.run_json("run", "run", "--agent", "claude", "--max-cost", 5)
    sandbox.run_json("ablation", "--prune", "--split", program="ablation")
    sandbox.save_fixture("experiment-ablated")


def run_aborted_scenario(sandbox):
    sandbox.create_repository(EXPERIMENT_FILES)
    arguments = shlex.split("src/a src/b --metric 'sh metric.sh' --key total --maximize --guard 'sh guard.sh'")
    sandbox.run_json("check", "check", *arguments, cwd="app")
    sandbox.run_json("start", "start", *arguments, "--name", CAMPAIGN_NAME, "--overnight", cwd="app")
    sandbox.write_files({"app/src/a": "120\n"})
    with block_metric(sandbox) as (environment, reached_file):
        environment["METRIC_OFFSET"] = "7"
        sandbox.run_json("try detached", "try", "detached", "--detach-after", 0.01, environment=environment)
        wait_until(reached_file.exists)
        sandbox.run_json("status during trial", "status")
        sandbox.run_json("stop during trial", "stop")
    sandbox.run_json("wait", "wait", "--detach-after", 0)
    sandbox.run_json("resume", "resume")
    kill_trial(sandbox, {"app/src/b": "130\n"})
    sandbox.run_git("commit", "--quiet", "--allow-empty", "--message=A commit by the user")
    sandbox.run_json("abort", "abort")
    sandbox.save_fixture("experiment-aborted")


def get_noise_environment(sandbox):
    return {"COUNTER_FILE": str(sandbox.directory / "counter")}


def run_noisy_scenario(sandbox):
    sandbox.create_repository(EXPERIMENT_FILES)
    arguments = shlex.split("src/a --metric 'sh metric.sh' --key total --minimize --no-guard --sampling thorough")
    sandbox.run_json("start", "start", *arguments, "--name", CAMPAIGN_NAME, "--detach-after", 250, cwd="app")
    sandbox.run_trial("try keep", {"app/src/a": "50\n"}, environment=get_noise_environment(sandbox))
    sandbox.run_json("finish", "finish", environment=get_noise_environment(sandbox))
    sandbox.save_fixture("experiment-finished")


def find_pending_packet(sandbox):
    """Return the directory of the last packet that no judge has answered, or None."""
    events = sandbox.read_journal()
    judged_ids = {event["id"] for event in events if event["event"] == "judged"}
    packet_ids = [event["id"] for event in events if event["event"] == "packet"]
    if not packet_ids or packet_ids[-1] in judged_ids:
        return None
    return sandbox.campaign_directory / "packets" / packet_ids[-1]


def submit_scores(sandbox, step, score_item):
    """Score each item directory of the pending packet with `score_item`, and run `campaign tell`."""
    packet = find_pending_packet(sandbox)
    items = {item.relative_to(packet).as_posix(): score_item(item) for item in packet.glob("[0-9]*/[A-H]/")}
    answer_file = sandbox.campaign_directory / "inbox" / f"{packet.name}.json"
    answer_file.write_text(json.dumps({"packet": packet.name, "items": items}))
    return sandbox.run_json(step, "tell", answer_file)


PROFILE = {
    "description": "Commands and a judge.",
    "axes": {
        "lint": {"weight": 0.3, "command": "grep -rHn BAD src --include='*.py' || true", "reads": "findings"},
        "tests": {"weight": 0.2, "command": "! grep -rq BROKEN src", "reads": "tests"},
        "size": {"weight": 0.2, "command": "echo bytes: $(cat src/*.txt)", "reads": "lower", "key": "bytes"},
        "style": {"weight": 0.3, "reads": "judge", "dimensions": {"clarity": "Is the code clear?"}},
    },
}


def create_source(finding_count, *extra_lines):
    lines = ["x = 0", *(f"BAD{index} = 1" for index in range(finding_count)), *extra_lines]
    return {"src/app.py": "\n".join(lines) + "\n"}


def score_profile_item(item):
    score = 60 + 10 * sum(path.read_text().count("clearer") for path in item.rglob("*.txt"))
    return {"scores": {"clarity": min(score, 100)}, "why": "Scripted score"}


def run_profile_scenario(sandbox):
    files = {"pyproject.toml": "", "src/size.txt": "100\n", ".autoresearch/profiles/own.json": json.dumps(PROFILE)}
    sandbox.create_repository(create_source(30) | files)
    arguments = shlex.split(
        f"src --profile own --name {CAMPAIGN_NAME} --max-iterations 6 --minutes 400 --time-box 200 --patience 4 "
        "--token-budget 100000 --weight lint=0.4 --readonly pyproject.toml --hint 'Remove findings'"
    )
    sandbox.run_json("autoresearch dry run", "autoresearch", *arguments, "--dry-run")
    session = {"CLAUDE_CODE_SESSION_ID": "fixture-session"}
    sandbox.run_json("autoresearch", "autoresearch", *arguments, environment=session)
    message = {"id": "first", "usage": {"input_tokens": 100, "output_tokens": 500}}
    transcript_row = {"type": "assistant", "timestamp": datetime.now(UTC).isoformat(), "message": message}
    sandbox.write_files({"../home/.claude/projects/project/fixture-session.jsonl": json.dumps(transcript_row) + "\n"})
    sandbox.run_trial("try parked", create_source(20, "clearer = 1"), environment=session)
    submit_scores(sandbox, "tell keep", score_profile_item)
    sandbox.run_trial("try guard failure", create_source(0, "BROKEN = 1"))
    sandbox.run_json("autoresearch resume", "autoresearch", "--resume", "--token-budget", 50000)
    sandbox.run_trial("try parked again", create_source(10, "clearer = 1", "clearer = 2"))
    sandbox.save_fixture("profile-parked")
    submit_scores(sandbox, "tell second keep", score_profile_item)
    sandbox.run_json("stop", "stop")
    submit_scores(sandbox, "tell final comparison", score_profile_item)
    sandbox.run_json("finish", "finish")
    sandbox.save_fixture("profile-finished")


RUBRIC = {
    "priorities": "program.md",
    "targets": {
        name: {"file": f"{name}.md", "prompts": [f"{name} prompt {index}" for index in range(10)]}
        for name in ("P1", "P2")
    },
    "clean_room": {"writes": "answer.txt", "context": ["style.md"], "run": "cp answer.txt out.txt"},
    "compliance": 'grep -c RUDE "$KEEPLOOP_FILE" || true',
    "immutable": {"sections": ["Purpose"], "calls": ["setup"]},
    "layers": {
        "visual": {"weight": 0.5, "max": 10, "combine": "worst", "checks": {"look": "Legible?"}, "rare": ["look"]},
        "refinement": {"weight": 0.5, "max": 10, "checks": {"code": "Idiomatic?"}},
    },
    "red_flags": {"clipped": {"text": "Text is clipped.", "zeroes": "look"}},
}


def create_prompt_file(quality, guidance="Be brief."):
    return (
        "# Pattern\n\n## Purpose\n\nFixed.\n\n## Signature\n\n- one\n- two\n\n"
        f"## Guidance\n\nquality {quality}\n{guidance}\n\n```python\nsetup(a, (1, 2))\n```\n"
    )


def score_rubric_item(item):
    quality = int((item / "answer.txt").read_text())
    return {"scores": {"look": quality, "code": quality}, "why": {}, "red_flags": [], "issues": ["Scripted issue"]}


def write_room_answers(sandbox, step, output):
    """Copy the target's quality into the answer of each clean room in `output["tasks"]`, and run `campaign tell`."""
    for task in output["tasks"]:
        room = Path(re.search(rf"({re.escape(str(sandbox.directory))}\S*)/TASK\.md", task)[1])
        instructions = next((room / "instructions").glob("P*.md")).read_text()
        (room / "answer.txt").write_text(re.search(r"quality (\d+)", instructions)[1])
    return sandbox.run_json(step, "tell", sandbox.campaign_directory / "inbox")


def complete_rubric_rounds(sandbox, step, output):
    """Act as writers and judge until the campaign needs neither. Return the last output."""
    call_count = 0
    while output["needs"] in ("judge", "tell"):
        call_count += 1
        assert call_count <= 20, f"Step {step!r} still needs {output['needs']!r} after 20 calls."
        if find_pending_packet(sandbox):
            output = submit_scores(sandbox, f"{step} {call_count}", score_rubric_item)
        else:
            output = write_room_answers(sandbox, f"{step} {call_count}", output)
    return output


def run_rubric_scenario(sandbox):
    files = {"P1.md": create_prompt_file(2), "P2.md": create_prompt_file(4), "rubric.json": json.dumps(RUBRIC)}
    sandbox.create_repository(files | {"program.md": "Clarity first.\n", "style.md": "Plain.\n"})
    arguments = ["autoresearch", CAMPAIGN_NAME, "--rubric", "rubric.json"]
    output = sandbox.run_json("autoresearch", *arguments, "--max-iterations", 2)
    complete_rubric_rounds(sandbox, "tell baseline", output)
    sandbox.run_json("autoresearch refocus", *arguments, "--threshold", 0.8, "--pattern", "P1")
    sandbox.run_trial("try noncompliant", {"P1.md": create_prompt_file(5, "RUDE")})
    output = sandbox.run_trial("try parked", {"P1.md": create_prompt_file(5)})
    output = write_room_answers(sandbox, "tell rooms", output)
    sandbox.save_fixture("rubric-parked")
    complete_rubric_rounds(sandbox, "tell trial", output)
    sandbox.run_json("finish", "finish")
    sandbox.save_fixture("rubric-finished")


def submit_research_file(sandbox, step, output, file_name, content):
    path = sandbox.repository / output["research_dir"] / file_name
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return sandbox.run_json(step, "tell", path)


def create_hypotheses(*descriptions):
    return [{"description": text, "expected_impact": "down 5%", "rationale": "A guess"} for text in descriptions]


def run_research_scenario(sandbox):
    sandbox.create_repository({"value.txt": "100\n"})
    arguments = shlex.split(
        "--file value.txt --metric 'cat value.txt' --direction lower --outer-iterations 2 --inner-iterations 2 "
        "--hypotheses 3 --goal 1 --patience 2 --unit ms --guard 'test -s value.txt' --holdout 'head value.txt'"
    )
    output = sandbox.run_json("research", "research", CAMPAIGN_NAME, *arguments)
    submit_research_file(sandbox, "tell plan", output, "plan.yaml", {"summary": "One number.", "questions": ["Why?"]})
    sandbox.run_json("approve plan", "approve", "--note", "Keep it positive")
    submit_research_file(sandbox, "tell synthesis", output, "synthesis.md", "It could be lower.\n")
    hypotheses = create_hypotheses("Subtract ten", "Halve it", "Add one")
    submit_research_file(sandbox, "tell hypotheses", output, "hypotheses.yaml", hypotheses)
    sandbox.save_fixture("research-awaiting-approval")
    sandbox.run_json("approve hypotheses", "approve", "--drop", "H2")
    sandbox.run_trial("try worse", {"value.txt": "110\n"})
    sandbox.run_json("conclude", "conclude", "Subtraction did not help")
    sandbox.run_trial("try crash", {"value.txt": "not a number\n"})
    sandbox.run_trial("try pivot", {"value.txt": "101\n"})
    sandbox.run_json("reword", "reword", "Why is it not lower?")
    sandbox.save_fixture("research-reworded")


# Valid arguments for each command that fails outside a repository.
FAILING_COMMANDS = [
    *("abort", "adopt file", "approve", "autoresearch", "batch", "check", "clean", "conclude reason", "doctor"),
    *("finish", "list", "note warning text", "queue idea", "report", "restore file", "resume", "retry 1"),
    *("reword question", "run --agent true", "show 1", "snapshot", "start", "status", "stop", "tell file"),
    *("try idea", "wait", "watch", "ablation --run-dir missing", "install --host codex --project"),
    "research question --file file --metric true --direction lower",
]


def run_failure_scenario(sandbox):
    for command in FAILING_COMMANDS:
        sandbox.run_json(f"campaign {command.split()[0]}", *command.split(), expected_exit_code=1)
    sandbox.run_json("ablation", program="ablation", expected_exit_code=1)
    sandbox.run_json("hashcmd", "true", "--verify", "0" * 64, program="hashcmd", expected_exit_code=1)
    sandbox.run_json("tsv-append", "log.tsv", "status=unknown", program="tsv-append", expected_exit_code=1)


def run_utility_scenario(sandbox):
    sandbox.create_repository({"value.txt": "100\n"})
    sandbox.run_json("doctor", "doctor", "value.txt", "--host", "claude")
    sandbox.run_json("snapshot", "snapshot")
    arguments = ["value.txt", "--metric", "echo 1", "--minimize", "--no-guard"]
    sandbox.run_json("check insensitive metric", "check", *arguments, expected_exit_code=1)
    sandbox.run_json("hashcmd", "true", program="hashcmd")
    row = ["iteration=1", "metric=90", "delta=-10", "status=keep", "description=An idea", "commit=abcdef0"]
    sandbox.run_json("tsv-append", "log.tsv", *row, program="tsv-append")
    sandbox.run_json("install", "install", "--host", "codex", "--project")
    sandbox.run_json("install undo", "install", "--host", "codex", "--project", "--undo")


def run_demo_scenario(sandbox):
    sandbox.run_json("demo", "demo")
    # The first trial is a timed no-op, so the types of its nullable fields vary. The second one is always kept.
    del sandbox.responses["demo"]["output"]["trials"][0]


SCENARIOS = {
    "experiment": run_experiment_scenario,
    "aborted": run_aborted_scenario,
    "noisy": run_noisy_scenario,
    "profile": run_profile_scenario,
    "rubric": run_rubric_scenario,
    "research": run_research_scenario,
    "failures": run_failure_scenario,
    "utilities": run_utility_scenario,
    "demo": run_demo_scenario,
}


def continue_running_experiment(sandbox):
    sandbox.run_json("watch", "watch")
    sandbox.run_trial("try keep", {"app/src/b": "60\n"})
    sandbox.run_json("finish", "finish")


def continue_queued_experiment(sandbox):
    sandbox.run_json("queue drop", "queue", "--drop", "q3")
    sandbox.run_json("batch", "batch", "--jobs", 1)


def continue_killed_experiment(sandbox):
    sandbox.run_trial("try keep", {"app/src/a": "60\n"})


def continue_stopped_experiment(sandbox):
    sandbox.run_json("resume", "resume")
    sandbox.run_json("try pending edit", "try", "pending edit")
    sandbox.run_json("abort", "abort")


def continue_ablated_experiment(sandbox):
    (run_directory,) = sandbox.campaign_directory.glob("ablations/*/")
    sandbox.run_json("validate bundle", "ablation", "--run-dir", run_directory)
    sandbox.run_json("ablation", CAMPAIGN_NAME, program="ablation")


def continue_aborted_experiment(sandbox):
    sandbox.run_json("resume", "resume", "--name", CAMPAIGN_NAME, expected_exit_code=1)
    sandbox.run_json("clean", "clean")


def continue_finished_experiment(sandbox):
    sandbox.run_json("resume", "resume", "--name", CAMPAIGN_NAME)
    sandbox.run_trial("try keep", {"app/src/a": "20\n"}, environment=get_noise_environment(sandbox))


def continue_parked_profile(sandbox):
    submit_scores(sandbox, "tell keep", score_profile_item)


def continue_finished_profile(sandbox):
    sandbox.run_json("autoresearch resume", "autoresearch", "--resume")
    sandbox.run_trial("try parked", create_source(5, "clearer = 1", "clearer = 2"))


def continue_parked_rubric(sandbox):
    output = submit_scores(sandbox, "tell first round", score_rubric_item)
    write_room_answers(sandbox, "tell rooms", output)
    submit_scores(sandbox, "tell keep", score_rubric_item)


def continue_finished_rubric(sandbox):
    sandbox.run_json("autoresearch resume", "autoresearch", CAMPAIGN_NAME, "--rubric", "rubric.json")


def continue_unapproved_research(sandbox):
    sandbox.run_json("approve", "approve")
    sandbox.run_trial("try keep", {"value.txt": "90\n"})
    sandbox.run_json("finish", "finish")


def continue_reworded_research(sandbox):
    output = sandbox.responses["status"]["output"]
    output = {"research_dir": output["research_dir"].replace("<sandbox>", str(sandbox.directory))}
    submit_research_file(sandbox, "tell plan", output, "plan.yaml", {"summary": "Again.", "questions": ["Why not?"]})


class StoredCampaign(NamedTuple):
    """How to inspect and continue one fixture.

    Attributes:
        show_arguments: The trials and queued candidates to pass to `campaign show`.
        is_clock_running: Whether the time budget is in use. If not, the journal is opened byte for byte as recorded.
        is_metric_exact: Whether the continuation's measurements are reproducible.
    """

    run_continuation: Callable[[Sandbox], None]
    show_arguments: tuple[str, ...]
    is_clock_running: bool
    is_metric_exact: bool = True


STORED_CAMPAIGNS = {
    "experiment-running": StoredCampaign(continue_running_experiment, ("1", "2"), True),
    "experiment-queued": StoredCampaign(continue_queued_experiment, ("q1", "q2"), True),
    "experiment-killed": StoredCampaign(continue_killed_experiment, ("7",), True),
    "experiment-stopped": StoredCampaign(continue_stopped_experiment, ("4",), False),
    "experiment-ablated": StoredCampaign(continue_ablated_experiment, ("8",), False),
    "experiment-aborted": StoredCampaign(continue_aborted_experiment, ("1",), False),
    "experiment-finished": StoredCampaign(continue_finished_experiment, ("1",), False, is_metric_exact=False),
    "profile-parked": StoredCampaign(continue_parked_profile, ("3",), True),
    "profile-finished": StoredCampaign(continue_finished_profile, ("1",), False),
    "rubric-parked": StoredCampaign(continue_parked_rubric, ("2",), True),
    "rubric-finished": StoredCampaign(continue_finished_rubric, ("2",), False),
    "research-awaiting-approval": StoredCampaign(continue_unapproved_research, (), True),
    "research-reworded": StoredCampaign(continue_reworded_research, ("1",), True),
}


def summarize_formats(sandbox):
    return {
        "commands": {step: response["command"] for step, response in sandbox.responses.items()},
        "output_keys": contracts.collect_output_keys(sandbox.responses),
        "status_event_keys": contracts.collect_status_event_keys(sandbox.responses),
        "tsv_headers": contracts.collect_tsv_headers(sandbox.repository),
    }


def run_scenario(sandbox, name):
    """Run the scenario `name` in the empty `sandbox`, and return the formats of all that it printed and wrote."""
    SCENARIOS[name](sandbox)
    return summarize_formats(sandbox) | {"journal_keys": contracts.collect_journal_keys(sandbox.read_journal())}


def run_stored_campaign(sandbox, name):
    """Extract the fixture `name` into the empty `sandbox`; open, report and continue it. Return the results."""
    stored_campaign = STORED_CAMPAIGNS[name]
    sandbox.extract_fixture(name)
    if stored_campaign.is_clock_running:
        sandbox.shift_journal_times()

    sandbox.run_json("status", "status", "--name", CAMPAIGN_NAME)
    sandbox.run_json("list", "list")
    for argument in stored_campaign.show_arguments:
        sandbox.run_json(f"show {argument}", "show", argument, "--name", CAMPAIGN_NAME)
    opened = {step: contracts.remove_unstable_keys(response["output"]) for step, response in sandbox.responses.items()}

    started_at = (sandbox.directory / "home/.gitconfig").stat().st_mtime
    output = sandbox.run_json("report", "report", "--name", CAMPAIGN_NAME)
    descriptions = [event["trial"]["description"] for event in sandbox.read_journal() if event["event"] == "verdict"]
    reports = {}
    for key in ("report", "html"):
        path = sandbox.repository / output[key]
        reports[key] = {
            "path": path.relative_to(sandbox.repository).as_posix(),
            "is_rewritten": path.stat().st_mtime >= started_at,
            "has_description": {description: description in path.read_text() for description in descriptions},
        }

    earlier_steps = set(sandbox.responses)
    stored_campaign.run_continuation(sandbox)
    compared_keys = contracts.DECISION_KEYS | (contracts.MEASUREMENT_KEYS if stored_campaign.is_metric_exact else set())
    continued = {
        step: {key: value for key, value in response["output"].items() if key in compared_keys}
        for step, response in sandbox.responses.items()
        if step not in earlier_steps
    }
    if "clean" in continued:
        continued["clean"]["kept"] = sorted(continued["clean"]["kept"])  # The values are messages.
    git_state = {
        "branch": sandbox.run_git("branch", "--show-current"),
        "tree": sandbox.run_git("rev-parse", "HEAD^{tree}"),
        "status": sandbox.run_git("status", "--porcelain", "--untracked-files=no"),
    }
    return summarize_formats(sandbox) | {"opened": opened, "reports": reports, "continued": continued, "git": git_state}
