"""The two writes to a protected table: a restore, and a publish."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from sentry_dagster.backends.spark.catalog import Description
from sentry_dagster.backends.spark.history import CLONED, PUBLISHED
from sentry_dagster.backends.spark.runner import Runner, StatementError
from sentry_dagster.backends.spark.versions import Source, Versions
from sentry_dagster.errors import ReadError, RefusedError
from sentry_dagster.model.assessment import Rollback
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.spark_sql import identifier, literal, type_sql
from sentry_dagster.model.text import listing
from sentry_dagster.schema.compare import compare_schemas

_KEPT_PROPERTIES = (
    "delta.deletedFileRetentionDuration",
    "delta.logRetentionDuration",
    "delta.enableChangeDataFeed",
)
_ENGINE_PROPERTIES = ("delta.", "spark.", "io.", "databricks.", "unity.", "clusteringColumns")


def require_writable(table: Description) -> None:
    if table.kind == "STREAMING_TABLE" or not table.versioned:
        raise RefusedError(
            f"{table.name} is a {table.noun}, which cannot be restored or published to. "
            "Rebuild it from its source."
        )


class Writes:
    """Restores and publishes tables, and detects a competing writer.

    SQL cannot make a commit conditional on a version. So each write checks the version just before,
    and reads the history afterwards. If another commit came between, it raises `ReadError`, and the
    caller accepts nothing.
    """

    def __init__(self, runner: Runner, versions: Versions) -> None:
        self._runner = runner
        self._versions = versions

    def restore(self, snapshot: Snapshot, over: Snapshot) -> Snapshot:
        table = TableName(snapshot.table)
        self._require_latest(table, over)
        require_writable(self._versions.described(snapshot))
        if snapshot.version is None or not over.follows(snapshot):
            raise RefusedError(f"{snapshot.label} is not earlier than {over.label}.")
        self._write(table, Rollback.to(table, snapshot.version).sql)
        return self._own_commit(table, over, "RESTORE")

    def publish(
        self, staged: Snapshot, table: TableName, over: Snapshot | None, assessment: str
    ) -> Snapshot:
        self._require_latest(table, over)
        if over:
            require_writable(self._versions.described(over))
        with self._versions.reading(staged, *filter(None, [over])) as (source, *target):
            if not all(side.pinned for side in (source, *target)):
                raise RefusedError(
                    f"{staged.table} or {table} allows no time travel, as under a row filter or a "
                    "column mask. Publishing could lose hidden rows or write masked values."
                )
        self._require_latest(table, over)
        if target and self._overwrite(source, target[0], assessment):
            return self._own_commit(table, over, "WRITE", assessment)
        self._write(table, _clone(source, table, target[0] if target else None, assessment))
        return self._own_commit(table, over, "CLONE", assessment)

    def _overwrite(self, source: Source, target: Source, assessment: str) -> bool:
        """Replace only the rows, which keeps the table's constraints and comments.

        Returns False, having written nothing, if the columns differ or the runtime lacks the
        syntax.
        """
        changes = {change.kind for change in compare_schemas(target.schema, source.schema)}
        text_differs = changes & {"type_changed", "collation_changed"}
        if text_differs or _shape(source.schema.columns) != _shape(target.schema.columns):
            return False
        columns = ", ".join(identifier(column.name) for column in target.schema.columns)
        # In a session with dynamic partition overwrite, partitions that the load lacks would stay.
        note = literal(PUBLISHED + assessment)
        options = f"'userMetadata' = {note}, 'partitionOverwriteMode' = 'static'"
        try:
            self._runner.write(
                f"INSERT INTO {target.table.name.sql} WITH ({options}) "
                f"REPLACE WHERE true SELECT {columns} FROM {source.relation}"
            )
        except StatementError as error:
            if error.is_a("PARSE_SYNTAX_ERROR"):
                return False  # This runtime takes no write options.
            raise _refused(target.table.name, error) from None
        return True

    def _write(self, table: TableName, statement: str) -> None:
        try:
            self._runner.write(statement)
        except StatementError as error:
            raise _refused(table, error) from None

    def _require_latest(self, table: TableName, over: Snapshot | None) -> None:
        latest = self._versions.latest(table)
        if latest != (over and replace(over, digest=None)):
            now = f"is now at {latest.label}" if latest else "has been dropped"
            raise RefusedError(f"{table} {now}, so nothing was written. Assess it again.")

    def _own_commit(
        self, table: TableName, over: Snapshot | None, operation: str, assessment: str | None = None
    ) -> Snapshot:
        """Find the commit that we just made, and raise `ReadError` if another came between `over`
        and it. If several could be ours, the newest is assumed, so that the others are reported.
        """
        seen = over.version if over and over.version is not None else -1
        unknown = (
            f"{table} was written, but that commit could not be found, so nothing is accepted. "
            f"Look in its history for other writes after version {max(seen, 0)}, then check it."
        )
        try:
            latest = self._versions.latest(table)
            kept = latest and (over is None or latest.follows(over))
            newer = (latest.version or 0) - seen if latest and kept else 0
            commits = self._versions.history(latest, newer) if latest else []
        except ReadError as error:
            raise ReadError(f"{unknown} {error}") from None
        alike = [commit for commit in commits if commit.operation == operation]
        if not (latest and alike):
            raise ReadError(unknown)
        own = next((commit for commit in alike if commit.assessment == assessment), alike[0])
        if between := [c for c in reversed(commits) if c.version < own.version and not c.upkeep]:
            raise ReadError(_overwritten(table, own, between))
        return replace(latest, version=own.version)


def _overwritten(table: TableName, own: Commit, between: Sequence[Commit]) -> str:
    first, last = between[0].version, between[-1].version
    named = [
        f"version {c.version} ({' by '.join(filter(None, [c.operation, c.job or c.user]))})"
        for c in between
    ]
    diff = ["sentry-dagster", "diff", f"{table}@v{max(first - 1, 0)}", f"{table}@v{last}"]
    return (
        f"{table} was written as version {own.version}, but {listing(named)} landed just before "
        "and may have been overwritten. Nothing is accepted until the table is checked. To see "
        f"what was lost: {shlex.join(diff)}. To get it back, run that write again, or undo "
        f"version {own.version} with: {Rollback.to(table, last).sql}"
    )


def _refused(table: TableName, error: StatementError) -> RefusedError:
    return RefusedError(f"Could not write {table}: {error}")


def _shape(columns: Sequence[Column]) -> list[tuple[str, str]]:
    return [(column.name, type_sql(column.type)) for column in columns]


def _clone(source: Source, table: TableName, target: Source | None, assessment: str) -> str:
    """Write the DEEP CLONE that publishes a staged version.

    It copies the staged schema exactly, including NOT NULL and partitioning.
    """
    version = (target.snapshot.version or 0) + 1 if target else 0
    properties = {
        name: value
        for name, value in (target.table.properties if target else {}).items()
        if name in _KEPT_PROPERTIES or not name.startswith(_ENGINE_PROPERTIES)
    }
    properties[CLONED] = f"{assessment}@{version}"
    listed = ", ".join(f"{literal(name)} = {literal(value)}" for name, value in properties.items())
    create = "CREATE OR REPLACE" if target else "CREATE"
    return f"{create} TABLE {table.sql} DEEP CLONE {source.relation} TBLPROPERTIES ({listed})"
