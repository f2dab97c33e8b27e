"""Screening in one slot: the validity of its reference, and the handling of crashes and noise."""

import pytest


def test_batch_rejects_metric_that_reads_only_the_checkout(project):
    (project.external_directory / "a").symlink_to(project.path / "src/a")
    project.start_campaign("--no-guard", metric="cat $EXTERNAL_DIRECTORY/a", targets=["src"])
    project.queue_edit(a=1)
    project.queue_edit(a=2)

    project.run_failing("batch", "--jobs", "2", error_code="insensitive_command")

    assert not project.list_worktrees()
    assert "2 queued" in project.run_command("status")


def test_edit_of_file_read_from_the_checkout_gets_a_trial(project):
    project.set_metric_hook(f"total=$((total + $(wc -c < {project.path}/src/unread)))")
    project.write_files({"src/unread": "long text\n"})
    project.start_sum_campaign()
    project.queue_edit(a=101)
    project.queue_edit(unread="y")

    result = project.run_batch("--jobs", "1")

    assert (result["outcomes"], result["kept"]) == (["worse", "confirmed"], 1)


def test_batch_rejects_slot_whose_reference_differs_from_the_checkout(project):
    project.start_sum_campaign()
    project.queue_edit(a=101)
    project.set_metric_hook("total=$((total / 2))")

    message = project.run_failing("batch", error_code="reference_mismatch")

    assert "150" in message
    assert "300" in message


def test_screener_repeats_a_killed_run(project):
    project.start_sum_campaign()
    project.queue_edit(a=90)
    project.set_metric_hook('if [ $total = 290 ] && mkdir "$EXTERNAL_DIRECTORY/killed"; then kill -9 $$; fi')

    assert project.run_batch()["best"] == 290


@pytest.mark.slow
def test_screener_samples_noisy_metric_in_pairs(project):
    project.set_metric_hook("total=$((total * 100 + RANDOM % 100))")
    project.start_sum_campaign()
    project.queue_edit(a=150)
    project.queue_edit(a=50)

    result = project.run_batch("--jobs", "2")

    assert (result["outcomes"], result["kept"], result["slots"]) == (["worse", "confirmed"], 1, 2)
    assert [len(values) for values in project.run_json("show", "q2")["samples"].values()] == [5, 5]
