"""The engineering scan's findings, and the record of each scan."""

from collections.abc import Callable, Iterable

import sqlalchemy as sa

from sentry_dagster.features.scan.model import Coverage, Finding
from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import LATEST_SCANS, findings, scans
from sentry_dagster.model.codec import dump, load


class Findings:
    """The ledger's scan findings.

    Each is stored with all its assets, not shortened, so that a later partial scan can keep those
    that it did not read.
    """

    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self, source: str | None = None) -> list[Finding]:
        query = sa.select(findings.c.body).order_by(findings.c.source, findings.c.heuristic)
        query = query if source is None else query.where(findings.c.source == source)
        return [load(Finding, row.body) for row in self._db.read(query)]

    def change(
        self, source: str | None, revise: Callable[[list[Finding]], Iterable[Finding]]
    ) -> list[Finding]:
        """Replace findings with the result of `revise`, under a lock that keeps out other
        changes.
        """
        with self._db.write(lock="findings") as connection:
            revised = list(revise(self.all(source)))
            for finding in revised:
                key = {"source": finding.source, "heuristic": finding.heuristic}
                row = {"status": finding.status, "body": dump(finding)}
                insert = self._db.insert(findings).values(**key, **row)
                connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=row))
        return revised

    def record(
        self, coverage: Coverage, revise: Callable[[list[Finding]], Iterable[Finding]]
    ) -> list[Finding]:
        """Store one scan of a source together with its findings."""
        with self._db.write(lock="findings") as connection:
            row = {"source": coverage.source, "at": coverage.at.timestamp(), "body": dump(coverage)}
            connection.execute(scans.insert().values(row))
            return self.change(coverage.source, revise)

    def latest_scans(self) -> list[Coverage]:
        query = (
            sa.select(scans.c.body).where(scans.c.seq.in_(LATEST_SCANS)).order_by(scans.c.source)
        )
        return [load(Coverage, row.body) for row in self._db.read(query)]
