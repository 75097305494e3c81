"""The tables and views of one DuckDB file. It is opened read-only, and only during a call."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from sentry_dagster.backends.local.backend import LocalBackend
from sentry_dagster.backends.local.session import PROGRESS, Session, open_session
from sentry_dagster.backends.local.source import Source, describe, positional
from sentry_dagster.diff.duckdb.spelling import identifier, literal
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import TableSchema
from sentry_dagster.model.snapshot import Snapshot

if TYPE_CHECKING:
    from sentry_dagster.config.backends import DuckDBSettings

LOCK_WAIT = 5.0
"""Seconds to wait for a writer to close the file."""


def from_settings(settings: "DuckDBSettings") -> "DuckDBBackend":
    return DuckDBBackend(settings.path, settings.memory_limit)


class DuckDBBackend(LocalBackend):
    """The tables of a DuckDB file.

    A name is `table`, `schema.table` or `catalog.schema.table`, where the catalog is `main` or the
    file's name without its suffix.
    """

    def __init__(self, path: Path, memory_limit: int | None = None) -> None:
        self.path = path.resolve()
        self.memory_limit = memory_limit

    def snapshot(self, table: TableName, version: int | None = None) -> Snapshot | None:
        if version is not None:
            raise ConfigError(f"{table} is in a DuckDB file, which keeps no versions. Drop the @v.")
        place = self._place(table)
        found = place in [(schema.lower(), name.lower()) for schema, name in self._names()]
        return Snapshot(table, ".".join(place)) if found else None

    def source(self, snapshot: Snapshot) -> Source:
        place = self._place(TableName(snapshot.table))
        names = (n for n in self._names() if tuple(part.lower() for part in n) == place)
        if (name := next(names, None)) is None:
            raise ReadError(f"{snapshot.table} has been dropped from {self.path}.")
        with self._open() as (session, database):
            return _Table(snapshot, _schema(session, database, *name), self.path, name)

    def tables(self, schema: TableName) -> list[TableName]:
        wanted, _ = self._place(TableName.of(*schema.parts, "table"))
        return sorted(
            TableName.of(*schema.parts, n) for s, n in self._names() if s.lower() == wanted
        )

    def _place(self, table: TableName) -> tuple[str, str]:
        catalog, schema, name = ("main", "main", *table.parts)[-3:]
        own = self.path.name.partition(".")[0].lower()
        if catalog not in ("main", own):
            raise ConfigError(
                f"{self.path} has no catalog '{catalog}'. Write {own}.{schema}.{name}."
            )
        return schema, name

    def _names(self) -> list[tuple[str, str]]:
        if not self.path.exists():
            return []
        with self._open() as (session, database):
            return session.rows(
                "SELECT table_schema, table_name FROM information_schema.tables"
                f" WHERE table_catalog = {literal(database)}"
            )

    @contextmanager
    def _open(self) -> Iterator[tuple[Session, str]]:
        try:
            with open_session(self.memory_limit) as session:
                yield session, _attach(session, self.path)
        except duckdb.Error as error:
            raise ReadError(f"Cannot read {self.path}: {str(error).splitlines()[0]}") from None


@dataclass
class _Table(Source):
    snapshot: Snapshot
    schema: TableSchema
    path: Path
    name: tuple[str, str]

    def select(self, session: Session) -> str:
        """Return a query for the rows.

        A view is first copied into a table, because one that reads the clock or sums floats could
        give different rows to each statement.
        """
        database = _attach(session, self.path)
        if _schema(session, database, *self.name) != self.schema:
            raise ReadError(f"{self.snapshot.table} was altered while it was read. Try again.")
        rows = positional(session, _relation(database, *self.name), self.schema)
        names = ", ".join(map(literal, (database, *self.name)))
        this = f"(database_name, schema_name, view_name) = ({names})"
        if not session.count(f"duckdb_views() WHERE {this}"):
            return rows
        PROGRESS.debug("Reading a view")
        return f"SELECT * FROM {session.table(rows)[0]}"


def _attach(session: Session, path: Path) -> str:
    """Attach the file read-only, waiting briefly for a writer, and return its database name.

    The file's own name is used if it is free, since its views may refer to it.
    """
    attached = dict(session.rows("SELECT path, database_name FROM duckdb_databases()"))
    if str(path) in attached:
        return str(attached[str(path)])
    name = path.name.partition(".")[0]
    if name.lower() in ("", "main", "memory", "system", "temp", *map(str.lower, attached.values())):
        name = session.name("file")
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            session.rows(f"ATTACH {literal(path)} AS {identifier(name)} (TYPE duckdb, READ_ONLY)")
        except duckdb.Error as error:
            if not any(sign in str(error) for sign in ("lock on file", "file handle conflict")):
                raise
            if time.monotonic() > deadline:
                raise ReadError(
                    f"{path} is locked by a writer, and still was after {LOCK_WAIT:g} seconds. "
                    "Close that connection, or run this after the job that has it open."
                ) from None
            time.sleep(0.1)
        else:
            return name


def _schema(session: Session, database: str, schema: str, table: str) -> TableSchema:
    this = (
        f"database_name = {literal(database)} AND schema_name = {literal(schema)}"
        f" AND table_name = {literal(table)}"
    )
    facts = session.rows(
        f"SELECT is_nullable, column_default, comment FROM duckdb_columns() WHERE {this}"
        " ORDER BY column_index"
    )
    keys = session.rows(
        "SELECT constraint_column_names FROM duckdb_constraints()"
        f" WHERE {this} AND constraint_type = 'PRIMARY KEY'"
    )
    columns = describe(session, _relation(database, schema, table))
    if len(facts) == len(columns):  # The catalog's list of a view's columns may be out of date.
        columns = tuple(
            replace(column, nullable=nullable, default=default, comment=comment)
            for column, (nullable, default, comment) in zip(columns, facts, strict=True)
        )
    return TableSchema(columns, primary_key=tuple(keys[0][0]) if keys else ())


def _relation(*parts: str) -> str:
    return ".".join(map(identifier, parts))
