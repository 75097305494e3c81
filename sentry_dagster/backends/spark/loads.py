"""The statements that summarise a load, or a table's periods, in Spark SQL. Each is one."""

from sentry_dagster.diff.assemble import Changes
from sentry_dagster.diff.plan import DiffPlan, SidePlan
from sentry_dagster.diff.spark.pairs import NEW, OLD, shared
from sentry_dagster.diff.spark.rows import pair_sql, row_identity
from sentry_dagster.diff.spark.values import hashed
from sentry_dagster.loads.dialects import SPARK
from sentry_dagster.loads.plan import LoadPlan
from sentry_dagster.loads.sql import (
    ROWS,
    Queries,
    base_columns,
    candidate_columns,
    load_queries,
    period_queries,
)
from sentry_dagster.loads.summary import edits_of, sizes_of


def load_statement(plan: DiffPlan, load: LoadPlan, changes: Changes, null_keys: bool) -> Queries:
    """It reads the tables of the diff's own statement, so a change feed narrows it too.

    `null_keys` says whether the candidate has more rows with a NULL in their key than the base.
    Spark plans a named query again for each mention of it, so the rows are mentioned sparingly.
    """
    changed = changes.changed or 0
    if not (changes.added or changed or changes.removed):
        return Queries({}, {})
    new_keys = plan.keys and not (changed or changes.removed or changes.new_duplicates or null_keys)
    rows = _appended(plan) if new_keys else _paired(plan, changes)
    queries = load_queries(load, SPARK, edits_of(changes), sizes_of(changes))
    return _shared(Queries({ROWS: rows, **queries.tables}, queries.sections))


def periods_statement(plan: DiffPlan, load: LoadPlan, rows: str) -> Queries:
    keyed = _keyed(plan, plan.candidate, f"({rows})")
    table = f"(SELECT *, {_key_hash(plan)} AS key_hash FROM ({keyed}))"
    return _shared(period_queries(load, SPARK, table))


def _appended(plan: DiffPlan) -> str:
    """The rows whose keys the base lacks. For an append, that spares pairing the rows again."""
    on = " AND ".join(f"n.key_{i} <=> o.key_{i}" for i in range(len(plan.keys)))
    new, old = _keyed(plan, plan.candidate, NEW), _keyed(plan, plan.base, OLD)
    return f"""
        SELECT {candidate_columns(plan)}, {_key_hash(plan)} AS key_hash, 'added' AS part
        FROM ({new}) n LEFT ANTI JOIN ({old}) o ON {on}"""


def _paired(plan: DiffPlan, changes: Changes) -> str:
    """One row of each side for each of the diff's pairs. Any row of a repeated key will do."""
    keys = [f"key_{i}" for i in range(len(plan.keys) or 2)]
    names, columns = ", ".join(keys), candidate_columns(plan)
    sides = []
    if changes.added or changes.changed:
        new = _keyed(plan, plan.candidate, NEW)
        sides.append(f"SELECT {columns}, {names}, 'added' AS alone, 'after' AS half FROM ({new})")
    if changes.removed or changes.changed:
        own, old = base_columns(plan, SPARK), _keyed(plan, plan.base, OLD)
        sides.append(f"SELECT {own}, {names}, 'removed' AS alone, 'before' AS half FROM ({old})")
    on = " AND ".join(f"r.{key} <=> a.{key}" for key in keys)
    pair = ", ".join([*(f"a.{key}" for key in keys), "a.pair_number", "half"])
    joined = f"""
        SELECT r.*, IF(kind = 'changed', half, alone) AS part,
          row_number() OVER (PARTITION BY {pair} ORDER BY kind) AS nth
        FROM ({" UNION ALL ".join(sides)}) r
        JOIN (SELECT {names}, pair_number, kind FROM sentry_affected) a
          ON {on} AND kind IN ('changed', alone)"""
    return f"SELECT {columns}, {_key_hash(plan)} AS key_hash, part FROM ({joined}) WHERE nth = 1"


def _keyed(plan: DiffPlan, side: SidePlan, rows: str) -> str:
    """The rows with their key as `key_0`, `key_1`, ..., just as the diff pairs them."""
    values = {f"value_{i}": pair for i, pair in enumerate(() if plan.keys else plan.values)}
    named = "".join(f", {pair_sql(plan, side, pair)} AS {name}" for name, pair in values.items())
    keys = [pair_sql(plan, side, key) for key in plan.keys]
    keys = keys or row_identity([(name, pair.type) for name, pair in values.items()])
    picked = ", ".join(f"{sql} AS key_{i}" for i, sql in enumerate(keys))
    return f"SELECT *, {picked} FROM (SELECT *{named} FROM {rows})"


def _key_hash(plan: DiffPlan) -> str:
    return (
        hashed((f"key_{i}", key.type) for i, key in enumerate(plan.keys)) if plan.keys else "key_0"
    )


def _shared(queries: Queries) -> Queries:
    return Queries({name: shared(q) for name, q in queries.tables.items()}, queries.sections)
