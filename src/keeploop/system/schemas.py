"""Parse external data, and validate it against the JSON Schemas in `schemas/`.

This is the boundary where untyped data gets a static type. A `record_type` parameter is the caller's TypedDict for the
schema: only the schema is checked at run time.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from keeploop.errors import InvalidFileError, LimitExceededError, PathNotFoundError, SchemaValidationError
from keeploop.model.json_types import JsonValue
from keeploop.system.assets import ASSETS_DIRECTORY

if TYPE_CHECKING:  # jsonschema takes as long to import as all other modules together, and many commands do not need it
    from jsonschema import ValidationError

MAX_JSON_BYTES = 1 << 20
MAX_YAML_BYTES = 128 << 10  # YAML is parsed a hundred times more slowly than JSON
MAX_DEPTH = 20
MAX_VALUE_COUNT = 100_000
COMMAND_LINE_SOURCE = "The command line"
LOAD_ERRORS = (PathNotFoundError, LimitExceededError, InvalidFileError, SchemaValidationError)

_MAX_ERROR_COUNT = 100
_MAX_VALUE_LENGTH = 80  # of a key or value that a message quotes
_MAX_YAML_PROBLEM_LENGTH = 150
_MIN_KEY_SIMILARITY = 0.75
# Keyed by a substring of the parser's description, or of the repr of the source lines at the error.
_YAML_HINTS = {
    "duplicate key": "Remove one.",
    "character '\\t'": "Indent with spaces.",
    "```": "Remove the lines of the code fence.",
    "\\xc2\\xa0": "Replace the no-break spaces with plain ones.",
}
_DEFAULT_YAML_HINT = "Check the indentation, and put text that holds `: `, quotes or backslashes in single quotes."

# The JSON Schema keywords that keeploop reads or writes. In a user's schema, a subschema can also be a boolean.
JsonSchema = TypedDict(
    "JsonSchema",
    {
        "$defs": "dict[str, JsonSchema]",
        "$ref": str,
        "title": str,
        "description": str,
        "type": str | list[str],
        "const": JsonValue,
        "enum": Sequence[JsonValue],
        "default": JsonValue,
        "examples": Sequence[JsonValue],
        "minimum": float,
        "exclusiveMinimum": float,
        "maximum": float,
        "minLength": int,
        "maxLength": int,
        "pattern": str,
        "items": "JsonSchema",
        "minItems": int,
        "maxItems": int,
        "uniqueItems": bool,
        "properties": "dict[str, JsonSchema]",
        "additionalProperties": "bool | JsonSchema",
        "propertyNames": "JsonSchema",
        "required": list[str],
        "minProperties": int,
        "maxProperties": int,
        "allOf": "list[JsonSchema]",
        "anyOf": "list[JsonSchema]",
        "oneOf": "list[JsonSchema]",
        "not": "JsonSchema",
        "if": "JsonSchema",
        "then": "JsonSchema",
    },
    total=False,
)

type _KeyPath = Sequence[object]


def load_schema(name: str) -> JsonSchema:
    """Return a new copy of `schemas/<name>.json`, which the caller may modify."""
    schema: JsonSchema = json.loads((ASSETS_DIRECTORY / "schemas" / f"{name}.json").read_bytes())
    return schema


def load_user_schema(path: Path) -> JsonSchema:
    """Return the user's JSON Schema at `path`, validated against the draft 2020-12 meta-schema."""
    from jsonschema import Draft202012Validator

    schema = load_validated_file(path, {"type": "object"}, JsonSchema)
    validate_data(schema, cast(JsonSchema, dict(Draft202012Validator.META_SCHEMA)), path)
    return schema


def get_property_schema(schema: JsonSchema, dotted_path: str) -> JsonSchema:
    """Return the subschema of the nested property `dotted_path`, such as "metric.command"."""
    for key in dotted_path.split("."):
        schema = schema["properties"][key]
    return schema


def get_additional_properties_schema(schema: JsonSchema) -> JsonSchema:
    """Return the `additionalProperties` subschema of `schema`, or an empty schema if it is absent or a boolean."""
    subschema = schema.get("additionalProperties", True)
    return JsonSchema() if isinstance(subschema, bool) else subschema


