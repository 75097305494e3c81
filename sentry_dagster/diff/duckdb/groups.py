"""Queries that count the affected rows by partition and by segment."""

from sentry_dagster.diff.assemble import MOST_PARTITIONS
from sentry_dagster.diff.duckdb.rows import pair_sql
from sentry_dagster.diff.plan import Pair, Plan


def partitions_sql(columns: int, affected: str) -> str:
    """The most affected partitions: how many there are in all, its rows, then its values."""
    by = ", ".join(f"p{i}" for i in range(columns))
    return (
        f"SELECT count(*) OVER (), count(*) AS n, {by} FROM {affected}"
        f" GROUP BY {by} ORDER BY n DESC, {by} LIMIT {MOST_PARTITIONS}"
    )


def likeliest_sql(columns: int, affected: str, one_in: int) -> str:
    """For each segment column, the largest share that one value has among some affected rows."""
    some = f"SELECT * FROM {affected} WHERE coalesce(bh, ch) % {one_in} = 0"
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
