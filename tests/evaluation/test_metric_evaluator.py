"""Verdicts on a single metric that drifts, repeats by chance or depends on the seed."""

from support import Repository


def test_external_change_to_metric_applies_to_both_sides(repository, tmp_path):
    offset_path = tmp_path / "offset"
    offset_path.write_text("0")
    repository.start_campaign(metric=f"echo $(( $(cat src/value.txt) - $(cat {offset_path}) ))")
    offset_path.write_text("60")

    result = repository.run_trial({"src/other.txt": "b\n"})

    assert (result["reason"], result["best"]) == ("tie", 40)


def test_metric_that_stops_repeating_exactly_is_treated_as_noisy(repository, tmp_path):
    run_log = tmp_path / "runs"
    repository.start_campaign(metric=f"echo >> {run_log}; n=$(wc -l < {run_log}); echo $(( n == 6 ? 90 : 100 ))")

    result = repository.run_trial({"src/other.txt": "b\n"})

    assert result["status"] == "discard"
    assert "pair" in result["flags"][0]


def test_change_of_seed_is_not_kept_as_gain(tmp_path):
    def build_training_script(seed_offset):
        loss = f"100 + $(echo $(( KEEPLOOP_SEED + {seed_offset} )) | cksum | cut -d' ' -f1) % 50"
        return {"train.sh": f"echo $(( {loss} ))\n"}

    repository = Repository(tmp_path, build_training_script(0))
    assert not repository.start_campaign("--patience", 0, metric="bash train.sh", targets=["train.sh"])["exact"]

    statuses = [repository.run_trial(build_training_script(seed_offset))["status"] for seed_offset in range(1, 6)]

    # The false keep rate is 1%, so 3 keeps in 5 trials would mean that seed variance is being selected.
    assert statuses.count("keep") < 3
