"""The flags of `campaign research`."""

import re

import pytest

from keeploop.errors import InvalidInputError, InvalidTargetError, SchemaValidationError
from keeploop.workflows.config import format_option_name


@pytest.mark.parametrize("operator", [";", "&&", "||", "`", "$(", ">", "<", "\n"])
def test_metric_rejects_shell_operator(build_spec, operator):
    with pytest.raises(InvalidInputError, match=f"--metric.*{re.escape(repr(operator))}"):
        build_spec(metric=f"cat value.txt {operator} x")


@pytest.mark.parametrize(
    ("file", "cause"),
    [("missing.txt", "not a file"), ("src", "not a file"), ("new.txt", "not tracked"), ("blob.bin", "binary")],
)
def test_file_must_be_tracked_text_file(project, build_spec, file, cause):
    project.commit_files({"blob.bin": b"\0\1", "src/a.txt": "a"})
    project.write_files({"new.txt": "1"})

    with pytest.raises(InvalidTargetError, match=f"--file {file}.*{cause}"):
        build_spec(file=file)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("direction", "Lower"),
        ("minutes", 481),
        ("outer_iterations", 0),
        ("outer_iterations", 6),
        ("inner_iterations", 0),
        ("inner_iterations", 21),
        ("hypotheses", 0),
        ("hypotheses", 6),
    ],
)
def test_flag_outside_its_limits_is_named(build_spec, flag, value):
    with pytest.raises(SchemaValidationError, match=format_option_name(flag)):
        build_spec(**{flag: value})


def test_question_must_not_be_blank(build_spec):
    with pytest.raises(SchemaValidationError, match="QUESTION"):
        build_spec(question=" \n")


def test_spec_has_released_defaults(build_spec):
    spec = build_spec(metric="cat value.txt | tail -1")

    assert spec.workflow_options == {"cycles": 3, "trials": 10, "hypotheses": 3, "unattended": False}
    assert (spec.max_consecutive_rejections, spec.max_minutes) == (3, 480)


def test_iteration_limit_is_product_of_cycle_limits(build_spec):
    assert build_spec(outer_iterations=5, inner_iterations=20, hypotheses=5).max_iterations == 500


@pytest.mark.parametrize(
    ("question", "expected_name"),
    [
        ("What's the  BEST batch-size, really?", "whats-the-best-batch-size-really"),
        ("../../$(touch x) `y`", "touch-x-y"),
        ("Почему так медленно?", "почему-так-медленно"),
        ("???", "research"),
        ("long " * 20, "long-" * 7 + "long"),
    ],
)
def test_name_is_slug_of_question(build_spec, question, expected_name):
    assert build_spec(question=question).name == expected_name


def test_name_is_numbered_if_user_files_have_it(project, build_spec):
    project.write_files({"why-protocol-state.yaml": "user data", "research/why-2-cycle-3/synthesis.md": "user data"})
    assert build_spec().name == "why-3"


def test_numbered_name_stays_within_length_limit(project, build_spec):
    project.write_files({f"{'x' * 40}-protocol-state.yaml": "user data"})
    assert build_spec(question="x" * 50).name == "x" * 38 + "-2"


def test_metric_that_calls_local_server_is_rejected_without_build(project):
    # `echo` opens no connection: the check reads only the command's text.
    result = project.start_research(metric="echo http://localhost:3000 | wc -c", expected_exit_code=1)

    assert result["error_code"] == "stale_server"
    assert "--build" in result["error"]
    assert not (project.path / ".keeploop").exists()


def test_metric_that_calls_local_server_is_accepted_with_build(build_spec):
    assert build_spec(metric="echo http://localhost:3000 | wc -c", build="true").build.command == "true"
