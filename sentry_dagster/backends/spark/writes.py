"""The two writes to a protected table: a restore, and a publish."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from sentry_dagster.backends.spark.catalog import Description
from sentry_dagster.backends.spark.publishing import (
    OVERWRITE_MODE,
    columns_first,
    publish_statements,
)
from sentry_dagster.backends.spark.runner import Runner, StatementError
from sentry_dagster.backends.spark.versions import Versions
from sentry_dagster.errors import ReadError, RefusedError
from sentry_dagster.model.assessment import Rollback
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.text import listing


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
        for side in (source, *target):
            if warning := self._versions.policy_warning(side.table):
                raise RefusedError(
                    f"Publishing could lose hidden rows or write masked values. {warning}"
                )
        self._require_latest(table, over)
        production, unparsed = next(iter(target), None), StatementError("")
        for statement in publish_statements(
            source, table, production, assessment, self._is_dynamic
        ):
            try:
                self._runner.write(statement.sql)
            except StatementError as error:
                if error.is_a("DELTA_BLOCK_COLUMN_MAPPING_AND_CDC"):
                    raise RefusedError(
                        f"Delta cannot change both the columns and the rows of {table} in one "
                        "commit, since it would have column mapping and a change data feed. "
                        f"{columns_first(source, table, production)}"
                    ) from None
                if not error.is_a("PARSE_SYNTAX_ERROR"):
                    raise _refused(table, error) from None
                unparsed = error
            else:
                return self._own_commit(table, over, statement.operation, assessment)
        raise _refused(table, unparsed)

    def _is_dynamic(self) -> bool:
        """Whether the session overwrites only the partitions that a write has rows for."""
        try:
            rows = self._runner.rows(f"SET {OVERWRITE_MODE}")
        except StatementError as error:
            if error.is_a("CONFIG_NOT_AVAILABLE"):
                return False  # Warehouses and serverless compute have no such mode.
            raise
        return any(str(row["value"]).lower() == "dynamic" for row in rows)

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
            kept = latest and (over is None or self._continues(over, latest))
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

    def _continues(self, earlier: Snapshot, latest: Snapshot) -> bool:
        """A replace, or a restore of a version from before one, changes the id in the same log."""
        if earlier.identity == latest.identity:
            return latest.follows(earlier)
        return self._versions.same_log(earlier, latest)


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
