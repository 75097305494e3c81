"""Each table's accepted versions. Rows are only added, and the last one is the baseline."""

from dataclasses import replace

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import baselines
from sentry_dagster.model.acceptance import Baseline
from sentry_dagster.model.codec import dump
from sentry_dagster.model.diff import Profile
from sentry_dagster.model.snapshot import Snapshot


def baseline_key(baseline: Baseline | None) -> str:
    """Identify a baseline by the id of the assessment that accepted it, or by '' if none has."""
    return (baseline.assessment if baseline else None) or ""


class Baselines:
    def __init__(self, database: Database) -> None:
        self._db = database

    def current(self, table: str) -> Baseline | None:
        """Return the table's baseline, or None if the table has never been checked."""
        return next(iter(self._select(table, limit=1)), None)

    def accepted(self, table: str, limit: int, version: int | None = None) -> list[Baseline]:
        """The versions accepted so far, or only those with that number, newest first."""
        numbered = [] if version is None else [baselines.c.version == version]
        return self._select(table, baselines.c.assessment.is_not(None), *numbered, limit=limit)

    def after(self, table: str, key: str, limit: int) -> list[Baseline]:
        """The versions accepted after the baseline with this key, oldest first."""
        own = self._db.of(baselines, table)
        start = sa.select(sa.func.coalesce(sa.func.max(baselines.c.seq), 0))
        start = start.where(own, baselines.c.assessment == key).correlate(None)
        later = (baselines.c.seq > start.scalar_subquery(), baselines.c.assessment.is_not(None))
        query = sa.select(baselines.c.body).where(own, *later).order_by(baselines.c.seq)
        return [self._db.decode(Baseline, row.body) for row in self._db.read(query.limit(limit))]

    def accepted_at(self, table: str, identity: str, version: int) -> Baseline | None:
        where = (baselines.c.identity == identity, baselines.c.version == version)
        found = self._select(table, *where, baselines.c.assessment.is_not(None), limit=1)
        return next(iter(found), None)

    def tables(self) -> list[str]:
        """List every table that has a baseline."""
        rows = self._db.read(sa.select(baselines.c.table_name, baselines.c.place).distinct())
        return [row.table_name for row in rows if row.place == self._db.place(row.table_name)]

    def pin(
        self, table: str, snapshot: Snapshot | None, profile: Profile | None = None
    ) -> Baseline:
        """Record the first baseline of a table, which is not an accepted version, and return the
        table's baseline.

        If the table already has one it is kept. A later call can only add the profile that the
        first lacked.
        """
        with self._db.write(lock=table):
            current = self.current(table)
            if current is None:
                return self._add(table, Baseline(snapshot, profile))
            if profile and current == Baseline(snapshot):
                return self._add(table, replace(current, profile=profile))
            return current

    def accept(self, table: str, baseline: Baseline, *, over: str) -> bool:
        """Make a version the baseline, unless that would move the baseline backwards.

        `over` is the key of the baseline that the caller compared with. If another version has been
        accepted since, the new one replaces it only if it is a later version of the same table.
        Return whether the version is now the baseline.
        """
        with self._db.write(lock=table):
            current = self.current(table)
            moved = baseline_key(current) != over
            accepted, new = current.accepted if current else None, baseline.snapshot
            if moved and accepted and not (new and new.follows(accepted)):
                return new == accepted
            self._add(table, baseline)
            return True

    def _add(self, table: str, baseline: Baseline) -> Baseline:
        snapshot = baseline.snapshot
        row = {
            **self._db.key(table),
            "identity": snapshot and snapshot.identity,
            "version": snapshot and snapshot.version,
            "assessment": baseline.assessment,
            "body": dump(baseline),
        }
        with self._db.write() as connection:
            connection.execute(baselines.insert().values(row))
        return baseline

    def _select(self, table: str, *where: sa.ColumnElement[bool], limit: int) -> list[Baseline]:
        query = sa.select(baselines.c.body).where(self._db.of(baselines, table), *where)
        rows = self._db.read(query.order_by(baselines.c.seq.desc()).limit(limit))
        return [self._db.decode(Baseline, row.body) for row in rows]
