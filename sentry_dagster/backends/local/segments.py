"""Counting the values in which some rows are concentrated."""

from sentry_dagster.backends.local.session import Session
from sentry_dagster.diff.duckdb import groups
from sentry_dagster.diff.plan import Plan
from sentry_dagster.diff.segments import (
    Concentration,
    choose_segments,
    least_affected,
    segment_columns,
)
from sentry_dagster.model.diff import Segment

_GLANCE = 2000
"""About this many rows show which columns are worth counting in full."""


def find_segments(
    session: Session, plan: Plan, rows: str, count: int, base: str, base_rows: int
) -> tuple[Segment, ...]:
    """`rows` has `count` rows with their segment columns. The base is read once, or not at all."""
    columns, least, shares = segment_columns(plan), least_affected(plan, count), {}
    if not (columns and base_rows) or least > count:
        return ()
    if not plan.options.segment_by:
        one_in = max(count // _GLANCE, 1)
        shares = dict(session.rows(groups.likeliest_sql(len(columns), rows, one_in)))
    frequent = [
        (pair, *found)
        for i, pair in enumerate(columns)
        if shares.get(i, 1) >= 0.9 * least / count
        for found in session.rows(groups.frequent_sql(i, pair, rows, least))
    ]
    if not frequent:
        return ()
    usual = session.row(groups.usual_sql(plan, [found[:2] for found in frequent], base))
    counted = (
        Concentration(pair.name, value, affected, *in_base)
        for (pair, _, value, affected), in_base in zip(frequent, usual, strict=True)
    )
    return choose_segments(plan, counted, count, base_rows)
