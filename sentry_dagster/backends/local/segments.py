"""Runs the queries that find segments. `diff.segments` decides which ones are reported."""

from sentry_dagster.backends.local.session import Session
from sentry_dagster.diff.duckdb import groups
from sentry_dagster.diff.plan import DiffPlan, Pair
from sentry_dagster.diff.segments import (
    MOST_VALUES,
    Concentration,
    choose_segments,
    least_affected,
    segment_columns,
)
from sentry_dagster.model.diff import Segment

_TRIAL_ROWS = 2000
"""About this many affected rows are sampled to choose the columns worth counting in full."""
_VARIETY = 20_000

_Frequent = tuple[Pair, int, object, int]
"""A column, the hash of one of its values, the value, and its affected rows."""


def find_segments(
    session: Session, plan: DiffPlan, rows: str, count: int, base: str, base_rows: int
) -> tuple[Segment, ...]:
    """Find the column values in which some affected rows are concentrated.

    `rows` has `count` rows with their segment columns. The base is read only for values that many
    of them share.
    """
    columns, least, shares = segment_columns(plan), least_affected(plan, count), {}
    if not (columns and base_rows) or least > count:
        return ()
    if not plan.options.segment_by:
        one_in = max(count // _TRIAL_ROWS, 1)
        shares = dict(session.rows(groups.likeliest_sql(len(columns), rows, one_in)))
    frequent = [
        (pair, *found)
        for i, pair in enumerate(columns)
        if shares.get(i, 1) >= 0.9 * least / count
        for found in session.rows(groups.frequent_sql(i, pair, rows, least))
    ]
    for rivals in _in_turn(plan, frequent):
        counted = (_count(session, plan, found, base) for found in rivals)
        if segments := choose_segments(plan, counted, count, base_rows):
            return segments
    return ()


def _in_turn(plan: DiffPlan, frequent: list[_Frequent]) -> list[list[_Frequent]]:
    """Group the frequent values in the order in which to try them.

    Without `segment_by` only the value with the most affected rows is reported, so smaller ones are
    counted only if larger ones fail.
    """
    if plan.options.segment_by:
        return [frequent]
    sizes = sorted({affected for *_, affected in frequent}, reverse=True)
    return [[found for found in frequent if found[-1] == size] for size in sizes]


def _count(session: Session, plan: DiffPlan, found: _Frequent, base: str) -> Concentration:
    """Count one value in the base.

    For a column that was not named, the distinct values are estimated from the first rows, and an
    identifier is not counted at all.
    """
    pair, value_hash, value, affected = found
    variety = groups.variety_sql(plan, pair, base, _VARIETY)
    (distinct,) = (0,) if plan.options.segment_by else session.row_in_order(variety)
    in_base = (
        session.count(groups.rows_with_value(plan, pair, value_hash, base))
        if distinct <= MOST_VALUES
        else 0
    )
    return Concentration(pair.name, value, affected, in_base, distinct)
