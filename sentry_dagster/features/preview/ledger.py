"""Tracks which warehouse sandboxes are in use.

Each has a lease in the ledger. A killed process leaves an expired lease, which marks its sandbox as
abandoned.
"""

import time
from contextlib import AbstractContextManager

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.leases import Leases
from sentry_dagster.ledger.tables import leases

_PREFIX = "sandbox "


class Sandboxes:
    def __init__(self, database: Database) -> None:
        self._db = database

    def using(self, name: str) -> AbstractContextManager[None]:
        return Leases(self._db).acquire(_PREFIX + name)

    def alive(self) -> dict[str, bool]:
        """For each sandbox whose process did not finish, whether that process is still running."""
        rows = self._db.read(sa.select(leases).where(leases.c.name.startswith(_PREFIX)))
        return {row.name.removeprefix(_PREFIX): row.until > time.time() for row in rows}

    def forget(self, name: str) -> None:
        with self._db.write() as connection:
            connection.execute(leases.delete().where(leases.c.name == _PREFIX + name))
