"""Queries that find duplicate keys.

They group by the key's values, so a hash collision is never taken for a duplicate.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from sentry_dagster.diff.duckdb.rows import Reading, among, column_sql, has_null
from sentry_dagster.diff.duckdb.spelling import literal
from sentry_dagster.model.schema import INTEGERS, Column

_IS_NEW_DUPLICATE = "candidate_rows > 1 AND candidate_rows > base_rows"


class KeyRows(NamedTuple):
    """Some rows whose keys are to be counted, and the side or sides on which they count."""

    reading: Reading
    key_columns: tuple[Column, ...]
    rows: str
    side: Literal["base", "candidate", "both"]


def keys_sql(part: KeyRows) -> str:
    """Select each row's key, and the sides on which it counts. Keys with a NULL are left out."""
    reading, columns, rows, side = part
    keys = [f"{sql} AS key_{i}" for i, (sql, _) in enumerate(reading.keys)]
    weights = f"{side != 'candidate':d} AS in_base, {side != 'base':d} AS in_candidate"
    picked = ", ".join(["lead_key", "key_hash", *keys, weights])
    return f"SELECT {picked} FROM {rows} WHERE NOT {has_null(reading.side, columns)}"


def counts_sql(parts: Sequence[KeyRows]) -> str:
    """Count each key's `base_rows` and `candidate_rows`."""
    selects, size = map(keys_sql, parts), len(parts[0].reading.keys)
    by = ", ".join(["lead_key", "key_hash", *(f"key_{i}" for i in range(size))])
    sums = "sum(in_base)::BIGINT AS base_rows, sum(in_candidate)::BIGINT AS candidate_rows"
    return f"SELECT {by}, {sums} FROM ({' UNION ALL '.join(selects)}) GROUP BY {by}"


def within_sql(candidate: Reading, bounds: Mapping[str, tuple[object, object]]) -> str:
    """Return a filter that lets a scan skip the rows whose keys are outside `bounds`.

    A key with an integer column needs none, since the join on `lead_key` already skips them.
    """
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


def new_duplicates_sql(counts: str) -> str:
    """Select the keys that are repeated in the candidate, and have more rows than in the base."""
    return f"SELECT * FROM {counts} WHERE {_IS_NEW_DUPLICATE}"


def duplicates_sql(counts: str, keyed: bool) -> str:
    """Summarise the result of `counts_sql` in one row.

    It has the base's repeated keys and surplus rows, the same two for the candidate, and the number
    of new duplicates.
    """
    new_copies = "sum(greatest(candidate_rows - greatest(base_rows, 1), 0))"
    new = f"count_if({_IS_NEW_DUPLICATE})" if keyed else new_copies
    sides = [
        f"count_if({n} > 1), sum(greatest({n} - 1, 0))" for n in ("base_rows", "candidate_rows")
    ]
    return f"SELECT {', '.join(sides)}, {new} FROM {counts}"


def examples_sql(candidate: Reading, rows: str, counts: str, most: int) -> str:
    """Select up to `most` of the candidate's duplicate keys as it stores them, new ones first."""
    plan = candidate.plan
    own = ", ".join(column_sql(candidate.side, key.candidate) for key in plan.keys)
    order = ", ".join(["base_rows >= candidate_rows", *(f"key_{i}" for i in range(len(plan.keys)))])
    first = f"SELECT * FROM {counts} WHERE candidate_rows > 1 ORDER BY {order} LIMIT {most}"
    found = f"SELECT DISTINCT ON (key_hash) key_hash, {own} FROM ({among(rows, 'first')})"
    joined = f"SELECT {own} FROM first JOIN ({found}) USING (key_hash) ORDER BY {order}"
    return f"WITH first AS ({first}) {joined}"
