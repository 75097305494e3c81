"""Queries that pair the rows of two sides.

A pair has its `kind` (its place in `KINDS`, or beyond if it is unchanged), its hashes before and
after (`bh`, `ch`), its key (`lead`, `k`, `k0`, ...), a flag for each compared column (`d0`, ...),
and the values it is grouped by: `s0`, ... for segments and `p0`, ... for partitions.
"""

from collections.abc import Collection

from sentry_dagster.diff.assemble import KINDS
from sentry_dagster.diff.duckdb.rows import column_sql, fingerprint_sql, pair_sql, sampled
from sentry_dagster.diff.duckdb.values import HASH, comparable, differs, hashed, is_bulky
from sentry_dagster.diff.plan import DiffPlan, Pair, SidePlan
from sentry_dagster.diff.segments import segment_columns
from sentry_dagster.diff.types import common_type
from sentry_dagster.model.schema import Column


def compared(plan: DiffPlan) -> tuple[Pair, ...]:
    """The columns that can change. With no key a row is only ever added or removed."""
    return plan.values if plan.keys else ()


def partition_columns(plan: DiffPlan) -> list[Column]:
    side = plan.candidate
    return [column for column in map(side.find, side.schema.partition_by) if column]


def paired_sql(
    plan: DiffPlan,
    base: str,
    candidate: str,
    *,
    repeats: bool = False,
    segments: bool = True,
    only: Collection[str] | None = None,
) -> str:
    """`repeats` says whether any key hash, of NULL keys too, may be held by several rows.

    With `only`, the other columns have no flags. They share one hash, and `unsure` marks the pairs
    where it differs.
    """
    keys = [f"k{i}" for i in range(len(plan.keys))]
    values = {i: p for i, p in enumerate(compared(plan)) if only is None or p.name in only}
    rest = hashed(
        (f"v{i}", HASH if is_bulky(pair.type) else pair.type)
        for i, pair in enumerate(compared(plan))
        if i not in values
    )
    old, new = (
        f"(SELECT *, {rest} AS rest FROM ({_shaped(plan, side, rows, compact=not repeats)}))"
        for side, rows in ((plan.base, base), (plan.candidate, candidate))
    )
    on = ["b.k = c.k"]
    if repeats:
        old, new = _unmatched(plan, old, new), _unmatched(plan, new, old)
        on += ["b.turn = c.turn", *(f"b.{key} IS NOT DISTINCT FROM c.{key}" for key in keys)]
    flags = {f"d{i}": differs(f"b.v{i}", f"c.v{i}", p.type, p.tolerance) for i, p in values.items()}
    picked = [
        "b.h AS bh, c.h AS ch, b.rest <> c.rest AS unsure",
        *(_either("b", "c", key) for key in ("lead", "k", *keys)),
        *(f"{flag} AS {name}" for name, flag in flags.items()),
        *(_either("b", "c", f"s{i}") for i in range(len(segment_columns(plan))) if segments),
        *(_either("c", "b", f"p{i}") for i in range(len(partition_columns(plan)))),
    ]
    joined = f"SELECT {', '.join(picked)} FROM {new} c FULL JOIN {old} b ON {' AND '.join(on)}"
    changed = f"greatest({', '.join(['false', *(f'd{i}' for i in values)])})"
    kind = f"CASE WHEN bh IS NULL THEN 2 WHEN ch IS NULL THEN 1 WHEN {changed} THEN 0 ELSE 3 END"
    return f"SELECT *, {kind}::TINYINT AS kind FROM ({joined})"


def unflagged_sql(plan: DiffPlan, pairs: str, only: Collection[str]) -> str:
    """The pairs that are not `unsure`, with the flags that `only` left out."""
    others = (i for i, pair in enumerate(compared(plan)) if pair.name not in only)
    flags = "".join(f", false AS d{i}" for i in others)
    return f"SELECT *{flags} FROM {pairs} WHERE unsure IS NOT TRUE"


def glance_sql(plan: DiffPlan, base: str, candidate: str, rows: int) -> str:
    """Among both sides' first rows: the keys in common, those that differ, then each column's."""
    first = "(FROM (FROM {} LIMIT {}) QUALIFY row_number() OVER (PARTITION BY k) = 1)"
    paired = paired_sql(plan, first.format(base, rows), first.format(candidate, rows))
    columns = "".join(f", count_if(d{i})" for i in range(len(compared(plan))))
    return f"SELECT count(*), count_if(bh <> ch){columns} FROM ({paired}) WHERE kind IN (0, 3)"


