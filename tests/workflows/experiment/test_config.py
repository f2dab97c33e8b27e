"""The flags of `campaign start`, and .experiment/config.yaml."""

import re
import shlex
import sys
from functools import reduce

import pytest
from support import PROJECT_ROOT, Repository

from keeploop.cli.commands.start import start_experiment
from keeploop.cli.options import collect_flags
from keeploop.errors import (
    InvalidFileError,
    InvalidInputError,
    LimitExceededError,
    PathNotFoundError,
    SchemaValidationError,
)
from keeploop.system import schemas
from keeploop.workflows.config import build_campaign_spec
from keeploop.workflows.experiment import config
from keeploop.workflows.experiment.config_file import CONFIG_PATH, SCHEMA_NAME
from keeploop.workflows.registry import open_repository

MINIMAL_CONFIG = "target: src\nmetric:\n  command: ./bench\n  direction: minimize\n"
FULL_CONFIG = """\
name: from-file
description: Café latency
target: src/api/handler.ts
readonly:
  - src/api/types.ts
  - tests/
metric:
  command: "npm run bench -- --json"
  extract: "jq '.results[0].mean'"
  ok_exit: [0, 1]
  direction: minimize
  unit: ms
  goal: 100
  min_gain: 1
  sampling: frugal
guard: make test
build: |
  make
holdout: {command: ./unseen}
budget:
  max_iterations: 15
  max_minutes: 30
  iteration_timeout_minutes: 5
  checkpoint_every: 5
  patience: 2
hints:
  - Pool connections
"""
EXPONENTIAL_ALIASES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12)
)


@pytest.fixture
def build_spec(empty_repository, monkeypatch):
    """A function that writes `config_content`, if given, and builds the spec of `campaign start` in `cwd`."""

    def build_from_command_line(config_content=None, command_line="", cwd="."):
        if config_content is not None:
            empty_repository.write_files({CONFIG_PATH: config_content})
        (empty_repository.path / cwd).mkdir(exist_ok=True)
        monkeypatch.chdir(empty_repository.path / cwd)
        options = start_experiment.make_context("start", shlex.split(command_line)).params
        return build_campaign_spec(config, open_repository(), collect_flags(options, config.ExperimentFlags))

    return build_from_command_line


def get_nested_attribute(spec, dotted_name):
    """Return the attribute `dotted_name` of `spec`, or None if an intermediate one is None."""
    return reduce(lambda value, name: None if value is None else getattr(value, name), dotted_name.split("."), spec)


def collect_field_names(schema):
    properties = schema.get("items", schema).get("properties", {})
    return {*properties, *(name for child in properties.values() for name in collect_field_names(child))}


def capture_all_state(repository):
    generated_paths = sorted(repository.path.glob(".[ek]*/**/*"))
    return repository.capture_state(), repository.run_git("for-each-ref"), generated_paths


def test_spec_has_released_defaults(build_spec):
    spec = build_spec(command_line="src/parse.py --metric ./bench --maximize")

    assert (spec.name, spec.max_iterations, spec.max_minutes) == ("parse", 20, 60)
    assert (spec.max_consecutive_rejections, spec.checkpoint_interval, spec.min_gain_pct) == (5, 0, 0)
    assert (spec.goal, spec.timeout_seconds, spec.sampling, spec.metric.ok_exit_codes) == (None, None, None, (0,))


@pytest.mark.parametrize(
    ("command_line", "attribute", "file_value", "flag_value"),
    [
        ("lib", "targets", ["src/api/handler.ts"], ["lib"]),
        (
            "--readonly 'a, b' --readonly c",
            "readonly_patterns",
            ["src/api/types.ts", "tests", CONFIG_PATH],
            ["a", "b", "c", CONFIG_PATH],
        ),
        ("--name n", "requested_branch", "experiment/from-file", "experiment/n"),
        ("--metric m", "metric.command", "npm run bench -- --json", "m"),
        ("--time m", "metric.is_timed", False, True),
        ("--extract e", "metric.extract_command", "jq '.results[0].mean'", "e"),
        ("--key k", "metric.extract_command", "jq '.results[0].mean'", None),
        ("--ok-exit 0,2", "metric.ok_exit_codes", (0, 1), (0, 2)),
        ("--maximize", "direction", "minimize", "maximize"),
        ("--unit s", "unit", "ms", "s"),
        ("--goal 0", "goal", 100, 0),
        ("--min-gain 0", "min_gain_pct", 1, 0),
        ("--sampling thorough", "sampling", "frugal", "thorough"),
        ("--guard g", "guard.command", "make test", "g"),
        ("--no-guard", "guard.command", "make test", None),
        ("--build b", "build.command", "make\n", "b"),
        ("--holdout h", "holdout.command", "./unseen", "h"),
        ("--iterations 100", "max_iterations", 15, 100),
        ("--minutes 480", "max_minutes", 30, 480),
        ("--timeout 7", "timeout_seconds", 300, 7),
        ("--checkpoint 0", "checkpoint_interval", 5, 0),
        ("--patience 0", "max_consecutive_rejections", 2, 0),
        ("--overnight", "max_minutes", 30, 480),
        ("--overnight --iterations 7", "max_iterations", 15, 7),
        ("--hint a --hint b", "hints", ["Pool connections"], ["a", "b"]),
        ("--status-protocol", "emits_status_events", False, True),
    ],
)
def test_flag_overrides_config_file(build_spec, command_line, attribute, file_value, flag_value):
    assert get_nested_attribute(build_spec(FULL_CONFIG), attribute) == file_value
    assert get_nested_attribute(build_spec(FULL_CONFIG, command_line), attribute) == flag_value


