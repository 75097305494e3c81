"""Looks up the versions of tables in Spark, and reads them with time travel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from sentry_dagster.backends.spark import abac
from sentry_dagster.backends.spark.catalog import Catalog, Description
from sentry_dagster.backends.spark.history import latest_commits
from sentry_dagster.backends.spark.lengths import has_text, parse_lengths, with_lengths
from sentry_dagster.backends.spark.runner import Runner, StatementError
from sentry_dagster.errors import ConfigError, ReadError, VersionUnavailableError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column, TableSchema
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.schema.fields import by_path

_NO_TIME_TRAVEL = (
    *("ROW_LEVEL_SECURITY_", "COLUMN_MASKS_", "ABAC_", "FGAC_TIME_TRAVEL_NOT_SUPPORTED"),
    *("STREAMING_TABLE_OPERATION_NOT_ALLOWED", "UNSUPPORTED_FEATURE.TIME_TRAVEL"),
)
_UNREADABLE_IF_OLD = (
    *_NO_TIME_TRAVEL,
    *("FAILED_READ_FILE.DBR_FILE_NOT_EXIST", "FAILED_READ_FILE.FILE_NOT_EXIST"),
    "DELTA_FILE_NOT_FOUND",
)
_NO_HISTORY = (*_NO_TIME_TRAVEL, "EXPECT_TABLE_NOT_VIEW", "DELTA_CANNOT_DESCRIBE_VIEW_HISTORY")
_MAY_CHANGE_ID = ("REPLACE TABLE", "CLONE", "RESTORE")


@dataclass(frozen=True)
class Source:
    """A snapshot that is ready to be read. `relation` goes after FROM."""

    snapshot: Snapshot
    table: Description
    relation: str
    schema: TableSchema

    @property
    def pinned(self) -> bool:
        """Whether it is read with VERSION AS OF. If not, the live table is read."""
        return self.relation != self.table.name.sql


class Versions:
    """Remembers what it last saw of each table, so that reading a snapshot need not ask again."""

    def __init__(self, runner: Runner, catalog: Catalog, abac_exempt: bool = False) -> None:
        self._abac_exempt = abac_exempt
        self._runner = runner
        self._catalog = catalog
        self._seen: dict[str, tuple[Description, Snapshot]] = {}
        self._last_commit: dict[tuple[str, str], Commit] = {}
        """The latest commit that was seen of each table under each identity."""
        self._row_counts: dict[Snapshot, int] = {}

    def latest(self, table: TableName) -> Snapshot | None:
        described = self._catalog.describe(table)
        if described is None:
            self._seen.pop(table, None)
            return None
        commit = self._latest_commit(described)
        snapshot = Snapshot(str(table), described.identity, commit.version if commit else None)
        if commit:
            self._last_commit[table, described.identity] = commit
        self._seen[table] = described, snapshot
        return snapshot

    def at(self, table: TableName, version: int) -> Snapshot | None:
        latest = self.latest(table)
        if latest is None:
            return None
        if latest.version is None:
            noun = self.described(latest).noun
            raise ConfigError(f"{table} is a {noun} without versions. Leave out @v{version}.")
        if not 0 <= version <= latest.version:
            raise ConfigError(f"{table} has no version {version}. Its latest is {latest.version}.")
        return Snapshot(latest.table, latest.identity, version)

    def same_log(self, earlier: Snapshot, live: Snapshot, seen: datetime | None = None) -> bool:
        """Whether the table's id changed by a replace, and not by a drop or a swap of its files.

        SQL cannot show the id of an old version, so the proof is in the history: the earlier
        version was committed before it was `seen`, and the table was replaced afterwards. A table
        that was created again has only commits from after that time. Without `seen`, the last
        commit that this process saw under the earlier identity stands in.
        """
        version = earlier.version
        if seen is None and (last := self._last_commit.get((earlier.table, earlier.identity))):
            version, seen = last.version, last.at
        if seen is None or version is None or live.version is None:
            return False
        commits = self.history(live, live.version - version + 1)
        existed = any(c.at and c.at <= seen for c in commits)
        return existed and any(
            c.version > version and c.at and c.at >= seen and _may_change_id(c) for c in commits
        )

    def _latest_commit(self, table: Description) -> Commit | None:
        if not table.versioned:
            return None
        try:
            return latest_commits(self._runner, table.name, 1, {})[0]
        except StatementError as error:
            if error.is_a(*_NO_HISTORY):
                return None
            raise error.within(f"Could not read the history of {table.name}") from None

    def described(self, snapshot: Snapshot) -> Description:
        """Describe the snapshot's table, or raise `VersionUnavailableError` if it has
        been dropped.
        """
        _, seen = self._seen.get(snapshot.table, (None, None))
        if not seen or seen.identity != snapshot.identity or snapshot.follows(seen):
            seen = self.latest(TableName(snapshot.table))
        if not (seen and (seen.identity == snapshot.identity or self.same_log(snapshot, seen))):
            raise VersionUnavailableError(f"{snapshot.label} is gone: its table was dropped.")
        return self._seen[snapshot.table][0]

    def is_old(self, snapshot: Snapshot) -> bool:
        latest = self._seen[snapshot.table][1]
        return latest.follows(replace(snapshot, identity=latest.identity))

    def history(self, snapshot: Snapshot, limit: int) -> list[Commit]:
        if snapshot.version is None or limit < 1:
            return []
        table = self.described(snapshot)
        newest, margin = self._seen[snapshot.table][1].version or 0, 10
        while True:
            # The statement counts from the latest version, which may have moved on.
            wanted = newest - snapshot.version + limit
            commits = latest_commits(self._runner, table.name, wanted, table.properties)
            if commits[0].version <= newest:
                return [commit for commit in commits if commit.version <= snapshot.version][:limit]
            newest, margin = commits[0].version + margin, margin * 4

    def row_counts(self, *snapshots: Snapshot) -> list[int | None]:
        """Count the rows of each version of a table, in one statement if all can be read.

        The count is None for a version that time travel cannot reach.
        """
        wanted = [s for s in snapshots if s.version is not None and s not in self._row_counts]
        counts = [
            f"(SELECT count(*) FROM {relation(self.described(s).name, s.version)}) AS rows_{n}"
            for n, s in enumerate(wanted)
        ]
        try:
            for row in self._runner.rows(f"SELECT {', '.join(counts)}") if counts else ():
                self._row_counts |= {s: row[f"rows_{n}"] for n, s in enumerate(wanted)}
        except VersionUnavailableError:
            pass
        except StatementError as error:
            if not error.is_a(*_UNREADABLE_IF_OLD):
                raise error.within(f"Could not count the rows of {wanted[0].table}") from None
        return [self._row_counts.get(snapshot) for snapshot in snapshots]

    def policy_warning(self, table: Description) -> str | None:
        """Say why a version of this table may be filtered or masked, even though it is pinned."""
        return None if self._abac_exempt else abac.policy_warning(self._runner, table)

    def require_all_columns(self, source: Source, stored: TableSchema | None) -> None:
        """Raise `VersionUnavailableError` if an old version may be showing only some columns.

        Under an ABAC policy it lacks those that the live table lacks, so a dropped column would go
        unnoticed. `stored` is its schema from when it was live, if that is known.
        """
        if not (self.is_old(source.snapshot) and abac.travels_under_policies(source.table)):
            return
        if stored:
            hidden = bool(by_path(stored.columns).keys() - by_path(source.schema.columns).keys())
        else:
            latest = self._seen[source.snapshot.table][1]
            since = self.history(latest, (latest.version or 0) - (source.snapshot.version or 0))
            dropped = any(map(abac.may_drop_columns, since))
            hidden = dropped and self.policy_warning(source.table) is not None
        if hidden:
            raise VersionUnavailableError(
                "an ABAC policy may hide columns that were dropped since."
            )

    @contextmanager
    def reading(self, *snapshots: Snapshot) -> Iterator[list[Source]]:
        """Provide a source for each snapshot, and translate the errors from reading them.

        An old version that cannot be read raises `VersionUnavailableError`. A table that had to be
        read live raises `ReadError` if it was written meanwhile.
        """
        tables = [self.described(snapshot) for snapshot in snapshots]
        old = [snapshot for snapshot in snapshots if self.is_old(snapshot)]
        labels = " and ".join(snapshot.label for snapshot in snapshots)
        try:
            sources = self._sources(snapshots, tables)
            yield sources
        except (VersionUnavailableError, StatementError) as error:
            if isinstance(error, StatementError) and not (old and error.is_a(*_UNREADABLE_IF_OLD)):
                raise error.within(f"Could not read {labels}") from None
            label = old[0].label if old else labels
            raise VersionUnavailableError(f"{label} can no longer be read: {error}") from None
        for source in sources:
            unpinned = source.snapshot.version is not None and not source.pinned
            now = self._latest_commit(source.table) if unpinned else None
            if unpinned and (now and now.version) != source.snapshot.version:
                raise ReadError(
                    f"{source.table.name} allows no time travel, and was written while it was "
                    "being read. Try again, or set `settle_for`."
                )

    def _sources(self, snapshots: Sequence[Snapshot], tables: list[Description]) -> list[Source]:
        pairs = list(zip(snapshots, tables, strict=True))
        relations = [relation(table.name, snapshot.version) for snapshot, table in pairs]
        try:
            columns = self._catalog.columns(relations)
        except StatementError as error:
            if not error.is_a(*_NO_TIME_TRAVEL):
                raise
            # Under a row filter or a column mask only the live table can be read.
            relations = [relation(t.name, s.version if self.is_old(s) else None) for s, t in pairs]
            columns = self._catalog.columns(relations)
        keys = self._catalog.primary_keys([table.name for table in tables if table.delta])
        sources = [
            Source(snapshot, table, name, _schema(found, keys[table.name], table.partition_by))
            for (snapshot, table), name, found in zip(pairs, relations, columns, strict=True)
        ]
        return [self._with_lengths(source) for source in sources]

    def _with_lengths(self, source: Source) -> Source:
        """Add CHAR and VARCHAR lengths to the latest version.

        The catalog has none for older ones.
        """
        if self.is_old(source.snapshot) or not has_text(source.schema):
            return source
        lengths = parse_lengths(self._catalog.spelled_types(source.table.name))
        return replace(source, schema=with_lengths(source.schema, lengths))


def _may_change_id(commit: Commit) -> bool:
    return any(name in commit.operation for name in _MAY_CHANGE_ID)


def relation(table: TableName, version: int | None) -> str:
    return table.sql if version is None else f"{table.sql} VERSION AS OF {version:d}"


def _schema(
    columns: tuple[Column, ...], key: tuple[str, ...], partition_by: tuple[str, ...]
) -> TableSchema:
    """Build a version's schema with the table's current key and partitioning.

    The catalog knows no earlier ones, so each is used only if this version has all of its columns.
    """
    spelled = {column.name.lower(): column.name for column in columns}

    def present(names: tuple[str, ...]) -> tuple[str, ...]:
        found = tuple(spelled[name.lower()] for name in names if name.lower() in spelled)
        return found if len(found) == len(names) else ()

    return TableSchema(columns, present(key), present(partition_by))
