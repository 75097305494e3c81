"""Queries that pair the rows of two sides, and describe those that are affected.

An affected row has its `kind`, its hashes before and after (`bh`, `ch`), its key (`k0`, ...), a
flag for each compared column (`d0`, ...), and the values it is grouped by: `s0`, ... for segments
and `p0`, ... for partitions.
"""

from sentry_dagster.diff.assemble import KINDS, MOST_PARTITIONS
from sentry_dagster.diff.duckdb.rows import column_sql, pair_sql, sampled
from sentry_dagster.diff.duckdb.values import comparable, differs
from sentry_dagster.diff.plan import Pair, Plan, Side
from sentry_dagster.diff.segments import segment_columns
from sentry_dagster.diff.types import common_type
from sentry_dagster.model.schema import Column


def compared(plan: Plan) -> tuple[Pair, ...]:
    """The columns that can change. With no key a row is only ever added or removed."""
    return plan.values if plan.keys else ()


def partition_columns(plan: Plan) -> list[Column]:
    side = plan.candidate
    return [column for column in map(side.find, side.schema.partition_by) if column]


def affected_sql(plan: Plan, base: str, candidate: str, repeats: bool) -> str:
    """`repeats` says whether any key, NULL ones included, may be held by several rows."""
    keys = [f"k{i}" for i in range(len(plan.keys))]
    sides = (
        f"old AS NOT MATERIALIZED ({_shaped(plan, plan.base, base)}),"
        f" new AS NOT MATERIALIZED ({_shaped(plan, plan.candidate, candidate)})"
    )
    on = ["b.k = c.k", *(f"b.{key} IS NOT DISTINCT FROM c.{key}" for key in keys)]
    old, new = "old", "new"
    if repeats:
        old, new = _unmatched(plan, "old", "new"), _unmatched(plan, "new", "old")
        on.append("b.turn = c.turn")
    flags = [
        f"{differs(f'b.v{i}', f'c.v{i}', pair.type, pair.tolerance)} AS d{i}"
        for i, pair in enumerate(compared(plan))
    ]
    picked = [
        "CASE WHEN b.k IS NULL THEN 2 WHEN c.k IS NULL THEN 1 ELSE 0 END::TINYINT AS kind",
        "b.h AS bh, c.h AS ch",
        *(_either("b", "c", key) for key in keys),
        *flags,
        *(_either("b", "c", f"s{i}") for i in range(len(segment_columns(plan)))),
        *(_either("c", "b", f"p{i}") for i in range(len(partition_columns(plan)))),
    ]
    joined = f"SELECT {', '.join(picked)} FROM {new} c FULL JOIN {old} b ON {' AND '.join(on)}"
    anything = ", ".join(["kind > 0", *(f"d{i}" for i in range(len(flags)))])
    return f"WITH {sides} SELECT * FROM ({joined}) WHERE greatest({anything})"


def added_sql(plan: Plan, candidate: str) -> str:
    """The affected rows when there are none to pair them with."""
    flags = "".join(f", false AS d{i}" for i in range(len(compared(plan))))
    rows = _shaped(plan, plan.candidate, candidate)
    return f"SELECT *, 2 AS kind, NULL::UBIGINT AS bh, h AS ch{flags} FROM ({rows})"


def counts_sql(plan: Plan, affected: str) -> str:
    """The rows of each of `KINDS`, then the changed rows of each compared column."""
    kinds = [f"count_if(kind = {number})" for number in range(len(KINDS))]
    columns = [f"count_if(d{i} AND kind = 0)" for i in range(len(compared(plan)))]
    return f"SELECT {', '.join([*kinds, *columns])} FROM {affected}"


def first_sql(plan: Plan, affected: str, kind: int) -> str:
    """The hashes and flags of the first rows of one kind, in the order of their keys."""
    flags = "".join(f", d{i}" for i in range(len(compared(plan))))
    order = ", ".join([*(f"k{i}" for i in range(len(plan.keys))), "bh", "ch"])
    most = plan.options.max_samples
    return f"SELECT bh, ch{flags} FROM {affected} WHERE kind = {kind} ORDER BY {order} LIMIT {most}"


