"""Queries that count the affected rows by partition and by segment."""

from sentry_dagster.diff.assemble import MOST_PARTITIONS
from sentry_dagster.diff.duckdb.keys import new_duplicates_sql
from sentry_dagster.diff.duckdb.rows import among, pair_sql
from sentry_dagster.diff.duckdb.values import hashed
from sentry_dagster.diff.plan import DiffPlan, Pair
from sentry_dagster.diff.segments import segment_columns


def partitions_sql(columns: int, affected: str) -> str:
    """List the partitions with the most affected rows.

    Each result row has the total number of affected partitions, this partition's affected rows, and
    its values.
    """
    by = ", ".join(f"partition_{i}" for i in range(columns))
    return (
        f"SELECT count(*) OVER (), count(*) AS row_count, {by} FROM {affected}"
        f" GROUP BY {by} ORDER BY row_count DESC, {by} LIMIT {MOST_PARTITIONS}"
    )


def likeliest_sql(columns: int, affected: str, one_in: int) -> str:
    """Estimate, for each segment column, the share of affected rows that have its commonest value.

    It samples about one row in `one_in`.
    """
    some = f"SELECT * FROM {affected} WHERE coalesce(base_hash, candidate_hash) % {one_in} = 0"
    hashes = ", ".join(f"hash(segment_{i})" for i in range(columns))
    cell = f"unnest(range({columns})) AS segment, unnest([{hashes}]) AS value_hash"
    cells = f"SELECT {cell} FROM ({some})"
    groups = f"SELECT segment, count(*) AS row_count FROM ({cells}) GROUP BY segment, value_hash"
    return f"SELECT segment, max(row_count) / sum(row_count) FROM ({groups}) GROUP BY segment"


def frequent_sql(place: int, pair: Pair, affected: str, least: int) -> str:
    """Find the values of one segment column that at least `least` affected rows have.

    Each result row has the value's hash, the value, and its number of rows.
    """
    counted = (
        f"SELECT segment_{place} AS value, count(*) AS row_count FROM {affected}"
        f" GROUP BY value HAVING row_count >= {least}"
    )
    return f"SELECT {hashed([('value', pair.type)])}, value, row_count FROM ({counted})"


def rows_with_value(plan: DiffPlan, pair: Pair, value: int, base: str) -> str:
    """Select the base's rows whose value in a column has this hash.

    Filtering by hash is fast, because DuckDB computes it once for each entry of a Parquet
    dictionary.
    """
    return (
        f"{base} WHERE {hashed([(pair_sql(plan, plan.base, pair), pair.type)])} = {value}::UBIGINT"
    )


def variety_sql(plan: DiffPlan, pair: Pair, base: str, rows: int) -> str:
    """Count a column's distinct values in the first `rows` rows of the base."""
    some = f"SELECT {pair_sql(plan, plan.base, pair)} AS value FROM {base} LIMIT {rows}"
    return f"SELECT count(DISTINCT value) FROM ({some})"


def duplicated_sql(plan: DiffPlan, candidate: str, counts: str) -> str:
    """Select the segment columns of the candidate's rows whose key is a new duplicate."""
    columns = enumerate(segment_columns(plan))
    values = ", ".join(
        f"{pair_sql(plan, plan.candidate, pair)} AS segment_{i}" for i, pair in columns
    )
    rows = among(candidate, f"({new_duplicates_sql(counts)})")
    return f"SELECT row_hash AS base_hash, row_hash AS candidate_hash, {values} FROM ({rows})"
