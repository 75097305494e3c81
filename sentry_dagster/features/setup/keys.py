"""Works out a table's key, and the columns that only record its loads."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from math import prod

from sentry_dagster.assertions.engine import OpenChange, Statement
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import OpensChanges
from sentry_dagster.diff.types import is_time
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.setup.model import ProposedTable
from sentry_dagster.loads.plan import is_identifier, words
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import INTEGERS, Column, TableSchema

_MOST_COLUMNS = 12
_MOST_COMBINATIONS = 8
_LEAST_COLLISIONS = 3
"""How many repeats chance would give a combination, for it to mean something that it has none."""
_LOADING = {"load", "loaded", "ingest", "ingested", "ingestion", "etl", "elt", "synced", "dbt"}
_LOADING |= {"extracted", "inserted", "refreshed", "dw", "dwh"}
_OF_A_RUN = {"batch", "run", "job", "invocation"}
_MEASURES = {"amount", "qty", "quantity", "count", "total", "price", "cents", "value", "sum"}


def propose_table(backend: Backend, table: TableName) -> ProposedTable:
    try:
        snapshot = backend.snapshot(table)
        if snapshot is None:
            return ProposedTable(table, (), "it was dropped while being listed")
        schema = backend.schema(snapshot)
        keys, why = schema.primary_key, "its declared primary key"
        if not keys and isinstance(backend, OpensChanges):
            with backend.open_change(None, snapshot, {}) as opened:
                keys, rows = _find_key(table, opened)
            why = f"unique in today's {rows:,} rows"
    except (ReadError, ConfigError) as error:
        return ProposedTable(table, (), f"not readable: {error}")
    ignore = tuple(c.name for c in schema.columns if _records_load(c) and c.name not in keys)
    why = why if keys else "no key found, so whole rows are compared"
    return ProposedTable(table, keys, why, ignore if len(ignore) < len(schema.columns) else ())


def _records_load(column: Column) -> bool:
    """Whether a column says when or by which run a row was loaded.

    Changes to an ignored column go unseen, so one like `updated_at`, which may be the source's
    own, does not count.
    """
    named = set(words(column.name))
    if is_time(column.type):
        return bool(named & _LOADING) or column.name.startswith("_")
    technical = column.name.startswith("_") or bool(named & _LOADING)
    return technical and bool(named & _OF_A_RUN)


def _find_key(table: TableName, opened: OpenChange) -> tuple[tuple[str, ...], int]:
    """Return the likeliest unique columns, if any, and the number of rows. It takes two passes."""
    schema, candidates = opened.candidate.schema, _candidates(table, opened.candidate.schema)

    def query(sections: Mapping[str, str]) -> dict[str, Mapping[str, int]]:
        found = opened.run(Statement({"sentry_table": opened.candidate.whole}, {}, sections))
        return {name: found[name][0] for name in sections}

    sql = {column: f"column_{schema.columns.index(column)}" for column in candidates}
    counts = "".join(
        f", count({c}) AS {c}, count(DISTINCT {c}) AS {c}_values" for c in sql.values()
    )
    facts = query({"facts": f"SELECT count(*) AS total{counts} FROM sentry_table"})["facts"]
    rows = facts["total"]
    distinct = {c: facts[f"{name}_values"] for c, name in sql.items() if facts[name] == rows > 0}
    for column, values in distinct.items():
        if values == rows and is_identifier(column.name) and not _records_load(column):
            return (column.name,), rows
    parts = {column: values for column, values in distinct.items() if 1 < values < rows}
    tried = list(islice(_combinations(schema, parts, rows), _MOST_COMBINATIONS))
    counted = "SELECT count(*) AS total FROM (SELECT DISTINCT {} FROM sentry_table)"
    sections = {
        str(n): counted.format(", ".join(map(sql.__getitem__, c))) for n, c in enumerate(tried)
    }
    for number, found in query(sections).items() if tried else ():
        if found["total"] == rows:
            return tuple(column.name for column in tried[int(number)]), rows
    return (), rows


def _candidates(table: TableName, schema: TableSchema) -> list[Column]:
    """Return the columns that may be in a key: `id`, one named after the table, other ids, and
    then the rest in their order.
    """

    def rank(column: Column) -> int:
        if not is_identifier(column.name):
            return 3
        stem = "_".join(words(column.name)[:-1])
        return 0 if not stem else 1 if stem.removesuffix("y") in table.parts[-1] else 2

    def fits(column: Column) -> bool:
        kind = column.type.name
        if is_identifier(column.name) and kind in ("decimal", "uuid", "binary"):
            return True
        plain = kind in (*INTEGERS, "string") or is_time(column.type)
        return plain and (is_identifier(column.name) or _MEASURES.isdisjoint(words(column.name)))

    return sorted(filter(fits, schema.columns), key=rank)[:_MOST_COLUMNS]


def _combinations(
    schema: TableSchema, distinct: Mapping[Column, int], rows: int
) -> Iterator[Sequence[Column]]:
    """Yield the sets of two or three columns that could be unique, and hardly by chance.

    Smaller sets come first, and then those nearer the start of the table. A column that records
    the load is a last resort, as in a table of daily snapshots.
    """
    ordered = sorted(distinct, key=schema.columns.index)
    sets = [columns for size in (2, 3) for columns in combinations(ordered, size)]
    sets.sort(key=lambda c: (any(map(_records_load, c)), len(c), sum(map(ordered.index, c))))
    for columns in sets:
        *others, most = sorted(distinct[column] for column in columns)
        # The pairs of rows that the most varied column leaves to the others to tell apart.
        pairs = max(rows - most, rows * (rows / most - 1) / 2)
        if most * prod(others) >= rows and pairs / prod(others) >= _LEAST_COLLISIONS:
            yield columns
