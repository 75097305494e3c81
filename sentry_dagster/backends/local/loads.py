"""Summarises a load, or a table's periods, in the embedded DuckDB."""

from collections.abc import Callable, Mapping

import duckdb

from sentry_dagster.backends.local.describe import Paired
from sentry_dagster.backends.local.narrow import Narrowed
from sentry_dagster.backends.local.session import Session
from sentry_dagster.diff.assemble import Changes, Kind
from sentry_dagster.diff.plan import DiffPlan
from sentry_dagster.errors import ConfigError
from sentry_dagster.loads.dialects import DUCKDB
from sentry_dagster.loads.plan import LoadPlan
from sentry_dagster.loads.sql import (
    ROWS,
    Queries,
    base_columns,
    candidate_columns,
    load_queries,
    period_queries,
)
from sentry_dagster.loads.summary import (
    Row,
    Sections,
    edits_of,
    read_load,
    read_periods,
    sizes_of,
)
from sentry_dagster.model.load import LoadSummary, PastLoad


def summarise(plan: LoadPlan, paired: Paired, changes: Callable[[], Changes]) -> LoadSummary:
    """`changes` waits for the diff's counts. An append is summarised without waiting for them."""
    if paired.narrowed.base_rows:
        counts = changes()
    else:
        counts = Changes(added=paired.session.count(paired.narrowed.candidate))
    queries = load_queries(plan, DUCKDB, edits_of(counts), sizes_of(counts))
    rows = " UNION ALL ".join(_load_rows(paired.plan, *part) for part in paired.parts)
    try:
        found = run_queries(paired.session, queries, {ROWS: rows})
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
        if not plan.options.purge:
            raise
        cause = str(error).splitlines()[0]
        raise ConfigError(f"purge: {plan.options.purge!r} does not fit: {cause}") from None
    return read_load(plan, found, changes())


def periods(session: Session, plan: LoadPlan, rows: str) -> list[PastLoad]:
    return read_periods(plan, run_queries(session, period_queries(plan, DUCKDB, rows), {}))


def run_queries(session: Session, queries: Queries, given: Mapping[str, str]) -> Sections:
    """Small tables are kept, since several sections read them. The load's rows are only viewed."""
    unmade, running = {**given, **queries.tables}, {}
    while True:
        # Each section starts as soon as the tables that it reads are made.
        for name, query in queries.sections.items():
            if name not in running and not any(table in query for table in unmade):
                running[name] = session.background(_rows, session, query)
        if not unmade:
            break
        name = next(iter(unmade))
        kind = "VIEW" if name == ROWS else "TABLE"
        session.rows(f"CREATE OR REPLACE {kind} {name} AS {unmade.pop(name)}")
    return {name: section.result() for name, section in running.items()}


def _rows(session: Session, query: str) -> list[Row]:
    return [row for (row,) in session.rows(f"SELECT found FROM ({query}) AS found")]


def _load_rows(plan: DiffPlan, narrowed: Narrowed, table: str) -> str:
    """The rows behind the diff's pairs, found by their hashes."""
    new, old = candidate_columns(plan), base_columns(plan, DUCKDB)
    if not narrowed.base_rows:
        return f"SELECT {new}, key_hash, 'added' AS part FROM {narrowed.candidate}"

    def side(columns: str, rows: str, hash: str, changed: str, alone: Kind) -> str:
        pairs = f"""
            SELECT {hash} AS row_hash,
              CASE WHEN kind = 'changed' THEN '{changed}' ELSE '{alone}' END AS part
            FROM {table} WHERE kind IN ('changed', '{alone}')"""
        distinct = f"(SELECT DISTINCT ON (row_hash) * FROM {rows})" if narrowed.repeats else rows
        return f"SELECT {columns}, key_hash, part FROM {distinct} JOIN ({pairs}) USING (row_hash)"

    gained = side(new, narrowed.candidate, "candidate_hash", "after", "added")
    return f"{gained} UNION ALL {side(old, narrowed.base, 'base_hash', 'before', 'removed')}"
