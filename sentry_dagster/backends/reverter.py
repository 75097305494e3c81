"""The steps of a revert that are the same on every engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sentry_dagster.diff.revert import RANGED, Bounds, Dialect, RevertQueries
from sentry_dagster.diff.types import is_nested, paths
from sentry_dagster.errors import ConfigError, RefusedError, suggest
from sentry_dagster.model.diff import MASK
from sentry_dagster.model.names import TableName
from sentry_dagster.model.revert import Conflicts, RevertRequest
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Commit, Revert, Snapshot

REVERT_ID = "_revert_id"
SAVED_WITH = (
    Column(REVERT_ID, DataType("string")),
    Column("_reverted_version", DataType("bigint")),
    Column("_quarantined_at", DataType("timestamp")),
)
"""The columns that a quarantine table has after those of its table."""

_LONGEST_BOUND = 200


@dataclass(frozen=True)
class Effect:
    """How many rows a revert takes out and puts back, and the bounds that all of them are in."""

    takes_out: int
    puts_back: int
    bounds: Bounds


class Reverter(ABC):
    """One revert of a table whose latest version was `live` when it began.

    The caller asks in this order: `require_possible`, `effect`, `conflicts`, `save` and `commit`.
    Only the last two write.
    """

    dialect: Dialect
    attempts: int
    """How often to try the commit, when other writes keep coming first."""

    def __init__(self, request: RevertRequest, live: Snapshot) -> None:
        self.request = request
        self.live = live

    @abstractmethod
    def commit(self, checked: Snapshot) -> Snapshot | None:
        """Undo the rows in one commit, and return its version. `checked` has no conflicts.

        Return None, with the table unchanged, if a write after `checked` may be in the way.
        """

    @abstractmethod
    def _schema(self, snapshot: Snapshot) -> TableSchema: ...

    @abstractmethod
    def _obstacle(self) -> str | None:
        """Say why this engine cannot write the revert, and what to do instead, or return None."""

    @abstractmethod
    def _query(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _changes(self) -> str:
        """Return `RevertQueries.changes` for the request."""

    @abstractmethod
    def _sides(self, earlier: Snapshot, later: Snapshot, bounds: Bounds) -> tuple[str, str]:
        """Select the rows of two versions. Those they share, or out of bounds, may be left out."""

    @abstractmethod
    def _written_by(self, snapshot: Snapshot, bounds: Bounds) -> str:
        """Select the rows in the files that a version's own commit added."""

    @abstractmethod
    def _quarantined(self, quarantine: TableName) -> tuple[TableSchema, str] | None:
        """Return a quarantine table's schema and its name in a query, or None if it is absent."""

    @abstractmethod
    def _append(self, quarantine: TableName, rows: str, existing: TableSchema | None) -> None:
        """Add rows to a quarantine table in one commit, creating what it lacks.

        `rows` has the table's columns by position, and then `SAVED_WITH` by name.
        """

    @cached_property
    def schema(self) -> TableSchema:
        return self._schema(self.live)

    @cached_property
    def queries(self) -> RevertQueries:
        keys = self.request.keys or self.schema.primary_key
        return RevertQueries(self.dialect, self.schema.columns, tuple(map(self._position, keys)))

    def require_possible(self) -> None:
        """Refuse, without reading rows, if this table or this write cannot be reverted here."""
        before, after = self.request.before, self.request.after
        if _shape(self._schema(before).columns) != _shape(self._schema(after).columns):
            raise RefusedError(
                f"The schema of {after.table} changed between versions {before.version} and "
                f"{after.version}, and a revert undoes only rows. Use `sentry-dagster rollback`."
            )
        self._width(after)
        if obstacle := self._obstacle():
            raise RefusedError(f"Cannot revert {after.table}: {obstacle}")

    @cached_property
    def effect(self) -> Effect:
        ranged = self._ranged(range(len(self.schema.columns)))
        counts = [f"count(CASE WHEN side = {n} THEN 1 END) AS side_{n + 1}" for n in (1, -1)]
        wanted = ", ".join([*counts, *self.queries.ranges(ranged)])
        ((takes_out, puts_back, *ends),) = self._query(f"SELECT {wanted} FROM ({self._changes()})")
        return Effect(takes_out, puts_back, self._bounds(ranged, ends))

    def conflicts(
        self, earlier: Snapshot, later: Snapshot, commits: Sequence[Commit], limit: int
    ) -> Conflicts:
        """Find what the `commits` between two versions touched of the rows to undo.

        A row counts as touched if it differs between the two versions. It also does if an overwrite
        wrote it, or if it was deleted or undone and then loaded again, even with the same values.
        It then belongs to that write. `commits` are newest first.
        """
        if not commits:
            return Conflicts()
        queries, changes, bounds = self.queries, self._changes(), self._subject_bounds
        touched = [queries.touched(changes, *self._sides(earlier, later, bounds))]
        for commit in commits:
            if commit.overwrite or commit.partial_overwrite:
                rows = self._written_by(replace(later, version=commit.version), bounds)
                touched.append(f"SELECT subject, 0 AS net FROM ({queries.labelled(rows)})")
        for versions in _deletions(commits, self.request.revert):
            before, after = (replace(later, version=number) for number in versions)
            touched.append(queries.touched(changes, *self._sides(before, after, bounds)))
        named = queries.keys or range(len(queries.columns))
        shown = [i for i in named if limit and not self._is_masked(i)]
        found = self._query(queries.conflicts(changes, touched, shown, limit))
        texts = (dict(zip(shown, row[1:], strict=True)) for row in found[:limit])
        examples = ({queries.columns[i].name: row.get(i, MASK) for i in named} for row in texts)
        return Conflicts(found[0][0] if found else 0, tuple(examples))

    def outcome(
        self, before: str, after: str, live: str, positions: Sequence[int]
    ) -> tuple[str, str]:
        """Select some columns of the rows to take out, and the values that would remain in them.

        The arguments select the rows of the request's two versions and of the live one.
        """
        queries, names = self.queries, ", ".join(f"column_{i}" for i in positions)
        width = self._width(self.request.after)
        before, after = (queries.padded(rows, width) for rows in (before, after))
        changes = queries.changes(before, after, self._partition)
        copies = f"""
            SELECT {names}, 1 AS copies FROM ({live})
            UNION ALL SELECT {names}, -side AS copies FROM ({changes})"""
        return (
            f"SELECT {names} FROM ({changes}) WHERE side = 1",
            f"SELECT {names} FROM ({copies}) GROUP BY {names} HAVING sum(copies) > 0",
        )

    def require_room(self, quarantine: TableName) -> tuple[TableSchema, str] | None:
        """Refuse unless the quarantine can take the rows as they are. Return it, if it exists."""
        remedy = "Rename that table, or set `quarantine` to another name."
        if clash := [own.name for own in SAVED_WITH if self.schema.column(own.name)]:
            raise RefusedError(
                f"{self.live.table} has a column {clash[0]}, which a quarantine table needs for "
                "itself. Use `sentry-dagster rollback`."
            )
        if (found := self._quarantined(quarantine)) is None:
            return None
        if not found[0].column(REVERT_ID):
            raise RefusedError(f"{quarantine} exists, and is not a quarantine table. {remedy}")
        for column in self.schema.columns:
            if (theirs := found[0].column(column.name)) and str(theirs.type) != str(column.type):
                raise RefusedError(
                    f"{column.name} is {column.type}, but {theirs.type} in {quarantine}, so rows "
                    f"could not be saved there as they are. {remedy}"
                )
        return found

    def save(self, quarantine: TableName) -> None:
        """Copy the rows to take out to the quarantine table, unless an earlier attempt has."""
        revert, found = self.request.revert, self.require_room(quarantine)
        id = self.dialect.literal(revert.id)
        if found:
            ((saved,),) = self._query(f"SELECT count(*) FROM {found[1]} WHERE {REVERT_ID} = {id}")
            if saved >= self.effect.takes_out:
                return
        values = (id, f"CAST({revert.version:d} AS BIGINT)", "now()")
        added = ", ".join(f"{sql} AS {c.name}" for sql, c in zip(values, SAVED_WITH, strict=True))
        rows = f"SELECT {self.queries.names}, {added} FROM ({self._changes()}) WHERE side = 1"
        self._append(quarantine, rows, found[0] if found else None)

    @cached_property
    def _partition(self) -> dict[int, tuple[str, ...]]:
        """The request's partition by the positions of its columns, with every value checked."""
        found = {self._position(name): values for name, values in self.request.partition.items()}
        for position, values in found.items():
            column = self.schema.columns[position]
            for value in filter(None, values):
                cast = self.queries.value(value, position, "TRY_CAST")
                if is_nested(column.type) or self._query(f"SELECT {cast} IS NULL")[0][0]:
                    raise ConfigError(
                        f"'{value}' is not a value of {column.name}, which is {column.type}. "
                        "Correct the partition."
                    )
        return found

    @property
    def _subject_bounds(self) -> Bounds:
        """The bounds of every row that has one of the changed subjects, in any version."""
        keys = self.queries.keys
        return {i: ends for i, ends in self.effect.bounds.items() if i in keys or not keys}

    def _ranged(self, positions: Iterable[int]) -> list[int]:
        """Pick the columns whose bounds can skip files. Bounds are written into statements."""
        columns = self.schema.columns
        return [i for i in positions if columns[i].type.name in RANGED and not self._is_masked(i)]

    @staticmethod
    def _bounds(positions: Sequence[int], ends: Sequence[Any]) -> Bounds:
        """Read the results of `RevertQueries.ranges`."""
        pairs = zip(positions, zip(ends[::2], ends[1::2], strict=True), strict=True)
        return {
            i: pair for i, pair in pairs if None not in pair and len(str(pair)) < _LONGEST_BOUND
        }

    def _width(self, snapshot: Snapshot) -> int:
        """Count a version's columns, and refuse unless the live version has only added to them."""
        columns = _shape(self._schema(snapshot).columns)
        if columns != _shape(self.schema.columns)[: len(columns)]:
            raise RefusedError(
                f"The columns of {snapshot.label} are not those of version {self.live.version}, so "
                "its rows cannot be matched. Use `sentry-dagster rollback`, or repair the table "
                "with a new write."
            )
        return len(columns)

    def _position(self, name: str) -> int:
        if column := self.schema.column(name):
            return self.schema.columns.index(column)
        names = [column.name for column in self.schema.columns]
        raise ConfigError(f"{self.live.table} has no column '{name}'. {suggest(name, names)}")

    def _is_masked(self, position: int) -> bool:
        column, masked = self.schema.columns[position], set(map(str.lower, self.request.masked))
        return any(path.lower() in masked for path in paths(column.name, column.type))


def _deletions(commits: Sequence[Commit], write: Revert) -> Iterator[tuple[int, int]]:
    """Yield the pairs of versions between which rows went that a later write may have brought back.

    A RESTORE or a revert that undid the `write` itself is such a deletion. One that has since been
    reverted or restored over is left out. `commits` are newest first.
    """
    loaded, undone = False, set[int]()
    for commit in commits:
        if commit.version in undone:
            continue
        overwrites = commit.overwrite or commit.partial_overwrite
        if reverts := commit.reverts:
            undone.update(reverts.versions)
            if reverts.through >= write.version and (loaded or reverts.version <= write.through):
                # A revert of only some partitions leaves the rest of a deletion standing.
                yield max(reverts.version - 1, write.through), commit.version
        elif commit.operation == "RESTORE":
            if commit.restores is None or commit.restores < write.through:
                yield write.through, commit.version
            if commit.restores is not None:
                undone.update(range(commit.restores + 1, commit.version))
        elif not (overwrites or commit.operation == "DELETE"):
            loaded = loaded or commit.brings_rows
        elif loaded:
            yield commit.version - 1, commit.version


def _shape(columns: Sequence[Column]) -> list[tuple[str, str]]:
    return [(column.name, str(column.type)) for column in columns]
