"""What the embedded engine reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from sentry_dagster.backends.local.session import Session
from sentry_dagster.diff.duckdb.spelling import identifier, type_sql
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot

Bounds = Mapping[str, tuple[Any, Any]]
"""The least and the greatest value sought, by column name."""

_NAMES = {
    "integer": "int",
    "utinyint": "smallint",
    "usmallint": "int",
    "uinteger": "bigint",
    "varchar": "string",
    "enum": "string",
    "blob": "binary",
    "timestamp with time zone": "timestamp",
    "timestamptz_ns": "timestamp",
    "null": "void",
    '"null"': "void",
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), "timestamp_ntz"),
}
_DIGITS = {"ubigint": 20, "hugeint": 38, "uhugeint": 38}


@dataclass(frozen=True)
class Split:
    """Two versions' rows as queries: those only in each, and those in files that both have."""

    base: str
    candidate: str
    shared: Callable[[Bounds], str]
    """It may leave out rows that are outside the bounds. `origin` numbers each row's file."""
    files: Callable[[Collection[int]], str]
    """The rows of the files with these numbers."""


class Source(ABC):
    """One version of a table, ready to be read."""

    snapshot: Snapshot
    schema: TableSchema

    def open(self, session: Session) -> None:  # noqa: B027
        """Called first. A source that needs the engine to learn its `schema` does so here."""

    def close(self) -> None:  # noqa: B027
        """Called last. Raises `ReadError` if the rows may have changed since they were opened."""

    @abstractmethod
    def select(self, session: Session) -> str:
        """A query for the rows. Its columns are `c0`, `c1`, ... in the schema's order and types."""

    def split(self, session: Session, base: "Source") -> Split | None:
        """What this version shares with another, if that is known without reading rows."""
        return None

    def never_null(self) -> frozenset[str]:
        """The columns that are known, without reading rows, to hold no NULL."""
        return frozenset()

    def verify(self) -> None:  # noqa: B027
        """Raise `VersionUnavailableError` or `ReadError` if files are missing."""

    def paths(self) -> list[str]:
        """The files that `select` opens, for `Session.lock`."""
        return []

    def named(self, session: Session) -> str:
        """A query for the rows under the table's own column names."""
        names = [f"c{i} AS {identifier(c.name)}" for i, c in enumerate(self.schema.columns)]
        return f"SELECT {', '.join(names)} FROM ({self.select(session)})"


def describe(session: Session, relation: str) -> tuple[Column, ...]:
    """The columns of anything that DuckDB can select from."""
    result = session.connection.sql(f"SELECT * FROM {relation}")
    return tuple(map(Column, result.columns, map(_data_type, result.types)))


def positional(relation: str, schema: TableSchema) -> str:
    """`Source.select` for a relation. Text loses its collation, so that it is compared exactly."""
    columns = [
        f"CAST(#{i + 1} AS {type_sql(column.type)})"
        + (' COLLATE "binary"' if column.type.name == "string" else "")
        + f" AS c{i}"
        for i, column in enumerate(schema.columns)
    ]
    return f"SELECT {', '.join(columns)} FROM {relation}"


def _data_type(kind: DuckDBPyType) -> DataType:
    name: str = kind.id
    if name in _DIGITS:
        return DataType("decimal", _DIGITS[name], 0)
    if name not in ("decimal", "list", "array", "map", "struct"):
        return DataType(_NAMES.get(name, name))
    parts: list[tuple[str, Any]] = kind.children
    if name == "decimal":
        return DataType("decimal", parts[0][1], parts[1][1])
    if name == "map":
        return DataType("map", key=_data_type(parts[0][1]), value=_data_type(parts[1][1]))
    if name == "struct":
        return DataType("struct", fields=tuple(Column(n, _data_type(t)) for n, t in parts))
    return DataType("array", element=_data_type(parts[0][1]))
