"""Normalises PostgreSQL's type names, so that `int4` and `integer` compare equal."""

import re

from sentry_dagster.model.schema import DataType

_ALIASES = {
    "int": "integer",
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "smallserial": "smallint",
    "serial": "integer",
    "bigserial": "bigint",
    "bool": "boolean",
    "decimal": "numeric",
    "float": "double precision",
    "float4": "real",
    "float8": "double precision",
    "double": "double precision",
    "double_precision": "double precision",
    "character": "char",
    "character varying": "varchar",
    "bit varying": "varbit",
    "time with time zone": "timetz",
    "time without time zone": "time",
    "timestamp with time zone": "timestamptz",
    "timestamp without time zone": "timestamp",
}
_SIZES = re.compile(r"\((\d{1,9})(?:, ?(-?\d{1,9}))?\)")


def postgres_type(text: str) -> DataType:
    """Parse a type name as PostgreSQL or SQLAlchemy writes it."""
    text = text.strip().lower().partition(" collate ")[0]
    if text.endswith("[]"):
        return DataType("array", element=postgres_type(text.rstrip("[]")))
    name, precision, scale = split_sizes(text)
    name = _ALIASES.get(name, name)
    if name == "numeric" and precision is not None:
        scale = scale or 0
    return DataType(name, precision, scale)


def split_sizes(text: str) -> tuple[str, int | None, int | None]:
    """Split a type such as `numeric(8, 2)` into its name, precision and scale."""
    sizes = _SIZES.search(text)
    if not sizes:
        return text, None, None
    return _SIZES.sub("", text, count=1), int(sizes[1]), int(sizes[2]) if sizes[2] else None
