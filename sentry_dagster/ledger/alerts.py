"""The queue of alerts. A delivered row is kept, to record what its channel was last told.

Alerts about lateness are filed under the channel's name followed by `LATENESS`, with `held` meaning
late. A table's lateness and its holds therefore begin and end independently.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import alerts

LATENESS = ":lateness"
_CLAIM_SECONDS = 120
_PAUSE_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 600


@dataclass(frozen=True)
class Pending:
    seq: int
    body: dict[str, Any]
    attempts: int


class Alerts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def last_was_hold(self, table: str, channel: str) -> bool:
        """Whether the last alert queued for this table and channel announced a hold."""
        query = sa.select(alerts.c.held).where(
            self._db.of(alerts, table), alerts.c.channel == channel
        )
        rows = self._db.read(query.order_by(alerts.c.seq.desc()).limit(1))
        return bool(rows and rows[0].held)

    def announces(self, origin: str, channel: str) -> bool:
        """Whether a channel has been told of a hold with this origin, and not yet of its end."""
        latest = sa.select(sa.func.max(alerts.c.seq)).where(alerts.c.channel == channel)
        latest = latest.group_by(alerts.c.place, alerts.c.table_name).correlate(None)
        rows = self._db.read(sa.select(alerts).where(alerts.c.seq.in_(latest), alerts.c.held))
        here = (row for row in rows if row.place == self._db.place(row.table_name))
        return any((row.body.get("origin") or row.table_name) == origin for row in here)

    def add(self, table: str, channel: str, held: bool, body: dict[str, Any]) -> None:
        """Queue a hold or an all-clear, unless the last alert for this table and channel said the
        same.
        """
        with self._db.write(lock=table) as connection:
            if self.last_was_hold(table, channel) != held:
                row = {"channel": channel, "held": held, "body": body, "attempts": 0, "due": 0}
                connection.execute(alerts.insert().values(**self._db.key(table), **row))

    def claim(self, channel: str) -> Iterator[Pending]:
        """Yield a channel's due alerts in order, reserving each so that no other process sends it
        too.

        Stop at the first alert that is not due or is reserved, so that alerts never arrive out of
        order.
        """
        to_channel = alerts.c.channel.in_([channel, channel + LATENESS])
        waiting = sa.select(alerts).where(to_channel, alerts.c.due.is_not(None))
        for row in self._db.read(waiting.order_by(alerts.c.seq)):
            now = time.time()
            mine = alerts.update().where(alerts.c.seq == row.seq, alerts.c.due <= now)
            if row.due > now or not self._run(mine.values(due=now + _CLAIM_SECONDS)):
                return
            yield Pending(row.seq, row.body, row.attempts)

    def record_attempt(self, alert: Pending, *, delivered: bool) -> None:
        """Mark an alert as delivered, or schedule its next attempt."""
        pause = min(alert.attempts * _PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        values = {"due": None if delivered else time.time() + pause, "attempts": alert.attempts + 1}
        self._run(alerts.update().where(alerts.c.seq == alert.seq).values(values))

    def _run(self, statement: sa.Update) -> int:
        with self._db.write() as connection:
            return connection.execute(statement).rowcount
