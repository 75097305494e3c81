"""Queries that count the rows of each key, by its values and not by its hash."""

from collections.abc import Iterable, Mapping

from sentry_dagster.diff.duckdb.rows import Reading, among, column_sql, has_null
from sentry_dagster.diff.duckdb.spelling import literal
from sentry_dagster.model.schema import INTEGERS, Column

_FRESH = "c > 1 AND c > b"


def counts_sql(parts: Iterable[tuple[Reading, tuple[Column, ...], str, int, int]]) -> str:
    """Each key with its rows in the base, `b`, and in the candidate, `c`. NULL keys are left out.

    A part is a reading, its key columns, some rows, and what each adds to `b` and to `c`.
    """
    selects, size = [], 0
    for reading, columns, rows, b, c in parts:
        keys = [f"{sql} AS k{i}" for i, (sql, _) in enumerate(reading.keys)]
        picked = ", ".join(["lead", "k", *keys, f"{b} AS b", f"{c} AS c"])
        selects.append(f"SELECT {picked} FROM {rows} WHERE NOT {has_null(reading.side, columns)}")
        size = len(keys)
    by = ", ".join(["lead", "k", *(f"k{i}" for i in range(size))])
    union = " UNION ALL ".join(selects)
    return f"SELECT {by}, sum(b)::BIGINT AS b, sum(c)::BIGINT AS c FROM ({union}) GROUP BY {by}"


def within_sql(candidate: Reading, bounds: Mapping[str, tuple[object, object]]) -> str:
    """A filter by which a scan skips keys out of bounds, unless the join on `lead` does that."""
    keys = candidate.plan.keys
    if any(key.type.name in INTEGERS for key in keys):
        return "true"
    ranges = [
        f"{column_sql(candidate.side, key.candidate)}"
        f" BETWEEN {' AND '.join(map(literal, bounds[key.name]))}"
        for key in keys
        if key.name in bounds
    ]
    return " AND ".join(ranges) or "true"


def fresh_sql(counts: str) -> str:
    """The keys that are new duplicates."""
    return f"SELECT * FROM {counts} WHERE {_FRESH}"


def duplicates_sql(counts: str, keyed: bool) -> str:
    """Repeated keys and surplus rows in the base, the same in the candidate, and the new ones."""
    new = f"count_if({_FRESH})" if keyed else "sum(greatest(c - greatest(b, 1), 0))"
    sides = [f"count_if({n} > 1), sum(greatest({n} - 1, 0))" for n in "bc"]
    return f"SELECT {', '.join(sides)}, {new} FROM {counts}"


def examples_sql(candidate: Reading, rows: str, counts: str, most: int) -> str:
    """The candidate's own values for its first repeated keys, new ones first."""
    plan = candidate.plan
    own = ", ".join(column_sql(candidate.side, key.candidate) for key in plan.keys)
    order = ", ".join(["b >= c", *(f"k{i}" for i in range(len(plan.keys)))])
    first = f"SELECT * FROM {counts} WHERE c > 1 ORDER BY {order} LIMIT {most}"
    found = f"SELECT DISTINCT ON (k) k, {own} FROM ({among(rows, 'first')})"
    return (
        f"WITH first AS ({first}) SELECT {own} FROM first JOIN ({found}) USING (k) ORDER BY {order}"
    )