@pytest.mark.parametrize(
    "config_content",
    [
        FULL_CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        FULL_CONFIG.replace("\n", "\r\n").encode("utf-16"),
        FULL_CONFIG.replace("src/api/", ".\\src\\api\\").replace("tests/", "tests\\"),
        FULL_CONFIG.replace("metric:", "Metric:").replace("minimize", "Minimize"),
        f"# My settings\n---\n{FULL_CONFIG}  -\n\nconstraints:\n",
    ],
    ids=["bom", "utf16", "backslashes", "uppercase", "empty_values"],
)
def test_config_file_variant_gives_same_spec(build_spec, config_content):
    assert build_spec(config_content) == build_spec(FULL_CONFIG)


def test_config_file_paths_are_relative_to_its_project(build_spec):
    spec = build_spec(MINIMAL_CONFIG, cwd="src")
    assert (spec.targets, spec.working_directory) == (["src"], ".")


def test_flag_paths_are_relative_to_current_directory(build_spec):
    spec = build_spec(MINIMAL_CONFIG, "a.py --metric m", cwd="src")
    assert (spec.targets, spec.working_directory) == (["src/a.py"], "src")


@pytest.mark.parametrize(
    ("extra_content", "error_type", "pattern"),
    [
        ("budget: {max_iterations: 101}", SchemaValidationError, "`budget.max_iterations`: 101 .* 100.* 20"),
        ("budget: {max_minutes: 481}", SchemaValidationError, "`budget.max_minutes`.* 480"),
        ("budget: {max_iteration: 5}", SchemaValidationError, "`budget.max_iteration`.*`max_iterations`"),
        ("goal: 5", SchemaValidationError, "`metric.goal`"),
        ("  goal: .nan", SchemaValidationError, "`metric.goal`.* nan"),
        ("  goal: 1,5", SchemaValidationError, "`metric.goal`.* 100"),
        ("name: ../up", SchemaValidationError, '`name`.* "reduce-latency"'),
        ("hints: [{a: b}]", SchemaValidationError, r"`hints\[0\]`"),
        ("target: lib", InvalidFileError, "line 5.* duplicate"),
        ("Target: lib", InvalidFileError, "`target` twice"),
        ("budget:\n\tpatience: 1", InvalidFileError, "line 6.* spaces"),
        ('readonly: "src\\data"', InvalidFileError, "line 5.* single quotes"),
        ("name: !!python/object/apply:os.getpid []", InvalidFileError, "line 5"),
    ],
)
def test_invalid_config_field_is_named_with_correction(build_spec, extra_content, error_type, pattern):
    with pytest.raises(error_type, match=f"config.yaml.*{pattern}"):
        build_spec(MINIMAL_CONFIG + extra_content)


@pytest.mark.parametrize(
    ("config_content", "error_type", "pattern"),
    [
        (MINIMAL_CONFIG.replace("minimize", "lower"), SchemaValidationError, '`metric.direction`.* "minimize"'),
        ("description: café au lait".encode("cp1252"), InvalidFileError, "UTF-8"),
        (f"```yaml\n{MINIMAL_CONFIG}```", InvalidFileError, "code fence"),
        (MINIMAL_CONFIG.replace(": ", ":\xa0"), InvalidFileError, "no-break spaces"),
        ("- a list", SchemaValidationError, "top level"),
        ("#" * 200_000, LimitExceededError, "128 KB"),
        ("a: " + "[" * 50_000, LimitExceededError, "deeper than 20"),
        ("hints: &a [*a]", LimitExceededError, "deeper than 20"),
        (EXPONENTIAL_ALIASES, LimitExceededError, "100,000"),
    ],
    ids=["direction", "cp1252", "code_fence", "no_break_space", "list", "size", "depth", "cycle", "value_count"],
)
def test_invalid_config_file_is_named_with_cause(build_spec, config_content, error_type, pattern):
    with pytest.raises(error_type, match=f"config.yaml.*{pattern}"):
        build_spec(config_content)


