"""`Source`, the interface through which the embedded DuckDB reads one version of a table."""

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
_FROM_MICROS = {"timestamp_ns": "make_timestamp", "timestamptz_ns": "make_timestamptz"}


@dataclass(frozen=True)
class Split:
    """Queries for two versions that share data files.

    `base` and `candidate` select the rows of the files that only that version has.
    """

    base: str
    candidate: str
    shared: Callable[[Bounds], str]
    """Selects the rows of the shared files, skipping files that are outside the bounds.

    The column `file_number` says which file each row is in.
    """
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
        """Return a query for the rows, with the columns in schema order as `column_0`, `column_1`,
        ...
        """

    def split(self, session: Session, base: "Source") -> Split | None:
        """Separate the files shared with `base` from the others, or return None if that is not
        possible.
        """
        return None

    def row_count(self) -> int | None:
        """Return the number of rows, if that is known without reading them."""
        return None

    def size(self) -> int | None:
        """Return the size of the data in bytes, if that is known without reading it."""
        return None

    def generated_columns(self) -> list[str]:
        """Name the columns that a writer must compute: generated and identity columns."""
        return []

    def verify(self) -> None:  # noqa: B027
        """Raise `VersionUnavailableError` or `ReadError` if files are missing."""

    def paths(self) -> list[str]:
        """The files that `select` opens, for `Session.lock`."""
        return []

    def named(self, session: Session) -> str:
        """A query for the rows under the table's own column names."""
        names = [f"column_{i} AS {identifier(c.name)}" for i, c in enumerate(self.schema.columns)]
        return f"SELECT {', '.join(names)} FROM ({self.select(session)})"


def describe(session: Session, relation: str) -> tuple[Column, ...]:
    """The columns of anything that DuckDB can select from."""
    result = session.connection.sql(f"SELECT * FROM {relation}")
    return tuple(map(Column, result.columns, map(_data_type, result.types)))


def positional(session: Session, relation: str, schema: TableSchema, collated: bool = True) -> str:
    """Implement `Source.select` for any DuckDB relation.

    Collations are removed so that text is compared exactly. Pass `collated=False` if nested text
    cannot have one, which saves work.
    """
    stored = session.connection.sql(f"SELECT * FROM {relation}").types
    columns = [
        f"CAST({_exact(f'#{i + 1}', own, collated)} AS {type_sql(column.type)})"
        + (' COLLATE "binary"' if column.type.name == "string" else "")
        + f" AS column_{i}"
        for i, (column, own) in enumerate(zip(schema.columns, stored, strict=False))
    ]
    return f"SELECT {', '.join(columns)} FROM {relation}"


def _exact(sql: str, kind: DuckDBPyType, collated: bool, depth: int = 0) -> str:
    """Adjust a value where a plain cast would give the wrong result.

    A cast rounds nanoseconds, whereas writers of microseconds truncate them. It drops a union's
    tag. And it keeps the collation of nested text, which only converting to bytes and back removes.
    """
    if make := _FROM_MICROS.get(kind.id):
        nanos = f"epoch_ns({sql})"
        micros = f"{nanos} // 1000 - ({nanos} % 1000 < 0)::INT"
        return f"coalesce({make}({micros}), CAST({sql} AS {type_sql(_data_type(kind))}))"
    if kind.id == "union":
        return f"union_tag({sql}) || coalesce(': ' || CAST({sql} AS VARCHAR), '')"
    if kind.id == "varchar":
        return f"decode(encode({sql}))" if collated and depth else sql
    if kind.id not in ("list", "array", "map", "struct"):
        return sql
    item = f"part{depth}"
    children: list[tuple[str, Any]] = kind.children[: 1 if kind.id == "array" else None]
    whole = sql if kind.id == "struct" else item
    inside = [f"struct_extract_at({whole}, {place + 1})" for place in range(len(children))]
    inside = [item] if kind.id in ("list", "array") else inside
    parts = [
        _exact(part, own, collated, depth + 1)
        for part, (_, own) in zip(inside, children, strict=True)
    ]
    if parts == inside:
        return sql
    if kind.id == "struct":
        return f"CASE WHEN {sql} IS NOT NULL THEN row({', '.join(parts)}) END"
    if kind.id == "map":
        entry = f"row({', '.join(parts)})"
        return f"map_from_entries(list_transform(map_entries({sql}), lambda {item}: {entry}))"
    return f"list_transform({sql}, lambda {item}: {parts[0]})"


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
