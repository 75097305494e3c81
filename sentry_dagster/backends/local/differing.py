"""Reads the whole rows behind the pairs that differ, and finds each column's frequent changes."""

from collections.abc import Mapping

from sentry_dagster.backends.local.narrow import Narrowed
from sentry_dagster.backends.local.session import Session
from sentry_dagster.diff import patterns
from sentry_dagster.diff.assemble import ColumnChanges
from sentry_dagster.diff.duckdb import pairs
from sentry_dagster.diff.duckdb.rows import cell_sql, column_sql
from sentry_dagster.diff.duckdb.values import shown
from sentry_dagster.diff.plan import DiffPlan, Pair
from sentry_dagster.diff.text import to_text
from sentry_dagster.diff.types import STRING, is_numeric, is_time
from sentry_dagster.model.diff import FrequentChange


def differing_sql(plan: DiffPlan, narrowed: Narrowed, paired: str) -> str:
    """Join a table of pairs to both sides, giving the differing rows of `diff.duckdb.export`."""
    picked = ["kind", *(f"changed_{i}" for i in range(len(pairs.compared(plan))))]
    numbers, joins = [], []
    for name, side, rows in (
        ("base", plan.base, narrowed.base),
        ("candidate", plan.candidate, narrowed.candidate),
    ):
        picked += [
            f"{name}.{column_sql(side, c)} AS {cell_sql(plan, side, c)}" for c in side.columns
        ]
        on = f"{name}.key_hash = paired.key_hash"
        if narrowed.repeats:
            # Rows with one hash can differ in columns that are not compared, so each is used once.
            numbers.append(f"row_number() OVER (PARTITION BY {name}_hash) AS {name}_copy")
            rows = f"(SELECT *, row_number() OVER (PARTITION BY row_hash) AS copy FROM {rows})"
            on = f"{name}.row_hash = {name}_hash AND {name}.copy = {name}_copy"
        joins.append(f"LEFT JOIN {rows} {name} ON {on}")
    numbered = f"(SELECT {', '.join(['*', *numbers])} FROM {pairs.affected(paired)}) paired"
    return f"(SELECT {', '.join(picked)} FROM {numbered} {' '.join(joins)})"


def column_changes(
    session: Session, plan: DiffPlan, differing: str, changed: Mapping[str, int]
) -> dict[str, ColumnChanges]:
    """Describe the changes of each column that has some. `changed` counts them by column."""
    columns = [(place, pair) for place, pair in patterns.described(plan) if changed[pair.name]]
    if not columns:
        return {}
    picked = (
        f"changed_{place}, {cell_sql(plan, plan.base, pair.base)} AS old_{place},"
        f" {cell_sql(plan, plan.candidate, pair.candidate)} AS new_{place}"
        for place, pair in columns
    )
    rows = f"(SELECT {', '.join(picked)} FROM {differing} WHERE kind = 'changed')"
    if len(columns) > 1:
        rows, _ = session.table(rows)
    return {pair.name: _describe(session, rows, place, pair) for place, pair in columns}


def _describe(session: Session, rows: str, place: int, pair: Pair) -> ColumnChanges:
    counted = (
        f"SELECT old_{place} AS old, new_{place} AS new, count(*) AS row_count"
        f" FROM {rows} WHERE changed_{place} GROUP BY ALL"
    )
    forms = ", ".join(_forms(side, pair) for side in ("old", "new"))
    groups = f"SELECT *, {forms}, {patterns.rounding(pair)}::DOUBLE AS rounding FROM ({counted})"
    values = f"{shown('old', pair.base.type)} AS old, {shown('new', pair.candidate.type)} AS new"
    order = f"{patterns.RANKING}, old, new"
    first = f"FROM changes WHERE row_count > 1 ORDER BY {order} LIMIT {patterns.MOST_FREQUENT}"
    evidence, frequent = session.row(
        f"WITH changes AS MATERIALIZED ({groups})"
        f" SELECT (SELECT evidence FROM (SELECT {patterns.evidence_sql('trim')} FROM changes)"
        f" evidence), (SELECT list(change ORDER BY ranking) FROM (SELECT {values}, row_count,"
        f" row_number() OVER (ORDER BY {order}) AS ranking FROM ({first})) change)"
    )
    return ColumnChanges(
        tuple(
            FrequentChange(to_text(change["old"]), to_text(change["new"]), change["row_count"])
            for change in frequent or ()
        ),
        patterns.find_pattern(pair, evidence),
    )


def _forms(value: str, pair: Pair) -> str:
    """Select a value as the number and the text that `diff.patterns` examines."""
    number = text = "NULL"
    if is_numeric(pair.type):
        number = value
    elif is_time(pair.type):
        number = f"TRY(epoch_us(CAST({value} AS TIMESTAMP)))"
    elif pair.type == STRING:
        text = f"CASE WHEN length({value}) <= {patterns.LONGEST_TEXT} THEN {value} END"
    return f"({number})::DOUBLE AS {value}_number, ({text})::VARCHAR AS {value}_text"