def load_data_file(path: Path) -> JsonValue:
    """Parse `path` as JSON if its suffix is `.json`, and otherwise as YAML. Only the size is validated."""
    if not path.is_file():
        raise PathNotFoundError(f"{path} is not a file. Check the path.")
    is_json = path.suffix.lower() == ".json"
    max_bytes = MAX_JSON_BYTES if is_json else MAX_YAML_BYTES
    if path.stat().st_size > max_bytes:
        raise LimitExceededError(f"{path} is over the limit of {max_bytes >> 10:,} KB. Check the path.")
    try:
        data: JsonValue = json.loads(path.read_bytes()) if is_json else _parse_yaml(path)
    except UnicodeError:
        raise _build_encoding_error(path) from None
    except (ValueError, TypeError) as error:
        raise _build_parse_error(path, error) from None
    except RecursionError:
        raise _build_complexity_error(path) from None
    return data


def load_validated_file[Record](path: Path, schema: str | JsonSchema, record_type: type[Record]) -> Record:
    """Parse the YAML or JSON file `path`, validate it against `schema`, and return it as `record_type`."""
    return parse_data(load_data_file(path), schema, path, record_type)


def parse_data[Record](data: object, schema: str | JsonSchema, source: str | Path, record_type: type[Record]) -> Record:
    """Validate `data` as `validate_data` does, and return it as `record_type`."""
    validate_data(data, schema, source)
    return cast(Record, data)


def validate_option(option_name: str, value: object, schema: JsonSchema) -> None:
    """Validate the `value` of the command-line option `option_name` against `schema`."""
    validate_data({option_name: value}, {"properties": {option_name: schema}}, COMMAND_LINE_SOURCE)


def validate_data(data: object, schema: str | JsonSchema, source: str | Path) -> None:
    """Validate `data` against `schema`, which is a schema or a name for `load_schema`.

    Raises:
        SchemaValidationError: `data` does not match, or holds a number that is not finite. The message names
            `source`, the field and a valid value.
        LimitExceededError: `data` exceeds `MAX_VALUE_COUNT` or `MAX_DEPTH`.
    """
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    _validate_size_and_numbers(data, source)
    root_schema = _resolve_schema(schema)
    # An empty registry stops jsonschema from fetching a remote `$ref`.
    validator = Draft202012Validator(root_schema, registry=Registry())
    try:
        errors = list(islice(validator.iter_errors(cast(Any, data)), _MAX_ERROR_COUNT))
    except Unresolvable as error:
        raise SchemaValidationError(
            f"{source}: its schema refers to {error.ref}, which is not in that file. Copy it in."
        ) from None
    # A misspelled key also causes a missing required key, so report the misspelling.
    unknown_key_errors = [error for error in errors if error.validator == "additionalProperties"]
    if best_error := best_match(unknown_key_errors or errors):
        raise SchemaValidationError(f"{source}: {_format_validation_error(best_error, root_schema)}")


def apply_defaults[Record](data: Mapping[str, object], schema: str | JsonSchema, record_type: type[Record]) -> Record:
    """Return a copy of `data` as `record_type`, with the defaults of `schema` for absent keys at every level."""
    result = dict(data)
    for key, property_schema in _resolve_schema(schema).get("properties", {}).items():
        if "default" in property_schema:
            result.setdefault(key, property_schema["default"])
        value = result.get(key)
        if isinstance(value, dict):
            result[key] = apply_defaults(value, property_schema, object)
    return cast(Record, result)


def _resolve_schema(schema: str | JsonSchema) -> JsonSchema:
    return load_schema(schema) if isinstance(schema, str) else schema


def _parse_yaml(path: Path) -> JsonValue:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError
    from ruamel.yaml.reader import ReaderError

    content = path.read_bytes()
    try:
        _validate_expanded_yaml_size(content, path)
        data: JsonValue = YAML(typ="safe", pure=True).load(content)
    except ReaderError:
        raise _build_encoding_error(path) from None
    except MarkedYAMLError as error:
        line_index = (error.problem_mark or error.context_mark).line
        problem = str(error.problem or error.context)[:_MAX_YAML_PROBLEM_LENGTH]
        source_lines = content.splitlines()[max(line_index - 1, 0) : line_index + 1]
        context = f"{problem} {source_lines}"
        hint = next((hint for substring, hint in _YAML_HINTS.items() if substring in context), _DEFAULT_YAML_HINT)
        raise InvalidFileError(f"{path}, line {line_index + 1}, is not valid YAML: {problem}. {hint}") from None
    except YAMLError as error:
        raise _build_parse_error(path, error) from None
    return data


