"""`campaign ablation`: the validation and ranking of receipts that another tool wrote."""

import hashlib
import json
import os
import re

import pytest

from keeploop.ablation.errors import InvalidReceiptError
from keeploop.ablation.receipts import summarize_receipts
from keeploop.errors import SchemaValidationError

SOURCE_DIGEST, CONFIG_DIGEST = "a" * 64, "b" * 64
VALIDATION_ERRORS = (SchemaValidationError, InvalidReceiptError)


@pytest.fixture
def run_directory(tmp_path):
    (tmp_path / "run").mkdir()
    return tmp_path / "run"


def write_output(run_directory, file_name, text):
    """Write `text` to `file_name` in `run_directory`, and return its file reference."""
    (run_directory / file_name).write_text(text)
    return {"path": file_name, "sha256": hashlib.sha256(text.encode()).hexdigest()}


@pytest.fixture
def receipts(run_directory):
    """Valid receipts with only the required fields."""

    def create_receipt(name, metric, source_digest, metric_exit_code=0, guard_exit_code=0):
        return {
            "name": name,
            "metric": metric,
            "source_before": source_digest,
            "source_after": source_digest,
            "frozen_config": CONFIG_DIGEST,
            "metric_exit_code": metric_exit_code,
            "guard_exit_code": guard_exit_code,
            "metric_output": write_output(run_directory, f"{name}.out", f"{metric}\n"),
            "guard_output": write_output(run_directory, f"{name}.guard", f"checked {name}\n"),
        }

    return {
        "schema_version": 1,
        "measurement_basis": "worktree",
        "metric_direction": "lower",
        "frozen_source": SOURCE_DIGEST,
        "frozen_config": CONFIG_DIGEST,
        "reference": create_receipt("full", 10, SOURCE_DIGEST),
        "variants": [
            create_receipt("small", 11, "c" * 64),
            create_receipt("large", 14.5, "d" * 64),
            create_receipt("wrong", 99, "e" * 64, guard_exit_code=1),
            create_receipt("crash", None, "f" * 64, metric_exit_code=2),
        ],
    }


def compute_summary(run_directory, receipts):
    """Write `receipts` to `run_directory`, and return their summary."""
    (run_directory / "input.json").write_text(json.dumps(receipts))
    return summarize_receipts(run_directory, run_directory / "input.json")


def assert_rejected(run_directory, receipts, expected_text, error_class=InvalidReceiptError):
    """Assert that `receipts` raise `error_class` with `expected_text` in its message."""
    with pytest.raises(error_class, match=re.escape(expected_text)):
        compute_summary(run_directory, receipts)


def list_fields(receipts):
    """Return (parent object, key, JSON path) for each field of the header, the reference and the first variant."""
    measurements = {"reference.": receipts["reference"], "variants[0].": receipts["variants"][0]}
    parents = {"": receipts, **measurements}
    for prefix, measurement in measurements.items():
        parents |= {f"{prefix}{key}.": measurement[key] for key in ("metric_output", "guard_output")}
    return [(parent, key, prefix + key) for prefix, parent in parents.items() for key in parent]


@pytest.mark.parametrize(
    ("direction", "expected_ranking"),
    [("lower", [("large", 4.5), ("small", 1)]), ("higher", [("small", -1), ("large", -4.5)])],
)
def test_variants_are_ranked_by_signed_loss(run_directory, receipts, direction, expected_ranking):
    summary = compute_summary(run_directory, receipts | {"metric_direction": direction})

    assert [(row["name"], row["loss"]) for row in summary["ranked"]] == expected_ranking
    assert (summary["excluded"], summary["failed"]) == (["wrong"], ["crash"])


def test_missing_or_mistyped_field_is_rejected_by_name(run_directory, receipts):
    for parent, key, json_path in list_fields(receipts):
        value = parent.pop(key)
        assert_rejected(run_directory, receipts, f"`{json_path}`", SchemaValidationError)
        parent[key] = True
        assert_rejected(run_directory, receipts, f"`{json_path}`", SchemaValidationError)
        parent[key] = value


def test_altered_field_is_rejected_by_name(run_directory, receipts):
    # A variant may really have failed. The ranking test covers that.
    unconstrained_fields = ("variants[0].metric_exit_code", "variants[0].guard_exit_code")
    replacements = {"name": "large", "path": "wrong.out", "measurement_basis": "index", "metric_direction": "minimize"}
    for parent, key, json_path in list_fields(receipts):
        value = parent[key]
        if json_path in unconstrained_fields or isinstance(value, dict | list):
            continue
        parent[key] = replacements.get(key) or ("0" * 64 if isinstance(value, str) else value + 1)
        assert_rejected(run_directory, receipts, ".name`" if key == "name" else f"`{json_path}`", VALIDATION_ERRORS)
        parent[key] = value

    assert compute_summary(run_directory, receipts)["ranked"]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None, 10**400], ids=["nan", "inf", "null", "overflow"])
