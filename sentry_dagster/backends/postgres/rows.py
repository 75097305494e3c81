"""Streams the rows of PostgreSQL tables as Arrow, through ADBC, into the embedded engine's types.

docs/migration.md says how each type is read.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sentry_dagster.backends.local.copies import Conversion, Converted, Copy, TypedSource
from sentry_dagster.backends.local.digits import MOST_DIGITS, RAGGED, TOO_LONG, exact_type
from sentry_dagster.backends.local.session import Session, open_session
from sentry_dagster.diff.duckdb.spelling import identifier, type_sql
from sentry_dagster.diff.types import STRING, is_time
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot

_JSON = DataType("variant")
_TYPES = {
    **{name: DataType(name) for name in ("smallint", "bigint", "boolean", "date")},
    "integer": DataType("int"),
    "real": DataType("float"),
    "double precision": DataType("double"),
    "bytea": DataType("binary"),
    "timestamp": DataType("timestamp_ntz"),
    "timestamptz": DataType("timestamp"),
}
"""The types that arrive in Arrow as they are. All others arrive as text."""
_CAST_TO_TEXT = ("text", "varchar", "char", "bpchar", "enum", "json", "jsonb")
_INFINITIES = {
    "infinity": ("290000-01-01", "290000-01-01"),
    "-infinity": ("4714-11-24 BC", "4714-11-24 (BC)"),
}
"""Arrow has no infinite time, so these travel in its place, as PostgreSQL and DuckDB spell them."""
_BEGIN = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL client_encoding = 'UTF8'",
    "SET LOCAL TimeZone = 'UTC'",
    "SET LOCAL DateStyle = 'ISO'",
    "SET LOCAL IntervalStyle = 'postgres'",
    "SET LOCAL bytea_output = 'hex'",
    "SET LOCAL extra_float_digits = 3",
    # A query then fails if a policy would hide rows from it.
    "SET LOCAL row_security = off",
)


@contextmanager
def one_snapshot(conninfo: str) -> Iterator[Any]:
    """Give a cursor whose queries cannot write, and all see the database at one moment."""
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(conninfo, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in _BEGIN:
            cursor.execute(statement)
        yield cursor


def copy_rows(
    cursor: Any, snapshot: Snapshot, name: ExactName, declared: TableSchema
) -> TypedSource:
    values = ", ".join(_sent(identifier(c.name), c.type) for c in declared.columns)
    cursor.execute(f"SELECT {values} FROM {identifier(name.schema)}.{identifier(name.table)}")
    sent = tuple(Column(c.name, _TYPES.get(c.type.name, STRING)) for c in declared.columns)
    copy = Copy(snapshot, TableSchema(sent, declared.primary_key), cursor.fetch_record_batch())
    columns = []
    with open_session() as session:
        for place, column in enumerate(declared.columns):
            sql, kind = _read(session, copy.select(session), f"column_{place}", column.type)
            columns.append((Column(column.name, kind), sql))
    return TypedSource(Converted(copy, columns), declared)


def _sent(sql: str, kind: DataType) -> str:
    """Return PostgreSQL's expression for a column, of a type in `_TYPES` or else text.

    The driver would flatten an array of several dimensions, so arrays travel as JSON.
    """
    if _is_record(kind):
        return f"to_jsonb({sql})::text"
    if kind.element:
        amounts = "::numeric[]" if kind.element.name == "money" else ""
        return f"to_json({sql}{amounts}::text[])::text"
    if is_time(_TYPES.get(kind.name, STRING)):
        ends = " ".join(f"WHEN '{end}' THEN '{sent}'" for end, (sent, _) in _INFINITIES.items())
        return f"CASE {sql}::{kind.name} {ends} ELSE {sql}::{kind.name} END"
    if kind.name in _TYPES:
        return f"{sql}::{kind.name}"
    if kind.name in ("numeric", "money"):
        return f"{sql}::numeric::text"
    if kind.name in _CAST_TO_TEXT:
        return f"{sql}::text"
    # This is the text that clients get. A cast would add a mask to an `inet`, for example.
    return f"CASE WHEN {sql} IS NOT NULL THEN format('%s', {sql}) END"


def _read(session: Session, rows: str, sql: str, kind: DataType) -> Conversion:
    """Return DuckDB's expression for a column that was `_sent`, and its type."""
    if _is_record(kind):
        return sql, _JSON
    if kind.element:
        return _array(session, rows, sql, kind.element)
    if own := _TYPES.get(kind.name):
        ends = " ".join(
            f"WHEN '{sent}'::{type_sql(own)} THEN '{end}'::{type_sql(own)}"
            for end, (_, sent) in _INFINITIES.items()
        )
        return f"CASE {sql} {ends} ELSE {sql} END" if is_time(own) else sql, own
    return _from_text(session, f"SELECT {sql} FROM ({rows})", sql, kind)


def _array(session: Session, rows: str, sql: str, element: DataType) -> Conversion:
    """PostgreSQL does not enforce an array's declared dimensions, so they are counted."""
    brackets = f"length({sql}) - length(ltrim({sql}, '['))"
    least, most = session.row(
        f"SELECT min({brackets}), max({brackets}) FROM ({rows}) WHERE {sql} <> '[]'"
    )
    if least != most:
        return sql, RAGGED
    depth = most or 1
    texts = f"CAST({sql}::JSON AS VARCHAR{'[]' * depth})"
    every = f"SELECT unnest({texts}, recursive := true) FROM ({rows})"
    value, kind = _from_text(session, every, "item0", element)
    value = f"CAST({value} AS {type_sql(kind)})"
    for level in range(depth):
        items = texts if level == depth - 1 else f"item{level + 1}"
        value = f"list_transform({items}, lambda item{level}: {value})"
        kind = DataType("array", element=kind)
    return value, kind


def _from_text(session: Session, texts: str, sql: str, kind: DataType) -> Conversion:
    """Convert a value from the text that PostgreSQL prints. `texts` selects all such values."""
    own = _TYPES.get(kind.name, STRING)
    if kind.name in ("numeric", "money"):
        own = _number_type(session, texts, kind)
        return (
            rf"regexp_replace({sql}, '\.0*$|(\..*?)0+$', '\1')" if own == TOO_LONG else sql
        ), own
    if kind.name in ("json", "jsonb"):
        return sql, _JSON
    if kind.name == "bytea":
        return f"from_hex({sql}[3:])", own
    if is_time(own):
        return rf"regexp_replace({sql}, '^(\S+)(.*) BC$', '\1 (BC)\2')", own
    return sql, own


def _number_type(session: Session, texts: str, kind: DataType) -> DataType:
    """Keep the declared precision if there is one. Even then, a `numeric` can be NaN."""
    declared = 0 <= (kind.scale or 0) <= (kind.precision or -1) <= MOST_DIGITS
    if declared and not session.count(f"({texts}) found(text) WHERE text = 'NaN'"):
        return replace(kind, name="decimal")
    return exact_type(session, texts)


def _is_record(kind: DataType) -> bool:
    return "struct" in (kind.name, kind.element and kind.element.name)
