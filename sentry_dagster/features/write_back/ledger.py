"""Stores the warnings that each catalog should show. Each is due for delivery until it is shown."""

import time
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from sentry_dagster.features.write_back.model import Notice
from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import notices


class Notices:
    def __init__(self, database: Database) -> None:
        self._db = database

    def of(self, table: str) -> dict[Notice, float | None]:
        """Return a table's notices, each with the time its delivery is due, or None if it was
        delivered.
        """
        return {_notice(row): row.due for row in self._select(self._db.of(notices, table))}

    def due(self, outlet: str) -> list[Notice]:
        rows = self._select(notices.c.outlet == outlet, notices.c.due <= time.time())
        return list(map(_notice, rows))

    def current(self, outlet: str, entity: str) -> list[Notice]:
        """Return the notices that an entity should show now, from all tables, with the
        worst first.
        """
        mine = notices.c.outlet == outlet, notices.c.entity == entity, notices.c.impact.is_not(None)
        return sorted(map(_notice, self._select(*mine)), key=lambda n: n.impact != "breaking")

    def put(self, changed: Iterable[Notice]) -> None:
        with self._db.write() as connection:
            for notice in changed:
                values = {"impact": notice.impact, "text": notice.text, "due": 0}
                insert = self._db.insert(notices).values(**self._key(notice), **values)
                connection.execute(
                    insert.on_conflict_do_update(index_elements=notices.primary_key, set_=values)
                )

    def settle(self, settled: Iterable[Notice], retry_at: float | None = None) -> None:
        """Mark notices as delivered or, with `retry_at`, postpone them until then.

        A notice whose text or impact has changed in the meantime stays due. A delivered withdrawal
        is deleted.
        """
        with self._db.write() as connection:
            for notice in settled:
                key = {**self._key(notice), "impact": notice.impact, "text": notice.text}
                same = sa.and_(*(notices.c[name] == value for name, value in key.items()))
                if notice.impact is None and retry_at is None:
                    connection.execute(notices.delete().where(same))
                else:
                    connection.execute(notices.update().where(same).values(due=retry_at))

    def _key(self, notice: Notice) -> dict[str, str]:
        identity = {"cause": notice.cause, "outlet": notice.outlet, "entity": notice.entity}
        return {**self._db.key(notice.table), **identity}

    def _select(self, *where: sa.ColumnElement[bool]) -> list[Any]:
        return self._db.read(sa.select(notices).where(*where).order_by(*notices.primary_key))


def _notice(row: Any) -> Notice:
    return Notice(row.table_name, row.cause, row.outlet, row.entity, row.impact, row.text)
