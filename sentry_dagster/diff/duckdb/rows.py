"""Queries on one side's rows.

A side's columns are `c0`, `c1`, ... by their place in its schema, so no name from a table reaches
these statements. Beside them, `k` is the hash of a row's key and `h` the hash of the whole row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from sentry_dagster.diff.duckdb.values import Value, comparable, hashed, total
from sentry_dagster.diff.plan import Pair, Plan, Side
from sentry_dagster.diff.tally import EXACT, Tally
from sentry_dagster.model.schema import Column


@dataclass(frozen=True)
class Reading:
    """One side's keys and other values, in the form in which they are hashed and compared."""

    plan: Plan
    side: Side
    keys: tuple[Value, ...]
    values: tuple[Value, ...]

    @classmethod
    def alone(cls, plan: Plan, side: Side) -> Self:
        """For a profile: every counted column, in its own type."""

        def own(column: Column) -> Value:
            kind = side.digested(column)
            return comparable(column_sql(side, column), column.type, kind), kind

        others = sorted(set(side.columns) - set(side.keys), key=lambda c: c.name.lower())
        return cls(plan, side, tuple(map(own, side.keys)), tuple(map(own, others)))

    @classmethod
    def paired(cls, plan: Plan, side: Side) -> Self:
        """For a diff: the columns that both sides have, in their common types."""
        others = sorted(plan.values, key=lambda pair: pair.name.lower())
        keys, values = (
            tuple((pair_sql(plan, side, pair), pair.type) for pair in pairs)
            for pairs in (plan.keys, others)
        )
        return cls(plan, side, keys, values)

    def select(self, rows: str) -> str:
        """The rows that `where` keeps, with their hashes. With no key, a row is its own key."""
        row = hashed([*self.keys, *self.values])
        key = hashed(self.keys) if self.keys else row
        where = self.plan.where.sql("duckdb", self._name) if self.plan.where else "true"
        return f"SELECT *, {key} AS k, {row} AS h FROM ({rows}) WHERE {where}"

    def _name(self, name: str) -> str | None:
        column = self.side.find(name)
        return column_sql(self.side, column) if column else None


def column_sql(side: Side, column: Column) -> str:
    return f"c{side.position(column)}"


def pair_sql(plan: Plan, side: Side, pair: Pair) -> str:
    if side is plan.base:
        return comparable(column_sql(side, pair.base), pair.base_type, pair.type)
    return comparable(column_sql(side, pair.candidate), pair.candidate.type, pair.type)


def has_null(side: Side, columns: Sequence[Column]) -> str:
    return f"({' OR '.join(f'{column_sql(side, c)} IS NULL' for c in columns) or 'false'})"


def tally_sql(side: Side, rows: str, hashes: bool = True) -> str:
    """Everything in a `Tally` but the duplicates."""
    counts = [f"count({column_sql(side, column)})" for column in side.columns]
    sums = [sql for c in side.summed for sql, _ in total(column_sql(side, c), c.type)]
    first = ["count(*)", "sum(h)" if hashes else "0", f"count_if({has_null(side, side.keys)})"]
    return f"SELECT {', '.join([*first, *counts, *sums])} FROM {rows}"


def read_tally(side: Side, row: Sequence[Any]) -> Tally:
    values = iter(value or 0 for value in row)
    rows, hashes, null_keys = next(values), next(values), next(values)
    nulls = {column.name.lower(): rows - next(values) for column in side.columns}
    sums = {}
    for column in side.summed:
        amount = Decimal(0)
        for _, power in total("", column.type):
            amount = EXACT.add(amount, Decimal(next(values)).scaleb(power, EXACT))
        sums[column.name.lower()] = amount
    return Tally(rows, hashes, null_keys, nulls=nulls, sums=sums)


def repeated_sql(rows: str) -> str:
    """The key hashes that several rows hold."""
    return f"SELECT k FROM {rows} GROUP BY k HAVING count(*) > 1"


def among(rows: str, keys: str) -> str:
    """The rows whose key hash is in a table of them."""
    return f"SELECT * FROM {rows} SEMI JOIN {keys} USING (k)"


def sampled(percent: float | None) -> str:
    return "true" if percent is None else f"k % 1000000 < {max(round(percent * 10_000), 1)}"
