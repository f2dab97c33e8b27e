"""Commands as users first type them: each works, or its error suggests one that does."""

import json
import shlex
import socket
import sys

import pytest
from support import Repository

from keeploop.errors import CommandFailedError
from keeploop.measurement.command_advice import suggest_correction
from keeploop.model.spec import CampaignSpec, CommandSpec, Direction, WorkflowName

TRAINING_SCRIPT = """\
import os, random
LAYERS = 2
noise = random.Random(os.environ["KEEPLOOP_SEED"]).random() / 1000
for step in range(50):
    print(f"\\rstep {step:05d} ({2 * step}%) | loss: {9 - step / 10:.3f} | tok/sec: 1,204,113", end="", flush=True)
print(f"\\n---\\nval_bpb:          {1 + 1 / LAYERS + noise:.6f}")
print(f"peak_vram_mb:     45060.2\\ntotal_seconds:    {134.7 * LAYERS}")
"""
SERVER_SCRIPT_TEMPLATE = """\
const page = require('fs').readFileSync(`src/pages/${process.env.PAGE ?? 'index'}.html`);
require('http').createServer((_, reply) => reply.end(page)).listen(%d, '127.0.0.1');
"""


@pytest.fixture
def port():
    """An unused port on the loopback interface."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture
def app(tmp_path, port):
    """A Node.js project with a benchmark, a build, tests, and a server for `port`."""
    scripts = {"bench": "node bench.js", "build": "node build.js", "start": "node server.js", "test": "node --test"}
    files = {
        "package.json": json.dumps({"name": "app", "version": "1.0.0", "scripts": scripts}),
        ".gitignore": "dist/\n",
        "src/api/handler.ts": "exports.cost = 180; // slow\n",
        "src/pages/index.html": "<h1>A long heading</h1>\n",
        "bench.js": "console.log(JSON.stringify({results: [{mean: require('./src/api/handler.ts').cost}]}, null, 2))",
        "build.js": "require('fs').cpSync('src/api/handler.ts', 'dist/bundle.js')",
        "server.js": SERVER_SCRIPT_TEMPLATE % port,
        "test/api.test.js": "require('node:test')('loads', () => { require('../src/api/handler.ts') })",
    }
    return Repository(tmp_path / "app", files)


def start_with_suggested_flags(repository, command_line, error_code):
    """Assert that `start` fails with `command_line`, then start with the flags that its error suggests."""
    args = ["start", *shlex.split(command_line)]
    message = repository.run_failing(*args, error_code=error_code)
    (suggested_flags,) = [line for line in message.splitlines() if line.startswith("--metric ")]
    return repository.run_json(*args, *shlex.split(suggested_flags))


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric",
    [
        "\"npm run bench -- --json | jq '.results[0].mean'\"",
        "'npm run bench -- --json' --extract \"jq '.results[0].mean'\"",
    ],
)
def test_suggestion_removes_npm_banner_before_jq(app, metric):
    command_line = f"src/api/handler.ts --metric {metric} --minimize --goal 100 --unit ms"

    assert start_with_suggested_flags(app, command_line, "baseline_failed")["value"] == 180

    trial = app.run_trial({"src/api/handler.ts": "exports.cost = 90;\n"})
    assert (trial["status"], trial["stop"]) == ("keep", "goal_reached")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="the command is valid on macOS")
def test_suggestion_replaces_macos_stat(app):
    command_line = 'src/ --metric "npm run build && stat -f%z dist/bundle.js" --minimize --iterations 15 --unit bytes'

    assert start_with_suggested_flags(app, command_line, "baseline_failed")["value"] == 28

    assert app.run_trial({"src/api/handler.ts": "exports.cost=(\n"})["reason"] == "guard_failed"
    assert app.run_trial({"src/api/handler.ts": "exports.cost=180\n"})["status"] == "keep"


@pytest.mark.slow
def test_suggestion_starts_server_for_each_run(app, port):
    command_line = f'src/pages/ --metric "curl -s http://127.0.0.1:{port} | wc -c" --minimize'

    assert start_with_suggested_flags(app, command_line, "stale_server")["value"] == 24

    trial = app.run_trial({"src/pages/index.html": "<h1>Short</h1>\n"})
    assert (trial["status"], trial["value"]) == ("keep", 15)


@pytest.mark.slow
def test_training_script_is_target_and_metric_with_suggested_key(tmp_path):
    repository = Repository(tmp_path / "repo", {"train.py": TRAINING_SCRIPT})
    args = ("start", "train.py", "--metric", "python3 train.py", "--minimize", "--overnight")
    assert "val_bpb, peak_vram_mb, total_seconds" in repository.run_failing(*args, error_code="baseline_failed")

    output = repository.run_command(*args, "--key", "val_bpb")

    for expected_text in ("Baseline: 1.50", "self-reported", "100 trials"):
        assert expected_text in output
    assert repository.run_trial({"train.py": TRAINING_SCRIPT.replace("+ noise", "* float('nan')")})["status"] == "crash"
    trial = repository.run_trial({"train.py": TRAINING_SCRIPT.replace("LAYERS = 2", "LAYERS = 4")})
    assert (trial["status"], trial["value"]) == ("keep", pytest.approx(1.25, abs=0.002))


@pytest.mark.parametrize(
    ("command", "output", "expected_suffix"),
    [
        ("npx lighthouse $URL", "Missing X server or $DISPLAY", "'npx lighthouse --chrome-flags=--headless $URL'"),
        ("stat -c %s a.js", "stat: illegal option -- c", '"wc -c < a.js"'),
        ("python a.py", "bash: line 1: python: command not found", '"python3 a.py"'),
        ("npm run -s bench | jq .a", "parse error: Invalid literal", "Correct the command and start again."),
    ],
)
def test_suggest_correction_matches_command_and_output(command, output, expected_suffix):
    spec = CampaignSpec(
        name="t",
        workflow=WorkflowName.EXPERIMENT,
        requested_branch="branch",
        targets=["."],
        direction=Direction.MINIMIZE,
        max_iterations=1,
        max_minutes=1,
        max_consecutive_rejections=1,
        metric=CommandSpec.create_locked("metric", command),
    )
    error = CommandFailedError("the metric command exited with 1", "metric", output)

    assert suggest_correction(spec, error).endswith(expected_suffix)
