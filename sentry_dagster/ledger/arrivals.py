"""When each table was written. There is one row for each table, which is replaced."""

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import arrivals
from sentry_dagster.model.codec import dump, load
from sentry_dagster.model.freshness import Arrivals


class ArrivalLog:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, table: str) -> Arrivals | None:
        rows = self._db.read(sa.select(arrivals.c.body).where(self._db.of(arrivals, table)))
        return load(Arrivals, rows[0].body) if rows else None

    def times(self, table: str) -> list[float]:
        """Return the times of the table's recent writes, oldest first."""
        rows = self._db.read(sa.select(arrivals.c.times).where(self._db.of(arrivals, table)))
        return list(rows[0].times) if rows else []

    def put(self, table: str, new: Arrivals, times: list[float], *, over: Arrivals | None) -> None:
        """Replace the record `over`.

        If another process has replaced it already, that one's record is kept, unless the new one
        is of a later version.
        """
        row = {"body": dump(new), "times": [round(at) for at in times]}
        insert = self._db.insert(arrivals).values(**self._db.key(table), **row)
        with self._db.write(lock=table) as connection:
            current = self.get(table)
            if current in (None, over) or (new.version or 0) > ((current and current.version) or 0):
                connection.execute(
                    insert.on_conflict_do_update(index_elements=["table_name", "place"], set_=row)
                )
