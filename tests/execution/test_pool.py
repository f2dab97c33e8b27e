"""The worker pool reduces its concurrency when slots interfere."""

import pytest

# The first two runs wait for each other at a barrier, so they overlap at any system load.
BARRIER_FUNCTION = "wait_at_barrier() { touch $1.$$; until test $(ls $1.* | wc -l) -ge 2; do sleep 0.01; done; }"
EXCLUSIVE_RESOURCE_HOOK = "mkdir port || { wait_at_barrier a; exit 1; }; wait_at_barrier a; rmdir port"
CONTENTION_HOOK = (
    "touch busy$$; wait_at_barrier a; total=$((total * $(ls busy* | wc -l))); wait_at_barrier b; rm busy$$"
)


@pytest.mark.parametrize(
    ("hook", "expected_note"),
    [
        pytest.param(EXCLUSIVE_RESOURCE_HOOK, "fails during a concurrent run", id="exclusive_resource"),
        pytest.param(CONTENTION_HOOK, "600 concurrently and 300 in isolation", id="contention"),
    ],
)
def test_pool_reduces_concurrency_when_runs_interfere(project, hook, expected_note):
    project.start_sum_campaign()
    project.queue_edit(a=101)
    project.queue_edit(a=102)
    project.set_metric_hook(f'cd "$EXTERNAL_DIRECTORY"; {BARRIER_FUNCTION}; {hook}')

    result = project.run_batch("--jobs", "2")

    assert (result["slots"], result["outcomes"]) == (1, ["worse", "worse"])
    assert expected_note in result["notes"][0]


def test_pool_reduces_concurrency_when_slots_share_a_result_file(project):
    metric = 'cp src/a "$EXTERNAL_DIRECTORY/a"; sleep 0.3; cat "$EXTERNAL_DIRECTORY/a"'
    project.start_campaign("--no-guard", metric=metric, targets=["src", "src/a"])
    project.queue_edit(a=101)
    project.queue_edit(a=99)

    result = project.run_batch("--jobs", "2")

    assert (result["slots"], result["outcomes"], result["best"]) == (1, ["worse", "confirmed"], 99)
