"""Lays out the differing rows of a diff as users get them, whichever engine found them.

An engine gives the *differing rows* with these columns:

- `kind`: changed, removed or added.
- `changed_0`, ...: whether each compared column differs.
- `base_0`, ... and `candidate_0`, ...: each side's columns that are not ignored, numbered by their
  place in its schema. They are NULL on a side that lacks the row.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sentry_dagster.diff.duckdb.pairs import compared
from sentry_dagster.diff.duckdb.rows import cell_sql
from sentry_dagster.diff.duckdb.spelling import literal, type_sql
from sentry_dagster.diff.plan import DiffPlan, Pair, SidePlan
from sentry_dagster.diff.types import NUMBER, STRING
from sentry_dagster.model.diff import MASK
from sentry_dagster.model.schema import Column, DataType


class Exported(NamedTuple):
    """One column of an export, with its expression on the differing rows."""

    name: str
    sql: str
    type: DataType


def exported_columns(plan: DiffPlan) -> list[Exported]:
    """List `_change`, `_columns`, the key, and the other columns before and after.

    A name that an earlier column has taken gets an underscore at its end.
    """
    names = "".join(
        f"CASE WHEN changed_{i} AND kind = 'changed' THEN {literal(pair.name)} END, "
        for i, pair in enumerate(compared(plan))
    )
    differing = f"list_filter([{names}NULL::VARCHAR], lambda name: name IS NOT NULL)"
    columns, taken = [], set()
    for column in (
        Exported("_change", "kind::VARCHAR", STRING),
        Exported("_columns", differing, DataType("array", element=STRING)),
        *(_key(plan, key) for key in plan.keys),
        *_values(plan),
    ):
        name = column.name
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        columns.append(column._replace(name=name))
    return columns


def _key(plan: DiffPlan, key: Pair) -> Exported:
    if plan.base.is_masked(key.base) or plan.candidate.is_masked(key.candidate):
        return Exported(key.name, literal(MASK), STRING)
    kind = key.candidate.type if key.base.type == key.candidate.type else key.type
    kind = STRING if kind == NUMBER else kind
    old, new = (
        f"CAST({cell_sql(plan, side, column)} AS {type_sql(kind)})"
        for side, column in ((plan.base, key.base), (plan.candidate, key.candidate))
    )
    return Exported(key.name, f"CASE WHEN kind = 'removed' THEN {old} ELSE {new} END", kind)


def _values(plan: DiffPlan) -> Iterator[Exported]:
    """Yield the columns outside the key. One that only one side has gets only that side's half."""
    bases = {now.name: was for was, now in plan.common}
    keys = {key.name for key in plan.keys}
    for column in (c for c in plan.candidate.columns if c.name not in keys):
        was = bases.get(column.name)
        masked = plan.candidate.is_masked(column) or bool(was and plan.base.is_masked(was))
        if was:
            yield _value(plan, plan.base, was, column.name, masked)
        yield _value(plan, plan.candidate, column, column.name, masked)
    for column in (c for c in plan.base.columns if c not in bases.values()):
        yield _value(plan, plan.base, column, column.name, plan.base.is_masked(column))


def _value(plan: DiffPlan, side: SidePlan, column: Column, name: str, masked: bool) -> Exported:
    suffix, absent = ("after", "removed") if side is plan.candidate else ("before", "added")
    if masked:
        mask = f"CASE WHEN kind <> '{absent}' THEN {literal(MASK)} END"
        return Exported(f"{name}_{suffix}", mask, STRING)
    return Exported(f"{name}_{suffix}", cell_sql(plan, side, column), column.type)
