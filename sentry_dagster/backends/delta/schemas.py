"""Reads a Delta table's schema, under its logical names and under the names in its files."""

import json
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from deltalake import DeltaTable

from sentry_dagster.diff.types import text_type
from sentry_dagster.model.schema import PLAIN_COLLATION, Column, DataType, TableSchema

_NAMES = {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}
_CONSTRAINT = "delta.constraints."


def table_schema(table: DeltaTable) -> TableSchema:
    metadata = table.metadata()
    settings = sorted(metadata.configuration.items())
    return TableSchema(
        _parsed(table.schema().to_json(), physical=False),
        partition_by=tuple(metadata.partition_columns),
        checks=tuple(check for name, check in settings if name.startswith(_CONSTRAINT)),
    )


def column_mapping(table: DeltaTable) -> str:
    """How a column is found in a file: by its own name (`none`), a physical `name`, or an `id`."""
    return table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()


def stored_columns(table: DeltaTable) -> tuple[Column, ...]:
    """The same columns, under the names that they and their fields have in the files."""
    return _parsed(table.schema().to_json(), physical=column_mapping(table) != "none")


@lru_cache(maxsize=16)
def _parsed(schema: str, physical: bool) -> tuple[Column, ...]:
    """One check opens many versions, which mostly have the same schema."""
    return _columns(json.loads(schema), physical)


def _columns(struct: dict[str, Any], physical: bool) -> tuple[Column, ...]:
    columns = []
    for field in struct["fields"]:
        notes = field.get("metadata") or {}
        name = notes.get("delta.columnMapping.physicalName") if physical else None
        kind = _data_type(field["type"], physical, field["name"], notes.get("__COLLATIONS") or {})
        if kind.name == "string":
            kind = replace(kind, declared=_declared(notes.get("__CHAR_VARCHAR_TYPE_STRING", "")))
        default, comment = notes.get("CURRENT_DEFAULT"), notes.get("comment")
        columns.append(Column(name or field["name"], kind, field["nullable"], default, comment))
    return tuple(columns)


def _data_type(kind: Any, physical: bool, path: str, collations: dict[str, str]) -> DataType:
    """Convert a type from Delta's JSON schema.

    `collations` comes from the enclosing field, and maps paths like `tags.element` to names like
    `spark.UTF8_LCASE`.
    """
    if kind == "string":
        return text_type(collations.get(path, PLAIN_COLLATION))
    if isinstance(kind, str):
        if sizes := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", kind):
            return DataType("decimal", int(sizes[1]), int(sizes[2]))
        return DataType(_NAMES.get(kind, kind))

    def part(name: str) -> DataType:
        return _data_type(kind[f"{name}Type"], physical, f"{path}.{name}", collations)

    if kind["type"] == "array":
        return DataType("array", element=part("element"))
    if kind["type"] == "map":
        return DataType("map", key=part("key"), value=part("value"))
    return DataType("struct", fields=_columns(kind, physical))


def _declared(text: str) -> DataType:
    sized = re.fullmatch(r"(char|varchar)\((\d+)\)", text)
    return DataType(sized[1], int(sized[2])) if sized else DataType("string")
