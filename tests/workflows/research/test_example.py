"""The project in examples/research."""

import os

import pytest
from support import PROJECT_ROOT

pytestmark = pytest.mark.slow


def test_example_has_noisy_metric_and_detectable_gain(project, monkeypatch):
    venv_path = os.environ.get("KEEPLOOP_TEST_SKLEARN") or pytest.skip("needs .ci/setup/research.sh")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    sources = {path.name: path.read_text() for path in (PROJECT_ROOT / "examples/research").glob("*.py")}
    project.commit_files(sources | {".gitignore": "__pycache__/\n"})
    status = project.start_research("--yes", file="model.py", metric=f"{venv_path}/bin/python evaluate.py")
    assert not status["exact"]
    project.advance_to_testing(status, "Raise the learning rate")

    trial = project.run_trial({"model.py": sources["model.py"].replace("32, 0.01", "32, 0.05")})

    assert trial["hypotheses"][0]["result"] == "validated"
    assert trial["delta_pct"] < -50
