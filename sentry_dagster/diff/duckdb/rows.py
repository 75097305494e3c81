"""Queries on the rows of one side of a diff.

Columns are renamed by position, so no name from a user's table can clash with ours:

- `column_0`, `column_1`, ...: the table's columns, in schema order.
- `key_hash` and `row_hash`: the hashes of the key and of the whole row.
- `fingerprint_0`, ...: the hashes of large values, such as text and structs.
- `lead_key`: the key's first integer column, or else 0. A scan can use it to skip row groups, which
  it cannot do with a hash.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from sentry_dagster.diff.duckdb.values import (
    HASH,
    Value,
    comparable,
    fingerprint,
    hashed,
    is_bulky,
    total,
)
from sentry_dagster.diff.key_sample import SIZE, KeyHashes
from sentry_dagster.diff.plan import DiffPlan, Pair, SidePlan
from sentry_dagster.diff.tally import EXACT, Tally
from sentry_dagster.model.schema import INTEGERS, Column


@dataclass(frozen=True)
class Reading:
    """One side's keys and other values, in the form in which they are hashed and compared."""

    plan: DiffPlan
    side: SidePlan
    keys: tuple[Value, ...]
    values: Mapping[str, Value]
    """The columns other than the key, each under the alias of its fingerprint."""

    @classmethod
    def alone(cls, plan: DiffPlan, side: SidePlan) -> Self:
        """Read a side for its profile: every column that is not ignored, in its own type."""

        def own(column: Column) -> Value:
            kind = side.digested(column)
            return comparable(column_sql(side, column), column.type, kind), kind

        others = sorted(set(side.columns) - set(side.keys), key=lambda c: c.name.lower())
        values = {fingerprint_sql(side, column): own(column) for column in others}
        return cls(plan, side, tuple(map(own, side.keys)), values)

    @classmethod
    def paired(cls, plan: DiffPlan, side: SidePlan) -> Self:
        """Read a side for a diff: the columns that both sides have, in their common types."""

        def common(pair: Pair) -> Value:
            return pair_sql(plan, side, pair), pair.type

        values = {
            fingerprint_sql(side, pair.base if side is plan.base else pair.candidate): common(pair)
            for pair in sorted(plan.values, key=lambda pair: pair.name.lower())
        }
        return cls(plan, side, tuple(map(common, plan.keys)), values)

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: fingerprint(*v) for name, v in self.values.items() if is_bulky(v[1])}

    def select(self, rows: str) -> str:
        """Select the rows that `where` keeps, and add their hashes.

        With no key, the whole row serves as the key.
        """
        bulky = self.fingerprints
        lead_key = next((sql for sql, kind in self.keys if kind.name in INTEGERS), "0")
        named = {
            **bulky,
            "lead_key": lead_key,
            **({"key_hash": hashed(self.keys)} if self.keys else {}),
        }
        extra = ", ".join(f"{sql} AS {name}" for name, sql in named.items())
        where = self.plan.where.sql("duckdb", self._name) if self.plan.where else "true"
        parts = [(name, HASH) if name in bulky else value for name, value in self.values.items()]
        row = hashed([("key_hash", HASH), *parts] if self.keys else parts)
        hashes = f"{row} AS row_hash" if self.keys else f"{row} AS row_hash, {row} AS key_hash"
        return f"SELECT *, {hashes} FROM (SELECT *, {extra} FROM ({rows}) WHERE {where})"

    def _name(self, name: str) -> str | None:
        column = self.side.find(name)
        return column_sql(self.side, column) if column else None


def column_sql(side: SidePlan, column: Column) -> str:
    return f"column_{side.position(column)}"


def cell_sql(plan: DiffPlan, side: SidePlan, column: Column) -> str:
    """The name of a column where the values of both sides are in one row."""
    return f"{'candidate' if side is plan.candidate else 'base'}_{side.position(column)}"


def fingerprint_sql(side: SidePlan, column: Column) -> str:
    return f"fingerprint_{side.position(column)}"


def pair_sql(plan: DiffPlan, side: SidePlan, pair: Pair) -> str:
    if side is plan.base:
        return comparable(column_sql(side, pair.base), pair.base_type, pair.type)
    return comparable(column_sql(side, pair.candidate), pair.candidate.type, pair.type)


def has_null(side: SidePlan, columns: Sequence[Column]) -> str:
    return f"({' OR '.join(f'{column_sql(side, c)} IS NULL' for c in columns) or 'false'})"


def tally_sql(side: SidePlan, rows: str, hashes: bool, key_sample: bool) -> str:
    """Count everything in a `Tally` except the duplicates."""
    counts = [f"count({column_sql(side, c)})" for c in side.columns]
    sums = [sql for c in side.summed for sql, _ in total(column_sql(side, c), c.type)]
    first = [
        "count(*)",
        "sum(row_hash)" if hashes else "0",
        f"count_if({has_null(side, side.keys)})",
        smallest_key_hashes(side) if key_sample else "NULL",
    ]
    return f"SELECT {', '.join([*first, *counts, *sums])} FROM {rows}"


def smallest_key_hashes(side: SidePlan) -> str:
    """Return the aggregate whose result `KeyHashes.of` takes."""
    salt = side.options.key_salt
    value = f"md5_number_lower('{salt}' || key_hash)" if salt else "key_hash"
    return f"min(CASE WHEN NOT {has_null(side, side.keys)} THEN {value} END, {SIZE + 1})"


def read_tally(side: SidePlan, row: Sequence[Any]) -> Tally:
    values: Iterator[Any] = (value or 0 for value in row)
    rows, hashes, null_keys = next(values), next(values), next(values)
    keys = KeyHashes.of(next(values) or ())
    nulls = {column.name.lower(): rows - next(values) for column in side.columns}
    sums = {}
    for column in side.summed:
        amount = Decimal(0)
        for _, power in total("", column.type):
            amount = EXACT.add(amount, Decimal(next(values)).scaleb(power, EXACT))
        sums[column.name.lower()] = amount
    return Tally(rows, hashes, null_keys, nulls=nulls, sums=sums, keys=keys)


def repeated_sql(rows: str) -> str:
    """Select the `lead_key` and `key_hash` of each key that several rows share."""
    again = f"SELECT key_hash FROM {rows} GROUP BY key_hash HAVING count(*) > 1"
    return f"SELECT DISTINCT lead_key, key_hash FROM {rows} SEMI JOIN ({again}) USING (key_hash)"


def among(rows: str, keys: str) -> str:
    """Select the rows whose key is in the table `keys`.

    The join on `lead_key` comes first because DuckDB pushes it into the scan, and skips most of the
    data.
    """
    same_lead = "scanned.lead_key IS NOT DISTINCT FROM wanted.lead_key"
    near = f"SELECT scanned.* FROM {rows} scanned SEMI JOIN {keys} wanted ON {same_lead}"
    return f"SELECT * FROM ({near}) SEMI JOIN {keys} USING (key_hash)"


def sampled(percent: float | None) -> str:
    """Return a filter that keeps this percentage of the keys, and the same ones on both sides."""
    if percent is None:
        return "true"
    per_million = max(round(percent * 10_000), 1)
    return f"key_hash % 1000000 < {per_million}"