def rows_sql(side: Side, rows: str, hashes: list[int]) -> str:
    """One row for each hash: the hash, then the side's counted columns."""
    columns = ", ".join(["h", *(column_sql(side, column) for column in side.columns)])
    wanted = ", ".join(f"{value}::UBIGINT" for value in hashes)
    return f"SELECT DISTINCT ON (h) {columns} FROM {rows} WHERE h IN ({wanted})"


def partitions_sql(plan: Plan, affected: str) -> str:
    """The most affected partitions: how many there are in all, its rows, then its values."""
    by = ", ".join(f"p{i}" for i in range(len(partition_columns(plan))))
    return (
        f"SELECT count(*) OVER (), count(*) AS n, {by} FROM {affected}"
        f" GROUP BY {by} ORDER BY n DESC, {by} LIMIT {MOST_PARTITIONS}"
    )


def likeliest_sql(columns: int, affected: str, most: int) -> str:
    """For each segment column, the largest share that one value has among some affected rows."""
    some = f"SELECT * FROM {affected} WHERE coalesce(bh, ch) % {most} = 0"
    hashes = ", ".join(f"hash(s{i})" for i in range(columns))
    cells = f"SELECT unnest(range({columns})) AS i, unnest([{hashes}]) AS v FROM ({some})"
    groups = f"SELECT i, count(*) AS n FROM ({cells}) GROUP BY i, v"
    return f"SELECT i, max(n) / sum(n) FROM ({groups}) GROUP BY i"


def frequent_sql(column: int, affected: str, least: int) -> str:
    """The values of a segment column that at least so many affected rows hold."""
    return f"SELECT s{column} AS v, count(*) AS n FROM {affected} GROUP BY v HAVING n >= {least}"


def usual_sql(plan: Plan, pair: Pair, base: str, frequent: str, distinct: bool) -> str:
    """Each frequent value, its affected rows, its rows in the base, and the distinct values."""
    values = f"(SELECT {pair_sql(plan, plan.base, pair)} AS v FROM {base})"
    held = f"{values} t SEMI JOIN {frequent} f ON t.v IS NOT DISTINCT FROM f.v"
    counted = f"SELECT v, count(*) AS n FROM {held} GROUP BY v"
    spread = f"(SELECT approx_count_distinct(v) FROM {values})" if distinct else "0"
    return (
        f"SELECT f.v, f.n, coalesce(u.n, 0), {spread} FROM {frequent} f"
        f" LEFT JOIN ({counted}) u ON f.v IS NOT DISTINCT FROM u.v"
    )


def _shaped(plan: Plan, side: Side, rows: str) -> str:
    groups = {"k": plan.keys, "v": compared(plan), "s": segment_columns(plan)}
    picked = [
        f"{pair_sql(plan, side, pair)} AS {letter}{i}"
        for letter, pairs in groups.items()
        for i, pair in enumerate(pairs)
    ]
    for i, column in enumerate(partition_columns(plan)):
        own = side.find(column.name)
        fits = own and common_type(own.type, column.type) == column.type
        value = comparable(column_sql(side, own), own.type, column.type) if own and fits else "NULL"
        picked.append(f"{value} AS p{i}")
    return f"SELECT {', '.join(['k', 'h', *picked])} FROM {rows} WHERE {sampled(plan.sample_pct)}"


def _unmatched(plan: Plan, side: str, other: str) -> str:
    """A side's rows with no identical one left on the other, numbered within their key.

    They take their turn in the order of their values, those with a tolerance last, so that the
    nearest rows meet.
    """
    copy = "row_number() OVER (PARTITION BY h) AS copy"
    rest = (
        f"(SELECT *, {copy} FROM {side}) ANTI JOIN (SELECT h, {copy} FROM {other}) USING (h, copy)"
    )
    key = ", ".join(["k", *(f"k{i}" for i in range(len(plan.keys)))])
    values = sorted(enumerate(compared(plan)), key=lambda item: item[1].tolerance is not None)
    order = ", ".join([*(f"v{i}" for i, _ in values), "h"])
    return (
        f"(SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY {order}) AS turn FROM {rest})"
    )


def _either(first: str, second: str, name: str) -> str:
    return f"CASE WHEN {first}.k IS NULL THEN {second}.{name} ELSE {first}.{name} END AS {name}"