@pytest.mark.parametrize(
    ("config_content", "command_line", "error_type", "pattern"),
    [
        (MINIMAL_CONFIG, "--iterations 101", SchemaValidationError, "`--iterations`.* 100"),
        (MINIMAL_CONFIG, "--minutes 0", SchemaValidationError, "`--minutes`"),
        (MINIMAL_CONFIG, "--goal inf", SchemaValidationError, "`--goal`.* finite"),
        (MINIMAL_CONFIG, "--time t --key k", InvalidInputError, "--time .* key"),
        (MINIMAL_CONFIG, "--config missing.yaml", PathNotFoundError, "missing.yaml"),
        (MINIMAL_CONFIG + 'readonly: "src\\tables"', "", InvalidInputError, "backslash"),
        (MINIMAL_CONFIG + "constraints: [{name: size}]", "", InvalidInputError, "size .* min, max"),
        (MINIMAL_CONFIG + "constraints: [{name: a, min: 1}, {name: a, max: 2}]", "", InvalidInputError, "named a"),
        ("", "--metric m --minimize", InvalidInputError, "file or directory"),
        ("", "src --minimize", InvalidInputError, "--metric .* --time"),
        ("", "src --metric m", InvalidInputError, "--minimize or --maximize"),
    ],
)
def test_invalid_or_missing_setting_is_rejected(build_spec, config_content, command_line, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        build_spec(config_content, command_line)


def test_example_config_loads(build_spec):
    spec = build_spec((PROJECT_ROOT / "examples/config.yaml").read_bytes())
    assert (spec.constraints[0].command.key, spec.holdout.key) == ("peak_mb", "parse_ms")


def test_reference_documents_every_flag_and_field():
    reference_text = (PROJECT_ROOT / "references/configuration.md").read_text(encoding="utf-8")
    flag_names = {name for option in start_experiment.params for name in option.opts if name.startswith("--")}
    field_names = collect_field_names(schemas.load_schema(SCHEMA_NAME))

    assert (flag_names | field_names) - set(re.findall(r"[\w-]+", reference_text)) == set()


@pytest.mark.parametrize(
    ("target", "metric", "config_content", "error_code", "expected_text"),
    [
        ("missing.py", "echo 1", "", "invalid_target", "missing.py"),
        ("src", "echo 1; echo oops >&2; exit 3", "", "baseline_failed", "exited with 3\n1\noops"),
        ("src", "false | echo 1", "", "baseline_failed", "exited with 1"),
        ("src", "echo fast", "", "baseline_failed", "'fast'"),
        ("src", "echo 1", "budget: [", "invalid_file", "config.yaml"),
    ],
)
def test_failed_start_leaves_repository_unchanged(
    repository, target, metric, config_content, error_code, expected_text
):
    repository.write_files({CONFIG_PATH: config_content} if config_content else {})
    state_before = capture_all_state(repository)

    message = repository.run_failing("start", target, "--metric", metric, "--minimize", error_code=error_code)

    assert expected_text in message
    assert capture_all_state(repository) == state_before
    assert not (repository.path / ".keeploop").exists()


def test_start_outside_repository_creates_nothing(tmp_path):
    directory = Repository(tmp_path / "plain")
    (directory.path / ".git").rename(tmp_path / "moved")

    message = directory.run_failing("start", ".", "--metric", "echo 1", "--minimize", error_code="not_a_repository")

    assert "git init" in message
    assert list(directory.path.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms always pass commands as Unicode")
def test_start_rejects_command_that_locale_cannot_encode(repository):
    config_content = "target: src/value.txt\nmetric: {command: 'echo 1 # Zoë', direction: minimize}\n"
    repository.write_files({CONFIG_PATH: config_content})
    ascii_environment = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    assert "UTF-8" in repository.run_failing("start", env=ascii_environment, error_code="locale_encoding")
    assert repository.run_json("start")["baseline"] == 1
