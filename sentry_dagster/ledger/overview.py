"""Reads, in one query, what the gate must know of many tables to see that nothing has happened."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa

from sentry_dagster.ledger.alerts import LATENESS
from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.json_fields import Fields
from sentry_dagster.ledger.tables import alerts, arrivals, assessments, baselines, bypasses, notices
from sentry_dagster.model.acceptance import Baseline
from sentry_dagster.model.freshness import Arrivals

_BASELINE_FIELDS = ("snapshot", "ground", "drift", "stamp")


@dataclass(frozen=True)
class QuietTable:
    """A table with no assessment since its baseline, no bypass, and nothing waiting to be sent.

    `baseline` has only the fields that say which version was accepted, and how.
    """

    baseline: Baseline
    arrivals: Arrivals | None
    announced_late: bool


class Overview:
    def __init__(self, database: Database) -> None:
        self._db = database

    def quiet(self, tables: Collection[str], channels: Collection[str]) -> dict[str, QuietTable]:
        """Return those of the tables that are quiet. `channels` name the alert channels in use."""
        given = {
            "places": json.dumps({table: self._db.place(table) for table in tables}),
            "now": time.time(),
            "holds": list(channels),
            "lateness": [channel + LATENESS for channel in channels],
        }
        rows = self._db.read(_query(self._db.is_sqlite), given)
        return {table: self._decode(*fields) for table, *fields in rows}

    def _decode(self, written: object, late: object, *fields: object) -> QuietTable:
        baseline = dict(zip(_BASELINE_FIELDS, fields, strict=True))
        body = {"baseline": baseline, "arrivals": written, "announced_late": late}
        return self._db.decode(QuietTable, body)


@cache
def _query(on_sqlite: bool) -> sa.Select[Any]:
    """The tables are bound as one JSON object, so that each is found through its indexes."""
    places = sa.bindparam("places", type_=sa.Text)
    pairs = (
        sa.func.json_each(places) if on_sqlite else sa.func.json_each_text(sa.cast(places, sa.JSON))
    )
    wanted = pairs.table_valued("key", "value").alias("wanted")

    def own(rows: sa.FromClause) -> sa.ColumnElement[bool]:
        return sa.and_(rows.c.table_name == wanted.c.key, rows.c.place == wanted.c.value)

    def exists(*where: sa.ColumnElement[bool]) -> sa.Exists:
        return sa.exists().where(*where).correlate(wanted, baselines)

    def announced(channels: str) -> sa.Exists:
        later = alerts.alias()
        newer = own(later), later.c.channel == alerts.c.channel, later.c.seq > alerts.c.seq
        last = ~sa.exists().where(*newer).correlate(wanted, alerts)
        among = alerts.c.channel.in_(sa.bindparam(channels, expanding=True))
        return exists(own(alerts), among, alerts.c.held, last)

    every = baselines.alias()
    latest = sa.select(sa.func.max(every.c.seq)).where(own(every)).correlate(wanted)
    covers = bypasses.c.table_name.is_(None) | (bypasses.c.table_name == wanted.c.key)
    return (
        sa.select(
            wanted.c.key,
            arrivals.c.body,
            announced("lateness"),
            *(Fields(baselines.c.body)[name] for name in _BASELINE_FIELDS),
        )
        .select_from(wanted)
        .join(baselines, baselines.c.seq == latest.scalar_subquery())
        .outerjoin(arrivals, own(arrivals))
        .where(
            ~exists(own(assessments), assessments.c.baseline == baselines.c.assessment),
            ~exists(covers, bypasses.c.until > sa.bindparam("now")),
            ~announced("holds"),
            ~exists(own(alerts), alerts.c.due.is_not(None)),
            ~exists(own(notices), (notices.c.cause == "hold") | notices.c.due.is_not(None)),
        )
    )
