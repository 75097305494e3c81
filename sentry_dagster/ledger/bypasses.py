"""Recorded overrides of the gate."""

import time
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import bypasses
from sentry_dagster.model.acceptance import Bypass


class Bypasses:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, bypass: Bypass) -> None:
        row = {
            "table_name": bypass.table and str(bypass.table),
            "at": time.time(),
            "until": bypass.until.timestamp(),
            "reason": bypass.reason,
            "declared_by": bypass.by,
        }
        with self._db.write() as connection:
            connection.execute(bypasses.insert().values(row))

    def active(self) -> list[Bypass]:
        query = sa.select(bypasses).where(bypasses.c.until > time.time())
        return [_bypass(row) for row in self._db.read(query.order_by(bypasses.c.until.desc()))]

    def end(self, table: str | None) -> list[Bypass]:
        """End one table's own bypasses, or with None every bypass. They stay in the history."""
        with self._db.write() as connection:
            ended = [bypass for bypass in self.active() if table in (None, bypass.table)]
            where = [bypasses.c.table_name == str(table)] if table else []
            now = time.time()
            connection.execute(
                bypasses.update().where(bypasses.c.until > now, *where).values(until=now)
            )
        return ended

    def of(self, table: str) -> list[tuple[datetime, Bypass]]:
        """Every bypass that covered the table, with when it began."""
        covers = (bypasses.c.table_name == str(table)) | bypasses.c.table_name.is_(None)
        rows = self._db.read(sa.select(bypasses).where(covers))
        return [(datetime.fromtimestamp(row.at, UTC), _bypass(row)) for row in rows]


def _bypass(row: Any) -> Bypass:
    return Bypass(
        row.table_name, row.reason, row.declared_by, datetime.fromtimestamp(row.until, UTC)
    )
