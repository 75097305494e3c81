"""The base class of the backends whose diffs run in an embedded DuckDB."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import duckdb

from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import ReadsRowsLocally, ReadsTables
from sentry_dagster.backends.local import engine
from sentry_dagster.backends.local.calendars import LEGACY_CALENDAR
from sentry_dagster.backends.local.session import Session, open_session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.errors import ConfigError, MisfitError, ReadError, abridged
from sentry_dagster.model.diff import Comparison, DiffOptions, Profile
from sentry_dagster.model.load import PastLoad
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import TableSchema
from sentry_dagster.model.snapshot import Snapshot

if TYPE_CHECKING:
    from sentry_dagster.assertions.engine import OpenChange

_QUOTING_VALUES = (duckdb.ConversionException, duckdb.OutOfRangeException)
_FROM_EXPRESSIONS = (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError)


class LocalBackend(Backend):
    """A backend whose tables DuckDB can read. It keeps nothing open between calls."""

    memory_limit: int | None = None

    @abstractmethod
    def source(self, snapshot: Snapshot) -> Source:
        """The rows of that version."""

    def open_source(self, table: TableName, version: int | None = None) -> Source | None:
        """Look up a version and open its rows in one step. None means there is no such table."""
        snapshot = self.snapshot(table, version)
        return self.source(snapshot) if snapshot else None

    def schema(self, snapshot: Snapshot) -> TableSchema:
        return self.source(snapshot).schema

    def profile(self, snapshot: Snapshot, options: DiffOptions) -> Profile:
        source = self.source(snapshot)
        with self._reading([source], options.where) as session:
            return engine.profile(session, source, options)

    def compare(
        self,
        base: Snapshot | None,
        candidate: Snapshot,
        options: DiffOptions,
        base_profile: Profile | None = None,
    ) -> Comparison:
        new = self.source(candidate)
        old = self.source(base) if base else None
        with self._reading([new, old] if old else [new], options.where) as session:
            return engine.compare(session, old, new, options, base_profile)

    def periods(self, snapshot: Snapshot, options: DiffOptions) -> list[PastLoad]:
        source = self.source(snapshot)
        with self._reading([source], options.where) as session:
            return engine.periods(session, source, options)

    def can_join(self, other: ReadsTables) -> bool:
        return isinstance(other, ReadsRowsLocally)

    @contextmanager
    def open_change(
        self,
        base: Snapshot | None,
        candidate: Snapshot,
        related: Mapping[str, tuple[ReadsTables, Snapshot]],
    ) -> "Iterator[OpenChange]":
        from sentry_dagster.backends.local.change import open_change

        new, old = self.source(candidate), self.source(base) if base else None
        others = {
            name: backend.source(snapshot)
            for name, (backend, snapshot) in related.items()
            if isinstance(backend, ReadsRowsLocally)
        }
        with self._reading([new, *filter(None, [old]), *others.values()]) as session:
            yield open_change(session, old, new, others)

    @contextmanager
    def _reading(self, sources: Sequence[Source], where: str | None = None) -> Iterator[Session]:
        with reading(sources, self.memory_limit, where) as session:
            try:
                yield session
            finally:
                self.statements += session.statements


@contextmanager
def reading(
    sources: Sequence[Source], memory_limit: int | None = None, where: str | None = None
) -> Iterator[Session]:
    """Open a DuckDB session for some sources, and turn its errors into `ReadError`.

    An error that is due to `memory_limit` or to the table's `where` is a `ConfigError` instead. The
    messages never quote a cell's value.
    """
    failures: list[ReadError] = []
    try:
        with open_session(memory_limit) as session:
            failures = session.failures
            for opening in [session.background(source.open, session) for source in sources]:
                opening.result()
            yield session
        for source in sources:
            source.close()
    except duckdb.Error as error:
        for source in sources:
            source.verify()
        if failures:
            raise failures[0] from None
        names = " and ".join(dict.fromkeys(source.snapshot.label for source in reversed(sources)))
        if memory_limit and isinstance(error, duckdb.OutOfMemoryException):
            raise ConfigError(f"Cannot read {names}: {_cause(error)}") from None
        if where and isinstance(error, _FROM_EXPRESSIONS) and _are_readable(sources, memory_limit):
            raise MisfitError(
                f"where: {abridged(where)!r} fails on the rows of {names}. Check its types and "
                "patterns, and use TRY_CAST for a value that may not fit."
            ) from None
        raise ReadError(f"Cannot read {names}: {_cause(error)}") from None


def _are_readable(sources: Sequence[Source], memory_limit: int | None) -> bool:
    """Whether every value of the sources can be read when no filter is applied."""
    try:
        with open_session(memory_limit) as session:
            for source in sources:
                source.open(session)
                session.row(f"SELECT max(hash(COLUMNS(*))) FROM ({source.named(session)})")
    except duckdb.Error:
        return False
    return True


def _cause(error: duckdb.Error) -> str:
    if isinstance(error, duckdb.OutOfMemoryException):
        return "memory or temporary disk space ran out. Raise `memory_limit`, or set TMPDIR."
    if isinstance(error, _QUOTING_VALUES):
        return "a value does not fit its type. Correct the schema, or write the table again."
    cause = re.sub(r"\blake[0-9a-f]{12}://", "", str(error).splitlines()[0]).rstrip(". ")
    if LEGACY_CALENDAR in cause:
        return f"{cause.removeprefix('Invalid Input Error: ')}."
    return f"{cause}. If a file is damaged, restore it from a backup, or write the table again."
