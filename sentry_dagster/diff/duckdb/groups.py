"""Queries that count the affected rows by partition and by segment."""

from sentry_dagster.diff.assemble import MOST_PARTITIONS
from sentry_dagster.diff.duckdb.keys import fresh_sql
from sentry_dagster.diff.duckdb.rows import among, pair_sql
from sentry_dagster.diff.duckdb.values import hashed
from sentry_dagster.diff.plan import DiffPlan, Pair
from sentry_dagster.diff.segments import segment_columns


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


def frequent_sql(place: int, pair: Pair, affected: str, least: int) -> str:
    """A segment column's values that at least so many affected rows hold: hash, value and rows."""
    counted = f"SELECT s{place} AS v, count(*) AS n FROM {affected} GROUP BY v HAVING n >= {least}"
    return f"SELECT {hashed([('v', pair.type)])}, v, n FROM ({counted})"


def holding(plan: DiffPlan, pair: Pair, value: int, base: str) -> str:
    """The base's rows that hold the value with this hash. A scan tests it on its dictionaries."""
    return (
        f"{base} WHERE {hashed([(pair_sql(plan, plan.base, pair), pair.type)])} = {value}::UBIGINT"
    )


def variety_sql(plan: DiffPlan, pair: Pair, base: str, rows: int) -> str:
    """A column's distinct values among the base's first rows."""
    some = f"SELECT {pair_sql(plan, plan.base, pair)} AS v FROM {base} LIMIT {rows}"
    return f"SELECT count(DISTINCT v) FROM ({some})"


def duplicated_sql(plan: DiffPlan, candidate: str, counts: str) -> str:
    """The segment columns of the candidate's rows whose key is a new duplicate."""
    columns = enumerate(segment_columns(plan))
    values = ", ".join(f"{pair_sql(plan, plan.candidate, pair)} AS s{i}" for i, pair in columns)
    rows = among(candidate, f"({fresh_sql(counts)})")
    return f"SELECT h AS bh, h AS ch, {values} FROM ({rows})"
