"""Deletes old assessments and scan records that nothing refers to."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.loads import ACCEPTED
from sentry_dagster.ledger.tables import (
    LATEST_SCANS,
    alerts,
    approvals,
    assessments,
    baselines,
    groups,
    loads,
    scans,
)


def in_force(*columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
    """Select from the assessments made against a table's current baseline, which are its holds."""
    current = _current_baselines()
    return sa.select(*columns).join(
        current,
        (current.c.table_name == assessments.c.table_name)
        & (current.c.place == assessments.c.place)
        & (sa.func.coalesce(current.c.assessment, "") == assessments.c.baseline),
    )


def _current_baselines() -> sa.Subquery:
    latest = sa.select(sa.func.max(baselines.c.seq)).group_by(
        baselines.c.table_name, baselines.c.place
    )
    return sa.select(baselines).where(baselines.c.seq.in_(latest)).subquery()


def prune(database: Database, before: datetime) -> int:
    """Delete assessments made before a time, and return how many.

    Every accepted version and approval stays. So do the assessments that were approved, that
    accepted a table's current version, or that belong to a hold still in force. The records of old
    scans go too, but for each source's latest; findings stay.
    """
    current = _current_baselines()
    approved = sa.select(approvals.c.assessment)
    accepting = sa.select(current.c.assessment).where(current.c.assessment.is_not(None))
    kept = sa.union(approved, accepting, in_force(assessments.c.id).correlate(None))
    last_alerts = sa.select(sa.func.max(alerts.c.seq)).group_by(
        alerts.c.table_name, alerts.c.place, alerts.c.channel
    )
    cutoff = before.timestamp()
    with database.write() as connection:
        connection.execute(
            groups.delete().where(groups.c.at < cutoff, groups.c.id.not_in(approved))
        )
        connection.execute(
            alerts.delete().where(
                alerts.c.due.is_(None), alerts.c.seq.not_in(last_alerts.correlate(None))
            )
        )
        connection.execute(
            scans.delete().where(scans.c.at < cutoff, scans.c.seq.not_in(LATEST_SCANS))
        )
        old = assessments.delete().where(assessments.c.at < cutoff, assessments.c.id.not_in(kept))
        deleted = connection.execute(old).rowcount
        # The history of accepted loads stays. Only a load whose assessment has gone goes with it.
        recorded = sa.select(assessments.c.id)
        connection.execute(
            loads.delete().where(loads.c.awaits != ACCEPTED, loads.c.awaits.not_in(recorded))
        )
        return deleted