def affected(pairs: str) -> str:
    return f"(SELECT * FROM {pairs} WHERE kind < {len(KINDS)})"


def added_sql(plan: DiffPlan, candidate: str) -> str:
    """The same, when the base has no rows to pair with."""
    flags = "".join(f", false AS d{i}" for i in range(len(compared(plan))))
    rows = _shaped(plan, plan.candidate, candidate, compact=True)
    return f"SELECT *, 2 AS kind, NULL::UBIGINT AS bh, h AS ch{flags} FROM ({rows})"


def counts_sql(plan: DiffPlan, pairs: str) -> str:
    """The rows of each of `KINDS`, then the changed rows of each compared column."""
    kinds = [f"count_if(kind = {number})" for number in range(len(KINDS))]
    columns = [f"count_if(d{i} AND kind = 0)" for i in range(len(compared(plan)))]
    return f"SELECT {', '.join([*kinds, *columns])} FROM {pairs}"


def first_sql(plan: DiffPlan, pairs: str, kind: int) -> str:
    """The lead, hashes and flags of the first rows of one kind, in the order of their keys."""
    flags = "".join(f", d{i}" for i in range(len(compared(plan))))
    order = ", ".join([*(f"k{i}" for i in range(len(plan.keys))), "bh", "ch"])
    first = f"ORDER BY {order} LIMIT {plan.options.max_samples}"
    return f"SELECT lead, bh, ch{flags} FROM {pairs} WHERE kind = {kind} {first}"


def rows_sql(side: SidePlan, rows: str, wanted: list[tuple[int | None, int]]) -> str:
    """One row for each lead and hash: the hash, then the side's counted columns."""
    columns = ", ".join(["h", *(column_sql(side, column) for column in side.columns)])
    leads = [lead for lead, _ in wanted]
    near = "true" if None in leads else f"lead IN ({', '.join(map(str, leads))})"
    hashes = ", ".join(f"{value}::UBIGINT" for _, value in wanted)
    return f"SELECT DISTINCT ON (h) {columns} FROM {rows} WHERE {near} AND h IN ({hashes})"


def _shaped(plan: DiffPlan, side: SidePlan, rows: str, compact: bool) -> str:
    """`compact` lets a fingerprint stand for a bulky value, which keeps the join narrow."""
    groups = {"k": plan.keys, "v": compared(plan), "s": segment_columns(plan)}
    picked = ["lead", "k", "h"]
    for letter, pairs in groups.items():
        for i, pair in enumerate(pairs):
            short = compact and letter == "v" and is_bulky(pair.type)
            column = pair.base if side is plan.base else pair.candidate
            value = fingerprint_sql(side, column) if short else pair_sql(plan, side, pair)
            picked.append(f"{value} AS {letter}{i}")
    for i, column in enumerate(partition_columns(plan)):
        own = side.find(column.name)
        fits = own and common_type(own.type, column.type) == column.type
        value = comparable(column_sql(side, own), own.type, column.type) if own and fits else "NULL"
        picked.append(f"{value} AS p{i}")
    return f"SELECT {', '.join(picked)} FROM {rows} WHERE {sampled(plan.sample_pct)}"


def _unmatched(plan: DiffPlan, side: str, other: str) -> str:
    """A side's rows with no identical one left on the other, numbered within their key.

    They take their turn in the order of their values, those with a tolerance last, so that the
    nearest rows meet.
    """
    copy = "row_number() OVER (PARTITION BY h) AS copy"
    rest = (
        f"(SELECT *, {copy} FROM {side}) ANTI JOIN (SELECT h, {copy} FROM {other}) USING (h, copy)"
    )
    key = ", ".join(["k", *(f"k{i}" for i in range(len(plan.keys)))])
    values = sorted(enumerate(compared(plan)), key=lambda item: item[1].tolerance is not None)
    order = ", ".join([*(f"v{i}" for i, _ in values), "h"])
    return (
        f"(SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY {order}) AS turn FROM {rest})"
    )


def _either(first: str, second: str, name: str) -> str:
    return f"CASE WHEN {first}.k IS NULL THEN {second}.{name} ELSE {first}.{name} END AS {name}"
