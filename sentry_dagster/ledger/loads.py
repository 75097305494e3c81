"""Each table's history of accepted loads, and the loads that still await a decision.

A load is first stored under the id of its assessment. It joins the history when that assessment's
version is accepted. Both kinds are capped, so a table never takes more than a fixed room.
"""

import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.tables import loads
from sentry_dagster.loads.history import KEPT_LOADS, folded, masked_columns, with_masks
from sentry_dagster.model.codec import from_json, to_json
from sentry_dagster.model.load import PastLoad

ACCEPTED = ""
"""In place of an assessment's id, for a load that is in the history."""
_MOST_AWAITING = 10


class Loads:
    def __init__(self, database: Database) -> None:
        self._db = database

    def history(self, table: str) -> list[PastLoad]:
        """The accepted loads, oldest first."""
        return [_decoded(row) for row in self._select(table, ACCEPTED)]

    def history_aside(self, table: str) -> tuple[PastLoad | None, Callable[[], list[PastLoad]]]:
        """The latest accepted load, and a function that returns them all.

        They are decoded on another thread, while the caller waits for its engine.
        """
        rows = self._select(table, ACCEPTED)
        pool = ThreadPoolExecutor(1)
        decoding = pool.submit(lambda: [_decoded(row) for row in rows])
        pool.shutdown(wait=False)
        return _decoded(rows[-1]) if rows else None, decoding.result

    def propose(self, table: str, assessment: str, entries: Sequence[PastLoad]) -> None:
        """Store what the history will gain if this assessment's version is accepted."""
        if not entries:
            return
        waiting = self._db.of(loads, table) & (loads.c.awaits != ACCEPTED)
        latest = (
            sa.select(loads.c.awaits)
            .where(waiting)
            .group_by(loads.c.awaits)
            .order_by(sa.func.max(loads.c.at).desc())
            .limit(_MOST_AWAITING - 1)
        )
        with self._db.write() as connection:
            stale = loads.c.awaits.not_in(latest.correlate(None))
            connection.execute(loads.delete().where(waiting, stale))
            self._insert(table, assessment, 0, entries)

    def hand_over(self, table: str, audit: str, assessment: str, version: int | None) -> None:
        """Make an audited load await the assessment of the version that published it."""
        with self._db.write(lock=table):
            entries = [_decoded(row) for row in self._select(table, audit)]
            self._delete(table, audit)
            own = [replace(e, version=version) if e.source == "check" else e for e in entries]
            self.propose(table, assessment, own)

    def accept(
        self,
        table: str,
        assessment: str,
        digest: str | None,
        amend: Callable[[PastLoad], PastLoad] = lambda load: load,
    ) -> None:
        """Move an assessment's loads into the history. `amend` edits the load that it judged.

        `digest` is that of the accepted version. If the table had it before some load, that load
        and all later ones have been undone, and are forgotten.
        """
        with self._db.write(lock=table):
            entries = [_decoded(row) for row in self._select(table, assessment)]
            entries = [amend(load) if load.source == "check" else load for load in entries]
            if entries:
                self._delete(table, assessment)
                if entries[0].source == "count" and len(entries) > 1:
                    self._delete(table, ACCEPTED)  # A history was learned afresh.
                self._delete(table, ACCEPTED, loads.c.terms != entries[0].terms)
                self._insert(table, ACCEPTED, max(self._positions(table), default=0) + 1, entries)
                if masked_columns(entries[-1].summary):
                    self._mask_history(table)
            if digest and (undone := self._positions(table, loads.c.base_digest == digest)):
                self._delete(table, ACCEPTED, loads.c.position >= undone[0])
            if len(positions := self._positions(table)) > KEPT_LOADS:
                old = loads.c.position <= positions[-KEPT_LOADS]
                count = folded([_decoded(row) for row in self._select(table, ACCEPTED, old)])
                self._delete(table, ACCEPTED, old)
                self._insert(table, ACCEPTED, positions[-KEPT_LOADS], [count])

    def forget(self, table: str, version: int) -> None:
        """Drop the load that ended at this version, because its rows were taken out again."""
        with self._db.write(lock=table):
            rows = [r for r in self._select(table, ACCEPTED) if _decoded(r).version == version]
            for row in rows[-1:]:
                self._delete(table, ACCEPTED, loads.c.position == row.position)

    def _mask_history(self, table: str) -> None:
        """Hash the stored values of a column that was masked in the last two loads, but not before.

        One load is not enough, since every column is masked while the tags cannot be read.
        """
        latest = loads.c.position.in_(self._positions(table)[-3:])
        masks = [masked_columns(_decoded(r).summary) for r in self._select(table, ACCEPTED, latest)]
        if len(masks) == 3 and (names := (masks[1] & masks[2]) - masks[0]):
            history = [with_masks(load, names) for load in self.history(table)]
            self._delete(table, ACCEPTED)
            self._insert(table, ACCEPTED, 1, history)

    def _select(self, table: str, awaits: str, *where: sa.ColumnElement[bool]) -> list[Any]:
        query = sa.select(loads.c.position, loads.c.body).where(self._of(table, awaits), *where)
        return self._db.read(query.order_by(loads.c.position))

    def _positions(self, table: str, *where: sa.ColumnElement[bool]) -> list[int]:
        query = sa.select(loads.c.position).where(self._of(table, ACCEPTED), *where)
        return [row.position for row in self._db.read(query.order_by(loads.c.position))]

    def _insert(self, table: str, awaits: str, first: int, entries: Sequence[PastLoad]) -> None:
        common = {**self._db.key(table), "awaits": awaits, "at": time.time()}
        rows = [
            {
                **common,
                "position": position,
                "terms": load.terms,
                "base_digest": load.base_digest,
                "body": zlib.compress(to_json(load)),
            }
            for position, load in enumerate(entries, first)
        ]
        with self._db.write() as connection:
            connection.execute(loads.insert(), rows)

    def _delete(self, table: str, awaits: str, *where: sa.ColumnElement[bool]) -> None:
        with self._db.write() as connection:
            connection.execute(loads.delete().where(self._of(table, awaits), *where))

    def _of(self, table: str, awaits: str) -> sa.ColumnElement[bool]:
        return self._db.of(loads, table) & (loads.c.awaits == awaits)


def _decoded(row: Any) -> PastLoad:
    return from_json(PastLoad, zlib.decompress(row.body))
