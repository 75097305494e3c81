"""A Delta table's schema, as its readers see it and as its files hold it."""

import json
import re
from typing import Any

from deltalake import DeltaTable

from sentry_dagster.model.schema import Column, DataType, TableSchema

_NAMES = {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}
_CONSTRAINT = "delta.constraints."


def table_schema(table: DeltaTable) -> TableSchema:
    metadata = table.metadata()
    settings = sorted(metadata.configuration.items())
    return TableSchema(
        _columns(json.loads(table.schema().to_json()), physical=False),
        partition_by=tuple(metadata.partition_columns),
        checks=tuple(check for name, check in settings if name.startswith(_CONSTRAINT)),
    )


def column_mapping(table: DeltaTable) -> str:
    """How a column is found in a file: by its own name (`none`), a physical `name`, or an `id`."""
    return table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()


def stored_columns(table: DeltaTable) -> tuple[Column, ...]:
    """The same columns, under the names that they and their fields have in the files."""
    return _columns(json.loads(table.schema().to_json()), physical=column_mapping(table) != "none")


def _columns(struct: dict[str, Any], physical: bool) -> tuple[Column, ...]:
    columns = []
    for field in struct["fields"]:
        notes = field.get("metadata") or {}
        name = notes.get("delta.columnMapping.physicalName") if physical else None
        kind, default = _data_type(field["type"], physical), notes.get("CURRENT_DEFAULT")
        column = Column(
            name or field["name"], kind, field["nullable"], default, notes.get("comment")
        )
        columns.append(column)
    return tuple(columns)


def _data_type(kind: Any, physical: bool) -> DataType:
    if isinstance(kind, str):
        if sizes := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", kind):
            return DataType("decimal", int(sizes[1]), int(sizes[2]))
        return DataType(_NAMES.get(kind, kind))
    if kind["type"] == "array":
        return DataType("array", element=_data_type(kind["elementType"], physical))
    if kind["type"] == "map":
        key, value = (_data_type(kind[part], physical) for part in ("keyType", "valueType"))
        return DataType("map", key=key, value=value)
    return DataType("struct", fields=_columns(kind, physical))