def _validate_expanded_yaml_size(content: bytes, path: Path) -> None:
    """Check the limits on the parser's events, because a few lines of aliases can expand to billions of values."""
    from ruamel.yaml import YAML, events

    value_count = 0
    open_collections: list[tuple[str | None, int]] = []  # the anchor, and `value_count` at the start
    sizes_by_anchor: dict[str | None, int] = {}
    for event in YAML(typ="safe", pure=True).parse(content):
        value_count += sizes_by_anchor.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if isinstance(event, events.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            sizes_by_anchor[anchor] = value_count - start_count
        if value_count > MAX_VALUE_COUNT or len(open_collections) > MAX_DEPTH:
            raise _build_complexity_error(path)


def _validate_size_and_numbers(data: object, source: str | Path) -> None:
    for index, (key_path, value) in enumerate(_walk_values(data, [])):
        if index > MAX_VALUE_COUNT or len(key_path) > MAX_DEPTH:
            raise _build_complexity_error(source)
        if isinstance(value, float) and not math.isfinite(value):
            raise SchemaValidationError(
                f"{source}: {_format_key_path(key_path)} is {value}. Use a finite number, such as 1.5."
            )


def _walk_values(value: object, key_path: _KeyPath) -> Iterator[tuple[_KeyPath, object]]:
    """Yield `value` and every value nested in it, each with its key path."""
    yield key_path, value
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, child in children:
            yield from _walk_values(child, [*key_path, key])


def _build_encoding_error(path: Path) -> InvalidFileError:
    return InvalidFileError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def _build_parse_error(path: Path, cause: Exception) -> InvalidFileError:
    return InvalidFileError(f"{path} cannot be parsed: {cause}. Correct it.")


def _build_complexity_error(source: str | Path) -> LimitExceededError:
    return LimitExceededError(
        f"{source} holds over {MAX_VALUE_COUNT:,} values or nests deeper than {MAX_DEPTH} levels. Simplify it."
    )


def _format_key_path(key_path: _KeyPath) -> str:
    if not key_path:
        return "the top level"
    dotted_path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in key_path)
    return f"`{dotted_path.lstrip('.')}`"


def _format_validation_error(error: ValidationError, root_schema: JsonSchema) -> str:
    schema = cast(JsonSchema, error.schema if isinstance(error.schema, dict) else {})
    instance: Any = error.instance
    key_path = list(error.absolute_path)
    properties = schema.get("properties", {})
    if error.validator == "additionalProperties":
        unknown_key = str(next(key for key in instance if key not in properties))[:_MAX_VALUE_LENGTH]
        closest_key = _find_closest_key(unknown_key, properties, root_schema)
        suggestion = "" if closest_key is None else f" Did you mean `{closest_key}`?"
        return f"unknown key {_format_key_path([*key_path, unknown_key])}.{suggestion}"
    if error.validator == "required":
        missing_key = next(key for key in schema["required"] if key not in instance)
        example = _format_valid_value(properties.get(missing_key, {}))
        return f"{_format_key_path([*key_path, missing_key])} is missing. {example}".rstrip()

    instance_repr = repr(instance)[:_MAX_VALUE_LENGTH]
    if error.validator in ("maxLength", "maxItems"):
        message = f"it has a length of {len(instance):,}, over the limit of {error.validator_value:,}"
    elif error.validator == "pattern" and "examples" in schema:
        message = f"{instance_repr} has an invalid format"
    elif error.validator == "not":
        message = f"{instance_repr} is not allowed here"
    else:
        message = error.message.replace(repr(instance), instance_repr)
    return f"{_format_key_path(key_path)}: {message}. {_format_valid_value(schema)}".rstrip()


def _find_closest_key(unknown_key: str, properties: Mapping[str, JsonSchema], root_schema: JsonSchema) -> str | None:
    """Return a similar key in `properties`, else one elsewhere in `root_schema`, else the closest in `properties`."""
    import difflib

    sections = root_schema.get("properties", {})
    paths_by_key = {key: key for key in sections}
    for section_name, section_schema in sections.items():
        section_keys = section_schema.get("properties", {}) if isinstance(section_schema, dict) else {}
        for key in section_keys:
            paths_by_key.setdefault(key, f"{section_name}.{key}")
    sibling_keys = {key: key for key in properties}
    searches = ((sibling_keys, _MIN_KEY_SIMILARITY), (paths_by_key, _MIN_KEY_SIMILARITY), (sibling_keys, 0.0))
    for candidates, min_similarity in searches:
        if matches := difflib.get_close_matches(unknown_key.lower(), candidates, 1, min_similarity):
            return candidates[matches[0]]
    return None


def _format_valid_value(schema: JsonSchema) -> str:
    """Return a sentence with one value that `schema` accepts, or "" if it declares none."""
    values = [*schema.get("examples", []), *schema.get("enum", [])]
    if "const" in schema:
        values.append(schema["const"])
    if "default" in schema:
        values.append(schema["default"])
    if "minimum" in schema:
        values.append(schema["minimum"])
    return f"A valid value is {json.dumps(values[0])}." if values else ""
