"""The schema that an Open Data Contract Standard file asks of a table.

Such a file may give only a logical type, and need not list every column. Whatever it leaves open
is taken from the live schema, so that only a broken promise shows as drift.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sentry_dagster.config.odcs.file import physical_name
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.declared.delta_types import delta_type
from sentry_dagster.model.schema import FLOATS, INTEGERS, Column, DataType, Dialect, TableSchema
from sentry_dagster.schema.postgres_types import postgres_type

if TYPE_CHECKING:
    from open_data_contract_standard.model import SchemaObject, SchemaProperty

_WHOLE = ("bigint", *INTEGERS, "integer", "hugeint", "ubigint", "uinteger", "usmallint", "utinyint")
_INSTANTS = ("timestamp", "timestamp_ntz", "timestamptz")
LOGICAL_TYPES = {
    "integer": _WHOLE,
    "number": ("double", *FLOATS, "decimal", "numeric", "real", "double precision", *_WHOLE),
    "boolean": ("boolean",),
    "string": ("string", "varchar", "char", "text", "uuid", "enum", "binary", "bytea"),
    "timestamp": _INSTANTS,
    "date": ("date", *_INSTANTS),  # Version 3.0 has no `timestamp`.
    "time": ("string", "time", "timetz"),  # Delta has no type for it.
    "array": ("array",),
    "object": ("struct", "map", "variant", "json", "jsonb", "string"),
    "map": ("map",),
    "vector": ("array",),
}
"""The types that meet each logical type. The first is named when a column has none of them."""

_KNOWN = {name for names in LOGICAL_TYPES.values() for name in names}


def promised_schema(described: "SchemaObject", live: TableSchema) -> TableSchema:
    """Return the live schema as it would be if it met the contract."""
    return replace(live, columns=_columns(described.properties or (), live.columns, live.dialect))


def _columns(
    properties: "Sequence[SchemaProperty]", live: Sequence[Column], dialect: Dialect
) -> tuple[Column, ...]:
    """The live columns with their promised types, and then the promised ones that are missing."""
    promised = {physical_name(each).lower(): each for each in properties}
    kept = [
        replace(column, type=_type(promise, column.type, dialect)) if promise else column
        for column in live
        for promise in [promised.pop(column.name.lower(), None)]
    ]
    missing = (Column(physical_name(p), _type(p, None, dialect)) for p in promised.values())
    return (*kept, *missing)


def _type(promise: "SchemaProperty", live: DataType | None, dialect: Dialect) -> DataType:
    """Return the live type if it is as promised, and otherwise the promised type."""
    if exact := _physical(promise.physicalType or "", dialect):
        alike = live and {exact.name, live.name} <= set(_INSTANTS) and exact.name == "timestamp"
        return live if live and (alike or str(live).lower() == str(exact).lower()) else exact
    if promise.properties:
        fields = live.fields if live and live.name == "struct" else ()
        return DataType("struct", fields=_columns(promise.properties, fields, dialect))
    if promise.items:
        return DataType("array", element=_type(promise.items, live and live.element, dialect))
    if promise.map and promise.map.key and promise.map.value:
        key = _type(promise.map.key, live and live.key, dialect)
        value = _type(promise.map.value, live and live.value, dialect)
        return DataType("map", key=key, value=value)
    allowed = LOGICAL_TYPES.get((promise.logicalType or "").lower()) or _family(promise)
    if live and (not allowed or live.name in allowed or live.name not in _KNOWN):
        return live
    return DataType(allowed[0] if allowed else promise.physicalType or "any type")


def _physical(text: str, dialect: Dialect) -> DataType | None:
    """Parse a physical type, unless it is another engine's or leaves its size open."""
    if text.strip().lower() in ("decimal", "numeric"):
        return None
    try:
        parsed = delta_type(text)
    except ConfigError:
        return None
    if dialect == "postgresql":
        return found if (found := postgres_type(text)).name in _KNOWN - {"string"} else None
    return parsed


def _family(promise: "SchemaProperty") -> tuple[str, ...]:
    """The types that are like another engine's physical type, such as `varchar(18)` or `int4`."""
    name = postgres_type(promise.physicalType or "").name
    return next((names for names in LOGICAL_TYPES.values() if name in names), ())
