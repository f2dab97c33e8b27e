"""Parsing and validation of external data."""

import pytest

from keeploop.errors import InvalidFileError, LimitExceededError, PathNotFoundError, SchemaValidationError
from keeploop.system import schemas

SCHEMA = {
    "additionalProperties": False,
    "required": ["name"],
    "properties": {
        "name": {"type": "string", "examples": ["speed"]},
        "budget": {"default": {}, "properties": {"iterations": {"minimum": 1, "default": 20}}},
    },
}
RECURSIVE_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "expected_error", "expected_value"),
    [
        (b"{}", SchemaValidationError, '`name`.*"speed"'),
        (b"nmae: x", SchemaValidationError, "`nmae`.*`name`"),
        (b"iterations: 3", SchemaValidationError, "`budget.iterations`"),
        (b"name: x\nbudget: {iterations: .nan}", SchemaValidationError, "`budget.iterations`"),
        (b"name: x\nname: y", InvalidFileError, "line 2"),
        (b"name: caf\xe9", InvalidFileError, "UTF-8"),
        (RECURSIVE_ALIASES.encode(), LimitExceededError, "100,000"),
        (b"#" * (schemas.MAX_YAML_BYTES + 1), LimitExceededError, "128 KB"),
    ],
    ids=["missing_key", "misspelled_key", "wrong_section", "nan", "duplicate_key", "cp1252", "aliases", "size"],
)
def test_load_validated_file_rejects_invalid_yaml(tmp_path, content, expected_error, expected_value):
    path = tmp_path / "config.yaml"
    path.write_bytes(content)

    with pytest.raises(expected_error, match=expected_value):
        schemas.load_validated_file(path, SCHEMA, dict)


def test_load_data_file_rejects_directory(tmp_path):
    with pytest.raises(PathNotFoundError):
        schemas.load_data_file(tmp_path)


def test_validate_option_names_option():
    with pytest.raises(SchemaValidationError, match="`--iterations`"):
        schemas.validate_option("--iterations", 0, schemas.get_property_schema(SCHEMA, "budget.iterations"))


def test_apply_defaults_fills_nested_keys_of_a_copy():
    data = {"name": "x"}

    assert schemas.apply_defaults(data, SCHEMA, dict) == {"name": "x", "budget": {"iterations": 20}}
    assert data == {"name": "x"}
