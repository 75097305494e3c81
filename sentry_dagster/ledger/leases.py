"""Expiring leases, so that one process does a piece of work while the others wait."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sentry_dagster.errors import LedgerError
from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import leases

SECONDS = 30.0
"""How long a lease lasts if its owner is killed. A running owner keeps renewing it."""

_log = logging.getLogger(__name__)


class Leases:
    def __init__(self, database: Database) -> None:
        self._db = database

    @contextmanager
    def acquire(self, *names: str) -> Iterator[None]:
        """Wait for any one of the named leases, and keep it until the block ends."""
        holder, pause = uuid.uuid4().hex, 0.02
        while not any(self._take(name, holder) for name in names):
            time.sleep(pause := min(pause * 1.5, 1))
        mine, done = leases.c.holder == holder, threading.Event()

        def renew() -> None:
            while not done.wait(SECONDS / 4):
                self._try(leases.update().where(mine).values(until=time.time() + SECONDS))

        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            self._try(leases.delete().where(mine))

    def _take(self, name: str, holder: str) -> bool:
        with self._db.write() as connection:
            now = time.time()
            claim = {"holder": holder, "until": now + SECONDS}
            insert = self._db.insert(leases).values(name=name, **claim)
            connection.execute(
                insert.on_conflict_do_update(
                    index_elements=["name"], set_=claim, where=leases.c.until < now
                )
            )
            found = connection.scalar(sa.select(leases.c.holder).where(leases.c.name == name))
            return bool(found == holder)

    def _try(self, statement: sa.Executable) -> None:
        """Renew or release a lease, and only log a failure.

        At worst the lease expires and another process repeats the work, of which the ledger still
        keeps a single record.
        """
        try:
            with self._db.write() as connection:
                connection.execute(statement)
        except LedgerError as error:
            _log.warning("A lease was left to expire. %s", error)
