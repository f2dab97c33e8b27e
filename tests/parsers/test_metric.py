"""Parsing a metric from recorded and synthetic command output."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keeploop.errors import OutputParseError
from keeploop.parsers.metric import MAX_OUTPUT_BYTES, parse_metric

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


def load_output(name):
    """Return the stdout and stderr recorded in the fixture `name`."""
    text = (FIXTURE_DIRECTORY / name).read_bytes().decode()
    return ("", text) if name.endswith(".err") else (text, "")


@pytest.mark.parametrize(
    ("name", "key", "value", "unit"),
    [
        ("hyperfine.out", None, 13.6, "ms"),
        ("hyperfine.out", "min", 9.3, "ms"),
        ("hyperfine.out", "user", 1.0, "ms"),
        ("hyperfine-once.out", None, 10.2, "ms"),
        ("hyperfine-two.out", "sleep 0.02", 27.1, "ms"),
        ("hyperfine-json.out", None, 0.023372235800000002, "s"),
        ("hyperfine-json.out", "median", 0.0208756158, "s"),
        ("hyperfine-json.out", ".results[0].min", 0.0126649978, "s"),
        ("pytest-benchmark.out", None, 14.3502, "ms"),
        ("pytest-benchmark.out", "Mean", 15.2117, "ms"),
        ("pytest-benchmark-two.out", "test_sort", 11_568_166, "ns"),
        ("pytest-benchmark-two.out", "test_sum.min", 515.75, "ns"),
        ("pytest-benchmark-json.out", None, 0.014350201000070228, "s"),
        ("pytest-benchmark-json.out", "stats.rounds", 5, ""),
        ("go.out", None, 153, "ns/op"),
        ("go-two.out", "BenchmarkRepeat", 3653, "ns/op"),
        ("go-two.out", "BenchmarkRepeat-2.B/op", 1024, "B/op"),
        ("go-json.out", None, 132.5, "ns/op"),
        ("go-own-unit.out", None, 7, "ms/frame"),
        ("criterion.out", None, 102.42, "µs"),
        ("criterion.out", "time", 102.42, "µs"),
        ("criterion-two.out", "fibonacci of a small number, 5", 119.68, "ns"),
        ("time.err", None, 0.11, "s"),
        ("time.err", "maxrss", 1644, "KiB"),
        ("time-v.err", None, 0.12, "s"),
        ("time-v.err", "maxrss", 1656, "KiB"),
        ("time-v.err", "Voluntary context switches", 2, ""),
        ("time-v.err", "Maximum resident set size (kbytes)", 1656, ""),
        ("time-p.err", "real", 0.11, "s"),
        ("time-bash.err", None, 0.122, "s"),
        ("time-bash.err", "user", 0.002, "s"),
        ("timeit.out", None, 548, "nsec"),
        ("wc.out", None, 119, ""),
        ("wc-two.out", None, 238, ""),
        ("lighthouse.out", None, 0.77, ""),
        ("lighthouse.out", "categories.performance.score", 0.77, ""),
        ("lighthouse.out", "largest-contentful-paint.numericValue", 734.4605, ""),
        ("train.out", "val_bpb", 0.6979, ""),
        ("train.out", "peak_vram_mb", 45060.2, ""),
        ("train.out", "loss", 0.5, ""),
    ],
)
def test_parse_metric_reads_recorded_tool_output(name, key, value, unit):
    stdout, stderr = load_output(name)
    assert parse_metric(stdout, stderr, key) == (value, unit)
    assert parse_metric((stdout + stderr).replace("\n", "\r\n"), "", key) == (value, unit)  # with 2>&1, on Windows


@pytest.mark.parametrize(
    ("name", "key", "expected_keys"),
    [
        ("train.out", None, "val_bpb"),
        ("train.out", "val_loss", "total_seconds"),
        ("hyperfine-two.out", None, "sleep 0.01, sleep 0.02"),
        ("hyperfine-two.out", "mean", "sleep 0.01.mean"),
        ("pytest-benchmark-two.out", None, "test_sum, test_sort"),
        ("go-two.out", None, "BenchmarkJoin-2"),
        ("criterion-two.out", None, "fib 20"),
        ("lighthouse.out", "score", "categories.performance.score"),
        ("lighthouse.out", "performance", "categories.performance.score"),
    ],
)
def test_parse_metric_lists_keys_of_ambiguous_tool_output(name, key, expected_keys):
    with pytest.raises(OutputParseError, match=expected_keys):
        parse_metric(*load_output(name), key)


@pytest.mark.parametrize(
    ("stdout", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.2e3\n\n  \n", 1200),
        ("1.e-05", 1e-5),
        ("-.5", -0.5),
        ("\u22123", -3),
        ("12,345,678 instructions", 12345678),
        ("1_000", 1000),
        ("12.5k", 12500),
        ("1.5 million", 1_500_000),
        ("modules: 34\nbuilt in 3s\n238 total", 238),
        ("\x1b[1;32m42\x1b[0m\n\x1b[?25h", 42),
        ("10%\r50%\r\x1b[K42\n", 42),
        ("42\nsaving 50%\r\x1b[2K", 42),
        ("0.97\n100%|████| 3/3 [00:01<00:00, 2.1it/s]\n", 0.97),
        ("p95 latency on v1.2.3 at 7f2a65c was 12.5ms.", 12.5),
        ("Mean +- std dev: 1.25 ms +- 0.03 ms", 1.25),
        ("12.3 ± 0.4 ms", 12.3),
        ("2027-01-05 12:30:45,123 INFO score: 7", 7),
        ("step: 1\nstep: 2", 2),
        ("\n> app@1.0.0 bench\n> node bench.js --rounds=5\n\ntime: 3", 3),
        ("yarn run v1.22.19\n$ node bench.js\n42\nDone in 0.31s.\n", 42),
        ("1m 30.5s", 90.5),
        ("1:02:03", 3723),
        ("    4096 dist/3.chunk.js", 4096),
        ('warming up\n{\n  "ok": true,\n  "ms": 5\n}\n', 5),
        ("a: 1\nb: 2\n3", 3),
        ("test parse ... bench:   1,234 ns/iter (+/- 56)\n\ntest result: ok. 0 passed; 0 failed", 1234),
        ("        1.52 real         1.10 user         0.03 sys", 1.52),
    ],
)
def test_parse_metric_reads_last_line(stdout, value):
    assert parse_metric(stdout).value == value


@pytest.mark.parametrize(
    "line",
    [
        *("nan", "-Infinity", "loss: inf", "1e999", "∞", "null", "done", "0x1F", "1.2.3"),
        *("1,5", "0,123", "1.234,5", "12,34,567", "1 234", "45/50", "3-5", "12:30", "2m", "1.5M", "4 K"),
        *("3 passed in 0.5s", "nan after 3 steps", "ok  \texample.com/calc\t0.3s"),
    ],
)
def test_parse_metric_quotes_ambiguous_or_non_finite_line(line):
    with pytest.raises(OutputParseError) as error:
        parse_metric(f"1\n{line}\n")
    assert repr(line) in str(error.value)


@pytest.mark.parametrize(
    "summary",
    [
        "score: 0.9\ndevice: cuda\ntotal_seconds: 134.7",
        "score=0.9\ntotal_seconds=134.7",
        "score  0.9\ntotal_seconds  134.7",
    ],
)
def test_parse_metric_requires_key_for_multiline_summary(summary):
    with pytest.raises(OutputParseError, match="--key: score, total_seconds"):
        parse_metric(summary)
    assert parse_metric(summary, key="score").value == 0.9


@pytest.mark.parametrize(
    ("stdout", "key"),
    [
        ("loss=9\nloss=2 val_loss=7", "loss"),
        ("a=1,loss=2,b=3", "loss"),
        ("loss 9\nstep 5 | loss 2.0 | lr 3e-4", "loss"),
        ("step 500: train loss 1.2, val loss 2.0", "val loss"),
        ("epoch 3 loss: 2 val loss: 7 ms: 1", "loss"),
        ("top1: 2 top5: 9", "top1"),
        ("acc@10 = 2", "acc@10"),
        ("[12:00:01] INFO Final Loss: 2", "loss"),
        ("9/9 [====] - 1s 2ms/step - loss: 9 - val_loss: 2\b\b\b\r9/9 - val_loss: 2", "val_loss"),
        ("{'eval/loss': tensor(2., device='cuda:0'), 'epoch': 1.0}", "eval/loss"),
        ("│  test_acc  │  2.0  │\n└──┘", "test_acc"),
        ('{"loss": 9}\n{"loss": 2}\n{"event": "done"}', "loss"),
        ('{"loss": 9}\nloss: 2', "loss"),
        ('> npm banner\n{\n "a": {"mean": 9},\n "mean": 2\n}\nbye', "mean"),
        ('[{"a.b": {"c": "2 ms"}}]', "[0].a.b.c"),
        ("." * 50_000 + " loss: 2", "loss"),
    ],
    ids=lambda text: text[-30:],
)
def test_parse_metric_selects_value_by_key(stdout, key):
    assert parse_metric(stdout, key=key).value == 2


@pytest.mark.parametrize(
    "stdout",
    [
        "loss: 2\nloss: nan",
        "loss: 2\nloss: None",
        "loss: 2,5",
        "loss: 2 500",
        "loss: 2/3",
        "loss: 1s 500ms",
        "loss: 1.5 x 10^3",
        "val_loss: 2",
        "train loss: 1\nval loss: 2",
        "loss=1 loss=2",
        '{"loss": NaN}',
        '{"loss": null}',
        '{"loss": true}',
        '{"train": {"loss": 1}, "val": {"loss": 2}}',
        '{\n  "train": {\n    "loss": 1,\n',
    ],
)
def test_parse_metric_rejects_key_without_unique_finite_value(stdout):
    with pytest.raises(OutputParseError):
        parse_metric(stdout, key="loss")


@pytest.mark.parametrize(
    ("first_output", "later_output", "value"),
    [
        ("980 ms", "1.02 s", 1020),
        ("1.02s", "980ms", 0.98),
        ("59 seconds", "1m2s", 62),
        ("2 \u00b5s", "900 ns", 0.9),
        ("900 KiB", "1.5 MiB", 1536),
        ("900 bytes", "1.5 kB", 1500),
        ("900 MB/s", "1.1 GB/s", 1100),
        ("900 ops/s", "1.1 Kops/sec", 1100),
        ("5 errors", "1 error", 1),
    ],
)
def test_parse_metric_converts_to_unit_of_first_run(first_output, later_output, value):
    assert parse_metric(later_output, unit=parse_metric(first_output).unit).value == value


@pytest.mark.parametrize(
    ("first_output", "later_output"),
    [("5 ms", "3 KB"), ("5 ms", "3x"), ("1.1 it/s", "1.2 s/it"), ("1.2 s/it", "1.1 it/s")],
)
def test_parse_metric_rejects_incompatible_unit(first_output, later_output):
    unit = parse_metric(first_output).unit
    with pytest.raises(OutputParseError, match=unit):
        parse_metric(later_output, unit=unit)


@pytest.mark.parametrize("last_line", ["134.7s elapsed", "Training took 134.7 seconds"])
def test_parse_metric_rejects_duration_after_labelled_value(last_line):
    with pytest.raises(OutputParseError, match="--key: score"):
        parse_metric(f"score: 0.9\n{last_line}")


def test_parse_metric_reads_bare_number_from_stderr():
    assert parse_metric("", "0.25\n").value == 0.25


def test_parse_metric_rejects_number_in_stderr_warning():
    with pytest.raises(OutputParseError):
        parse_metric("", "warning: line 12\n")


def test_parse_metric_reads_time_report_if_stdout_has_no_number():
    _, stderr = load_output("time.err")
    assert parse_metric("built\n", stderr).value == 0.11


def test_parse_metric_rejects_time_report_if_stdout_has_number():
    _, stderr = load_output("time.err")
    with pytest.raises(OutputParseError):
        parse_metric("42\n", stderr)


def test_parse_metric_converts_macos_maxrss_to_kibibytes():
    stderr = " 0.11 real 0.00 user 0.00 sys\n 1245184  maximum resident set size\n 901440  peak memory footprint\n"
    assert parse_metric("", stderr, "maxrss") == (1216, "KiB")


def test_parse_metric_reads_padded_criterion_unit():
    stdout = "sort    time:   [1.9 ms 2.0 ms 2.1 ms]\n        thrpt:  [476.19  elem/s 500.00  elem/s 526.32  elem/s]\n"
    assert parse_metric(stdout, "", "thrpt", "Kelem/s") == (0.5, "Kelem/s")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.floats(-1e200, 1e200))
def test_parse_metric_round_trips_floats(value):
    assert parse_metric(repr(value)).value == parse_metric(f"x={value}", key="x").value == value
    assert parse_metric(json.dumps({"a": [value, 1]}), key="a[0]").value == value
    assert parse_metric(f"{value:,.1f}").value == float(f"{value:.1f}")


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.text(' \n\r\t019.,:=-+e/kmsx{}[]"\x1b\u0663', max_size=20), st.sampled_from([None, "x"]))
@example("1e308k", None)
@example("1.2.3,4", None)
def test_parse_metric_returns_finite_value_or_raises_short_error(text, key):
    try:
        assert math.isfinite(parse_metric(text, text, key, "ms").value)
    except OutputParseError as error:
        assert len(str(error)) < 600


@pytest.mark.slow
@pytest.mark.parametrize(
    "fragment",
    [
        "1",
        "1,",
        " ",
        "x ",
        "x=1 ",
        "[",
        '{"x":',
        "\x1b[",
        "\x1b]",
        "(",
        "x\n",
        "[1\n",
        "x:" + " " * 9000 + "\n",
        "ax=1 " * 1900 + "\n",
        "1 " * 290 + "\n",
    ],
    ids=lambda fragment: fragment[:8],
)
def test_parse_metric_terminates_on_maximum_output(fragment):
    text = fragment * (MAX_OUTPUT_BYTES // len(fragment)) + "!"  # a quadratic algorithm would take hours
    for key in (None, "x"):
        try:
            assert parse_metric(text, text, key).value == 1
        except OutputParseError as error:
            assert len(str(error)) < 2000
