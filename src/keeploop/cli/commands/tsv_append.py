"""The `tsv-append` program."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from keeploop.cli.options import PATH_TYPE
from keeploop.cli.output import CommandResult, print_result
from keeploop.errors import InvalidFileError, PathNotFoundError
from keeploop.system import schemas, tsv
from keeploop.system.schemas import JsonSchema

_BUILT_IN_SCHEMAS = ("experiment", "rubric")


@click.command("tsv-append")
@click.argument("file", type=PATH_TYPE)
@click.argument("pairs", nargs=-1, required=True, metavar="COLUMN=VALUE...")
@click.option("--schema", default="experiment", metavar="experiment|rubric|PATH", help="What a row must be like.")
@print_result
def append_tsv_row(file: Path, pairs: tuple[str, ...], schema: str) -> CommandResult:
    """Validate one row and append it to FILE, under the header there or a new one."""
    row_schema = _load_row_schema(schema)
    known_columns = row_schema["properties"]
    titles, values = _split_pairs(pairs)
    columns = tsv.read_header(file, list(known_columns))
    is_new_log = not file.exists() or not file.stat().st_size
    if is_new_log and row_schema.get("additionalProperties") is not False:
        columns += [name for name in tsv.resolve_column_names(titles, columns) if name not in columns]
    names = tsv.resolve_column_names(titles, columns)
    if duplicate_names := [name for name in names if names.count(name) > 1]:
        raise click.UsageError(f"{duplicate_names[0]} is given twice.")
    row = dict(zip(names, values, strict=True))

    # The file's header decides which columns exist, and the schema what those that it knows may hold.
    other_column_schema = schemas.get_additional_properties_schema(row_schema)
    row_schema["properties"] = {name: known_columns.get(name, other_column_schema) for name in columns}
    row_schema["required"] = [name for name in row_schema.get("required", []) if name in columns]
    row_schema["additionalProperties"] = False
    typed_row = {name: _parse_cell(text, known_columns.get(name)) for name, text in row.items()}
    schemas.validate_data(typed_row, row_schema, f"The row for {file}")
    tsv.append_rows(file, columns, [row])
    return CommandResult({"file": str(file), "row": row}, [f"Appended a row to {file}."])


def _split_pairs(pairs: Sequence[str]) -> tuple[list[str], list[str]]:
    titles, values = [], []
    for pair in pairs:
        title, separator, value = pair.partition("=")
        if not (title and separator):
            raise click.UsageError(f'{title!r} is not COLUMN=VALUE. Quote a value with spaces: description="an idea".')
        titles.append(title)
        values.append(value)
    return titles, values


def _load_row_schema(name_or_path: str) -> JsonSchema:
    if name_or_path in _BUILT_IN_SCHEMAS:
        return schemas.load_schema(f"{name_or_path}-row")
    path = Path(name_or_path)
    if not path.exists():
        raise PathNotFoundError(
            f"--schema takes {', '.join(_BUILT_IN_SCHEMAS)} or a JSON Schema file, and {path} is none of them."
        )
    schema = schemas.load_user_schema(path)
    if not schema.get("properties"):
        raise InvalidFileError(f'{path} names no columns. List them under "properties".')
    return schema


def _parse_cell(text: str, column_schema: JsonSchema | bool | None) -> object:
    """Return `text` as the number or boolean that `column_schema` requires, or else unchanged."""
    allowed_types = column_schema.get("type", "string") if isinstance(column_schema, dict) else "string"
    if "string" not in allowed_types:
        with suppress(ValueError, RecursionError):
            return json.loads(text.removeprefix("+"))
    return text