def test_metric_must_be_finite_number(run_directory, receipts, value):
    receipts["variants"][0]["metric"] = value

    assert_rejected(run_directory, receipts, "`variants[0].metric`", VALIDATION_ERRORS)


@pytest.mark.parametrize("text", ["", "nan\n", "11 or 12\n"])
def test_output_must_hold_one_number(run_directory, receipts, text):
    receipts["variants"][0]["metric_output"] = write_output(run_directory, "other", text)

    assert_rejected(run_directory, receipts, "`variants[0].metric_output`")


@pytest.mark.parametrize("path", ["../outside", "{}/outside", "link", "parent/outside", "loop", "pipe", ".", "a\0"])
def test_output_must_be_regular_file_inside_run_directory(run_directory, receipts, path):
    outside_reference = write_output(run_directory.parent, "outside", "11\n")
    for name, target in (("link", "../outside"), ("parent", ".."), ("loop", "loop")):
        (run_directory / name).symlink_to(target)
    os.mkfifo(run_directory / "pipe")
    receipts["variants"][0]["metric_output"] = outside_reference | {"path": path.format(run_directory.parent)}

    assert_rejected(run_directory, receipts, "`variants[0].metric_output.path`")


def write_samples(run_directory, receipt, values):
    """Write an output for each of `values`, and make them the samples of `receipt`."""
    runs = [{"metric": value, "metric_output": write_output(run_directory, str(value), str(value))} for value in values]
    receipt["samples"] = write_output(run_directory, f"{receipt['name']}.json", json.dumps({"samples": runs}))


@pytest.fixture
def sampled_receipts(run_directory, receipts):
    """Valid receipts of a noisy metric, with one variant that is worse by 1, 3, 4, 5, 6, 1 and 1."""
    variant = receipts["variants"][0] | {"against": 8}
    write_samples(run_directory, receipts["reference"], range(7, 14))
    write_samples(run_directory, variant, [8, 11, 13, 15, 17, 13, 14])
    return receipts | {"variants": [variant]}


def test_samples_give_loss_of_typical_round_with_interval(run_directory, sampled_receipts):
    summary = compute_summary(run_directory, sampled_receipts)

    assert summary["ranked"] == [{"name": "small", "metric": 11, "against": 8, "loss": 3, "interval": [1, 5]}]


def test_reference_metric_must_be_median_of_samples(run_directory, sampled_receipts):
    write_samples(run_directory, sampled_receipts["reference"], range(8, 15))

    assert_rejected(run_directory, sampled_receipts, "`reference.metric` is 10, but the median of its samples is 11")


def test_variant_must_have_as_many_samples_as_reference(run_directory, sampled_receipts):
    del sampled_receipts["variants"][0]["samples"]

    assert_rejected(run_directory, sampled_receipts, "`variants[0].samples`")


def test_variant_metric_must_be_that_of_typical_round(run_directory, sampled_receipts):
    write_samples(run_directory, sampled_receipts["variants"][0], range(9, 16))

    assert_rejected(run_directory, sampled_receipts, "`variants[0].metric` is 11, but in round 1")


def test_sampled_variant_must_state_reference_value(run_directory, sampled_receipts):
    del sampled_receipts["variants"][0]["against"]

    assert_rejected(run_directory, sampled_receipts, "`variants[0].against` is null")


def test_sample_output_must_match_its_hash(run_directory, sampled_receipts):
    (run_directory / "17").write_text("15")

    assert_rejected(run_directory, sampled_receipts, "`variants[0].samples[4].metric_output.sha256`")


def test_retained_config_must_match_frozen_digest(run_directory, receipts):
    receipts["config"] = write_output(run_directory, "config.json", '{"direction":"maximize"}')

    assert_rejected(run_directory, receipts, "`frozen_config`")


def test_metric_direction_must_match_retained_config(run_directory, receipts):
    receipts["config"] = write_output(run_directory, "config.json", '{"direction":"maximize"}')
    receipts = json.loads(json.dumps(receipts).replace(CONFIG_DIGEST, receipts["config"]["sha256"]))

    assert_rejected(run_directory, receipts, "`metric_direction`")
