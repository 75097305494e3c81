"""How names, values and types are written in DuckDB's SQL."""

from decimal import Decimal

from sentry_dagster.diff.types import parts_of
from sentry_dagster.model.schema import INTEGERS, DataType

_TYPES = {
    **{name: name.upper() for name in (*INTEGERS, "float", "double", "boolean", "date")},
    "binary": "BLOB",
    "timestamp": "TIMESTAMPTZ",
    "timestamp_ntz": "TIMESTAMP",
    "variant": "JSON",
}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    """Write a value as a text or bytes literal that can be cast to its type.

    Literals are used because binding a parameter makes DuckDB import pandas, which is slow.
    """
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"from_hex('{value.hex()}')"
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    parts = ["'" + part.replace("'", "''") + "'" for part in text.split("\0")]
    return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"


def type_sql(kind: DataType, variant: str = "JSON") -> str:
    """Return the DuckDB type in which a column is read. A type that Spark lacks is read as text."""
    parts = {name: type_sql(inner, variant) for name, inner in parts_of(kind).items()}
    match kind.name:
        case "decimal":
            return f"DECIMAL({kind.precision}, {kind.scale})"
        case "array":
            return f"{parts['element']}[]"
        case "map":
            return f"MAP({parts['key']}, {parts['value']})"
        case "struct":
            return f"STRUCT({', '.join(f'{identifier(n)} {sql}' for n, sql in parts.items())})"
        case "variant":
            return variant
    return _TYPES.get(kind.name, "VARCHAR")
