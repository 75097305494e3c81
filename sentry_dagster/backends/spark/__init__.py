"""The `spark` backend, and all that the `databricks` backend shares with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from sentry_dagster.backends.append_only import append_only_obstacle
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import ReadsTables, RunsSparkSql
from sentry_dagster.backends.spark import engine, expectations
from sentry_dagster.backends.spark.catalog import Catalog, Description
from sentry_dagster.backends.spark.feed import change_feed
from sentry_dagster.backends.spark.lengths import lengths_of, with_lengths
from sentry_dagster.backends.spark.revert import SparkReverter
from sentry_dagster.backends.spark.revert_files import open_reverter
from sentry_dagster.backends.spark.runner import Runner
from sentry_dagster.backends.spark.session import SessionRunner
from sentry_dagster.backends.spark.versions import Source, Versions
from sentry_dagster.backends.spark.writes import Writes, require_writable
from sentry_dagster.config.backends import SparkSettings
from sentry_dagster.errors import RefusedError, VersionUnavailableError
from sentry_dagster.model.diff import Comparison, DiffOptions, Profile
from sentry_dagster.model.load import PastLoad
from sentry_dagster.model.names import TableName
from sentry_dagster.model.retention import FILES, LOG, retention
from sentry_dagster.model.revert import RevertRequest
from sentry_dagster.model.schema import TableSchema
from sentry_dagster.model.snapshot import Commit, Snapshot

if TYPE_CHECKING:
    from sentry_dagster.assertions.engine import OpenChange
    from sentry_dagster.backends.databricks.workspace import Workspace
    from sentry_dagster.backends.local.copies import Copy, TypedSource
    from sentry_dagster.diff.plan import DiffPlan

__all__ = ["Description", "SparkBackend", "from_settings"]


class SparkBackend(Backend):
    """Tables that Spark SQL can read, wherever the runner sends its statements."""

    def __init__(
        self,
        runner: Runner,
        event_logs: Mapping[str, str] | None = None,
        workspace: "Workspace | None" = None,
        abac_exempt: bool = False,
    ) -> None:
        self.runner = runner
        self.workspace = workspace
        self._event_logs = event_logs or {}
        self._catalog = Catalog(runner, workspace)
        self._versions = Versions(runner, self._catalog, abac_exempt)
        self._writes = Writes(runner, self._versions)
        self._compared: tuple[Sequence[Source], str | None] = (), None
        """The sources of the last diff, and its change data feed if that proved complete."""

    @property
    def statements(self) -> int:  # type: ignore[override]
        return self.runner.statements

    def describe(self, table: TableName) -> Description | None:
        """The table's kind, comment, properties and layout as they are now."""
        return self._catalog.describe(table)

    def policy_warning(self, table: Description) -> str | None:
        return self._versions.policy_warning(table)

    def snapshot(self, table: TableName, version: int | None = None) -> Snapshot | None:
        return (
            self._versions.latest(table) if version is None else self._versions.at(table, version)
        )

    def schema(self, snapshot: Snapshot) -> TableSchema:
        with self._versions.reading(snapshot) as (source,):
            return source.schema

    def profile(self, snapshot: Snapshot, options: DiffOptions) -> Profile:
        with self._versions.reading(snapshot) as (source,):
            self._versions.require_all_columns(source, None)
            return engine.profile(self.runner, source, options)

    def compare(
        self,
        base: Snapshot | None,
        candidate: Snapshot,
        options: DiffOptions,
        base_profile: Profile | None = None,
    ) -> Comparison:
        with self._versions.reading(*filter(None, [base]), candidate) as sources:
            self._compared = sources, None
            tables = {source.table.name: source.table for source in sources if source.pinned}
            warnings = map(self._versions.policy_warning, tables.values())
            caveats = [*_caveats(sources), *filter(None, warnings)]
            if base is None:
                return _noted(engine.creation(self.runner, sources[0], options), caveats)
            old, new = sources
            self._versions.require_all_columns(old, base_profile.schema if base_profile else None)
            if base_profile:  # Only the stored profile has an old version's VARCHAR lengths.
                old = replace(old, schema=with_lengths(old.schema, lengths_of(base_profile.schema)))
            diffing = engine.Diffing(self.runner, old, new, options, base_profile)
            feed = change_feed(self._versions, old, new) if diffing.can_use_feed else None
            if comparison := feed and diffing.by_feed(feed):
                self._compared = sources, feed
                caveats.append("Only the keys in the change data feed were compared.")
                return _noted(comparison, caveats)
            return _noted(diffing.in_full(), caveats)

    def differing_rows(
        self, base: Snapshot | None, candidate: Snapshot, options: DiffOptions
    ) -> "tuple[DiffPlan, Copy]":
        from sentry_dagster.backends.spark.transfer import differing_rows

        with self._versions.reading(*filter(None, [base]), candidate) as sources:
            return differing_rows(self.runner, sources[0] if base else None, sources[-1], options)

    def copy_rows(self, snapshots: Sequence[Snapshot], limit: int) -> "list[TypedSource]":
        from sentry_dagster.backends.local.copies import TypedSource
        from sentry_dagster.backends.spark.transfer import copy_table

        copies = []
        with self._versions.reading(*snapshots) as sources:
            for source in sources:
                size = (
                    None if self._versions.is_old(source.snapshot) else self.size(source.snapshot)
                )
                warning = self._versions.policy_warning(source.table) if source.pinned else None
                notes = (*_caveats([source]), *filter(None, [warning]))
                copy = copy_table(self.runner, source, size, limit)
                copies.append(TypedSource(copy, source.schema, notes))
        return copies

    def periods(self, snapshot: Snapshot, options: DiffOptions) -> list[PastLoad]:
        with self._versions.reading(snapshot) as (source,):
            return engine.periods(self.runner, source, options)

    def can_join(self, other: ReadsTables) -> bool:
        return isinstance(other, RunsSparkSql) and other.runner is self.runner

    @contextmanager
    def open_change(
        self,
        base: Snapshot | None,
        candidate: Snapshot,
        related: Mapping[str, tuple[ReadsTables, Snapshot]],
    ) -> "Iterator[OpenChange]":
        """Open a change. If it was the last to be compared, its schemas are not fetched again."""
        from sentry_dagster.backends.spark.change import open_change

        sides, (sources, feed) = [*filter(None, [base]), candidate], self._compared
        with ExitStack() as stack:
            if [source.snapshot for source in sources if source.pinned] != sides:
                sources, feed = stack.enter_context(self._versions.reading(*sides)), None
            others = {
                name: stack.enter_context(self._versions.reading(snapshot))[0]
                for name, (_, snapshot) in related.items()
            }
            yield open_change(self.runner, sources[0] if base else None, sources[-1], others, feed)

    def tables(self, schema: TableName) -> list[TableName]:
        return self._catalog.tables(schema)

    def history(self, snapshot: Snapshot, limit: int) -> list[Commit]:
        return self._versions.history(snapshot, limit)

    def same_log(self, earlier: Snapshot, live: Snapshot, seen: datetime | None) -> bool:
        return self._versions.same_log(earlier, live, seen)

    def row_count(self, snapshot: Snapshot) -> int | None:
        return self._versions.row_counts(snapshot)[0]

    def only_rearranged(self, earlier: Snapshot, later: Snapshot) -> bool:
        """Compare the row counts, which Delta answers from its log.

        If time travel cannot reach a version, the engine's history is believed, and callers compare
        the stored profile's count with the live one.
        """
        before, after = self._versions.row_counts(earlier, later)
        return before == after or None in (before, after)

    def size(self, snapshot: Snapshot) -> int | None:
        """Return the size in bytes of the latest version, as the catalog knows no other."""
        return self._catalog.size(self._versions.described(snapshot))

    def expectation_failures(self, snapshot: Snapshot) -> int:
        table = self._versions.described(snapshot)
        if table.kind not in expectations.PIPELINE_KINDS:
            return 0
        logs = (log for glob, log in self._event_logs.items() if fnmatchcase(table.name, glob))
        return expectations.failed_records(self.runner, table.name, next(logs, None))

    def user(self) -> str | None:
        user: str = self.runner.rows("SELECT current_user() AS name")[0]["name"]
        return user

    def verify_restorable(self, snapshot: Snapshot) -> datetime | None:
        """Check that a version can be read, and return when retention may remove it.

        Databricks counts retention from the version's own commit, however recently it was replaced.
        """
        table = self._versions.described(snapshot)
        require_writable(table)
        with self._versions.reading(snapshot) as (source,):
            if not source.pinned:
                raise RefusedError(f"{table.name} allows no time travel, so it cannot be restored.")
            # VACUUM may have taken only some of an old version's files. No statistic can give this
            # value, so the engine opens each file, without reading any column.
            limit = "" if self._versions.is_old(snapshot) else " LIMIT 1"
            self.runner.rows(
                f"SELECT max(x) FROM (SELECT rand() AS x FROM {source.relation}{limit})"
            )
        commits = self.history(snapshot, 1)
        if not commits:
            raise VersionUnavailableError(f"{snapshot.label} is no longer in the table's history.")
        kept = min(retention(table.properties, name) for name in (FILES, LOG))
        return commits[0].at and commits[0].at + kept

    def restore_obstacle(self, snapshot: Snapshot, over: Snapshot) -> str | None:
        return append_only_obstacle(over.table, self._versions.described(over).properties)

    def restore(self, snapshot: Snapshot, over: Snapshot) -> Snapshot:
        return self._writes.restore(snapshot, over)

    def publish(
        self, staged: Snapshot, table: TableName, over: Snapshot | None, assessment: str
    ) -> Snapshot:
        return self._writes.publish(staged, table, over, assessment)

    def reverting(
        self, request: RevertRequest, live: Snapshot
    ) -> AbstractContextManager[SparkReverter]:
        return open_reverter(request, live, self.runner, self._versions)

    def close(self) -> None:
        self.runner.close()


def from_settings(settings: SparkSettings) -> SparkBackend:
    return SparkBackend(SessionRunner(), settings.event_logs, abac_exempt=settings.abac_exempt)


def _caveats(sources: Sequence[Source]) -> list[str]:
    return [
        f"{source.table.name} is a {source.table.noun} without versions, so it was read live."
        if source.snapshot.version is None
        else f"{source.table.name} could not be pinned, as under a row filter or a column mask. "
        "It was read live, and only what this user may see was compared."
        for source in sources
        if not source.pinned
    ]


def _noted(comparison: Comparison, notes: Sequence[str]) -> Comparison:
    diff = replace(comparison.diff, notes=(*comparison.diff.notes, *dict.fromkeys(notes)))
    return replace(comparison, diff=diff)
